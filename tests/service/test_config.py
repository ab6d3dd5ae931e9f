from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otolith.station.config import read_config
from otolith_dsp.errors import OtolithError

STREAM = '[streams.pier]\ndevice = "usb"\n'
PIPED = "stdin = true\nrate = 8000\n"
SECRET = "hunter2"


def read(folder, content):
    path = folder / "station.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(path)


def test_a_file_from_notepad_reads_like_a_clean_one(tmp_path):
    saved = ("\ufeff" + STREAM).replace("\n", "\r\n")
    assert read(tmp_path, saved) == read(tmp_path, STREAM)


def test_paths_start_from_the_file_or_from_home(tmp_path):
    config = read(
        tmp_path,
        'data_dir = "~/sea"\n[streams.a]\npaths = ["x.wav", "/y"]\nmodel = "m.onnx"\n'
        '[streams.b]\ndevice = 2\n[mqtt]\nhost = "localhost"\nca_file = "ca.pem"',
    )
    assert config.data_dir == Path.home() / "sea" and config.streams["b"].device == "2"
    assert config.streams["a"].paths == (tmp_path / "x.wav", Path("/y"))
    assert config.streams["a"].model[0].parent == config.mqtt.ca_file.parent == tmp_path


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "there is no stream"),
        ("prot = 1\n" + STREAM, "prot: unknown key; did you mean port?"),
        ('[streams.a]\ndevcie = "usb"', "streams.a.devcie: unknown key; did you mean device?"),
        (STREAM + "port = 1", "streams.pier.port: unknown key; it belongs at the top"),
        ('[stream.a]\ndevice = "usb"', "did you mean streams?"),
        ('[[streams]]\ndevice = "usb"', "as in [streams.NAME]"),
        ('[streams]\ndevice = "usb"', "as in [streams.NAME]"),
        (STREAM + '[alerts.a]\nlabel = ["fish"]', "alerts.a.label: unknown key; did you mean"),
        (STREAM + 'rate = "48000"', "streams.pier.rate: must be a whole number"),
        (STREAM + "rate = 48", "streams.pier.rate: must be greater than or equal to 1000"),
        (STREAM + "channels = 2", "streams.pier.channels: must be a list"),
        (STREAM + "band = [400, 50]", "streams.pier.band: give the low edge"),
        (STREAM + "band = [0, nan]", "streams.pier.band: must be a finite number"),
        (STREAM + 'paths = ["a"]', "streams.pier: needs exactly one of"),
        ("[streams.a]\nstdin = true", "a rate is needed"),
        (f"[streams.a]\n{PIPED}[streams.b]\n{PIPED}", "standard input, not a and b"),
        ('[streams."../a"]\ndevice = "usb"', "is no name"),
        (STREAM + STREAM.replace("pier", "Pier"), "only in letter case"),
        (STREAM + STREAM, "line 3"),
        ('data_dir = "C:\\Users\\me"\n' + STREAM, "'single quotes'"),
        ('data_dir = "D:\\new\\takes"\n' + STREAM, "data_dir: a backslash was read as an escape"),
        ("data_dir = 'D:\\sea'\n" + STREAM, "data_dir: this is a Windows path"),
        ('data_dir = ""\n' + STREAM, "data_dir: is empty"),
        ('allowed_hosts = ["https://a.example"]\n' + STREAM, "allowed_hosts: must be a bare name"),
        (f'token = "{SECRET}"\n' + STREAM, "token: a token needs 16"),
        (f"token = {SECRET}\n" + STREAM, "line 1"),
        (f'tokn = "{SECRET}"\n' + STREAM, "did you mean token?"),
        (STREAM + f'[mqtt]\nhost = "a"\npassword = ["{SECRET}"]', "mqtt.password: must be text"),
        (STREAM + f'[alerts.a]\nlabels = ["fish"]\nwebhook = "{SECRET}"', "alerts.a.webhook"),
        (STREAM.encode("utf-16"), "save it as UTF-8"),
        ("#\n" * 40_000, "64 KiB"),
        ("a" + ".a" * 20_000 + " = 1", "line 1 is longer"),
        ("a = " + "[\n" * 20_000, "nested too deeply"),
    ],
    ids=lambda value: ascii(value[-30:]),
)
def test_a_fault_is_named_with_its_file_and_key_and_no_secret(tmp_path, content, said):
    with pytest.raises(OtolithError) as refusal:
        read(tmp_path, content)
    message = str(refusal.value)
    assert message.startswith(f"{tmp_path / 'station.toml'}: ") and said in message
    assert SECRET not in message and "\n" not in message


@given(st.integers(0, len(STREAM)), st.text("[]{}=.,\"'\\\n a1~", max_size=8))
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, place, damage):
    try:
        assert read(
            tmp_path_factory.getbasetemp(), STREAM[:place] + damage + STREAM[place:]
        ).streams
    except OtolithError as error:
        assert "station.toml: " in str(error)
