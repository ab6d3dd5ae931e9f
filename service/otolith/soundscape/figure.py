"""The long-term spectrogram, with the broadband level above it and the percentiles beside it."""

import io
from collections.abc import Sequence
from datetime import UTC

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from otolith.soundscape.long_term import LongTerm
from otolith.soundscape.spread import Statistic
from otolith_dsp.arrays import Floats

_WIDTH_IN, _CHANNEL_HEIGHT_IN, _DPI = 19, 7, 100
_DAY_S = 86_400
# So that one blast, or one dead band, does not take the whole colour scale.
_COLOUR_PERCENTS = 1, 99.9
_INK, _PEAK_INK, _GAP = "#1f5f8b", "#c8561e", "#d9d9d9"


def long_term_png(long_term: LongTerm, statistics: Sequence[Statistic]) -> bytes:
    channels = sorted(long_term.units)
    figure = Figure((_WIDTH_IN, _CHANNEL_HEIGHT_IN * len(channels)), _DPI)
    parts = figure.subfigures(len(channels), squeeze=False).flat
    for part, channel in zip(parts, channels, strict=True):
        own = {each.statistic: each for each in statistics if each.channel == channel}
        _draw_channel(part, long_term, channel, own)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()


def _draw_channel(
    part: SubFigure, long_term: LongTerm, channel: int, statistics: dict[str, Statistic]
) -> None:
    unit = long_term.units[channel].replace("uPa", "µPa")
    spl_db, peak_db, bands_db = long_term.levels_db(channel)
    below = part.add_axes((0.045, 0.1, 0.7, 0.58))
    above = part.add_axes((0.045, 0.71, 0.7, 0.23), sharex=below)
    beside = part.add_axes((0.8, 0.1, 0.185, 0.58), sharey=below)
    edges_s = (np.arange(len(spl_db) + 1) * long_term.column_s).clip(max=long_term.end_s)
    places = _time_axis(below, long_term, edges_s)
    edges_hz = 10 ** (1 + (np.arange(long_term.band_count + 1) - 0.5) / 10)

    for levels_db, name, ink in ((peak_db, "Peak", _PEAK_INK), (spl_db, "SPL", _INK)):
        # Each column is a flat line, so that one between two gaps still shows.
        steps = np.repeat(places, 2)[1:-1], np.repeat(levels_db, 2)
        above.plot(*steps, color=ink, linewidth=1.2, label=name)
    above.set_title(f"Channel {channel}", loc="left")
    above.set_ylabel(f"Broadband ({unit})")
    above.tick_params(labelbottom=False)
    above.grid(alpha=0.3)
    above.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)

    below.set(yscale="log", ylabel="Frequency (Hz)", facecolor=_GAP, xlim=places[[0, -1]])
    below.set_ylim(edges_hz[0], edges_hz[-1])
    below.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    below.yaxis.set_major_formatter(FuncFormatter(lambda hz, _: f"{hz:,.0f}"))
    below.yaxis.set_minor_formatter(NullFormatter())
    if np.isfinite(bands_db).any():
        lowest_db, highest_db = np.nanpercentile(bands_db, _COLOUR_PERCENTS)
        mesh = below.pcolormesh(
            places, edges_hz, bands_db.T, cmap="magma", vmin=lowest_db, vmax=highest_db
        )
        title = f"Decidecade band level ({unit}); grey is no sound"
        scale = part.add_axes((0.8, 0.78, 0.185, 0.03))
        part.colorbar(mesh, scale, orientation="horizontal", label=title)
        _draw_percentiles(beside, statistics, edges_hz[:-1] * 10**0.05)
    beside.set_xlabel(f"Band level ({unit})")


def _time_axis(axes: Axes, long_term: LongTerm, edges_s: Floats) -> Floats:
    """Labels the axis, and gives where the columns' edges lie on it."""
    if long_term.origin_s is None:
        units = ((3600, "Hours"), (60, "Minutes"), (1, "Seconds"))
        unit_s, name = next((unit for unit in units if long_term.end_s >= 5 * unit[0]), units[-1])
        axes.set_xlabel(f"{name} of recording, end to end")
        return edges_s / unit_s
    locator = dates.AutoDateLocator(UTC)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, UTC))  # type: ignore[no-untyped-call]
    axes.set_xlabel("Time (UTC)" if long_term.is_zoned else "Time (recorder's clock)")
    return (long_term.origin_s + edges_s) / _DAY_S


def _draw_percentiles(axes: Axes, statistics: dict[str, Statistic], centres_hz: Floats) -> None:
    levels_db = {name: np.array(each.bands_db, float) for name, each in statistics.items()}
    hz = centres_hz[: len(levels_db["mean"])]
    for low, high, alpha in ((1, 99, 0.12), (5, 95, 0.22), (25, 75, 0.4)):
        edges_db = levels_db[f"p{low}"], levels_db[f"p{high}"]
        axes.fill_betweenx(hz, *edges_db, color=_INK, alpha=alpha, lw=0, label=f"{low} to {high}%")
    axes.plot(levels_db["p50"], hz, color=_INK, label="Median")
    axes.plot(levels_db["mean"], hz, color=_PEAK_INK, linestyle="--", label="Mean power")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", frameon=False)
