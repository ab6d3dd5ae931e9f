"""`train` and `evaluate` on long recordings, of which only some calls are boxed."""

import csv
import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile

import otolith
from otolith_models.datasets.labelled import Annotation, Box, Recording
from otolith_models.datasets.negatives import with_fewer_false_alarms
from otolith_models.datasets.pitch import learn_pitches
from otolith_models.description import Description
from otolith_models.evaluation.measures import Outcome, by_label, calibration, event_result
from otolith_models.model import Answer
from otolith_models.training.fitting import Fitted

RATE_HZ = 2000
LABEL = "<b>$up_$ 鯨"
CALLS_S = [2, 9, 15, 23, 29, 37, 44, 50]
HUMS_S = [5, 12, 19, 26, 33, 41, 47, 54]


def record(path, seed, hums_s=HUMS_S, hum_hz=600):
    rng = np.random.default_rng(seed)
    samples = rng.normal(0, 0.01, 60 * RATE_HZ)
    for starts_s, sweep_hz in ((CALLS_S, (100, 200)), (hums_s, (hum_hz, hum_hz))):
        for start_s in starts_s:
            hertz = np.linspace(*sweep_hz, RATE_HZ) * rng.uniform(0.95, 1.05)
            call = np.hanning(RATE_HZ) ** 0.25 * np.sin(2 * np.pi * np.cumsum(hertz) / RATE_HZ)
            samples[start_s * RATE_HZ :][:RATE_HZ] += rng.uniform(0.03, 0.05) * call
    soundfile.write(path, samples, RATE_HZ)
    return path


def annotate(recording, starts_s):
    lines = [f"{start_s}\t{start_s + 1}\t{LABEL}\n" for start_s in starts_s]
    recording.with_suffix(".txt").write_text("".join(lines), "utf-8")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    annotate(record(folder / "a.wav", 0), [*CALLS_S[:6], 57])
    annotate(record(folder / "b.wav", 1), [*CALLS_S[1:], 70])
    soundfile.write(folder / "dead.wav", np.zeros(9 * RATE_HZ), RATE_HZ)
    annotate(folder / "dead.wav", [0])
    return folder / "up.onnx", otolith.train(folder, folder / "up.onnx")


@pytest.fixture(scope="module")
def unheard(tmp_path_factory):
    """One call has no box, and one box has no call."""
    recording = record(tmp_path_factory.mktemp("unheard") / "c.wav", 2)
    annotate(recording, [*CALLS_S[1:], 57])
    return recording


def test_one_label_is_enough_and_unboxed_calls_are_listed_and_not_learnt_as_noise(trained):
    _, report = trained
    assert report.labels == (LABEL, "unknown") and "split by source file" in report.split
    assert (report.annotation_count, report.missed_count, report.lookalike_count) == (14, 1, 3)
    rows = csv.DictReader(report.review_table.read_text("utf-8").splitlines())
    assert {(r["file"][-5:], round(float(r["start_s"])), r["reason"]) for r in rows} == {
        ("a.wav", 44, "not annotated"),
        ("a.wav", 50, "not annotated"),
        ("b.wav", 2, "not annotated"),
        ("a.wav", 57, "missed by the detector"),
    }


def test_a_silent_recording_and_a_box_past_the_end_are_named(trained):
    beyond, silent = trained[1].problems
    assert "b.wav" in beyond and "70 s" in beyond and "dead.wav: it is digitally silent" in silent


def test_the_model_names_the_calls_of_a_new_recording_and_nothing_else(trained, unheard):
    found = otolith.detect(unheard, model=trained[0])
    assert [round(each.start_s) for each in found if each.label == LABEL] == CALLS_S


def test_a_lone_recording_with_nothing_but_calls_trains_and_says_how_it_was_split(cli, tmp_path):
    annotate(record(tmp_path / "a.wav", 0, hums_s=[]), CALLS_S)
    status, output, errors = cli("train", tmp_path / "a.txt", "-o", tmp_path / "up.onnx")
    assert (status, errors) == (0, [])
    assert "split by stretch of the one source file" in output and "missed 0 of 8" in output


def test_two_boxes_are_enough_to_name_the_six_calls_that_have_none(tmp_path):
    annotate(recording := record(tmp_path / "a.wav", 4), CALLS_S[:2])
    otolith.train(tmp_path, tmp_path / "up.onnx")
    found = otolith.detect(recording, model=tmp_path / "up.onnx")
    assert [round(each.start_s) for each in found if each.label == LABEL] == CALLS_S


def test_a_sound_as_common_beside_the_boxes_as_in_them_is_not_taken_for_the_call(tmp_path):
    file = record(tmp_path / "a.wav", 0, hums_s=range(1, 58, 3), hum_hz=30)
    calls = [Annotation(Box(start_s, start_s + 1), "up") for start_s in CALLS_S]
    pitch = learn_pitches([Recording(file, calls)], lambda: None, lambda *_: None)["up"]
    assert (pitch.suits(Box(0, 1, 90, 210)), pitch.suits(Box(0, 1, 27, 33))) == (1, 0)


@pytest.mark.parametrize(("negative_weight", "least"), [(1, 0), (10, 0.75)])
def test_a_name_needs_more_confidence_the_commoner_false_alarms_are(negative_weight, least):
    scored = [("up", 0.9), ("up", 0.8), ("unknown", 0.7), ("up", 0.6), ("unknown", 0.1)]
    held_out = [(Annotation(None, label), np.array([1 - up, up])) for label, up in scored]
    description = Description(["unknown", "up"], {}, [], "mean", least_confidence=0, validation={})
    stricter = with_fewer_false_alarms(Fitted(None, description, held_out), negative_weight)
    assert stricter.description.least_confidence == pytest.approx(least)


def test_evaluation_counts_misses_and_false_alarms(cli, trained, unheard):
    status, output, errors = cli("evaluate", unheard, "--model", trained[0])
    result = json.loads(output)
    assert (status, errors, result) == (0, [], otolith.evaluate(unheard, trained[0]).to_dict())
    assert result["labels"] == {
        LABEL: {"count": 8, "answered": 8, "right": 7, "precision": 7 / 8, "recall": 7 / 8}
    }
    assert {"label": LABEL, "answer": None, "count": 1} in result["confusion"]
    assert {"label": None, "answer": LABEL, "count": 1} in result["confusion"]
    events = result["events"][LABEL]
    assert (events["detected"], events["false_alarms_per_hour"]) == (7, pytest.approx(60))
    table = cli("evaluate", unheard, "--model", trained[0], "--format", "table")[1]
    assert re.search(r"鯨 +8 +8 +7 +87.5% +87.5%", table)


def test_a_band_that_cannot_hold_the_models_calls_is_refused(trained, unheard):
    with pytest.raises(otolith.OtolithError, match="cannot hear"):
        otolith.evaluate(unheard, trained[0], band_hz=(700, 900))


def test_the_report_is_one_page_that_keeps_labels_as_text(cli, trained, unheard, tmp_path):
    command = ["evaluate", unheard, "--model", trained[0], "-o", tmp_path / "report.html"]
    assert cli(*command)[:2] == (0, "")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;b&gt;$up_$ 鯨" in page and "<b>" not in page and "://" not in page
    events, _ = (b64decode(image) for image in re.findall(r'base64,([^"]+)', page))
    assert LABEL in "".join(ElementTree.fromstring(events).itertext())
    assert cli(*command)[0] == 1


def test_a_table_of_clips_is_split_by_group_and_evaluated_clip_by_clip(tmp_path):
    samples, rows = soundfile.read(record(tmp_path / "a.wav", 3))[0], ["file;label;group"]
    for label, starts_s in (("up", CALLS_S), ("hum", HUMS_S)):
        for at, start_s in enumerate(starts_s[:4]):
            clip = samples[start_s * RATE_HZ :][:RATE_HZ]
            soundfile.write(tmp_path / f"{start_s}.wav", clip, RATE_HZ)
            rows.append(f"{start_s}.wav;{label};{at % 2}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert otolith.train(tmp_path, tmp_path / "m.onnx").split == "2 folds, split by group"
    (tmp_path / "test.csv").write_text("file,label\n2.wav,UP\n9.wav,hum\n5.wav,hum\nno.wav,up")
    result = otolith.evaluate(tmp_path / "test.csv", tmp_path / "m.onnx")
    assert (result.clip_count, result.accuracy, result.events) == (3, 2 / 3, {})
    assert (result.labels["up"].precision, result.labels["hum"].recall) == (0.5, 0.5)
    assert "no.wav" in result.problems[0]


def answer(label, confidence):
    return Answer(label, confidence, {"a": confidence, "b": 1 - confidence})


def test_unknown_costs_recall_but_not_precision_and_calibration_goes_by_top_score():
    outcomes = [Outcome("a", answer("a", 0.95))] * 2 + [Outcome("b", answer("a", 0.95))]
    outcomes += [Outcome("a", answer("unknown", 0.55))]
    result = by_label(outcomes)["a"]
    assert (result.precision, result.recall) == (2 / 3, 2 / 3)
    bins, error = calibration(outcomes)
    assert [(each.count, each.accuracy) for each in bins] == [(1, 1), (3, 2 / 3)]
    assert error == pytest.approx((0.45 + 3 * (0.95 - 2 / 3)) / 4)


def test_no_threshold_parts_equal_scores_and_undetected_calls_limit_recall():
    ranked = [(0.9, True), (0.8, True), (0.8, False), (0.3, False), (0.2, True)]
    result = event_result("a", ranked, [Outcome("a", None)] * 4, hours=2)
    points = [(p.threshold, p.precision, p.recall, p.false_alarms_per_hour) for p in result.curve]
    assert points == [(0.9, 1, 0.25, 0), (0.8, 2 / 3, 0.5, 0.5), (0.2, 0.6, 0.75, 1)]
    assert result.recall_at_90_precision == 0.25
    assert result.average_precision == pytest.approx((1 + 2 / 3 + 0.6) / 4)
    assert event_result("a", [], [Outcome("a", None)], hours=1).curve == []
