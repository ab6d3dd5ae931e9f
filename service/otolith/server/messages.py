"""The websocket's messages as OpenAPI schemas. Their fields come from the types that are sent."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from otolith.detection import Detection
from otolith.store import MinuteLevels
from otolith_dsp.sources.source import Gap, Status


@dataclass(frozen=True, kw_only=True)
class DetectionMessage(Detection):
    """A sound, or a revision that replaces it. `seq` and `id` are null if it was not stored."""

    type: Literal["detection", "update"]
    seq: int | None = None


@dataclass(frozen=True, kw_only=True)
class StatusMessage(Status):
    """A stream's condition changed."""

    type: Literal["status"]
    seq: int | None = None
    stream: str | None = None


@dataclass(frozen=True, kw_only=True)
class GapMessage(Gap):
    """Something was not heard, or not kept."""

    type: Literal["gap"]
    seq: int | None = None
    stream: str | None = None


@dataclass(frozen=True, kw_only=True)
class EndMessage:
    """A replay, or standard input, is over. The connection stays open."""

    type: Literal["end"]
    seq: int | None = None
    stream: str
    failed_inputs: int


@dataclass(frozen=True, kw_only=True)
class LevelsMessage(MinuteLevels):
    """A minute's levels, for those who subscribe with `levels=true`. It has no `seq`."""

    type: Literal["levels"]


StreamMessage = Annotated[
    DetectionMessage | StatusMessage | GapMessage | EndMessage | LevelsMessage,
    Field(discriminator="type", description="One message from the websocket /v1/stream"),
]


def message_schemas() -> dict[str, Any]:
    schema = TypeAdapter(StreamMessage).json_schema(ref_template="#/components/schemas/{model}")
    return {**schema.pop("$defs"), "StreamMessage": schema}
