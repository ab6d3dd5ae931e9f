"""Lines, shaft rate and loudest time of simulated ships, and false vessels in wind and rain.

python -m benchmarks.ships
"""

import time

import numpy as np
import soundfile
from scipy import signal

from benchmarks.common import DATA, print_table, start
from otolith_dsp.continuous.passage import Passage
from otolith_dsp.continuous.windows import Windower, windows_of
from otolith_dsp.simulation import Sea, ship_clip, weather_clip

WINDOW_S = 5
LINE_TOLERANCE_HZ = 0.5
RATE_TOLERANCE = 0.02
# Rate in Hz, duration in seconds, and whether the ship passes.
CASES = [
    (2000, 10, False),
    (4800, 10, False),
    (4800, 30, False),
    (4800, 60, False),
    (48_000, 20, False),
    (192_000, 10, False),
    (2000, 180, True),
    (4800, 120, True),
    (16_000, 240, True),
]


def summary_of(samples, rate_hz):
    passage = Passage()
    for window in windows_of(samples, rate_hz, WINDOW_S):
        passage.add(window)
    return passage.summary(with_signature=True)


def simulated_ship(seed, rate_hz, duration_s, passing, snr_db):
    samples, truth = ship_clip(
        seed, rate_hz=rate_hz, duration_s=duration_s, snr_db=snr_db, passing=passing
    )
    return samples, truth.lines_hz, truth.shaft_hz, truth.blade_hz, truth.loudest_s


def textbook_ship(seed, rate_hz, duration_s, passing, snr_db):
    """The paper's formula in white or red noise. It shares no code with Otolith's simulator."""
    rng = np.random.default_rng([seed, rate_hz, duration_s])
    heard_s = np.arange(duration_s * rate_hz) / rate_hz
    sent_s, gain, closest_s = heard_s, 1.0, duration_s * rng.uniform(0.4, 0.6)
    if passing:
        speed = rng.uniform(3, 12)
        range_m = speed * np.hypot(duration_s / rng.uniform(6, 14), heard_s - closest_s)
        sent_s, gain = heard_s - range_m / 1500, range_m.min() / range_m

    def wave(hz):
        return np.sin(2 * np.pi * ((hz * sent_s + rng.random()) % 1).astype(np.float32))

    shaft_hz, blades = np.exp(rng.uniform(np.log(1.2), np.log(16))), rng.integers(3, 8)
    lines_hz = (31 if seed % 2 else rng.uniform(15, 110)) * np.arange(1, 5)
    top_hz = min(0.45 * rate_hz, rng.choice([1000, 2000, 8000]))
    band = signal.butter(2, [rng.uniform(20, 100), top_hz], "bandpass", fs=rate_hz, output="sos")
    continuum = signal.sosfilt(band, rng.standard_normal(len(heard_s)))
    throb = rng.uniform(0.1, 0.4) * wave(shaft_hz) + rng.uniform(0.1, 0.4) * wave(shaft_hz * blades)
    lines = sum(rng.uniform(0.5, 1) * wave(hz) for hz in lines_hz)
    ship = (1 + throb) * continuum / continuum.std() + rng.uniform(0.3, 1) * lines / lines.std()
    sea = signal.lfilter([1], [1, -rng.choice([0, 0.9])], rng.standard_normal(len(heard_s)))
    hz, density = signal.welch(sea[: 4 * rate_hz], rate_hz, nperseg=rate_hz // 4)
    noise_power = density[(hz >= 10) & (hz <= top_hz)].sum() * hz[1]
    # A passing ship has its SNR at the closest point, and is fainter everywhere else.
    samples = gain * ship / ship.std() * np.sqrt(noise_power * 10 ** (snr_db / 10)) + sea
    return 0.01 * samples, lines_hz, shaft_hz, shaft_hz * blades, closest_s


def verdicts(pairs):
    """How many rates are right, withheld and wrong."""
    errors = [abs(found / true - 1) for found, true in pairs if found is not None]
    right = sum(error <= RATE_TOLERANCE for error in errors)
    return f"{right} / {len(pairs) - len(errors)} / {len(errors) - right}"


def case_name(rate_hz, duration_s, passing):
    return f"{rate_hz / 1000:g} kHz, {duration_s} s{', passing' * passing}"


def signature_row(make, case, seeds, snr_db):
    strongest, reported, shafts, blades, lags_s = [], [], [], [], []
    for seed in seeds:
        samples, lines_hz, shaft_hz, blade_hz, loudest_s = make(seed, *case, snr_db)
        found = summary_of(samples, case[0])
        near = np.abs(np.subtract.outer(found.lines_hz, lines_hz)) <= LINE_TOLERANCE_HZ
        strongest += near.any(axis=0)[:4].tolist()
        reported += near.any(axis=1).tolist()
        shafts.append((found.shaft_hz, shaft_hz))
        blades.append((found.blade_hz, blade_hz))
        lags_s.append(abs(found.loudest_s - loudest_s))
    return (
        case_name(*case),
        f"{sum(strongest)} of {len(strongest)}",
        f"{sum(reported)} of {len(reported)}",
        verdicts(shafts),
        verdicts(blades),
        f"{np.median(lags_s):.0f}, {max(lags_s):.0f}" if case[2] else "",
    )


def signatures(make, arguments):
    seeds = range(arguments.seed, arguments.seed + arguments.ships)
    print_table(
        [
            make.__name__.replace("_", " "),
            "Four strongest lines found",
            "Reported lines true",
            "Shaft right / none / wrong",
            "Blade right / none / wrong",
            "Loudest time off, s: median, worst",
        ],
        (signature_row(make, case, seeds, arguments.snr_db) for case in CASES),
    )


def detections(arguments):
    """The same ships as `otolith detect` tells of them, so that the built-in model has its say."""
    import otolith

    def row(make, case):
        seeds = range(arguments.seed, arguments.seed + arguments.ships)
        counts, lines, shafts = [], [], []
        for seed in seeds:
            samples, lines_hz, shaft_hz, *_ = make(seed, *case, arguments.snr_db)
            pipeline = otolith.Pipeline(case[0])
            found = [*pipeline.feed(samples), *pipeline.flush()]
            vessels = [each for each in found if each.label == "vessel"]
            counts.append(len(vessels))
            if vessels:
                longest = max(vessels, key=lambda each: each.end_s - each.start_s)
                apart_hz = np.abs(np.subtract.outer(longest.lines_hz or [], lines_hz[:4]))
                lines += (apart_hz <= LINE_TOLERANCE_HZ).any(axis=0).tolist()
                shafts.append((longest.shaft_hz, shaft_hz))
        return (
            f"{make.__name__.replace('_', ' ')}, {case_name(*case)}",
            f"{counts.count(1)} / {counts.count(0)} / {sum(count > 1 for count in counts)}",
            f"{sum(lines)} of {len(lines)}",
            verdicts(shafts),
        )

    print_table(
        [
            "Detected",
            "Once / missed / split",
            "Four strongest lines found",
            "Shaft right / none / wrong",
        ],
        (
            row(make, case)
            for make in (simulated_ship, textbook_ship)
            for case in ((4800, 30, False), (4800, 120, True))
        ),
    )


def no_ship(arguments):
    def row(kind):
        seeds = range(arguments.seed, arguments.seed + 4 * arguments.ships)
        clips = (weather_clip(kind, n, rate_hz=16_000, duration_s=10 + n % 50)[0] for n in seeds)
        found = [summary_of(samples, 16_000) for samples in clips]
        with_rate = sum(bool(each.shaft_hz or each.blade_hz) for each in found)
        return kind, len(found), sum(bool(each.lines_hz) for each in found), with_rate

    print_table(["No ship", "Clips", "With a line", "With a rate"], map(row, ("wind", "rain")))


def recorded(_):
    """DeepShip has no truth for these, so this shows only how often they are given."""
    paths = sorted((DATA / "deepship").rglob("*.wav"))
    found = [summary_of(*soundfile.read(path)) for path in paths]
    fields = ("lines_hz", "shaft_hz", "blade_hz")
    counts = [sum(bool(getattr(each, name)) for each in found) for name in fields]
    print_table(["DeepShip clips", *fields], [(len(found), *counts)])


def weather(arguments):
    import otolith

    def row(seed, rate_hz, share):
        sea = Sea(seed, rate_hz=rate_hz, sounds_per_minute=0, ships=False, weather=True)
        pipeline, found = otolith.Pipeline(rate_hz), []
        minutes = round(60 * arguments.hours * share)
        for _ in range(minutes):
            found += pipeline.feed(sea.read(60 * rate_hz)[0])
        labels = [each.label for each in [*found, *pipeline.flush()]]
        return rate_hz, f"{minutes / 60:.1f}", labels.count("vessel"), labels.count("weather")

    shares = [(2000, 1 / 8), (4800, 1 / 8), (8000, 1 / 8), (16_000, 1 / 12), (48_000, 1 / 24)] * 2
    print_table(
        ["Wind and rain at Hz", "Hours", "vessel", "weather"],
        (row(arguments.seed + number, *each) for number, each in enumerate(shares)),
    )


def cost(_):
    rate_hz, duration_s = 48_000, 240
    samples = ship_clip(0, rate_hz=rate_hz, duration_s=duration_s, passing=True)[0]
    spent_s = []
    for _ in range(5):
        times_s = [time.process_time()]
        windower = Windower(rate_hz, WINDOW_S)
        windows = [each for part in np.array_split(samples, 180) for each in windower.feed(part)]
        times_s.append(time.process_time())
        passage = Passage()
        for number, window in enumerate(windows):
            passage.add(window)
            if number % 6 == 0:
                passage.summary(with_signature=False)
        times_s.append(time.process_time())
        passage.summary(with_signature=True)
        spent_s.append(np.diff([*times_s, time.process_time()]))
    steps = ("Windows", "Passage, summed up every 15 s", "One signature")
    print_table(
        ["Step", "ms per second of a 240 s passage at 48 kHz"],
        zip(steps, (1000 * np.min(spent_s, axis=0) / duration_s).round(3), strict=True),
    )


if __name__ == "__main__":
    parts = {
        "simulated": lambda arguments: signatures(simulated_ship, arguments),
        "textbook": lambda arguments: signatures(textbook_ship, arguments),
        "detected": detections,
        "none": no_ship,
        "recorded": recorded,
        "weather": weather,
        "cost": cost,
    }
    arguments = start(
        __doc__,
        tuple(parts),
        ships=(10, "ships in each row"),
        seed=(1000, "the first seed; those below 1000 served for the design"),
        snr_db=(0.0, "in the ship's band"),
        hours=(24.0, "of wind and rain"),
    )
    for name in arguments.only:
        parts[name](arguments)
