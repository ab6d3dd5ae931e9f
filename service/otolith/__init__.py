"""Otolith finds and names underwater sounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otolith.batch.library import detect
    from otolith.detection import Detection
    from otolith.pipeline import Pipeline
    from otolith_dsp.errors import OtolithError
    from otolith_dsp.levels.calibration import Calibration
    from otolith_models.evaluation.evaluator import evaluate
    from otolith_models.model import Model
    from otolith_models.training.trainer import train

__all__ = [
    "Calibration",
    "Detection",
    "Model",
    "OtolithError",
    "Pipeline",
    "detect",
    "evaluate",
    "train",
]

# Each name loads on first use, so that no command pays for the imports of another.
_HOMES = {
    "Calibration": "otolith_dsp.levels.calibration",
    "Detection": "otolith.detection",
    "Model": "otolith_models.model",
    "OtolithError": "otolith_dsp.errors",
    "Pipeline": "otolith.pipeline",
    "detect": "otolith.batch.library",
    "evaluate": "otolith_models.evaluation.evaluator",
    "train": "otolith_models.training.trainer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'otolith' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
