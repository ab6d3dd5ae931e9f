"""Otolith finds and names underwater sounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otolith.batch.library import detect
    from otolith.detection import Detection
    from otolith.modelling import Model, evaluate, train
    from otolith.pipeline import Pipeline
    from otolith.soundscape.library import levels
    from otolith_dsp.errors import OtolithError
    from otolith_dsp.levels.calibration import Calibration

__all__ = [
    "Calibration",
    "Detection",
    "Model",
    "OtolithError",
    "Pipeline",
    "detect",
    "evaluate",
    "levels",
    "train",
]

# Each name loads on first use, so that no command pays for the imports of another.
_HOMES = {
    "Calibration": "otolith_dsp.levels.calibration",
    "Detection": "otolith.detection",
    "Model": "otolith.modelling",
    "OtolithError": "otolith_dsp.errors",
    "Pipeline": "otolith.pipeline",
    "detect": "otolith.batch.library",
    "evaluate": "otolith.modelling",
    "levels": "otolith.soundscape.library",
    "train": "otolith.modelling",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'otolith' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
