"""Range and speed of simulated ships, through `train --regression`."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

import otolith
from benchmarks.common import print_table, start
from otolith_dsp.simulation import ship_clip, synthesis

RATE_HZ, CLIP_S = 32_000, 4.0


def at_range(rng, ship):
    """Ships that differ by 3 dB, 0.3 to 8 km off: 15 log r, Thorp's absorption and a sea."""
    samples, _ = ship_clip(ship, rate_hz=RATE_HZ, duration_s=CLIP_S, snr_db=30)
    range_m = synthesis.vary(rng, 300, 8_000)

    def loss(hz):
        square = (hz / 1000) ** 2
        db_per_km = 0.11 * square / (1 + square) + 44 * square / (4100 + square)
        return 10 ** (-(15 * np.log10(range_m / 300) + db_per_km * range_m / 1000) / 20)

    source = samples / samples.std() * 10 ** (rng.normal(-30, 3) / 20)
    sea = synthesis.hiss(rng, len(source), RATE_HZ, synthesis.band(50, 500, 1))
    return synthesis.filtered(source, RATE_HZ, loss) + sea * 10 ** (
        rng.normal(-65, 4) / 20
    ), range_m


def at_speed(rng, take):
    """One ferry at 8 to 20 knots and any range. Its lines and beat follow its speed."""
    knots = rng.uniform(8, 20)
    shaft = 2 * np.pi * knots / 4 * rng.normal(1, 0.02) * np.arange(CLIP_S * RATE_HZ) / RATE_HZ
    lines = sum(rng.lognormal(-2, 0.7) * np.sin(n * shaft) for n in (8, 12, 16, 24))
    beat = 1 + 0.15 * np.sin(shaft) + 0.3 * np.sin(4 * shaft)
    noise, sea = (
        synthesis.hiss(rng, len(shaft), RATE_HZ, synthesis.band(80, 900, 1)) for _ in "ab"
    )
    samples = lines + beat * noise + sea * 10 ** (rng.uniform(-15, 0) / 20)
    return samples * 10 ** (rng.uniform(-60, -30) / 20), knots


def rows(folder, clips):
    for title, make, unit in (("range", at_range, "m"), ("speed", at_speed, "kn")):
        rng, lines = np.random.default_rng(0), []
        for at in range(clips + clips // 2):
            samples, value = make(rng, at)
            soundfile.write(folder / f"{at}.wav", samples, RATE_HZ, "FLOAT")
            lines.append(f"{at}.wav,{value} {unit}\n")
        for name, own in (("taught", lines[:clips]), ("unseen", lines[clips:])):
            (folder / f"{name}.csv").write_text("file,label\n" + "".join(own))
        report = otolith.train(folder / "taught.csv", folder / "model.onnx", regression=True)
        result = otolith.evaluate(folder / "unseen.csv", folder / "model.onnx", same_recorder=True)
        yield [
            title,
            report.regressor,
            "yes" if report.level_unit else "no",
            f"{report.errors['median'].mean_relative:.0%}",
            f"{report.errors[report.regressor].mean_relative:.1%}",
            f"{result.errors.mean_relative:.1%}",
            f"{result.covered:.0%}",
        ]


if __name__ == "__main__":
    arguments = start(__doc__, clips=(200, "to train on"))
    with tempfile.TemporaryDirectory() as scratch:
        header = [
            "Number",
            "Regressor",
            "Uses level",
            "Blind",
            "Nested",
            "Unseen",
            "In the interval",
        ]
        print_table(header, rows(Path(scratch), arguments.clips))
