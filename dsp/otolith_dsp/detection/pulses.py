"""Finds clicks and snaps in the whitened waveform, and takes them out of the spectra.

With the pulses gone, a whistle is heard against the floor between the snaps of a shrimp bed.
"""

import numpy as np

from otolith_dsp.arrays import Floats, Record, Records
from otolith_dsp.compiling import helper
from otolith_dsp.detection.noise import BIN_WORTH, median
from otolith_dsp.detection.parts import absorb, begin_hit, keep_hit, set_band
from otolith_dsp.detection.state import GRAIN, PULSES
from otolith_dsp.detection.whitening import gain_of, overlap_add, tracked_spectrum, transform

_CLEAR, _REMOVED, _REPORTED = 0, 1, 2
_SIGN_SIGMAS, _SNAP_SIGMAS = 2.6, 8.0
_SURROUND_GROUPS = 16
# The surround of Gaussian noise stays above this, and mostly under 1 + 2 / sqrt(hop).
_QUIET_SURROUND = 0.6
# Pulses closer than this are one run.
_RUN_GAP_S = 0.1
# Of two pulses this close and this different in energy, the weaker is an echo and is not counted.
_ECHO_S = 0.03
_ECHO_RATIO = 4.0
# Nor is any pulse this much weaker than the loudest of its run.
_STRAY_RATIO = 300.0
# What removal leaves of a pulse's power, at most.
_RESIDUE = np.float32(0.02)
# Echoes too faint to be marked hold at most this share of a pulse's energy.
_ECHO_SHARE = 0.3


@helper
def look_for_signs(level: Record, frame: int, power: Floats) -> None:
    """Note a frame with more power than usual. Only around those is the waveform worth making."""
    gain = gain_of(level, frame)[level.low_bin : level.high_bin]
    power, total = power[level.low_bin - level.first_tracked :], np.float32(0)
    for index in range(len(gain)):
        total += power[index] * gain[index] * gain[index]
    sigmas = (total - len(gain)) * np.sqrt(BIN_WORTH / len(gain))
    if sigmas > _SIGN_SIGMAS:
        # Where snaps are loud, the weaker ones between them hide in the mean, so keep looking.
        frames = level.block_frames if sigmas > _SNAP_SIGMAS else 2
        level.suspect_until = max(level.suspect_until, frame + frames)


@helper
def _typical_energy(grains: Floats, groups: Floats) -> float:
    """The median grain energy, which a pulse shorter than half a hop cannot move."""
    size = -(-len(grains) // _SURROUND_GROUPS)
    count = len(grains) // size
    for group in range(count):
        total = np.float32(0)
        for index in range(size):
            total += grains[np.uint64(group * size + index)]
        groups[group] = total
    return float(median(groups, count) / size)


@helper
def take_in_frame(stream: Record, level: Record, frame: Floats) -> None:
    """Move the waveform and its grains on by one hop."""
    overlap_add(level, frame)
    count = level.hop // GRAIN
    current, ahead = level.grains[:count], level.grains[count : 2 * count]
    newest, marks = level.whitened[2 * level.hop :], level.grain_marks[:]
    for grain in range(count):
        current[grain] = ahead[grain]
        marks[grain] = marks[grain + count]
        marks[grain + count], marks[grain + 2 * count] = marks[grain + 2 * count], _CLEAR
    for grain in range(count):
        total = np.float32(0)
        for index in range(GRAIN):
            total += newest[np.uint64(grain * GRAIN + index)] ** 2
        ahead[grain] = total * level.grain_scale
    level.surround[0], level.surround[1] = level.surround[1], level.surround[2]
    level.surround[2] = _typical_energy(ahead, stream.scratch[0])


@helper
def forget_marks(level: Record) -> None:
    for grain in range(len(level.grain_marks)):
        level.grain_marks[grain] = _CLEAR


@helper
def _mark(level: Record, tile: Record, removal_floor: float, report_floor: float) -> None:
    """Mark the tiles that start in the middle hop and stand out. Marked grains count as noise."""
    count = level.hop // GRAIN
    grains, marks = level.grains[:], level.grain_marks[count:]
    total = 0.0
    for grain in range(count + tile.width - 1):
        total += removal_floor if marks[grain] else grains[grain]
        first = grain - tile.width + 1
        if first < 0:
            continue
        if total > tile.threshold * removal_floor:
            mark = _REPORTED if total > tile.threshold * report_floor else _REMOVED
            # Leave out the quiet before the pulse. What then starts in the next hop can wait.
            midway, lead, lowest, start = (removal_floor + total / tile.width) / 2, 0.0, 0.0, first
            for inside in range(first, grain):
                lead += (removal_floor if marks[inside] else grains[inside]) - midway
                if lead < lowest:
                    lowest, start = lead, inside + 1
            for inside in range(max(first, start - 1), grain + 1 if start <= count else 0):
                total -= 0 if marks[inside] else grains[inside] - removal_floor
                marks[inside] = max(marks[inside], mark)
        total -= removal_floor if marks[first] else grains[first]


@helper
def _add_pulse(stream: Record, level: Record, parts: Records, hit: Record) -> None:
    run = parts[level.open_run]
    if not level.open_run or hit.start - run.end > _RUN_GAP_S * stream.rate_hz:
        level.open_run = keep_hit(stream, parts)
        return
    ratio = hit.energy / run.last_pulse_energy
    touching = hit.start - run.last_pulse_end <= GRAIN * level.step
    near = hit.start - run.last_pulse <= _ECHO_S * stream.rate_hz
    if touching or (near and not 1 / _ECHO_RATIO < ratio < _ECHO_RATIO):
        hit.pulses = 0
    if hit.energy * _STRAY_RATIO < run.peak:
        hit.pulses = 0
    elif hit.energy > _STRAY_RATIO * run.peak:
        run.pulses, hit.pulses = 0, 1
    if touching or hit.pulses or ratio > 1:
        run.last_pulse_end = hit.end
    if hit.pulses or ratio > 1:
        run.last_pulse_energy = hit.energy
    else:
        hit.last_pulse = run.last_pulse
    absorb(run, hit)


@helper
def find_pulses(stream: Record, level: Record, tiles: Records) -> bool:
    """Mark the pulses of the middle hop. True if the frame that ends with it holds any."""
    # A sound that fills a hop is no pulse, and neither is its onset: it raises the threshold.
    surround = max(level.surround[0], level.surround[1], level.surround[2])
    report_floor = max(1.0, surround / (1 + 2 / np.sqrt(level.hop)))
    # Among shrimp the floor is well under the mean. Removal follows it down; reporting does not.
    removal_floor = min(report_floor, surround / _QUIET_SURROUND)
    count, width = level.hop // GRAIN, 1
    sums, spare = level.grains[:], 0
    for number in range(level.pulse_tile_count):
        tile = tiles[number]
        # Marking is serial, so first see with vectors whether there is anything to mark.
        while width < tile.width:
            wide, beyond = stream.scratch[spare], sums[width:]
            for grain in range(count + count // 2):
                wide[grain] = sums[grain] + beyond[grain]
            sums, spare, width = wide[:], 1 - spare, 2 * width
        least, passing = np.float32(tile.threshold * removal_floor), np.int32(0)
        for grain in range(count):
            passing |= np.int32(sums[grain] > least)
        if passing:
            _mark(level, tile, removal_floor, report_floor)
    marked = 0
    for grain in range(2 * level.hop // GRAIN):
        marked += level.grain_marks[grain]
    return marked > 0


@helper
def remove_pulses(stream: Record, level: Record, frame: int, residue: Floats) -> None:
    """Subtract the marked grains from a frame's spectrum, and say what may be left of them."""
    removed = stream.frames[-1]
    for index in range(2 * level.hop):
        marked = level.grain_marks[index // GRAIN] != _CLEAR
        removed[index] = level.whitened[index] * level.window[index] * np.float32(marked)
    transform(stream, level, stream.frames[-1:], stream.bins[-1:])
    first, last = level.first_tracked, level.last_tracked
    spectrum, pulses = tracked_spectrum(level, frame), stream.bins[-1][first:last]
    gain = gain_of(level, frame)[first:last]
    for index in range(len(spectrum)):
        inverse = np.float32(1) / gain[index] if gain[index] else np.float32(0)
        real, imaginary = pulses[index].real * inverse, pulses[index].imag * inverse
        spectrum[index] -= complex(real, imaginary)
        residue[index] = _RESIDUE * (real * real + imaginary * imaginary)


@helper
def discount_echoes(cells: Floats, residue: Floats, noise: Floats) -> None:
    """Take out of a frame as much broadband power as the echoes of its pulses can explain."""
    removed = np.float32(0)
    for index in range(len(cells)):
        removed += residue[index] / noise[index]
    most = 1 + _ECHO_SHARE / _RESIDUE * removed / len(cells)
    # A mean of capped cells, which a whistle cannot raise, climbs to the broadband level.
    broadband = np.float32(1)
    for _ in range(8):
        total, cap = np.float32(0), 3 * broadband
        for index in range(len(cells)):
            total += cells[index] if cells[index] < cap else cap
        level = np.float32(min(total / len(cells), most))
        if level < 1.1 * broadband:
            break
        broadband = level
    for index in range(len(cells)):
        cells[index] /= broadband


@helper
def _removed_band(stream: Record, level: Record) -> tuple[float, float]:
    """The flat band with the centre and the spread of what was just removed."""
    pulses = stream.bins[-1][level.low_bin : level.high_bin]
    total, first, second = 1e-30, 0.0, 0.0
    for index in range(len(pulses)):
        power = pulses[index].real ** 2 + pulses[index].imag ** 2
        total, first, second = total + power, first + power * index, second + power * index * index
    centre = first / total
    half_width = np.sqrt(3 * max(second / total - centre**2, 1.0))
    low, high = max(centre - half_width, -0.5), min(centre + half_width, len(pulses) - 0.5)
    return (level.low_bin + low) * level.bin_hz, (level.low_bin + high) * level.bin_hz


@helper
def report_pulses(stream: Record, level: Record, parts: Records, frame: int) -> None:
    """Add each stretch of reported grains in the middle hop to the level's run."""
    count = level.hop // GRAIN
    marks = level.grain_marks[count:]
    low_hz, high_hz = _removed_band(stream, level)
    first, energy = -1, 0.0
    for grain in range(count + 1):
        if grain < count and marks[grain] == _REPORTED:
            first = grain if first < 0 else first
            energy += (level.grains[grain] - 1) * level.grain_worth
        elif first >= 0:
            start = (frame * level.hop + first * GRAIN) * level.step
            hit = begin_hit(
                parts, level, PULSES, start, start + (grain - first) * GRAIN * level.step
            )
            set_band(hit, low_hz, high_hz)
            hit.energy = hit.peak = hit.last_pulse_energy = max(energy, 1.0)
            hit.pulses, hit.last_pulse_end = 1, hit.end
            _add_pulse(stream, level, parts, hit)
            first, energy = -1, 0.0
