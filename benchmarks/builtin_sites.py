"""The built-in recipe on SanctSound clips, one site left out at a time, beside the peers.

The clips are NOAA's and the U.S. Navy's. Run with `python -m benchmarks.builtin_sites`.
"""

import csv
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.classifier_peers import PEERS
from benchmarks.common import DATA, describe_machine, print_table
from benchmarks.few_shot import top_label
from otolith_models.builtin import recipe
from otolith_models.builtin.recorded import SUBJECTS
from otolith_models.model import Model


def clips():
    with (DATA / "sanctsound" / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            subject = SUBJECTS.get(row["label"])
            if subject and subject.label != "unknown":
                sound = soundfile.read(DATA / "sanctsound" / row["file"], dtype="float32")
                yield sound, subject.label, row["group"]


def model_without(site, sources, folder):
    rest = {name: [e for e in own if e.group != site] for name, own in sources.items()}
    path = Path(folder, "model.onnx")
    path.write_bytes(recipe.fit_builtin(rest).to_onnx())
    return Model(path)


def peer_answers(peer, sounds, truth, sites):
    features = np.array([peer.features(*sound) for sound in sounds])
    answers = np.empty_like(truth)
    for site in set(sites):
        fitted = peer.fit(features[sites != site], truth[sites != site])
        answers[sites == site] = fitted.predict(features[sites == site])
    return answers


def main():
    sounds, truth, sites = zip(*clips(), strict=True)
    truth, sites = np.array(truth), np.array(sites)
    sources, answers = recipe.gather(DATA), [None] * len(sounds)
    with tempfile.TemporaryDirectory() as folder:
        for site in sorted(set(sites)):
            model = model_without(site, sources, folder)
            for index in np.flatnonzero(sites == site):
                answers[index] = model.classify_clip(*sounds[index])
    top, named = np.array([top_label(a) for a in answers]), np.array([a.label for a in answers])
    answered = named != "unknown"
    results = {"Otolith, top score": top}
    results |= {name: peer_answers(peer, sounds, truth, sites) for name, peer in PEERS.items()}
    print(describe_machine())
    print_table(
        ["Label", "Clips", *results, "Otolith names it", "and is right"],
        (
            [
                label,
                own.sum(),
                *(f"{np.mean(found[own] == truth[own]):.0%}" for found in results.values()),
                np.sum(own & answered),
                np.sum(own & (named == truth)),
            ]
            for label in [*sorted(Counter(truth)), "All"]
            for own in [(truth == label) | (label == "All")]
        ),
    )


if __name__ == "__main__":
    main()
