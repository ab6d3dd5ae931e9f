"""Classifiers, fusion and export, on features that need no sound."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from otolith_models.training.classifiers import CLASSIFIERS, Problem
from otolith_models.training.ensemble import Ensemble
from otolith_models.training.examples import Example
from otolith_models.training.fitting import deal_folds, fit
from otolith_models.training.fusion import FUSIONS
from otolith_models.training.recipes import Member, three_classifiers_on


def waveforms(rng, count):
    """Breiman's three classes, on which no classifier can err less than 13.3% of the time."""
    triangles = np.maximum(6 - np.abs(np.arange(1, 22) - np.array([[11], [15], [7]])), 0)
    classes, share = rng.integers(3, size=count), rng.random((count, 1))
    first, second = np.array([[0, 0, 1], [1, 2, 2]])[:, classes]
    mixed = share * triangles[first] + (1 - share) * triangles[second]
    return (mixed + rng.normal(size=mixed.shape)).astype(np.float32), classes


def examples_of(features, classes):
    return [
        Example(str(label), str(index), {"box": row[None]}, np.ones(1), np.ones(1))
        for index, (row, label) in enumerate(zip(features, classes, strict=True))
    ]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_learns_classes_that_no_line_separates(name):
    rng = np.random.default_rng(0)
    points = rng.normal(0, 0.7, (600, 2))
    classes = (points[:, 0] * points[:, 1] > 0).astype(int)
    classifier = CLASSIFIERS[name](Problem(points[:300], classes[:300], np.ones(300), 2, 0.03), rng)
    scores = classifier.scores(points[300:])
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert np.mean(scores.argmax(axis=1) == classes[300:]) > 0.88


@pytest.mark.parametrize("fusion", FUSIONS)
@pytest.mark.parametrize("count", [6, 200])
def test_the_graph_gives_the_training_sides_scores(fusion, count):
    rng = np.random.default_rng(count)
    features, classes = waveforms(rng, count + 500)
    classes[:3] = range(3)
    features[-50:] *= 30
    views = {"row": features, "image": np.abs(features).reshape(-1, 3, 7)}
    ensemble = Ensemble.fit(
        three_classifiers_on("row", "image+row"),
        {name: view[:count] for name, view in views.items()},
        classes[:count],
        np.ones(count),
        class_count=3,
        penalty=0.03,
        fusion=fusion,
        seed=0,
    )
    ensemble = replace(ensemble, sharpening=4.0)
    content = ensemble.to_onnx({})
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    np.testing.assert_allclose(session.run(None, views)[0], ensemble.scores(views), 0, 1e-5)


@pytest.mark.parametrize("count", [6, 1_500])
def test_the_graph_of_the_kernels_gives_the_training_sides_scores_and_familiarity(count):
    features, classes = waveforms(np.random.default_rng(count), count + 200)
    classes[:3] = range(3)
    features[-50:] *= 30
    views = {"row": features, "squares": np.hstack([features**2, np.abs(features)])}
    ensemble = Ensemble.fit(
        [Member("row+squares", "kernels")],
        {name: view[:count] for name, view in views.items()},
        classes[:count],
        np.ones(count),
        class_count=3,
        penalty=0.03,
        fusion="entropy",
        seed=0,
    )
    session = onnxruntime.InferenceSession(ensemble.to_onnx({}), providers=["CPUExecutionProvider"])
    scores, familiarity = session.run(None, views)
    np.testing.assert_allclose(scores, ensemble.scores(views), 0, 1e-5)
    np.testing.assert_allclose(familiarity, ensemble.familiarity(views), 0, 1e-4)
    assert familiarity[-50:].max() < 0.01 < np.median(familiarity[:-50])


def test_entropy_fusion_lets_one_sure_voter_outweigh_two_unsure_ones():
    opinions = np.array([[[0.02, 0.90, 0.08]], [[0.60, 0.05, 0.35]], [[0.55, 0.10, 0.35]]])
    assert FUSIONS["entropy"].fuse(opinions).argmax() == 1
    assert FUSIONS["mean"].fuse(opinions).argmax() == 0
    assert FUSIONS["majority"].fuse(opinions).argmax() == 0


def test_with_no_majority_the_largest_single_score_wins():
    opinions = np.array([[[0.50, 0.45, 0.05]], [[0.05, 0.50, 0.45]], [[0.05, 0.40, 0.55]]])
    assert FUSIONS["majority"].fuse(opinions).argmax() == 2


def test_confidence_is_the_chance_of_being_right_on_new_sounds():
    rng = np.random.default_rng(0)
    fitted = fit(examples_of(*waveforms(rng, 300)), three_classifiers_on("box"), grouped_by="row")
    features, classes = waveforms(rng, 3000)
    scores = fitted.ensemble.scores({"box": features})
    right, confidence = scores.argmax(axis=1) == classes, scores.max(axis=1)
    assert right.mean() > 0.8
    for chosen in (confidence < 0.8, confidence >= 0.8):
        assert right[chosen].mean() == pytest.approx(confidence[chosen].mean(), abs=0.07)


def test_labels_given_at_random_validate_at_chance_and_earn_no_confidence():
    rng = np.random.default_rng(0)
    examples = examples_of(waveforms(rng, 80)[0], rng.integers(4, size=80))
    fitted = fit(examples, three_classifiers_on("box"), grouped_by="row")
    assert fitted.description.validation["accuracy"] < 0.45
    confidence = fitted.ensemble.scores({"box": waveforms(rng, 200)[0]}).max(axis=1)
    assert np.mean(confidence >= fitted.description.least_confidence) < 0.1


def test_folds_keep_groups_whole_and_leave_every_label_something_to_learn_from():
    pairs = [("a", "1"), ("a", "1"), ("a", "2"), ("b", "2"), ("b", "3"), ("b", "4"), ("c", "5")]
    examples = [Example(label, group, {}, np.ones(1), np.ones(1)) for label, group in pairs]
    folds = deal_folds(examples, seed=0)
    assert sorted(group for fold in folds for group in fold) == ["1", "2", "3", "4"]
    for fold in folds:
        assert {e.label for e in examples if e.group not in fold} == {"a", "b", "c"}
