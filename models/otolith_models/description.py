"""What a model file says about itself, in the metadata beside its graph."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from otolith_dsp.errors import OtolithError
from otolith_dsp.features.views import VIEWS

FORMAT_VERSION = 1
UNKNOWN = "unknown"
SCORES_OUTPUT = "scores"
FAMILIARITY_OUTPUT = "familiarity"
_VERSION_KEY = "otolith_format"


@dataclass(frozen=True)
class Description:
    """Each field is one metadata entry, as JSON. docs/models.md says what they mean."""

    labels: list[str]
    views: dict[str, dict[str, float]]
    members: list[list[str]]
    fusion: str
    least_confidence: float
    validation: dict[str, Any]
    bands_hz: dict[str, list[float]] = field(default_factory=dict)
    least_familiarity: float = 0.0
    input_kind: str = "events"
    uses_absolute_level: bool = False
    credit: str = ""

    def names(self, confidence: float, familiarity: float) -> bool:
        """Whether an answer is its top label, and not `unknown`."""
        return confidence >= self.least_confidence and familiarity >= self.least_familiarity

    def to_metadata(self) -> dict[str, str]:
        entries = {_VERSION_KEY: FORMAT_VERSION, **asdict(self)}
        return {key: json.dumps(value) for key, value in entries.items()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Description":
        """Raises OtolithError with the reason why this version cannot use the model."""
        if _VERSION_KEY not in metadata:
            raise OtolithError("it is an ONNX file, but not one made by `otolith train`")
        try:
            version = int(metadata[_VERSION_KEY])
            if version > FORMAT_VERSION:
                raise OtolithError(
                    f"it is in format {version}, newer than the format {FORMAT_VERSION} "
                    "that this Otolith reads; upgrade Otolith"
                )
            description = cls(**{f.name: json.loads(metadata[f.name]) for f in fields(cls)})
            description._check()
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise OtolithError("its metadata is damaged") from error
        return description

    def _check(self) -> None:
        named = all(isinstance(label, str) for label in self.labels)
        named &= all(0 <= low <= high for low, high in self.bands_hz.values())
        if not (named and 0 <= self.least_confidence <= 1 and self.least_familiarity <= 1):
            raise ValueError
        if self.input_kind != "events":
            raise OtolithError(f"it takes {self.input_kind!r}, and this Otolith gives only events")
        if self.uses_absolute_level:
            raise OtolithError("it uses absolute level, and the input is not calibrated")
        for name, settings in self.views.items():
            if name not in VIEWS or VIEWS[name].settings != settings:
                raise OtolithError(
                    f"its {name!r} features come from another version of Otolith; train it again"
                )
