"""The command for recordings."""

import logging
import sys

from otolith.cli import options
from otolith.cli.output import DETECTION_COLUMNS, check_output, open_rows
from otolith.detection import FIELDS


def detect(
    paths: options.Paths,
    output: options.Output = None,
    output_format: options.OutputFormat = None,
    overwrite: options.Overwrite = False,
    model: options.ModelFile = None,
    classify: options.Classify = True,
    band: options.Band = None,
    false_alarms_per_hour: options.FalseAlarms = 10.0,
    channels: options.Channels = None,
) -> None:
    """Find and name the sounds in files and folders."""
    from otolith_dsp.sources.files import find_audio
    from otolith_dsp.sources.replay import Replay

    chosen = options.parse_channels(channels)
    problems = options.Problems()
    files = find_audio(paths, problems)
    if not files:
        raise problems.exit()
    if output is not None:
        check_output(output, overwrite, [*files, model] if model else files)

    from otolith.batch import detect_files
    from otolith.pipeline import Settings, load_model

    settings = Settings(
        load_model(model) if classify else None, band, false_alarms_per_hour, chosen
    )
    count = 0
    with open_rows(output, output_format, FIELDS, DETECTION_COLUMNS) as write:
        for detection in detect_files(Replay(files), settings, problems):
            write(detection.to_dict())
            count += 1
    if sys.stderr.isatty():
        logging.getLogger("otolith").info("%d detection(s) in %d file(s).", count, len(files))
    raise problems.exit()
