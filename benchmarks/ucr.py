"""Four kinds of image with the CNN, on five sets of the UCR Time Series Archive (Dau and others).

Needs the `cnn` extra. Run with `python -m benchmarks.ucr`.
"""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from benchmarks.common import DATA, print_table, start
from otolith_dsp.features import images
from otolith_models.training.ensemble import Ensemble
from otolith_models.training.recipes import Member

SETS = (
    "GunPoint",
    "GunPointAgeSpan",
    "GunPointMaleVersusFemale",
    "GunPointOldVersusYoung",
    "PowerCons",
)
FOLDS = 3
PENALTY = 0.2
STFT_WINDOW = 16
# Each training set is filled to about this size with copies whose time is warped: each knot
# moves by up to a tenth of the length.
FILLED_SIZE = 600
WARP_KNOTS = 4
MOST_WARP = 0.1


def read(name, part):
    table = np.loadtxt(DATA / "ucr" / name / f"{name}_{part}.tsv")
    return table[:, 1:], np.unique(table[:, 0], return_inverse=True)[1]


def draw(series, kind):
    """Two channels: the image of the standardised series, and that of its slope."""
    channels = [(s - s.mean()) / s.std() for s in (series, np.gradient(series))]
    if kind == "stft":
        return [images.stft_image(images.stft_power(s, STFT_WINDOW, len(s))) for s in channels]
    return [images.shrink(images.FIELDS[kind](s)) for s in channels]


def views(rows, kind):
    """`level` is what standardising takes away, as `box` is for a sound."""
    return {
        "image": np.float32([draw(series, kind) for series in rows]),
        "level": np.float32([rows.mean(1), rows.std(1), rows.min(1), rows.max(1)]).T,
    }


def warped(series, rng):
    knots = np.linspace(0, 1, WARP_KNOTS)
    times = np.linspace(0, 1, len(series))
    moved = np.interp(times, knots, knots + rng.uniform(-MOST_WARP, MOST_WARP, WARP_KNOTS))
    return np.interp(moved, times, series)


class Trial:
    """One kind of image on one training set. It is never shown the test labels."""

    def __init__(self, rows, classes, kind, seed):
        self.classes, self.kind, self.seed = classes, kind, seed
        self.versions, rng = round(FILLED_SIZE / len(rows)), np.random.default_rng(seed)
        copies = [warped(series, rng) for series in np.tile(rows, (self.versions - 1, 1))]
        self.views = views(np.vstack([rows, copies]), kind)

    def fit(self, chosen):
        copies = np.concatenate([chosen + k * len(self.classes) for k in range(self.versions)])
        return Ensemble.fit(
            [Member("image+level", "cnn")],
            {name: view[copies] for name, view in self.views.items()},
            self.classes[copies % len(self.classes)],
            np.full(len(copies), 1 / self.versions),
            class_count=self.classes.max() + 1,
            penalty=PENALTY,
            fusion="mean",
            seed=self.seed,
        )

    def validate(self):
        """The log loss and the accuracy on held-out folds of the training set."""
        own = np.empty(len(self.classes))
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=self.seed)
        for taught, held in folds.split(self.classes, self.classes):
            scores = self.fit(taught).scores({name: v[held] for name, v in self.views.items()})
            own[held] = scores[np.arange(len(held)), self.classes[held]]
        return -np.log(own).mean(), np.mean(own > 0.5)

    def answers(self, rows):
        return self.fit(np.arange(len(self.classes))).scores(views(rows, self.kind)).argmax(axis=1)


def main():
    arguments = start(__doc__, SETS, seed=(0, "of the folds, the warps and the networks"))
    results = []

    def rows():
        for name in arguments.only:
            trials = [Trial(*read(name, "TRAIN"), kind, arguments.seed) for kind in images.KINDS]
            chosen = int(np.argmin([trial.validate()[0] for trial in trials]))
            series, classes = read(name, "TEST")
            right = [np.mean(trial.answers(series) == classes) for trial in trials]
            results.append([*right, right[chosen]])
            yield name, *(f"{share:.1%}" for share in results[-1]), images.KINDS[chosen]
        yield "Mean", *(f"{share:.1%}" for share in np.mean(results, axis=0)), ""

    print_table(["Set", *images.KINDS, "Chosen on the training set", "Which"], rows())


if __name__ == "__main__":
    main()
