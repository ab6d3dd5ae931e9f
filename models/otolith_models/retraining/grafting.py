"""Puts a head on a model's graph, and takes it off again, so that heads never pile up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from otolith_dsp.arrays import Floats
from otolith_dsp.features.views import VIEWS
from otolith_models.description import (
    FAMILIARITY_OUTPUT,
    SCORES_OUTPUT,
    TAUGHT_OUTPUT,
    Description,
)
from otolith_models.retraining import head as heads
from otolith_models.training.graph import Graph

_PREFIX = "head_"
_BENEATH = {name: f"beneath_{name}" for name in (SCORES_OUTPUT, FAMILIARITY_OUTPUT)}
_CHANGED_FIELDS = ("labels", "views", "bands_hz")


def with_head(
    base: bytes,
    head: heads.Head,
    reviews: Sequence[tuple[str, str]],
    bands_hz: Mapping[str, list[float]],
    shapes: Mapping[str, tuple[int, ...]],
) -> bytes:
    """`reviews` has the key and label of the head's first examples. `shapes` are the views'."""
    model = onnx.load_from_string(base)
    old = _description(model)
    labels = sorted({*old.labels, *head.labels})
    _rename(model, _BENEATH)
    model.graph.ClearField("output")
    model.graph.output.extend(
        helper.make_tensor_value_info(
            old.names_in_graph(scan)[1], onnx.TensorProto.FLOAT, [None] * 2
        )
        for scan in old.scans
    )

    def spread(scores: str, own: list[str]) -> str:
        return graph.add("MatMul", scores, np.eye(len(labels))[[labels.index(n) for n in own]])

    graph = Graph({name: shapes[name] for name in heads.VIEWS if name not in old.views}, _PREFIX)
    shares, kept = head.export(graph, _BENEATH[SCORES_OUTPUT])
    taught = spread(shares, head.labels)
    rest = graph.add("Sub", 1.0, graph.add("ReduceSum", shares, [1]))
    beneath = graph.add("Mul", spread(_BENEATH[SCORES_OUTPUT], old.labels), rest)
    is_taught = graph.add("Round", graph.add("ReduceSum", shares, [1], keepdims=0))
    outputs = {
        SCORES_OUTPUT: graph.add("Add", taught, beneath),
        FAMILIARITY_OUTPUT: graph.add("Max", _BENEATH[FAMILIARITY_OUTPUT], is_taught),
        TAUGHT_OUTPUT: taught,
    }
    new = replace(
        old,
        labels=labels,
        views=old.views | {name: VIEWS[name].settings for name in heads.VIEWS},
        # A model that names no bands takes any, and still does.
        bands_hz=old.bands_hz and {**bands_hz, **old.bands_hz},
        retraining={
            "reviews": list(reviews),
            "constants": kept,
            "beneath": {name: getattr(old, name) for name in _CHANGED_FIELDS},
        },
    )
    return graph.serialise_beside(model.SerializeToString(), outputs, new.to_metadata())


def without_head(content: bytes) -> tuple[bytes, dict[str, Floats]]:
    """The model underneath, and the constants that hold the head's examples, if it has a head."""
    model = onnx.load_from_string(content)
    description, graph = _description(model), model.graph
    if not description.retraining:
        return content, {}
    constants = {constant.name: constant for constant in graph.initializer}
    kept = {
        role: numpy_helper.to_array(constants[name])
        for role, name in description.retraining["constants"].items()
    }
    old = replace(description, retraining={}, **description.retraining["beneath"])
    unused = {TAUGHT_OUTPUT, *description.views} - {*old.views}
    for items, is_heads in (
        (graph.node, lambda node: node.output[0] in (*_BENEATH, TAUGHT_OUTPUT)),
        (graph.node, lambda node: node.output[0].startswith(_PREFIX)),
        (graph.initializer, lambda constant: constant.name.startswith(_PREFIX)),
        (graph.input, lambda value: value.name in unused),
        (graph.output, lambda value: value.name in unused),
    ):
        for at in reversed(range(len(items))):
            if is_heads(items[at]):
                del items[at]
    _rename(model, {hidden: name for name, hidden in _BENEATH.items()})
    helper.set_model_props(model, old.to_metadata())
    return model.SerializeToString(), kept


def _description(model: onnx.ModelProto) -> Description:
    return Description.from_metadata({entry.key: entry.value for entry in model.metadata_props})


def _rename(model: onnx.ModelProto, names: Mapping[str, str]) -> None:
    """Of outputs, which no node of the model underneath reads."""
    for node in model.graph.node:
        node.output[0] = names.get(node.output[0], node.output[0])
