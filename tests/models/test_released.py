"""A model file from an earlier release still opens, and answers as it did then."""

import json
from pathlib import Path

import pytest
import soundfile

import otolith

RELEASED = Path(__file__).parent / "released"


def test_a_model_of_format_1_gives_its_recorded_answers():
    recorded = json.loads((RELEASED / "format_1.json").read_text())
    model = otolith.Model(RELEASED / "format_1.onnx")
    samples, rate_hz = soundfile.read(RELEASED / "sounds.flac", dtype="float32")
    answers = [model.classify_clip(samples[3000:7000], rate_hz)]
    answers += otolith.detect(RELEASED / "sounds.flac", model=model)
    for answer, then in zip(answers, [recorded["clip"], *recorded["detections"]], strict=True):
        assert answer.label == then["label"]
        assert answer.scores == pytest.approx(then["scores"], abs=0.002)


def test_a_model_of_format_2_gives_its_recorded_answers():
    recorded = json.loads((RELEASED / "format_2.json").read_text())["detections"]
    model = otolith.Model(RELEASED / "format_2.onnx")
    assert [scan.label for scan in model.description.scans] == ["up"]
    found = otolith.detect(RELEASED / "sweeps.flac", model=model)
    for answer, then in zip(found, recorded, strict=True):
        assert answer.label == then["label"]
        assert answer.scores == pytest.approx(then["scores"], abs=0.002)
