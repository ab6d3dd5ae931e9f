"""Where each label's calls lie in frequency, for annotations that give only times.

Other sounds fall in such an annotation too, such as a fin whale's pulse under an upcall. They fall
just as often beside it, which tells them from the call.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from otolith_dsp.arrays import Floats
from otolith_dsp.errors import OtolithError
from otolith_models.datasets.labelled import Box, Recording
from otolith_models.datasets.listening import Listening
from otolith_models.datasets.matching import BoxIndex, shared_time
from otolith_models.datasets.threads import attempt_each

_STEPS_PER_OCTAVE = 4
_OCTAVES = 18
# Fewer annotations than the first show nothing, and more than the second nothing new.
_FEWEST_ANNOTATIONS, _ENOUGH_ANNOTATIONS = 5, 200
# An annotation is compared with itself moved by these multiples of its length. They are uneven,
# so that calls at a steady interval cannot meet them all.
_SHIFTS = (-17.9, -11.3, -7.1, -4.3, -2.6, 2.1, 3.7, 5.9, 9.7, 14.3)
_SHORTEST_SHIFT_S = 0.5
# An event is taken for another sound where chance explains this much more of what is at its pitch.
_LEAST_EVIDENCE = 0.5


@dataclass
class Pitch:
    """How much of a label's annotations, and of the stretches beside them, events fill by pitch."""

    inside: Floats = field(default_factory=lambda: np.zeros(_OCTAVES * _STEPS_PER_OCTAVE))
    beside: Floats = field(default_factory=lambda: np.zeros(_OCTAVES * _STEPS_PER_OCTAVE))

    def suits(self, box: Box) -> float:
        """From 1, for an event at the label's usual pitch, down to 0 for some other sound."""
        excess = self.inside - self.beside
        if excess.max() <= 0:
            return 1.0
        usual, own = int(excess.argmax()), _steps(box)
        best = own.start + int(excess[own].argmax())
        needed = _LEAST_EVIDENCE * self.inside[best] * excess[usual] / self.inside[usual]
        return float(excess[best] / excess[usual]) if excess[best] > needed else 0.0


def learn_pitches(
    recordings: Sequence[Recording],
    on_block: Callable[[], None],
    on_recording: Callable[[int, int], None],
) -> dict[str, Pitch]:
    counts: Counter[str] = Counter()
    chosen = []
    for recording in sorted(recordings, key=lambda each: -len(each.annotations)):
        labels = [each.label for each in recording.annotations if math.isinf(each.box.high_hz)]
        if any(counts[label] < _ENOUGH_ANNOTATIONS for label in labels):
            counts.update(labels)
            chosen.append(recording)
    pitches: dict[str, Pitch] = defaultdict(Pitch)
    for done, (_, found) in enumerate(attempt_each(partial(_measure, on_block), chosen), 1):
        on_recording(done, len(chosen))
        # A recording that fails is named when its examples are taken.
        for label, pitch in () if isinstance(found, OtolithError) else found.items():
            pitches[label].inside += pitch.inside
            pitches[label].beside += pitch.beside
    return {label: pitches[label] for label in pitches if counts[label] >= _FEWEST_ANNOTATIONS}


def _measure(on_block: Callable[[], None], recording: Recording) -> dict[str, Pitch]:
    listening = Listening(recording)
    boxes = [box for box, _ in listening.events(on_block)]
    index = BoxIndex(boxes)

    def filled(span: Box) -> Floats:
        shares = Pitch().inside
        for box in map(boxes.__getitem__, index.overlapping(span)):
            shares[_steps(box)] = np.maximum(shares[_steps(box)], shared_time(span, box))
        return shares

    pitches: dict[str, Pitch] = defaultdict(Pitch)
    for box, label, _ in listening.annotations:
        if math.isinf(box.high_hz):
            moves_s = np.multiply(_SHIFTS, max(box.duration_s, _SHORTEST_SHIFT_S))
            starts_s = (box.start_s + moves_s) % listening.length_s
            spans = [box._replace(start_s=s, end_s=s + box.duration_s) for s in starts_s]
            pitches[label].inside += filled(box)
            pitches[label].beside += np.mean([filled(span) for span in spans], axis=0)
    return pitches


def _steps(box: Box) -> slice:
    octaves = np.log2(np.maximum((box.low_hz, box.high_hz), 1))
    low, high = np.minimum(octaves * _STEPS_PER_OCTAVE, _OCTAVES * _STEPS_PER_OCTAVE - 1)
    return slice(int(low), int(high) + 1)
