"""What one subscriber asked for."""

from collections.abc import Collection

from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import QueryParams

from otolith.station.history import Claim, Message
from otolith_dsp.errors import OtolithError


class Subscription(BaseModel, extra="forbid"):
    after: int | None = Field(None, ge=0, lt=2**63)
    label: frozenset[str] = frozenset()
    stream: frozenset[str] = frozenset()
    min_confidence: float = Field(0.0, ge=0, le=1)

    @classmethod
    def parse(
        cls, query: QueryParams, labels: Collection[str], streams: Collection[str]
    ) -> "Subscription":
        """A mistyped name is refused, since it would look like a quiet sea for ever."""
        values: dict[str, object] = {key: value for key, value in query.items() if value}
        for key, known in (("label", labels), ("stream", streams)):
            values[key] = names = {
                name.strip()
                for text in query.getlist(key)
                for name in ([text] if text in known else text.split(","))
            } - {""}
            if strangers := names.difference(known):
                raise OtolithError(f"no {key} {min(strangers)!r}; there are {', '.join(known)}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            raise OtolithError(f"{first['loc'][0]}: {first['msg']}") from error

    def wants(self, message: Message) -> bool:
        if self.stream and message.stream is not None and message.stream not in self.stream:
            return False
        # Whoever was told of one version also hears its correction.
        return not message.claims or any(map(self._accepts, message.claims))

    def _accepts(self, claim: Claim) -> bool:
        named = not self.label or claim.label in self.label
        return named and (claim.confidence or 0.0) >= self.min_confidence
