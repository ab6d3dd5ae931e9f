"""The windows of an annotated recording, each given to an annotation or to the sound between."""

from collections.abc import Callable, Iterator

from otolith_dsp.continuous.windows import Window, Windower
from otolith_models.datasets.labelled import Annotation, Box, Recording
from otolith_models.datasets.listening import Listening
from otolith_models.datasets.matching import BoxIndex
from otolith_models.description import UNKNOWN

# Of the window or of the annotation, whichever is shorter. A window on an edge teaches nothing.
_LEAST_SHARED = 0.7


class Stretches(Listening):
    """One pass of a windower. The attributes are complete once `windows` has ended."""

    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self.gaps: set[Annotation] = set()

    def windows(
        self,
        window_s: float,
        gap_s: float,
        on_block: Callable[[], None],
        band_hz: tuple[float, float] | None = None,
    ) -> Iterator[tuple[Annotation, Window]]:
        """Unannotated sound is cut into `gaps` of `gap_s`, labelled `unknown`."""
        annotations = self.recording.annotations
        index = BoxIndex([annotation.box for annotation in annotations])
        for channel, window in self._heard(window_s, on_block, band_hz):
            box = Box(window.start_s, window.end_s, channel=channel)
            near = [annotations[at] for at in index.overlapping(box)]
            start_s = window.start_s // gap_s * gap_s
            if not near and window.end_s <= start_s + gap_s:
                span = Box(start_s, start_s + gap_s, channel=channel)
                self.gaps.add(gap := Annotation(span, UNKNOWN, self.recording.group))
                yield gap, window
            yield from ((each, window) for each in near if _holds(each.box, box))

    def _heard(
        self, window_s: float, on_block: Callable[[], None], band_hz: tuple[float, float] | None
    ) -> Iterator[tuple[int, Window]]:
        windowers: dict[int, Windower] = {}
        for channel, samples in self.blocks(on_block):
            if channel not in windowers:
                windowers[channel] = Windower(self.rate_hz, window_s, band_hz=band_hz)
            yield from ((channel, window) for window in windowers[channel].feed(samples))
        for channel, windower in windowers.items():
            yield from ((channel, window) for window in windower.flush())


def _holds(annotated: Box, window: Box) -> bool:
    shared_s = min(annotated.end_s, window.end_s) - max(annotated.start_s, window.start_s)
    return shared_s >= _LEAST_SHARED * min(annotated.duration_s, window.duration_s)
