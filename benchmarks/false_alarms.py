"""False alarms measured over those requested, in Gaussian noise of many colours and rates."""

import math

import numpy as np
from scipy import signal

from benchmarks.common import otolith_boxes, poisson_interval, print_table, start

BLOCK_FRAMES = 1 << 16
# Below all that is searched, so that slopes hold throughout.
CORNER_HZ = 2.0
COLOURS = ("white", "pink", "brown", "blue", "band-limited", "resonant")
# Sample rate, false alarms an hour and band. Fast rates ask for many, to be quick to count.
SETTINGS = (
    (1_000, 10, None),
    (2_000, 10, (50, 400)),
    (4_000, 30, None),
    (8_000, 100, None),
    (22_050, 100, None),
    (48_000, 300, None),
    (48_000, 300, (2_000, 8_000)),
    (96_000, 300, None),
    (384_000, 1_000, None),
)
DISTURBED_SETTINGS = ((2_000, 10, None), (8_000, 100, None), (48_000, 300, None))
SHIP_LINES_HZ = (23.7, 47.4, 71.1, 118.5, 373.3, 746.6, 2_950.3)
RISE_DB, RISE_S = 20, 60
# Steady tones are made once and repeated, so each has a whole number of cycles in this time.
TONE_PERIOD_S = 10


def colouring(colour, rate_hz):
    """Second-order sections."""
    if colour in ("pink", "blue"):
        # Poles and zeros take turns, an octave apart, for 3 dB an octave.
        pairs = int(math.log(rate_hz / CORNER_HZ, 4))
        roots = np.exp(-2 * np.pi * CORNER_HZ * 2.0 ** np.arange(2 * pairs) / rate_hz)
        zeros, poles = roots[1::2], roots[::2]
        return signal.zpk2sos(*((zeros, poles) if colour == "pink" else (poles, zeros)), 1)
    if colour == "brown":
        return signal.zpk2sos([], [np.exp(-2 * np.pi * CORNER_HZ / rate_hz)], 1)
    if colour == "band-limited":
        return signal.ellip(6, 0.5, 80, (0.04, 0.4), "bandpass", output="sos")
    if colour == "resonant":
        # Peaks of 30 dB with a Q of 30.
        angles = 2 * np.pi * np.array([0.013, 0.09, 0.31])
        turns = np.exp(1j * np.r_[angles, -angles])
        widths = np.r_[angles, angles] / 60
        return signal.zpk2sos(np.exp(-31.6 * widths) * turns, np.exp(-widths) * turns, 1)
    return signal.zpk2sos([], [], 1)


def noise(colour, rate_hz, block_count, rng):
    sections = colouring(colour, rate_hz)
    # A second is run off first, so that the filter starts in its steady state.
    _, state = signal.sosfilt(
        sections, rng.standard_normal(rate_hz), zi=np.zeros((len(sections), 2))
    )
    for _ in range(block_count):
        block, state = signal.sosfilt(sections, rng.standard_normal(BLOCK_FRAMES), zi=state)
        yield block


def with_tones(blocks, rate_hz, tones_hz, rng):
    """Each tone is 20 to 40 dB over the pink noise in one hertz."""
    times_s = np.arange(TONE_PERIOD_S * rate_hz) / rate_hz
    tones = np.zeros(len(times_s))
    for hz in (hz for hz in tones_hz if hz < rate_hz / 2):
        gain = abs(signal.sosfreqz(colouring("pink", rate_hz), [hz], fs=rate_hz)[1][0])
        amplitude = gain * np.sqrt(4 / rate_hz) * 10 ** (rng.uniform(20, 40) / 20)
        tones += amplitude * np.sin(2 * np.pi * (hz * times_s + rng.uniform()))
    for index, block in enumerate(blocks):
        first = index * BLOCK_FRAMES
        yield block + tones[np.arange(first, first + len(block)) % len(tones)]


def with_rises(blocks, rate_hz, rng):
    """Up over one minute and down over the next, again and again."""
    for index, block in enumerate(blocks):
        phase = (index * BLOCK_FRAMES + np.arange(len(block))) / rate_hz / RISE_S % 2
        yield block * 10 ** (RISE_DB / 20 * (1 - abs(phase - 1)))


DISTURBANCES = {
    "ship lines": lambda blocks, rate_hz, rng: with_tones(blocks, rate_hz, SHIP_LINES_HZ, rng),
    "50 Hz hum": lambda blocks, rate_hz, rng: with_tones(blocks, rate_hz, range(50, 1001, 50), rng),
    "60 Hz hum": lambda blocks, rate_hz, rng: with_tones(blocks, rate_hz, range(60, 1201, 60), rng),
    "20 dB rises": with_rises,
}


def measure(name, rate_hz, per_hour, band_hz, wanted_count, rng):
    """The count, and the count that was asked for."""
    block_count = math.ceil(wanted_count / per_hour * 3600 * rate_hz / BLOCK_FRAMES)
    colour = name if name in COLOURS else "pink"
    blocks = noise(colour, rate_hz, block_count, rng)
    if name in DISTURBANCES:
        blocks = DISTURBANCES[name](blocks, rate_hz, rng)
    # Far under full scale, so that nothing counts as clipped.
    quiet = (1e-4 * block for block in blocks)
    boxes = otolith_boxes(quiet, rate_hz, band_hz=band_hz, false_alarms_per_hour=per_hour)
    return len(boxes), per_hour * block_count * BLOCK_FRAMES / rate_hz / 3600


def describe(count, expected, factor):
    fewest, most = np.divide(poisson_interval(count), expected)
    text = f"{count / expected:.2f} ({fewest:.2f}-{most:.2f}, n={count})"
    return f"**{text}**" if fewest > factor or most < 1 / factor else text


def rows(names, settings, factor, options):
    for row, (rate_hz, per_hour, band_hz) in enumerate(settings):
        results = []
        for column, name in enumerate(names):
            rng = np.random.default_rng([options.seed, factor, row, column])
            results.append(measure(name, rate_hz, per_hour, band_hz, options.count, rng))
        counts, expected = zip(*results, strict=True)
        cells = [describe(*result, factor) for result in [*results, (sum(counts), sum(expected))]]
        yield rate_hz, per_hour, "{}-{}".format(*band_hz) if band_hz else "all", *cells


def main():
    options = start(
        __doc__,
        parts=("colours", "disturbances"),
        count=(50, "false alarms asked for in each cell, which sets its length"),
        seed=(0, "the noise's seed"),
    )
    header = ("Rate, Hz", "Asked, an hour", "Band, Hz")
    if "colours" in options.only:
        print_table((*header, *COLOURS, "all"), rows(COLOURS, SETTINGS, 2, options))
    if "disturbances" in options.only:
        names = tuple(DISTURBANCES)
        print_table((*header, *names, "all"), rows(names, DISTURBED_SETTINGS, 3, options))
    print(
        "\nMeasured over requested (95% Poisson interval, count). Bold is surely off by more than"
        " a factor of 2 for colours, or 3 for disturbances, which are in pink noise."
    )


if __name__ == "__main__":
    main()
