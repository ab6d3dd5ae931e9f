"""`otolith simulate` with ships and weather."""

import csv

import pytest


def test_the_truth_table_holds_weather_and_each_ships_signature(cli, tmp_path):
    options = ["--rate", 1000, "--duration", 150, "--sounds-per-minute", 0, "--weather"]
    ship = ["--ship-class", "Boat", "--ship-snr", 0]
    assert cli("simulate", "-o", tmp_path / "a.wav", *options, *ship)[0] == 0
    lines = (tmp_path / "a.truth.csv").read_text().splitlines()
    rows = {row["kind"]: row for row in csv.DictReader(lines)}
    assert (rows["rain"]["label"], rows["wind"]["shaft_hz"]) == ("weather", "")
    assert float(rows["ship"]["snr_db"]) == 0
    assert 9 <= float(rows["ship"]["shaft_hz"]) <= 22
    assert f"{float(rows['ship']['blade_hz']):.2f}" in rows["ship"]["lines_hz"].split()


@pytest.mark.parametrize("option", [("--ship-class", "raft"), ("--ship-snr", "nan")])
def test_an_impossible_ship_is_wrong_usage(cli, tmp_path, option):
    assert cli("simulate", "-o", tmp_path / "a.wav", *option)[0] == 2
    assert not (tmp_path / "a.wav").exists()
