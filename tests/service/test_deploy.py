"""The files in deploy/, as far as they can be tried with no container engine and no systemd."""

import json
import os
import re
import subprocess
from contextlib import closing
from pathlib import Path
from shutil import which

import pytest
import yaml

from otolith import Model
from otolith.alerts.links import Undelivered
from otolith.alerts.mqtt import Broker
from otolith.alerts.parcels import Sender
from otolith.alerts.rules import check_rule
from otolith.alerts.settings import MqttSettings
from otolith.station.config import read_config
from tests.service.destinations import (
    LOOPBACK,
    MOSQUITTO,
    SERVER_PATH,
    eventually,
    free_port,
    is_listening,
)

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


@pytest.mark.parametrize("uncommented", [False, True])
def test_the_example_configuration_is_valid(tmp_path, uncommented):
    text = (DEPLOY / "otolith.toml").read_text()
    path = tmp_path / "otolith.toml"
    path.write_text(re.sub(r"(?m)^#(?=\S)", "", text) if uncommented else text)
    config = read_config(path)
    check_rule("whales", config.alerts["whales"], Model().labels, config.streams)
    assert config.host == LOOPBACK
    assert (config.mqtt is not None) == uncommented


def test_systemd_finds_no_fault_in_the_unit(need):
    need(which("systemd-analyze"), "needs systemd-analyze")
    unit = DEPLOY / "otolith.service"
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "otolith" not in result.stderr


def test_compose_accepts_every_profile_and_publishes_on_loopback_alone(need, tmp_path):
    need(which("docker-compose"), "needs docker-compose")
    (tmp_path / ".env").touch()
    command = ["docker-compose", "--env-file", tmp_path / ".env", "--profile", "soundcard"]
    result = subprocess.run(
        [*command, "--profile", "broker", "config"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    services = yaml.safe_load(result.stdout)["services"]
    profiles = {name: service.get("profiles") for name, service in services.items()}
    assert profiles == {"demo": None, "station": ["soundcard"], "broker": ["broker"]}
    for service in services.values():
        assert all(LOOPBACK in json.dumps(port) for port in service["ports"])
        assert not any(service["environment"].values())


def test_the_broker_has_no_default_password_and_admits_no_stranger(need, tmp_path, monkeypatch):
    need(MOSQUITTO, "needs mosquitto")
    port = free_port()
    text = (DEPLOY / "mosquitto.conf").read_text()
    config = tmp_path / "mosquitto.conf"
    config.write_text("user root\n" + text.replace("listener 1883", f"listener {port} {LOOPBACK}"))
    command = ["sh", DEPLOY / "start-broker.sh", config]
    monkeypatch.setenv("PATH", SERVER_PATH)
    monkeypatch.setenv("OTOLITH_MQTT_PASSWORD", "")
    refusal = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert refusal.returncode and "no default password" in refusal.stderr

    def connect(**login):
        settings = MqttSettings(host=LOOPBACK, port=port, **login)
        with closing(Broker(settings, Sender("pier", "uid"), for_alerts=True)) as link:
            link.tend()

    monkeypatch.setenv("OTOLITH_MQTT_PASSWORD", "hush:$now %s")
    with subprocess.Popen(command, cwd=tmp_path) as broker:
        try:
            eventually(lambda: is_listening(port))
            connect(username="otolith")
            for stranger in ({}, {"username": "otolith", "password": "hush"}):
                with pytest.raises(Undelivered, match="Not authorized"):
                    connect(**stranger)
        finally:
            broker.kill()
    assert "hush" not in (tmp_path / "passwords").read_text()
