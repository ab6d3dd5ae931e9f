"""A store that a released Otolith wrote, from simulated sound, and what that release answered."""

import hashlib
import json
import tarfile
from pathlib import Path

import pytest

from otolith.store import DetectionQuery, Store
from tests.service.support import Serving, sound

RELEASED = Path(__file__).parent / "released"
THEN = json.loads((RELEASED / "schema_1.json").read_text())


@pytest.fixture
def folder(tmp_path):
    with tarfile.open(RELEASED / "schema_1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_a_store_of_schema_1_opens_whole_and_goes_on(folder):
    with Serving(folder) as station:
        for path, answer in THEN["answers"].items():
            now = station.get(path).json()
            for minute in now.get("levels", ()):
                assert minute.pop("levels_db") == minute["levels_dbfs"]
                added = [minute.pop(key) for key in ("spl_db", "peak_db", "clipped", "level_unit")]
                assert added == [None, None, None, ["dBFS"]]
            assert now == answer
        assert station.get("/v1/levels/overview?stream=pipe").json()["minutes"] == 2
        for path, digest in THEN["sha256"].items():
            assert hashlib.sha256(station.get(path).content).hexdigest() == digest
        about = station.get("/v1/station").json()
        assert (about["store_uid"], about["last_seq"]) == (THEN["uid"], THEN["last_seq"])
        assert station.get("/v1/counts").json()["total"] == 8
        like = station.get("/v1/detections/1/similar?limit=3").json()
        assert like["searched"] == 7 and {row["id"] for row in like["detections"]} == {2, 5, 6}
        with station.storing() as batch:
            assert batch.add_detection(sound()).fields["id"] == 9


def test_reading_a_store_of_schema_1_leaves_it_as_it_was(folder):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    with Store(folder, read_only=True) as store:
        rows = list(store.all_detections(DetectionQuery()))
        assert rows == THEN["answers"]["/v1/detections"]["detections"]
        assert store.clip(1).rate_hz == 2000
    assert contents() == before
