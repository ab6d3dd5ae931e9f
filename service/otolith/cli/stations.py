"""The commands that listen and serve."""

import json
import logging
import math
import shlex
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict, fields
from pathlib import Path
from threading import Event
from typing import Annotated

import typer

from otolith.cli import options
from otolith.cli.output import DETECTION_COLUMNS, Column, open_rows
from otolith.station.history import History

logger = logging.getLogger("otolith")

_LOOPBACK = "127.0.0.1"
_PORT = 8000
# Faster than the eye notices.
_PRINT_EVERY_S = 0.05
_DEMO_COLUMNS = (Column("id", 4, "d"), Column("type", 9), *DETECTION_COLUMNS[1:])
_DEVICE_COLUMNS = (
    Column("index", 5, "d"),
    Column("channel_count", 13, "d"),
    Column("default_rate_hz", 15, "g"),
    Column("default", 7),
    Column("interface", 12),
    Column("name", 0),
)


def devices(output_format: options.OutputFormat = None) -> None:
    """List the sound inputs."""
    from otolith_dsp.sources.devices import Device, input_devices

    found = input_devices()
    if not found:
        logger.info("No sound input was found on this computer.")
    names = [field.name for field in fields(Device)]
    with open_rows(None, output_format, names, _DEVICE_COLUMNS) as write:
        for device in found:
            write(asdict(device))


def serve(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", readable=False, help="Files and folders to replay."),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A sound input, by index or part of its name."),
    ] = None,
    rate: Annotated[
        int | None,
        typer.Option(metavar="HZ", min=1000, max=384_000, help="[default: the device's own]"),
    ] = None,
    speed: options.Speed = 1.0,
    host: options.Host = _LOOPBACK,
    port: options.Port = _PORT,
    model: options.ModelFile = None,
    classify: options.Classify = True,
    band: options.Band = None,
    false_alarms_per_hour: options.FalseAlarms = 10.0,
    channels: options.Channels = None,
) -> None:
    """Serve the detections from a sound input or a replay."""
    if bool(paths) == (device is not None):
        raise typer.BadParameter("give either files to replay or --device (see 'otolith devices')")
    if paths and rate is not None:
        raise typer.BadParameter("a file states its own rate", param_hint="'--rate'")
    if not paths and speed != 1:
        raise typer.BadParameter("only a replay has a speed", param_hint="'--speed'")
    chosen = options.parse_channels(channels)

    from otolith.pipeline import Settings, load_model
    from otolith.server.running import StationServer, claim_port
    from otolith.station.listener import Listener
    from otolith_dsp.sources.devices import choose_device, input_devices
    from otolith_dsp.sources.files import find_audio
    from otolith_dsp.sources.replay import Replay
    from otolith_dsp.sources.soundcard import SoundCard
    from otolith_dsp.sources.source import Source

    problems = options.Problems()
    files = find_audio(paths or [], problems)
    if paths and not files:
        raise problems.exit()
    found = None if device is None else choose_device(device, input_devices())
    listening = claim_port(host, port)
    settings = Settings(
        load_model(model) if classify else None, band, false_alarms_per_hour, chosen
    )
    settings.warm_up()
    opened = ExitStack()
    source: Source = Replay(files, speed)
    if found is not None:
        source = opened.enter_context(closing(SoundCard(found, rate, chosen or ())))
    history = History()
    listener = Listener("replay" if paths else "live", source, settings, history)
    server = StationServer(history, [listener], settings.labels, host)

    def listen(stop: Event) -> None:
        with opened:
            listener.run(stop)
        if listener.failed_inputs and not listener.heard_s:
            server.should_exit = True
        elif not stop.is_set():
            logger.info("The replay is over. Still serving; Ctrl-C ends it.")

    server.run_with(listening, [listen])
    problems.count += listener.failed_inputs
    raise problems.exit()


def demo(
    seed: options.Seed = 0,
    speed: options.Speed = 1.0,
    duration: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", callback=options.positive, help="End after this much sea."),
    ] = None,
    host: options.Host = _LOOPBACK,
    port: options.Port = _PORT,
) -> None:
    """Run a station on a simulated sea. It needs no hardware, data or network."""
    from otolith.pipeline import Settings, load_model
    from otolith.server.running import StationServer, claim_port
    from otolith.station.listener import Listener
    from otolith_dsp.sources.sea import SimulatedInput

    listening = claim_port(host, port)
    settings = Settings(load_model(None))
    settings.warm_up()
    history = History(first_number=1)
    sea = SimulatedInput(seed, speed, duration or math.inf)
    listener = Listener("demo", sea, settings, history)
    server = StationServer(history, [listener], settings.labels, host)

    def show(stop: Event) -> None:
        client = shlex.join([sys.executable, "-m", "websockets", server.url])
        logger.info("To try it, in another terminal: %s", client)
        logger.info("Listening to a simulated sea; the first 5 s teach the noise. Ctrl-C ends it.")
        _print_detections(history, stop)
        server.should_exit = True

    server.run_with(listening, [show, listener.run])


def _print_detections(history: History, stop: Event) -> None:
    """Reads like any subscriber, so that a paused terminal never holds up the audio."""
    seq = 0
    with open_rows(None, None, (), _DEMO_COLUMNS) as write:
        while not stop.wait(_PRINT_EVERY_S):
            while messages := history.after(seq):
                seq = messages[-1].seq
                for row in (json.loads(message.text) for message in messages):
                    if row["type"] == "end":
                        return
                    if row["type"] in ("detection", "update"):
                        write(row)
                    elif row.get("reason") == "history":
                        logger.warning("%s", row["message"])
