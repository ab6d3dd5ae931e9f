"""The command that measures a channel."""

import cmath
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from otolith.cli import options
from otolith.cli.output import Column, check_output, open_rows
from otolith_dsp.errors import OtolithError

if TYPE_CHECKING:
    from otolith_dsp.adaptive.channel import Response
    from otolith_dsp.arrays import Floats

_COLUMNS = (
    Column("channel", 7, "d"),
    Column("delay_s", 11, ".6f"),
    Column("after_first_s", 13, ".6f"),
    Column("gain_db", 7, ".1f"),
    Column("relative_db", 11, ".1f"),
    Column("amplitude", 10, ".4g"),
    Column("phase_deg", 9, ".0f"),
)
# The plot reaches this far under the strongest arrival, and at least this far either side in time.
_PLOT_DEPTH_DB, _LEAST_MARGIN_FRAMES = 50, 40
_MOST_PANELS = 8


def channel(
    sent: Annotated[Path, typer.Argument(readable=False, help="The probe, as it was played.")],
    received: Annotated[Path, typer.Argument(readable=False, help="Its recording.")],
    output: options.Output = None,
    output_format: options.OutputFormat = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the arrivals here, as PNG.")
    ] = None,
    overwrite: options.Overwrite = False,
    channels: options.Channels = None,
) -> None:
    """Find the delay and strength of each path from a known probe to its recording."""
    if plot is not None and (plot.suffix.lower() != ".png" or plot == output):
        raise typer.BadParameter("name a .png file of its own", param_hint="'--plot'")
    chosen, problems = options.parse_channels(channels), options.Problems()
    for path in filter(None, (output, plot)):
        check_output(path, overwrite, [sent, received])
    (probe, rate_hz), (recording, recording_hz) = (_read(at, problems) for at in (sent, received))
    if rate_hz != recording_hz:
        raise OtolithError(
            f"{sent} is sampled at {rate_hz} Hz and {received} at {recording_hz} Hz;"
            " resample the probe to the recording's rate"
        )
    if (probe != probe[:, :1]).any() and probe[:, 1:].any():
        raise OtolithError(f"{sent} has {probe.shape[1]} different channels; a probe is one")
    if chosen and chosen[-1] > recording.shape[1]:
        raise OtolithError(f"{received} has no channel {chosen[-1]}, only {recording.shape[1]}")

    from otolith_dsp.adaptive.channel import MOST_ARRIVALS, estimate_channel

    responses = {}
    for number in chosen or range(1, recording.shape[1] + 1):
        try:
            responses[number] = estimate_channel(probe[:, 0], recording[:, number - 1], rate_hz)
        except OtolithError as error:
            problems(OtolithError(f"{received}, channel {number}: {error}"))
    if any(len(each.arrivals) == MOST_ARRIVALS for each in responses.values()):
        logging.getLogger("otolith").info("The search stops at %d arrivals.", MOST_ARRIVALS)
    if responses:
        with open_rows(output, output_format, [each.field for each in _COLUMNS], _COLUMNS) as write:
            for number, response in responses.items():
                for row in _rows(response):
                    write({"channel": number, **row})
        if plot is not None:
            _draw(responses, rate_hz, plot)
    raise problems.exit()


def _read(path: Path, problems: options.Problems) -> "tuple[Floats, int]":
    from otolith_dsp.adaptive.channel import MOST_FRAMES
    from otolith_dsp.sources.files import AudioFile, read_audio

    if path.is_file():
        with AudioFile(path) as audio:
            if (audio.frames or 0) > MOST_FRAMES:
                longest_s = MOST_FRAMES / audio.rate_hz
                raise OtolithError(
                    f"{path} is over {longest_s:.0f} s long; cut the probe out of it"
                )
    return read_audio(path, problems)


def _rows(response: "Response") -> Iterator[dict[str, Any]]:
    strongest = max(abs(each.gain) for each in response.arrivals)
    for delay_s, gain in response.arrivals:
        yield {
            "delay_s": round(delay_s, 8),
            "after_first_s": round(delay_s - response.arrivals[0].delay_s, 8),
            "gain_db": round(20 * math.log10(abs(gain)), 2),
            "relative_db": round(20 * math.log10(abs(gain) / strongest), 2),
            "amplitude": float(f"{math.copysign(abs(gain), gain.real):.5g}"),
            "phase_deg": round(math.degrees(cmath.phase(gain)), 1),
        }


def _draw(responses: "dict[int, Response]", rate_hz: float, path: Path) -> None:
    import numpy as np
    from matplotlib.figure import Figure

    shown = list(responses.items())[:_MOST_PANELS]
    figure = Figure(figsize=(9, 0.8 + 3 * len(shown)), layout="constrained")
    for axes, (number, response) in zip(
        figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
    ):
        first_s = response.arrivals[0].delay_s
        after_ms = np.array([1000 * (each.delay_s - first_s) for each in response.arrivals])
        gains_db = 20 * np.log10([abs(each.gain) for each in response.arrivals])
        floor_db = gains_db.max() - _PLOT_DEPTH_DB
        envelope_db = 20 * np.log10(response.envelope + 1e-30)
        times_ms = 1000 * (response.envelope_s - first_s)
        axes.plot(times_ms, envelope_db, color="0.7", linewidth=0.7, label="Matched filter")
        axes.stem(after_ms, gains_db, bottom=floor_db, basefmt=" ", label="Arrivals")
        margin_ms = max(0.15 * after_ms[-1], 1000 * _LEAST_MARGIN_FRAMES / rate_hz)
        axes.set(
            title=f"Channel {number}: the first arrival comes after {first_s:.6f} s",
            xlabel="Delay after the first arrival (ms)",
            ylabel="Gain (dB)",
            xlim=(-margin_ms, after_ms[-1] + margin_ms),
            ylim=(floor_db, gains_db.max() + 5),
        )
        axes.legend(loc="upper right")
    try:
        figure.savefig(path, dpi=120)
    except OSError as error:
        raise OtolithError(f"{path}: {error.strerror}") from error
