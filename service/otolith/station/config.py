"""A station's settings, which come from a TOML file or from the command line."""

import difflib
import os
import re
import socket
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from otolith.alerts.settings import MqttSettings, Rule, Table
from otolith_dsp.archive.times import Clocks
from otolith_dsp.errors import OtolithError
from otolith_dsp.levels.calibration import Calibration

# Room for hundreds of streams and rules. A larger file is something else, named by mistake.
MOST_FILE_BYTES = 65_536
# The TOML parser's memory grows with the square of a dotted key's length.
MOST_LINE_LETTERS = 2_000
# Each has its own threads and detectors.
MOST_STREAMS = 32
# Shorter ones can be guessed over a fast network.
LEAST_TOKEN_LETTERS = 16
_MOST_TOKEN_LETTERS = 512

# pydantic speaks of Python's types, and the file's author of TOML's.
_TOML_WORDS = {
    "missing": "is needed",
    "list_type": "must be a list, in [square brackets]",
    "tuple_type": "must be a list, in [square brackets]",
    "dict_type": "must be a table, under a [heading]",
    "model_type": "must be a table, under a [heading]",
    "string_type": 'must be text, in "quotes"',
    "path_type": 'must be a path, in "quotes"',
    "bool_type": "must be true or false",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
    "too_short": "is empty",
    "string_too_short": "is empty",
}
_BACKSLASH_ADVICE = "write a path with / or in 'single quotes'"


def check_token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if not LEAST_TOKEN_LETTERS <= len(text) <= _MOST_TOKEN_LETTERS:
        raise ValueError(f"a token needs {LEAST_TOKEN_LETTERS} to {_MOST_TOKEN_LETTERS} characters")
    if not re.fullmatch(r"[!-~]+", text):
        raise ValueError("a token must be ASCII with no spaces, to fit in a header")
    return token


def _not_empty(path: object) -> object:
    if path == "":  # which would mean the file's own folder
        raise ValueError("is empty")
    return path


def _bare_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_.-]+", text.lower()):
        raise ValueError("must be a bare name such as sea.example.org, with no scheme, port or *")
    return text.lower()


_Number = Annotated[float, Field(strict=True, ge=0)]
_Gigabytes = Annotated[_Number, Field(le=1e6)]
_Channel = Annotated[int, Field(strict=True, ge=1, le=9999)]
_Text = Annotated[str, Field(min_length=1)]
_Path = Annotated[Path, BeforeValidator(_not_empty)]
_Paths = Annotated[
    tuple[_Path, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
_Device = Annotated[_Text, BeforeValidator(lambda v: str(v) if type(v) is int else v)]


class Stream(Table):
    """One input, and how to listen to it. `channel_count` and `encoding` describe raw PCM."""

    device: _Device | None = None
    paths: Annotated[tuple[_Path, ...], Field(min_length=1)] | None = None
    stdin: StrictBool = False
    rate: int | None = Field(None, strict=True, ge=1000, le=384_000)
    channel_count: _Channel = 1
    encoding: str = "s16le"
    speed: _Number = 1.0
    channels: Annotated[tuple[_Channel, ...], Field(min_length=1)] | None = None
    noise_reference: _Channel | None = None
    model: _Paths | None = None
    classify: StrictBool = True
    band: tuple[_Number, ...] | None = None
    false_alarms_per_hour: float = Field(10.0, strict=True, ge=0.001, le=10_000)
    time_format: _Text | None = None
    timezone: _Text | None = None
    # A number, a list or a table by channel, which Calibration checks.
    sensitivity_db: Any = None
    gain_db: Any = None
    full_scale_volts: Any = None
    end_to_end_db: Any = None

    @property
    def opened_channels(self) -> tuple[int, ...]:
        """Those that a device must deliver. None are named where any will do."""
        if self.noise_reference is None:
            return self.channels or ()
        return (*(self.channels or (2 if self.noise_reference == 1 else 1,)), self.noise_reference)

    @field_validator("noise_reference")
    @classmethod
    def _is_not_searched(cls, reference: int | None, info: ValidationInfo) -> int | None:
        if reference in (info.data.get("channels") or ()):
            raise ValueError("cannot be one of the channels that are searched")
        return reference

    @property
    def clocks(self) -> Clocks:
        return Clocks(self.time_format, self.timezone)

    @property
    def calibration(self) -> Calibration:
        return Calibration(
            sensitivity_db=self.sensitivity_db,
            gain_db=self.gain_db,
            full_scale_volts=self.full_scale_volts,
            end_to_end_db=self.end_to_end_db,
        )

    @field_validator("band")
    @classmethod
    def _rises(cls, band: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if band is not None and (len(band) != 2 or band[0] >= band[1]):
            raise ValueError("give the low edge, then a higher one, in hertz")
        return band

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        from otolith_dsp.sources.pcm import ENCODINGS

        if encoding not in ENCODINGS:
            raise ValueError(f"must be one of {', '.join(ENCODINGS)}")
        return encoding

    @model_validator(mode="after")
    def _fits_its_input(self) -> Self:
        if (self.device is not None) + bool(self.paths) + self.stdin != 1:
            raise ValueError("needs exactly one of device, paths and stdin = true")
        if self.paths and self.rate is not None:
            raise ValueError("a file states its own rate")
        if not self.paths and self.speed != 1:
            raise ValueError("only a replay has a speed")
        if not self.stdin and self.model_fields_set & {"channel_count", "encoding"}:
            raise ValueError("only raw PCM on standard input takes a channel count or an encoding")
        if self.stdin and self.rate is None:
            raise ValueError("raw PCM does not state its rate, so a rate is needed")
        if self.stdin and (highest := max(self.channels or [1])) > self.channel_count:
            raise ValueError(
                f"there is no channel {highest} while the channel count is {self.channel_count}"
            )
        if not self.paths and (self.time_format or self.timezone):
            raise ValueError("only a replay takes a time format or zone; live sound is in UTC")
        return self

    @model_validator(mode="after")
    def _can_date_and_measure(self) -> Self:
        try:
            _, calibration = self.clocks, self.calibration
            if self.stdin:
                calibration.check(self.channel_count)
        except OtolithError as error:
            raise ValueError(str(error)) from None
        return self


class Config(Table):
    """A whole station. A budget of None leaves the choice to the store.

    With no stream, it only shows what its `data_dir` holds.
    """

    name: _Text = Field(default_factory=socket.gethostname)
    host: _Text = "127.0.0.1"
    port: int = Field(8000, strict=True, ge=0, le=65535)
    allowed_hosts: tuple[Annotated[str, AfterValidator(_bare_name)], ...] = ()
    token: Annotated[SecretStr, AfterValidator(check_token)] | None = None
    token_file: _Path | None = None
    data_dir: _Path | None = None
    clips_gb: _Gigabytes | None = None
    recordings_gb: _Gigabytes | None = None
    streams: dict[str, Stream] = Field(default_factory=dict)
    mqtt: MqttSettings | None = None
    alerts: dict[str, Rule] = Field(default_factory=dict)

    @field_validator("streams", "alerts", mode="before")
    @classmethod
    def _are_named_tables(cls, tables: object, info: ValidationInfo) -> object:
        if not isinstance(tables, dict) or not all(
            isinstance(table, dict | BaseModel) for table in tables.values()
        ):
            raise ValueError(f"each needs a heading with its name, as in [{info.field_name}.NAME]")
        return tables

    @field_validator("streams")
    @classmethod
    def _can_run_together(cls, streams: dict[str, Stream]) -> dict[str, Stream]:
        if len(streams) > MOST_STREAMS:
            raise ValueError(f"a station has at most {MOST_STREAMS}")
        # Names become folders, on cards that ignore letter case too, and parts of MQTT topics.
        for name in streams:
            if not re.fullmatch(r"\w[\w-]{0,47}", name):
                raise ValueError(f"{name!r} is no name: use up to 48 letters, digits, _ and -")
        if len({name.casefold() for name in streams}) < len(streams):
            raise ValueError("two names differ only in letter case")
        readers = [name for name, stream in streams.items() if stream.stdin]
        if len(readers) > 1:
            raise ValueError(f"only one can read standard input, not {' and '.join(readers)}")
        return streams

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.streams and (self.data_dir is None or self.alerts or self.mqtt):
            raise ValueError("there is no stream: add a [streams.NAME] table")
        if self.token is not None and self.token_file is not None:
            raise ValueError("give token or token_file, not both")
        return self


def read_config(path: Path) -> Config:
    """Paths in the file start from its folder. An error names the file and key, never a value."""
    try:
        written = Config.model_validate(_read_toml(path))
        return cast(Config, _anchored(written, path.absolute().parent, ""))
    except ValidationError as error:
        raise OtolithError(f"{path}: {describe_invalid(error)}") from None
    except OtolithError as error:
        raise OtolithError(f"{path}: {error}") from None


def describe_invalid(error: ValidationError) -> str:
    """The first fault, as "key: cause". An unknown key leads, as it explains a missing one."""
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    if fault["type"] == "extra_forbidden":
        cause = f"unknown key; {_advice_for_unknown(keys)}"
    else:
        cause = _TOML_WORDS.get(fault["type"], fault["msg"])
        cause = cause.removeprefix("Value error, ").replace("Input should", "must")
    return f"{'.'.join(keys)}: {cause}" if keys else cause


def _advice_for_unknown(keys: list[str]) -> str:
    tables: Mapping[str, type[BaseModel]] = {
        "streams": Stream,
        "alerts": Rule,
        "mqtt": MqttSettings,
    }
    *heading, key = keys
    known = (tables[heading[0]] if heading else Config).model_fields
    if heading and key in Config.model_fields:
        return "it belongs at the top of the file, before the first [heading]"
    if not heading and key in Stream.model_fields:
        return "it belongs under a [streams.NAME] heading"
    close = difflib.get_close_matches(key.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"there are {', '.join(known)}"


def read_small_text(path: Path) -> str:
    """UTF-8, with or without a BOM. The error does not name the file."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_FILE_BYTES + 1)
        if len(content) > MOST_FILE_BYTES:
            raise OtolithError(f"larger than the limit of {MOST_FILE_BYTES // 1024} KiB")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise OtolithError(error.strerror) from None
    except UnicodeDecodeError:
        raise OtolithError("not UTF-8 text; save it as UTF-8") from None


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_small_text(path)
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MOST_LINE_LETTERS:
            raise OtolithError(f"line {number} is longer than {MOST_LINE_LETTERS} characters")
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise OtolithError("not valid TOML: it is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = lines[int(place[1]) - 1] if place else lines[-1]
        advice = ""
        if "\\" in line:
            advice = f'; a backslash in "double quotes" is an escape, so {_BACKSLASH_ADVICE}'
        elif "Invalid value" in str(error):
            advice = '; text needs straight "quotes", and true and false are lower case'
        raise OtolithError(f"not valid TOML: {error}{advice}") from None


def _anchored(value: Any, folder: Path, key: str) -> Any:
    """A copy of a table or value, with every path in it made absolute."""
    if isinstance(value, BaseModel):
        written = {name: getattr(value, name) for name in value.model_fields_set}
        return value.model_copy(update=_anchored(written, folder, key))
    if isinstance(value, dict):
        return {k: _anchored(v, folder, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
    if isinstance(value, tuple):
        return tuple(_anchored(item, folder, key) for item in value)
    if not isinstance(value, Path):
        return value
    # "D:\new\takes" is valid TOML, for a name with a newline and a tab in it.
    if re.search(r"[\0-\x1f]", str(value)):
        raise OtolithError(f"{key}: a backslash was read as an escape; {_BACKSLASH_ADVICE}")
    if os.name != "nt" and re.search(r"\\|^[A-Za-z]:/", str(value)):
        raise OtolithError(f"{key}: this is a Windows path; here folders are joined by /")
    try:
        return folder / value.expanduser()
    except RuntimeError:
        raise OtolithError(f"{key}: no home folder is known for {value.parts[0]}") from None
