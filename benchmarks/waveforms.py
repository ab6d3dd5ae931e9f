"""Breiman's three waveforms: the 1995 paper's test of its classifiers and of their fusion.

Run with `python -m benchmarks.waveforms`.
"""

from dataclasses import replace

import numpy as np
from scipy.stats import norm

from benchmarks.common import print_table, start
from otolith_models.training.examples import Example
from otolith_models.training.fitting import fit
from otolith_models.training.fusion import FUSIONS
from otolith_models.training.recipes import three_classifiers_on

TRIANGLES = np.maximum(6 - np.abs(np.arange(1, 22) - np.c_[[11, 15, 7]]), 0)
# Each class is a random mixture of two of the triangles.
FIRST, SECOND = TRIANGLES[[0, 0, 1]], TRIANGLES[[1, 2, 2]]
TRAINING_A_CLASS, TEST_A_CLASS = 100, 1000
# Cross-validation on the training rows chooses one. Rows this noisy need more than clips do.
PENALTIES = (1.2, 6.0, 30.0)
# The 21 points go in as they are, under the name of a view that `fit` knows.
VIEW = "box"
PAPER_ERRORS = {
    "Bayes rule": 14,
    "mlp": 16.5,
    "class_mlps": 16.6,
    "rbf": 15.5,
    "entropy": 14.77,
    "mean": 14.7,
    "majority": 14.83,
}


def waveforms(rng, count_a_class):
    classes = np.tile(np.arange(3), count_a_class)
    share = rng.random((len(classes), 1))
    mixed = share * FIRST[classes] + (1 - share) * SECOND[classes]
    return (mixed + rng.normal(size=mixed.shape)).astype(np.float32), classes


def likelihoods(rows):
    """Of each class, up to a common factor: unit Gaussian noise about a line segment."""
    lengths = np.linalg.norm(FIRST - SECOND, axis=1)
    offsets = rows[:, np.newaxis] - SECOND
    along = np.sum(offsets * (FIRST - SECOND), axis=2) / lengths
    across_squared = np.sum(offsets**2, axis=2) - along**2
    return np.exp(-across_squared / 2) * (norm.cdf(lengths - along) - norm.cdf(-along)) / lengths


def errors(seed):
    """In percent, for each classifier, each fusion and the Bayes rule."""
    rng = np.random.default_rng(seed)
    examples = [
        Example(str(label), str(index), {VIEW: row[np.newaxis]}, np.ones(1), np.ones(1))
        for index, (row, label) in enumerate(zip(*waveforms(rng, TRAINING_A_CLASS), strict=True))
    ]
    recipe = three_classifiers_on(VIEW)
    ensemble = fit(examples, recipe, grouped_by="row", seed=seed, penalties=PENALTIES).ensemble
    rows, classes = waveforms(rng, TEST_A_CLASS)
    alone = {m.classifier: replace(ensemble, members={m: c}) for m, c in ensemble.members.items()}
    fused = {name: replace(ensemble, fusion=name) for name in FUSIONS}
    scores = {name: system.fused({VIEW: rows}) for name, system in (alone | fused).items()}
    scores["Bayes rule"] = likelihoods(rows)
    return {name: 100 * np.mean(s.argmax(axis=1) != classes) for name, s in scores.items()}


def main():
    draws = [errors(seed) for seed in range(start(__doc__, seeds=(20, "draws of the data")).seeds)]

    def row(name):
        found = [draw[name] for draw in draws]
        return name, PAPER_ERRORS[name], f"{np.mean(found):.2f}", f"{np.std(found, ddof=1):.2f}"

    print_table(["Rule", "Paper's error, %", "Error, %", "Deviation"], map(row, PAPER_ERRORS))


if __name__ == "__main__":
    main()
