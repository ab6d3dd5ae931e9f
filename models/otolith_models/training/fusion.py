"""The ways to make one opinion of several. Opinions have shape (voters, sounds, classes)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from otolith_dsp.arrays import Floats
from otolith_models.training.graph import Graph

# Keeps the weights defined, and steady against rounding, when every voter is wholly unsure.
_LEAST_WEIGHT = 0.01
_TINY = 1e-12


@dataclass(frozen=True)
class Fusion:
    """The same rule twice: on arrays, and as ONNX nodes (given the number of classes)."""

    fuse: Callable[[Floats], Floats]
    export: Callable[[Graph, str, int], str]


def _by_entropy(opinions: Floats) -> Floats:
    """A voter weighs 1 - H / ln(classes), so the surer it is, the more it counts."""
    entropy = -np.sum(opinions * np.log(opinions + _TINY), axis=2, keepdims=True)
    weights = 1 + _LEAST_WEIGHT - entropy / np.log(opinions.shape[2])
    fused: Floats = np.sum(weights * opinions, axis=0) / weights.sum(axis=0)
    return fused


def _export_entropy(graph: Graph, opinions: str, class_count: int) -> str:
    terms = graph.add("Mul", opinions, graph.add("Log", graph.add("Add", opinions, _TINY)))
    sureness = graph.add("Div", graph.add("ReduceSum", terms, [2]), np.log(class_count))
    weighted = graph.add("Mul", opinions, graph.add("Add", sureness, 1 + _LEAST_WEIGHT))
    return graph.sum_to_one(graph.add("ReduceSum", weighted, [0], keepdims=0))


def _by_majority(opinions: Floats) -> Floats:
    """Most votes win. The largest single score, worth less than a vote, settles a tie."""
    votes = np.sum(opinions == opinions.max(axis=2, keepdims=True), axis=0)
    tally = votes + opinions.max(axis=0)
    fused: Floats = tally / tally.sum(axis=1, keepdims=True)
    return fused


def _export_majority(graph: Graph, opinions: str, class_count: int) -> str:
    chosen = graph.add("Equal", opinions, graph.add("ReduceMax", opinions, [2]))
    votes = graph.add("ReduceSum", graph.add("Cast", chosen, to=TensorProto.FLOAT), [0], keepdims=0)
    largest = graph.add("ReduceMax", opinions, [0], keepdims=0)
    return graph.sum_to_one(graph.add("Add", votes, largest))


FUSIONS = {
    "entropy": Fusion(_by_entropy, _export_entropy),
    "mean": Fusion(
        lambda opinions: opinions.mean(axis=0),
        lambda graph, opinions, _: graph.add("ReduceMean", opinions, [0], keepdims=0),
    ),
    "majority": Fusion(_by_majority, _export_majority),
}
