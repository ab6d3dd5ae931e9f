import os
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otolith_dsp.archive import metadata
from otolith_dsp.archive.names import read_name
from otolith_dsp.archive.runs import find_runs
from otolith_dsp.archive.times import Clocks
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.files import find_audio
from tests.dsp.recorders import (
    COUNTS,
    SAMPLES,
    bext,
    chunk,
    encoded,
    fmt,
    harp,
    heard,
    info,
    runs_of,
    wav,
)

FUZZ = settings(max_examples=int(os.environ.get("OTOLITH_FUZZ", 100)))
FIVE_S = wav(COUNTS[:5000])
MOTH = "Recorded at 22:00:00 12/09/2017 (UTC{}) by AudioMoth 0FE081F80FE081F0 at gain setting 2"
LOG = """<ST><CFG ID="3" FTYPE="wav"><SUFFIX> dwv </SUFFIX></CFG>
<CFG ID="4" FTYPE="wav"><SUFFIX> wav </SUFFIX></CFG>
<PROC_EVENT ID="3">\r\n<WavFileHandler SamplingStartTimeUTC="2000-01-01T00:00:00"/></PROC_EVENT>
<PROC_EVENT ID="4">\r\n<WavFileHandler SamplingStartTimeUTC="{}"/></PROC_EVENT></ST>"""


def time_of(folder, name, content=FIVE_S, **clocks):
    [run], problems = runs_of(folder, {name: content}, **clocks)
    assert not problems
    return run.place_at(0).time


def lengths(folder, files, **clocks):
    files = files if isinstance(files, dict) else dict.fromkeys(files, FIVE_S)
    return [len(run.pieces) for run in runs_of(folder, files, **clocks)[0]]


def names(prefix, *seconds):
    times = (datetime(2024, 1, 1) + timedelta(seconds=second) for second in seconds)
    return [f"{prefix}{time:%Y%m%d_%H%M%S}.wav" for time in times]


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("67416073.210610033655.wav", "2021-06-10T03:36:55.000"),
        ("AMAR613.20190604T182000Z.wav", "2019-06-04T18:20:00.000Z"),
        ("AMAR668.9.20210823T231318Z.wav", "2021-08-23T23:13:18.000Z"),
        ("RBW_6661_20240601_053114.wav", "2024-06-01T05:31:14.000"),
        ("ICLISTENHF1251_20130615T062356.061Z.wav", "2013-06-15T06:23:56.061Z"),
        ("HF1251_20130615T062356.061Z_20130615T062856.061Z.wav", "2013-06-15T06:23:56.061Z"),
        ("MARS_20220901_000016.wav", "2022-09-01T00:00:16.000"),
        ("MARS_20191022T235743Z.wav", "2019-10-22T23:57:43.000Z"),
        ("CINMS03J_sitJ_080801_203300.d100.x.wav", "2008-08-01T20:33:00.000"),
        ("24F3190361DA539A_20200504_010203T.WAV", "2020-05-04T01:02:03.000"),
        ("5B07C752.WAV", "2018-05-25T08:20:34.000Z"),
        ("SM301297_0+1_20170912_220000.wav", "2017-09-12T22:00:00.000"),
        ("SM301297_0+1_20170912$220000.wav", "2017-09-12T22:00:00.000"),
        ("PAM_20180529_055114_123.wav", "2018-05-29T05:51:14.123"),
        ("20220524T181730_2614231121589262_2.0.wav", "2022-05-24T18:17:30.000"),
        ("channelA_2021-10-11_13-11-09.wav", "2021-10-11T13:11:09.000"),
        ("rpi_orcasound_lab_2021_10_13_15_11_18_PDT.wav", "2021-10-13T22:11:18.000Z"),
        ("rpi_orcasound_lab_2021_12_13_15_11_18_PST.wav", "2021-12-13T23:11:18.000Z"),
        ("OO-HYVM1--YDH-2017-01-25T00:00:00.250000.wav", "2017-01-25T00:00:00.250"),
        ("Ålesund_20200101T120000+0530.wav", "2020-01-01T06:30:00.000Z"),
        ("a_20200101T120000-0700.wav", "2020-01-01T19:00:00.000Z"),
        ("a_20200101_120000_UTC-3.wav", "2020-01-01T15:00:00.000Z"),
        ("a_20200101_120000-1300.wav", "2020-01-01T12:00:00.000"),
        ("a_20200101_120000_CST.wav", "2020-01-01T12:00:00.000"),
        ("a_20200101_120000_ESTUARY.wav", "2020-01-01T12:00:00.000"),
        ("a_20200101_120000_Z.wav", "2020-01-01T12:00:00.000Z"),
        ("20120101_20200101_120000.wav", "2020-01-01T12:00:00.000"),
        ("a_20200231_120000.wav", None),
        ("a_010203_120000.wav", None),
        ("F000123.wav", None),
        ("67416073.wav", None),
    ],
)
def test_a_name_gives_its_time_and_only_a_zone_that_it_states(name, time, tmp_path):
    assert time_of(tmp_path, name) == time


@pytest.mark.parametrize(
    ("name", "notes", "time"),
    [
        ("20170912_220000.WAV", info(ICMT=MOTH.format("-3:30")), "2017-09-13T01:30:00.000Z"),
        ("a.WAV", info(ICMT=MOTH.format("")), "2017-09-12T22:00:00.000Z"),
        ("a.wav", chunk(b"guan", b"Timestamp: 2020-05-04T01:02:03.5"), "2020-05-04T01:02:03.500"),
        (
            "a.wav",
            chunk(b"guan", b"Timestamp:2020-05-04 01:02:03-4:00"),
            "2020-05-04T05:02:03.000Z",
        ),
        ("a.wav", bext("2020:05:04", "01.02.03", 3_723_250), "2020-05-04T01:02:03.250"),
        ("a.wav", bext("2020-05-04", "01:02:03", 77), "2020-05-04T01:02:03.000"),
        (
            "20200504T010203Z.wav",
            bext("2020-05-04", "01:02:03", 3_723_250),
            "2020-05-04T01:02:03.250Z",
        ),
        ("20190101_000000.wav", bext("2020-05-04", "01:02:03"), "2019-01-01T00:00:00.000"),
        ("W_20240601_053114.wav", info(ICRD="2024-06-01T05:31:14+00"), "2024-06-01T05:31:14.000Z"),
        ("a.wav", info(ICRD="2024-06-01"), None),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
@pytest.mark.parametrize("where", ["before", "after"])
def test_metadata_gives_the_time_wherever_it_lies(name, notes, time, where, tmp_path):
    assert time_of(tmp_path, name, wav(**{where: notes})) == time


@pytest.mark.parametrize(
    "start", ["2021-06-10T03:36:54", "6/10/2021 3:36:54 AM", "10/06/2021 03:36:54"]
)
def test_a_soundtrap_log_overrules_a_local_name_and_the_timezone(start, tmp_path):
    (tmp_path / "6741.210610053654.log.xml").write_text(LOG.format(start))
    time = time_of(tmp_path, "6741.210610053654.wav", timezone="Asia/Tokyo")
    assert time == "2021-06-10T03:36:54.000Z"


def test_a_soundtrap_file_that_lost_its_log_still_follows_the_one_before(tmp_path):
    (tmp_path / "6741.210610053654.log.xml").write_text(LOG.format("2021-06-10T03:36:54"))
    assert lengths(tmp_path, ["6741.210610053654.wav", "6741.210610053659.wav"]) == [2]


@pytest.mark.parametrize(
    ("name", "clocks", "time"),
    [
        ("a_20200701_120000.wav", {"timezone": "Europe/Oslo"}, "2020-07-01T10:00:00.000Z"),
        ("a_20200701_120000.wav", {"timezone": "CET"}, "2020-07-01T11:00:00.000Z"),
        ("a_20200701_120000.wav", {"timezone": "-08:00"}, "2020-07-01T20:00:00.000Z"),
        ("a_20200701T120000Z.wav", {"timezone": "UTC+2"}, "2020-07-01T12:00:00.000Z"),
        ("a.wav", {"timezone": "UTC"}, None),
        ("b7 03.02.21 0405.wav", {"time_format": "%d.%m.%y %H%M"}, "2021-02-03T04:05:00.000"),
        ("b_2021-034_04.wav", {"time_format": "b_%Y-%j_%H.wav"}, "2021-02-03T04:00:00.000"),
        ("2021-02-03/040506.wav", {"time_format": "%Y-%m-%d/%H%M%S"}, "2021-02-03T04:05:06.000"),
        ("b_1612325106.5.wav", {"time_format": "%s.%f"}, "2021-02-03T04:05:06.500Z"),
        ("03Feb21_04PDT.wav", {"time_format": "%d%b%y_%H%Z"}, "2021-02-03T11:00:00.000Z"),
        ("20210302_040506Z.wav", {"time_format": "%Y%d%m_%H%M%S"}, "2021-02-03T04:05:06.000Z"),
    ],
)
def test_the_user_supplies_a_format_or_a_zone(name, clocks, time, tmp_path):
    assert time_of(tmp_path, name, **clocks) == time


@pytest.mark.parametrize(
    "clocks",
    [{"timezone": zone} for zone in ("Mars", "", "../x", "Europe", "+25:00")]
    + [{"time_format": text} for text in ("yyyymmdd", "%H%M%S", "%Y%m%d%H%m", "%Y%j%H%", "%Y%j%I")],
)
def test_a_bad_format_or_zone_is_refused(clocks):
    with pytest.raises(OtolithError, match=r"the time (zone|format)"):
        Clocks(**clocks)


def test_a_format_that_fits_no_name_is_a_problem(tmp_path):
    _, [problem] = runs_of(tmp_path, {"a.wav": FIVE_S}, time_format="%Y%j%H")
    assert "fits no file's name, such as a.wav" in problem


@pytest.mark.parametrize("day", ["2021-10-31", "2021-03-28"])
def test_an_hour_that_summer_time_repeats_or_skips_gets_no_zone(day, tmp_path):
    [run], [problem] = runs_of(tmp_path, {f"{day}_023000.wav": FIVE_S}, timezone="Europe/Oslo")
    assert run.place_at(0).time == f"{day}T02:30:00.000" and "repeats or skips" in problem
    assert run.take().time_at(0) is None


def test_files_join_across_the_start_of_summer_time(tmp_path):
    files = ["20210328_015955.wav", "20210328_030000.wav"]
    assert lengths(tmp_path, files, timezone="Europe/Oslo") == [2]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (names("a_", 0, 5, 10, 16, 21), [3, 2]),
        (names("a_", 0, 4, 8), [1, 1, 1]),
        (names("AMAR1.1.", 0, 5) + names("AMAR1.2.", 0, 5, 10), [2, 3]),
        (names("a_", 0) + names("b_", 5), [1, 1]),
        ([f"20240101T00000{s}_{unit}_2.0.wav" for s in (0, 5) for unit in (71, 72)], [2, 2]),
        (names("north/", 0, 5) + names("south/", 0, 5), [2, 2]),
        (names("site1/", 0) + names("site2/", 5), [1, 1]),
        (names("2023-12-31/", -5) + names("2024-01-01/", 0), [2]),
        (names("day9/", -5) + names("day10/", 0), [2]),
        (names("old/SM3_", 0) + names("new/SM3_", 5), [2]),
        (names("copy/SM3_", 0, 5) + names("drive/SM3_", 0, 5), [2, 2]),
        ([f"20240101_00000{s}.{kind}" for s in (0, 5) for kind in ("wav", "flac")], [2, 2]),
        (["20240101_000000.flac", "20240101_000005.wav"], [2]),
        (["a_20240101T000000.000Z.wav", "a_20240101T000005.004Z.wav"], [2]),
        (["a_20240101T000000.000Z.wav", "a_20240101T000005.300Z.wav"], [1, 1]),
        (["1.wav", "2.wav"], [1, 1]),
    ],
)
def test_only_files_that_follow_one_another_from_one_recorder_join(files, expected, tmp_path):
    assert lengths(tmp_path, files) == expected


def test_rounded_stamps_join_but_a_steady_short_pause_does_not(tmp_path):
    content = wav(COUNTS[:4700])
    unbroken = dict.fromkeys(names("", *(int(4.7 * index) for index in range(30))), content)
    assert lengths(tmp_path / "a", unbroken) == [30]
    assert lengths(tmp_path / "b", dict.fromkeys(names("", *range(0, 50, 5)), content)) == [1] * 10


def test_another_rate_or_serial_number_or_a_cut_starts_afresh(tmp_path):
    first, second = names("", 0, 5)
    moths = [wav(COUNTS[:5000], before=info(IART=f"AudioMoth {unit}")) for unit in "AB"]
    assert lengths(tmp_path, {first: moths[0], second: moths[1]}) == [1, 1]
    assert lengths(tmp_path, {first: FIVE_S, second: wav(form=fmt(2000))}) == [1, 1]
    assert lengths(tmp_path, {first: FIVE_S[:-200], second: FIVE_S}) == [1, 1]


def test_each_file_of_a_run_keeps_its_own_stamp(tmp_path):
    first, second = names("", 0, 5)
    flac = encoded("FLAC", samples=SAMPLES[5400:9000], rate_hz=1000)
    [run], _ = runs_of(tmp_path, {first: wav(COUNTS[:5400]), second: flac})
    np.testing.assert_array_equal(heard(run), SAMPLES[:9000])
    assert run.place_at(5.3).time == "2024-01-01T00:00:05.300"
    assert run.place_at(5.5).time == "2024-01-01T00:00:05.100"


def test_a_duty_cycled_harp_file_is_several_runs_at_their_true_times(tmp_path):
    files = {
        "A_130617_090000.x.wav": wav(
            before=harp([(0, 0, 0), (0, 10, 0), (5, 0, 250), (9, 0, 0)], 10_000)
        ),
        "A_130617_090910.x.wav": wav(before=harp([(9, 10, 0)], 40_000)),
    }
    runs, problems = runs_of(tmp_path, files, timezone="Asia/Tokyo")
    assert not problems and [run.frames for run in runs] == [20_000, 10_000, 50_000]
    place = runs[1].place_at(1)
    assert (place.seconds, place.time) == (21, "2013-06-17T09:05:01.250Z")
    np.testing.assert_array_equal(heard(runs[1]), SAMPLES[20_000:30_000])


def test_the_longer_rows_of_a_version_2_harp_table_are_read(tmp_path):
    content = wav(before=harp([(0, 0, 0), (5, 0, 7)], 20_000, version=2))
    (_, run), problems = runs_of(tmp_path, {"a.x.wav": content})
    assert not problems and run.place_at(0).time == "2013-06-17T09:05:00.007Z"


def test_a_damaged_harp_table_gives_the_audio_and_no_time(tmp_path):
    content = wav(before=harp([(0, 0, 0), (99, 0, 0)], 20_000))
    [run], [problem] = runs_of(tmp_path, {"A_130617_090000.x.wav": content})
    assert "HARP table" in problem and run.frames == 40_000 and run.place_at(0).time is None


def test_a_triggered_audiomoth_file_counts_the_silence_that_it_left_out(tmp_path):
    mark = np.zeros(256, "<i2")
    mark[:32] = [1 if 1000 >> bit & 1 else -1 for bit in range(32)]
    content = wav(np.concatenate([COUNTS[:490], mark, COUNTS[:512]]))
    (first, second), _ = runs_of(tmp_path, {"20240101_000000T.WAV": content})
    assert (first.frames, second.place_at(0).time) == (490, "2024-01-01T00:04:16.490")
    np.testing.assert_array_equal(heard(second), SAMPLES[:512])


def test_real_recorders_files_get_their_times_and_joins(data):
    problems = []
    runs = find_runs(find_audio([data / "recorders"]), Clocks(), problems.append)
    assert [(run.place_at(0).time, len(run.pieces)) for run in runs] == [
        *[("2019-09-20T16:38:58.000Z", 1)] * 6,
        ("2019-09-20T00:42:48.000Z", 1),
        ("2013-06-17T09:48:35.500Z", 1),
        ("2021-10-11T13:11:09.000", 1),
        ("2021-06-10T03:36:54.000Z", 2),
    ]
    assert len(problems) == 1 and "after 10.0 s of the 75.0 s" in str(problems[0])


def scraps(*words):
    return st.lists(st.sampled_from(words) | st.text(max_size=2), max_size=12).map("".join)


@FUZZ
@given(
    scraps(
        "2020", "0229", "20201231", "235959", "9999", "T", "Z", "_", ".", "+14", "-", "UTC", "٣"
    ),
    st.none() | scraps("%Y%m%d%H", "%y%j%H", "%s", "%M", "%f", "%z", "%Z", "%b", "%", "/", "("),
)
def test_any_name_and_format_give_a_time_or_none_or_a_refusal(name, time_format):
    try:
        clocks = Clocks(time_format, "America/Vancouver")
    except OtolithError as error:
        assert "\n" not in str(error)
        return
    stamp, _ = read_name(Path(f"a{name}.wav"), time_format)
    assert stamp is None or 1969 <= clocks.in_utc(stamp.moment).year <= 2100


@FUZZ
@given(scraps("2021-06-10", "0001-01-01", "T", " ", "03:36:54", "6/10/2021", "+99", "Z", '"', ".5"))
def test_any_text_in_a_log_gives_a_time_or_none(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "a.log.xml").write_bytes(LOG.format(text).encode(errors="replace"))
    for stamp in (metadata.log_stamp(folder / "a.wav", None), metadata.iso_stamp(text, "guano")):
        assert stamp is None or 1969 <= Clocks().in_utc(stamp.moment).year <= 2100
