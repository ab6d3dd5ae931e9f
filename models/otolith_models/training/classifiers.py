"""The three classifiers of the 1995 system. Each can score features and write itself as ONNX.

Features arrive centred, with a mean squared length of about 1. Weights sum to about the number
of clips, so that a penalty counts for less as the evidence grows.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from onnx import TensorProto
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from otolith_dsp.arrays import Floats, Integers
from otolith_models.training.cnn import fit_cnn
from otolith_models.training.graph import Graph
from otolith_models.training.kernels import fit_kernels
from otolith_models.training.networks import fit_deep_networks, fit_selecting_network

_MLP_UNITS = 32
_UNITS_PER_CLASS = 6
_MOST_ITERATIONS = 120
_MOST_CENTRES_PER_CLASS = 16
# No member may rule a class out: its logarithm is taken later.
_LEAST_SCORE = 1e-3


class Classifier(Protocol):
    def scores(self, features: Floats) -> Floats:
        """Shape (sounds, classes); each row sums to 1."""

    def export(self, graph: Graph, features: str) -> str:
        """Adds the nodes that compute `scores`."""


@dataclass(frozen=True)
class Problem:
    """Features (sounds, columns), with each sound's class index and weight.

    `penalty` is the weight decay of the perceptrons and the ridge of the RBF network.
    """

    features: Floats
    classes: Integers
    weights: Floats
    class_count: int
    penalty: float
    widths: tuple[int, ...] = ()  # columns of each joined view
    priors: tuple[float, ...] = (1.0,)  # how much each is expected to matter
    groups: Integers | None = None

    @property
    def one_hot(self) -> Floats:
        return np.eye(self.class_count, dtype=np.float32)[self.classes]


@dataclass(frozen=True)
class Perceptron:
    """One layer of tanh units. With `per_class`, each class has its own units and a sigmoid."""

    hidden_weights: Floats
    hidden_bias: Floats
    output_weights: Floats
    output_bias: Floats
    per_class: bool

    def scores(self, features: Floats) -> Floats:
        hidden = np.tanh(features @ self.hidden_weights + self.hidden_bias)
        logits = hidden @ self.output_weights + self.output_bias
        if self.per_class:
            return _sum_to_one(expit(logits) + _LEAST_SCORE)
        return softmax(logits, axis=1)

    def export(self, graph: Graph, features: str) -> str:
        hidden = graph.add("Gemm", features, self.hidden_weights, self.hidden_bias)
        logits = graph.add("Gemm", graph.add("Tanh", hidden), self.output_weights, self.output_bias)
        if not self.per_class:
            return graph.add("Softmax", logits)
        # onnxruntime's Sigmoid is a fit whose error shows once small scores are rescaled.
        odds_against = graph.add("Exp", graph.add("Neg", logits))
        sigmoid = graph.add("Reciprocal", graph.add("Add", odds_against, 1.0))
        return graph.sum_to_one(graph.add("Add", sigmoid, _LEAST_SCORE))


@dataclass(frozen=True)
class RadialBasis:
    """Gaussian bumps on k-means centres, and a ridge regression from them to the classes."""

    centres: Floats
    sharpness: float
    output_weights: Floats

    def scores(self, features: Floats) -> Floats:
        bumps = np.exp(-self.sharpness * cdist(features, self.centres, "sqeuclidean"))
        return _sum_to_one(np.clip(bumps @ self.output_weights, 0, 1) + _LEAST_SCORE)

    def export(self, graph: Graph, features: str) -> str:
        # The ridge weights cancel one another, which float32 cannot follow to five places.
        wide = graph.add("Cast", features, to=TensorProto.DOUBLE)
        centres = self.centres.astype(np.float64)
        exponent = graph.add(
            "Gemm",
            wide,
            graph.double(2 * self.sharpness * centres.T),
            graph.double(-self.sharpness * np.sum(centres**2, axis=1)),
        )
        length = graph.add("ReduceSumSquare", wide, [1])
        own = graph.add("Mul", length, graph.double(self.sharpness))
        bumps = graph.add("Exp", graph.add("Sub", exponent, own))
        outputs = graph.add("MatMul", bumps, graph.double(self.output_weights))
        clipped = graph.add("Clip", graph.add("Cast", outputs, to=TensorProto.FLOAT), 0.0, 1.0)
        return graph.sum_to_one(graph.add("Add", clipped, _LEAST_SCORE))


def fit_mlp(problem: Problem, rng: np.random.Generator) -> Perceptron:
    return _fit_perceptron(problem, rng, np.ones((_MLP_UNITS, problem.class_count)), False)


def fit_class_mlps(problem: Problem, rng: np.random.Generator) -> Perceptron:
    """The one-against-rest networks share no weight, but train faster side by side as one."""
    wiring = np.repeat(np.eye(problem.class_count), _UNITS_PER_CLASS, axis=0)
    return _fit_perceptron(problem, rng, wiring, True)


def fit_rbf(problem: Problem, rng: np.random.Generator) -> RadialBasis:
    centres = np.vstack([_centres(problem, index, rng) for index in np.unique(problem.classes)])
    distances = cdist(problem.features, centres, "sqeuclidean")
    # With few clips each is a centre, so the nearest centre says nothing about the spread.
    second_nearest = np.sort(distances, axis=1)[:, min(1, len(centres) - 1)]
    sharpness = 0.5 / max(float(np.average(second_nearest, weights=problem.weights)), 1e-3)
    bumps = np.exp(-sharpness * distances)
    weighted = bumps.T * problem.weights
    gram = weighted @ bumps + problem.penalty * np.eye(len(centres))
    return RadialBasis(centres, sharpness, np.linalg.solve(gram, weighted @ problem.one_hot))


CLASSIFIERS: dict[str, Callable[[Problem, np.random.Generator], Classifier]] = {
    "mlp": fit_mlp,
    "rbf": fit_rbf,
    "class_mlps": fit_class_mlps,
    "cnn": fit_cnn,
    "kernels": fit_kernels,
    "selecting_network": fit_selecting_network,
    "deep_networks": fit_deep_networks,
}


def _centres(problem: Problem, index: int, rng: np.random.Generator) -> Floats:
    chosen = problem.classes == index
    distinct = np.unique(problem.features[chosen], axis=0)
    if len(distinct) <= _MOST_CENTRES_PER_CLASS:
        return distinct
    means = KMeans(_MOST_CENTRES_PER_CLASS, n_init=1, random_state=int(rng.integers(1 << 31)))
    with warnings.catch_warnings():
        # Near copies of a clip give fewer distinct centres than asked for, which does no harm.
        warnings.simplefilter("ignore", ConvergenceWarning)
        means.fit(problem.features[chosen], sample_weight=problem.weights[chosen])
    centres: Floats = means.cluster_centers_
    return centres


def _fit_perceptron(
    problem: Problem, rng: np.random.Generator, wiring: Floats, per_class: bool
) -> Perceptron:
    """Weighted cross-entropy with weight decay, by L-BFGS. `wiring` (units, classes) is 0 or 1."""
    features, targets = problem.features.astype(np.float32), problem.one_hot
    weights = problem.weights.astype(np.float32)[:, np.newaxis]
    wiring = wiring.astype(np.float32)
    columns, (units, classes) = features.shape[1], wiring.shape
    ends = np.cumsum([columns * units, units, units * classes, classes])

    def unpack(packed: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        w1, b1, w2, b2 = np.split(packed.astype(np.float32), ends[:-1])
        return w1.reshape(columns, units), b1, w2.reshape(units, classes) * wiring, b2

    def loss_and_gradient(packed: Floats) -> tuple[float, Floats]:
        w1, b1, w2, b2 = unpack(packed)
        hidden = np.tanh(features @ w1 + b1)
        logits = hidden @ w2 + b2
        if per_class:
            log_total = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        else:
            logits -= logits.max(axis=1, keepdims=True)
            log_total = np.log(np.exp(logits).sum(axis=1, keepdims=True))
        loss = np.sum(weights * log_total, dtype=float)
        loss -= np.sum(weights * targets * logits, dtype=float)
        loss += problem.penalty / 2 * (np.sum(w1**2, dtype=float) + np.sum(w2**2, dtype=float))
        # The floor keeps denormal numbers, which are very slow, out of the products below.
        at_output = weights * (np.exp(np.maximum(logits - log_total, -30)) - targets)
        at_hidden = (at_output @ w2.T) * (1 - hidden**2)
        gradient = [
            features.T @ at_hidden + problem.penalty * w1,
            at_hidden.sum(axis=0),
            (hidden.T @ at_output) * wiring + problem.penalty * w2,
            at_output.sum(axis=0),
        ]
        return float(loss), np.concatenate([part.ravel() for part in gradient], dtype=np.float64)

    start = rng.normal(0, 0.2, ends[-1])
    options: Any = {"maxiter": _MOST_ITERATIONS, "maxcor": 6, "ftol": 1e-5}
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    return Perceptron(*unpack(best.x), per_class)


def _sum_to_one(scores: Floats) -> Floats:
    shares: Floats = scores / scores.sum(axis=1, keepdims=True)
    return shares
