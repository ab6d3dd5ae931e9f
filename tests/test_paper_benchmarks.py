import numpy as np
import pytest

from benchmarks import paper_kinds, waveforms


def test_the_waveform_likelihood_is_the_mean_over_every_mixture():
    rows, _ = waveforms.waveforms(np.random.default_rng(0), 5)
    shares = ((np.arange(2000) + 0.5) / 2000).reshape(-1, 1, 1, 1)
    mixtures = shares * waveforms.FIRST + (1 - shares) * waveforms.SECOND
    summed = np.exp(-np.sum((rows[:, np.newaxis] - mixtures) ** 2, axis=3) / 2).mean(axis=0)
    np.testing.assert_allclose(
        waveforms.likelihoods(rows) * np.sqrt(2 * np.pi), summed, 1e-3, 1e-20
    )


def test_the_bayes_rule_errs_on_two_waveforms_in_fifteen():
    rows, classes = waveforms.waveforms(np.random.default_rng(0), 20_000)
    error = np.mean(waveforms.likelihoods(rows).argmax(axis=1) != classes)
    assert error == pytest.approx(0.133, abs=0.005)


def test_no_simulated_clip_serves_twice(monkeypatch):
    monkeypatch.setattr(paper_kinds, "PAPER_KINDS", ("cw",))
    clips = [one for number in (0, 1) for part in paper_kinds.draw(number, 2) for one in part]
    assert len({one.samples.tobytes() for one in clips}) == len(clips) == 8


def test_each_fusion_comes_near_the_bayes_rule_on_the_waveforms():
    errors = waveforms.errors(seed=100)
    assert all(errors[name] < errors["Bayes rule"] + 2 for name in ("entropy", "mean", "majority"))
