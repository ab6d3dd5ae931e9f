"""The detector's whole memory, as preallocated records that the kernels share.

Positions count samples from the stream's first. A level's own positions are in its own rate;
parts and the stream count input samples. Frame j of a level is centred on its sample j * hop.
"""

import numpy as np

MAX_WINDOW = 2048
MAX_HOP = MAX_WINDOW // 2
MAX_BINS = MAX_HOP + 8
MAX_FRAMES_PER_TICK = 16
KEPT_SPECTRA = 2 * MAX_FRAMES_PER_TICK
KEPT_GAINS = 4
# The whitened waveform is whole again after this many frames.
LEAD_FRAMES = 3
MAX_NOISE_ROWS = 32
MAX_NOISE_BANDS = 4
# Blocks last at least 0.4 s, so this reaches back to the start of the longest event.
KEPT_NOISE_BLOCKS = 160
MAX_TILE_FRAMES = 32
MAX_TILES = 64
# No cell adds more than this to a tile, so that one spike cannot pass for a whole track.
CELL_CAP = 10.0
WIDEST_TILE = 64
# Zeros either side of a row of cells, so that sloping tiles need no bounds checks.
CELL_MARGIN = 32
ROW_LENGTH = MAX_HOP + 128
MAX_PULSE_TILES = 4
# Whitened energy is summed in grains of this many samples before pulses are sought.
GRAIN = 8
KEPT_MUTES = 4096
KEPT_CLIP_FLAGS = 1 << 16
MAX_PARTS = 1024

NEVER = 1 << 60

TRACKER = np.dtype(
    [
        ("rows", "f4", (MAX_NOISE_ROWS, MAX_BINS)),  # mean power spectrum of each recent block
        ("row_frames", "i8", (MAX_NOISE_ROWS,)),  # frames behind each row; 0 if it has none
        ("quarters", "f4", (4, MAX_BINS)),  # power summed in each quarter of the current block
        ("summed_frames", "i8"),
        ("noise", "f4", (MAX_BINS,)),  # the estimate; infinite while there is none
        ("bin_variance", "f8"),  # relative variance of the estimate: a bin's own...
        ("band_variance", "f8"),  # ...and what its whole band shares
        ("bin_roughness", "f8"),  # the same two of the noise itself, beyond that of Gaussian noise
        ("band_roughness", "f8"),
    ],
    align=True,
)

TILE = np.dtype(
    [
        ("frames", "i8"),
        ("width", "i8"),  # in bins, or in grains for a pulse tile
        ("slope", "f8"),  # bins a frame
        ("shifts", "i8", (MAX_TILE_FRAMES,)),  # of each frame, from the newest back
        ("is_narrow", "i8"),  # tested against its flanks too
        ("stride", "i8"),  # frames between tests
        ("ideal", "f8"),  # threshold on the tile's sum, were the noise known exactly
        ("steepness", "f8"),  # -d ln(false alarms) / d ln(threshold)
        ("independent_bins", "f8"),
        ("support_ratio", "f8"),  # the lower threshold, which only extends a part, over the upper
        ("threshold", "f4"),
    ],
    align=True,
)

LEVEL = np.dtype(
    [
        ("index", "i8"),
        ("step", "i8"),  # input samples per sample
        ("rate_hz", "f8"),
        ("ring_offset", "i8"),
        ("ring_size", "i8"),
        ("written", "i8"),
        ("length", "i8"),  # where the stream ended, or NEVER
        ("hop", "i8"),
        ("batch", "i8"),  # frames that are transformed together
        ("bin_hz", "f8"),
        ("low_bin", "i8"),  # the bins searched are low_bin:high_bin; none if they are equal
        ("high_bin", "i8"),
        ("first_tracked", "i8"),  # the noise is tracked a little beyond them
        ("last_tracked", "i8"),
        ("block_frames", "i8"),
        ("row_count", "i8"),
        ("trend_rows", "i8"),
        ("band_count", "i8"),
        ("band_edges", "i8", (MAX_NOISE_BANDS + 1,)),
        ("tile_count", "i8"),
        ("pulse_tile_count", "i8"),
        ("next_frame", "i8"),
        ("searched", "i8"),  # input position of the last frame searched
        ("window", "f4", (MAX_WINDOW,)),
        ("passband", "f4", (MAX_BINS,)),
        ("spectra", "c8", (KEPT_SPECTRA, MAX_BINS)),
        ("gains", "f4", (KEPT_GAINS, MAX_BINS)),  # whitening filters of the last blocks
        ("next_whitened", "i8"),  # the frame that the whitened waveform needs next
        ("suspect_until", "i8"),  # the last frame whose pulses must be sought
        ("pulsed_block", "i8"),  # the last block from which any were removed
        ("overlap", "f4", (MAX_HOP,)),
        ("whitened", "f4", (3 * MAX_HOP,)),  # the last three hops
        ("grains", "f4", (2 * MAX_HOP // GRAIN,)),  # energy in the last two
        ("grain_scale", "f4"),  # makes the mean energy of a grain of noise 1
        ("grain_worth", "f4"),  # independent cells in a grain
        ("grain_marks", "i1", (3 * MAX_HOP // GRAIN,)),
        ("surround", "f4", (3,)),  # typical grain energy of each hop
        ("open_run", "i8"),  # the part that the next pulse may extend, or 0
        ("cells", "f4", (MAX_TILE_FRAMES * ROW_LENGTH,)),
        # Sums of two neighbouring capped cells, in eighths, and then a row of zeros.
        ("pairs", "u2", ((MAX_TILE_FRAMES + 1) * ROW_LENGTH,)),
        ("gap_frames", "i8"),  # hits this near each other are one patch
        ("owner", "i8", (ROW_LENGTH,)),  # the part last seen in each bin, or 0
        ("owned_frame", "i8", (ROW_LENGTH,)),
        ("floors", "f4", (KEPT_NOISE_BLOCKS, MAX_BINS)),  # last, for `Plan.new_levels`
    ],
    align=True,
)

# Each level has two noise trackers: of the floor between pulses, and of everything.
FLOOR, TOTAL = 0, 1

STREAM = np.dtype(
    [
        ("rate_hz", "f8"),
        ("low_hz", "f8"),
        ("high_hz", "f8"),
        ("tick", "i8"),  # all work is done in steps of this many samples, whatever the blocks
        ("look_ahead", "i8"),  # taken in before a tick, so that a dropout is known in time
        ("grid", "i8"),
        ("now", "i8"),
        ("learning", "?"),
        ("is_early", "?"),  # first versions are wanted too
        ("inspected", "i8"),
        ("bad_samples", "i8"),
        ("last_good", "f4"),
        ("flat_value", "f4"),
        ("flat_start", "i8"),
        ("mute_count", "i8"),
        ("mutes", "i8", (KEPT_MUTES, 2)),
        ("mutes_checked", "i8"),
        ("flaky_until", "i8"),
        ("clip_shift", "i8"),
        ("clip_flags", "u1", (KEPT_CLIP_FLAGS,)),
        ("part_count", "i8"),  # parts from here on are free
        ("event_count", "i8"),
        ("axes", "i8", (1,)),
        # A tick's frames, and a last one for the pulses being removed.
        ("frames", "f4", (MAX_FRAMES_PER_TICK + LEAD_FRAMES + 1, MAX_WINDOW + 16)),
        ("bins", "c8", (MAX_FRAMES_PER_TICK + LEAD_FRAMES + 1, MAX_BINS)),
        ("scratch", "f4", (4, MAX_BINS)),
        ("slots", "i8", (MAX_NOISE_ROWS + 1,)),
        ("row_groups", "f4", (MAX_NOISE_ROWS // 4, MAX_BINS)),
        ("tile_sums", "u2", (2, 2 * ROW_LENGTH)),
    ],
    align=True,
)

# A part is a connected patch of one level. An event is the parts that share an `event` number.
FREE, TENTATIVE, LIVE, PAST = 0, 1, 2, 3
PATCH, PULSES, ISLAND = 0, 1, 2
NOTHING_DUE, FIRST_DUE, FINAL_DUE = 0, 1, 2

PART = np.dtype(
    [
        ("state", "i8"),
        ("kind", "i8"),
        ("level", "i8"),
        ("event", "i8"),
        ("announced", "?"),
        ("changed", "?"),  # since it was last compared with the other parts
        ("in_train", "?"),
        ("in_band", "?"),  # was centred in the user's band when its event was due
        ("due", "i8"),
        ("start", "i8"),
        ("end", "i8"),
        ("held_end", "i8"),  # how long it went on after the noise estimate had absorbed it
        ("hop", "i8"),
        ("bin_hz", "f8"),
        ("low_hz", "f8"),
        ("high_hz", "f8"),
        ("energy", "f8"),  # above the noise, in units of its density
        ("energy_squares", "f8"),  # summed over its cells
        ("peak", "f8"),  # of the strongest cell or pulse
        ("last_peaks", "f8", (3,)),  # of its last frame, of the one before, and of all earlier
        ("centre", "f8"),  # the next four are weighted by energy
        ("time_variance", "f8"),
        ("centre_hz", "f8"),
        ("variance_hz2", "f8"),
        ("pulses", "i8"),
        ("last_pulse", "i8"),
        ("last_pulse_end", "i8"),
        ("last_pulse_energy", "f8"),
    ],
    align=True,
)
