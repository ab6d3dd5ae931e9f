"""Orca call types from two examples each, beside the peers, and with one type left out.

The calls are from John Ford's catalogue (HALLO project). Run with `python -m benchmarks.few_shot`.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

import otolith
from benchmarks.classifier_peers import PEERS
from benchmarks.common import DATA, describe_machine, print_table

EXAMPLES = 2
FEWEST_CLIPS = 4


def train_on(labelled, **options):
    """A model from (file, label) or (file, label, group) rows, through the public `train`."""
    with tempfile.TemporaryDirectory() as folder:
        table, model = Path(folder, "labels.csv"), Path(folder, "model.onnx")
        with table.open("w", newline="") as out:
            csv.writer(out).writerows([("file", "label", "group")[: len(labelled[0])], *labelled])
        otolith.train(table, model, **options)
        return otolith.Model(model)


def read(file):
    return soundfile.read(file, dtype="float32")


def top_label(answer):
    return max(answer.scores, key=answer.scores.get)


def orca_calls():
    files = defaultdict(list)
    with (DATA / "orca_calls" / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            files[row["label"]].append(DATA / "orca_calls" / row["file"])
    return {label: own for label, own in files.items() if len(own) >= FEWEST_CLIPS}, [
        file for own in files.values() if len(own) < FEWEST_CLIPS for file in own
    ]


def one_draw(calls, strangers, seed):
    rng = np.random.default_rng(seed)
    taught, tested = [], []
    for label, files in calls.items():
        shuffled = [(files[index], label) for index in rng.permutation(len(files))]
        taught, tested = taught + shuffled[:EXAMPLES], tested + shuffled[EXAMPLES:]
    truth = np.array([label for _, label in tested])
    model = train_on(taught)
    answers = [model.classify_clip(*read(file)) for file, _ in tested]
    shares = {
        "Otolith, top score right": np.mean([top_label(a) for a in answers] == truth),
        "Otolith, label right": np.mean([a.label for a in answers] == truth),
    }
    for name, peer in PEERS.items():
        features = [[peer.features(*read(file)) for file, _ in rows] for rows in (taught, tested)]
        fitted = peer.fit(np.array(features[0]), [label for _, label in taught])
        shares[name] = np.mean(fitted.predict(np.array(features[1])) == truth)
    strange = [model.classify_clip(*read(file)).label for file in strangers]
    shares["Otolith, known calls named"] = np.mean([a.label != "unknown" for a in answers])
    shares["Otolith, calls of untaught types `unknown`"] = np.mean(np.array(strange) == "unknown")
    return shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    draws = [one_draw(*orca_calls(), seed) for seed in seeds]
    print(describe_machine())
    print_table(
        ["Orca call types", "Mean", "Standard deviation over draws"],
        (
            [name, f"{np.mean(shares):.1%}", f"{np.std(shares):.1%}"]
            for name in draws[0]
            for shares in [[draw[name] for draw in draws]]
        ),
    )


if __name__ == "__main__":
    main()
