"""Makes the built-in model: python -m otolith_models.builtin.recipe DATA_FOLDER

DATA_FOLDER holds sanctsound/, reef_fish/ and pmel/, each with its labels.csv.
"""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from otolith_dsp.errors import OtolithError
from otolith_models.builtin.recorded import CREDIT, recorded_examples
from otolith_models.builtin.simulated import (
    noise_examples,
    rumble_examples,
    simulated_examples,
    surge_examples,
)
from otolith_models.description import UNKNOWN
from otolith_models.model import BUILTIN_PATH
from otolith_models.training.examples import Example
from otolith_models.training.fitting import Fitted, fit, tally
from otolith_models.training.output import check_writable, write_atomically
from otolith_models.training.recipes import Member, views_of

# Broad labels have no one contour. Without contrast, a false alarm looks like any faint sound.
RECIPE = [Member("ridges+gesture+pitched_ridges+rhythm+length+colour+contrast+portrait", "kernels")]
_PENALTY = 0.05
# Simulated sounds fill in what the recordings lack, but must not outvote them.
_SOURCE_WEIGHTS = {"recorded": 1.0, "simulated": 0.4, "noise": 0.3, "rumbles": 0.8}
# It meets every sound in the sea, so it doubts more than a model of a few chosen sounds.
_LEAST_CONFIDENCE = 0.5
_UNFAMILIAR_SHARE = 0.11
# `unknown` covers noise and every unnamed kind, so it needs more than one label's weight.
_UNKNOWN_EMPHASIS = 2.0
# In their band, mooring noises are far commoner than whales, so a doubtful sound goes to them.
_RUMBLE_EMPHASIS = 8.0


def gather(data: Path) -> dict[str, list[Example]]:
    views = views_of(RECIPE)
    recorded_rng, simulated_rng, noise_rng, rumble_rng = np.random.default_rng(0).spawn(4)
    return {
        "recorded": list(recorded_examples(data, views, recorded_rng)),
        "simulated": list(simulated_examples(views, simulated_rng)),
        "noise": list(noise_examples(views, noise_rng)),
        "rumbles": [*rumble_examples(views, rumble_rng), *surge_examples(views, rumble_rng)],
    }


def fit_builtin(sources: dict[str, list[Example]]) -> Fitted:
    examples = [example for name, source in sources.items() for example in _weighted(source, name)]
    fitted = fit(
        examples,
        RECIPE,
        grouped_by="site or simulated clip",
        penalties=[_PENALTY],
        unfamiliar_share=_UNFAMILIAR_SHARE,
    )
    # One figure over real and simulated sounds together would flatter the model.
    validation = {key: fitted.description.validation[key] for key in ("split", "penalty")}
    for name, source in sources.items():
        groups = {example.group for example in source}
        held_out = [pair for pair in fitted.held_out if pair[0].group in groups]
        validation[name] = tally(held_out, fitted.description.labels)
    validation |= validation.pop("recorded")
    # Its labels each span most of the spectrum, so no band is too narrow for it.
    description = replace(
        fitted.description,
        validation=validation,
        credit=CREDIT,
        bands_hz={},
        least_confidence=_LEAST_CONFIDENCE,
    )
    return replace(fitted, description=description)


def _weighted(source: Sequence[Example], name: str) -> list[Example]:
    """Within a label, a source has its weight however few its clips."""
    clips = Counter(example.label for example in source)
    emphasis = _RUMBLE_EMPHASIS if name == "rumbles" else _UNKNOWN_EMPHASIS
    return [
        replace(
            example,
            weight=_SOURCE_WEIGHTS[name] / clips[example.label],
            learning=example.learning * (emphasis if example.label == UNKNOWN else 1),
        )
        for example in source
    ]


def make_model(usage: str, output: Path, fit_to: Callable[[Path], Fitted]) -> None:
    """The command line of either part's recipe."""
    parser = argparse.ArgumentParser(description=usage)
    parser.add_argument("data", type=Path, metavar="DATA_FOLDER")
    parser.add_argument("-o", "--output", type=Path, default=output)
    arguments = parser.parse_args()
    try:
        check_writable(arguments.output)
        fitted = fit_to(arguments.data)
        write_atomically(arguments.output, fitted.to_onnx())
    except OtolithError as error:
        sys.exit(str(error))
    print(json.dumps(fitted.description.validation, indent=1))


if __name__ == "__main__":
    make_model(__doc__, BUILTIN_PATH, lambda data: fit_builtin(gather(data)))
