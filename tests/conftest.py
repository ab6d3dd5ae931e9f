import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def need():
    """Skips a test whose requirement is missing on a user's machine, and fails it in CI."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(need):
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    need(folder.is_dir(), "needs the real recordings in ../shared/data")
    return folder
