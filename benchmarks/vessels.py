"""The built-in window model on real ships and real weather, and DeepShip's two classes.

DeepShip is by Irfan and others; the SanctSound clips are NOAA's and the U.S. Navy's.
Run with `python -m benchmarks.vessels`.
"""

import csv
import tempfile
from pathlib import Path

import numpy as np

import otolith
from benchmarks.builtin_sites import peer_answers
from benchmarks.classifier_peers import PEERS
from benchmarks.common import DATA, print_table, start
from benchmarks.ship_classes import interval
from otolith_dsp.sources.files import read_audio
from otolith_models.builtin import window_recipe
from otolith_models.training.fitting import deal_folds
from otolith_models.windows.model import WindowModel
from otolith_models.windows.trainer import train_windows


def deepship():
    with (DATA / "deepship" / "labels.csv").open() as table:
        rows = list(csv.DictReader(table))
    return [(DATA / "deepship" / row["file"], row["label"], row["group"]) for row in rows]


def detected(file, model=None):
    return {detection.label for detection in otolith.detect(file, model=model)}


def ships():
    files, model = [file for file, _, _ in deepship()], otolith.Model()
    found = {
        "`detect`": sum("vessel" in detected(file) for file in files),
        "`classify`": sum(model.classify_clip(*read_audio(f)).label == "vessel" for f in files),
    }
    print_table(
        ["DeepShip clips", "`vessel`", "95% interval"],
        ([name, f"{n} of {len(files)}", interval(n, len(files))] for name, n in found.items()),
    )


def sites(sources=None):
    sources = sources or window_recipe.gather(DATA)
    clips, labels = list(window_recipe.recorded_clips(DATA)), {}
    folds = deal_folds(sources["recorded"], 0)
    for fold in folds:
        rest = {name: [e for e in own if e.group not in fold] for name, own in sources.items()}
        content = window_recipe.fit_builtin(rest, validates=False).to_onnx()
        model = WindowModel("held-out.onnx", content=content)
        labels |= {file: detected(file, model) for file, _, site in clips if site in fold}
    print_table(
        [f"Clips of unseen sites, in {len(folds)} folds", "Count", "`vessel`", "`weather`"],
        (
            [kind, len(own), *(sum(name in each for each in own) for name in ("vessel", "weather"))]
            for kind in ("vessel", "weather", "unknown")
            for own in [[labels[file] for file, label, _ in clips if label == kind]]
        ),
    )


def top_class(model, sound):
    scores = model.classify_clip(*sound).scores
    return max(scores.keys() - {"unknown"}, key=scores.get)


def classes():
    rows = deepship()
    files, truth, names = (np.array(column) for column in zip(*rows, strict=True))
    sounds, answers = [read_audio(file) for file in files], {}
    with tempfile.TemporaryDirectory() as folder:
        table, output = Path(folder, "labels.csv"), Path(folder, "model.onnx")
        for recipe in ("default", "paper"):
            own = answers[f"Otolith, `{recipe}`"] = np.empty_like(truth)
            for name in sorted(set(names)):
                with table.open("w") as file:
                    others = [row for row in rows if row[2] != name]
                    csv.writer(file).writerows([("file", "label", "group"), *others])
                train_windows(table, output, 5, recipe=recipe)
                for at in np.flatnonzero(names == name):
                    own[at] = top_class(WindowModel(output), sounds[at])
    answers |= {name: peer_answers(peer, sounds, truth, names) for name, peer in PEERS.items()}
    print_table(
        ["One ship left out at a time", "Class right (95% interval)"],
        ([name, interval(int(np.sum(own == truth)), len(truth))] for name, own in answers.items()),
    )


def main():
    parts = {"ships": ships, "sites": sites, "classes": classes}
    for name in start(__doc__, list(parts)).only:
        parts[name]()


if __name__ == "__main__":
    main()
