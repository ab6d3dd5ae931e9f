"""Which kind of model a file holds, so that each command can hand it to the right class."""

import os
from pathlib import Path
from typing import Literal

from otolith_dsp.errors import OtolithError

Kind = Literal["events", "windows", "number"]
_KIND_OF_ENTRY: dict[str, Kind] = {'"windows"': "windows", '"number"': "number"}


def kind_of(path: str | os.PathLike[str] | None) -> Kind:
    """None is the built-in model. A file that is no model is "events": `Model` says what it is."""
    if path is None:
        return "events"
    from otolith_models.model import _read, open_session

    try:
        metadata = open_session(_read(Path(path))).get_modelmeta().custom_metadata_map
    except OtolithError:
        return "events"
    return _KIND_OF_ENTRY.get(metadata.get("input_kind", ""), "events")
