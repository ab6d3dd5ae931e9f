import threading
import time
from contextlib import contextmanager

import pytest

from otolith.alerts.alarms import Alarms
from otolith.alerts.settings import Rule
from otolith.station.history import History
from otolith.store import Store
from otolith.store.batch import unstored
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.source import Status
from tests.service.destinations import eventually
from tests.service.support import sound

LISTENING = {"pier": Status("listening", ""), "reef": Status("dead", "")}
FISH = Rule(labels=["fish"], streams=["pier"], cooldown_s=60.0)


class Watch:
    """One run of a station's alarms, on a real store."""

    def __init__(self, store, rules):
        self.store, self.history = store, History(store)
        self.alarms = Alarms(store, self.history, rules)

    def hear(self, start_s, score=0.9, **fields):
        fields = sound(start_s=start_s, end_s=start_s + 1, scores={"fish": score}, **fields)
        self._announce(lambda batch: batch.add_detection(fields))

    def tell(self, kind, stream="pier", **fields):
        self._announce(lambda batch: batch.add_message(kind, {"stream": stream, **fields}))

    def _announce(self, write):
        with self.store.batch() as batch:
            write(batch)
        self.history.announce(batch.messages)

    @contextmanager
    def judging(self):
        stop = threading.Event()
        thread = threading.Thread(target=self.alarms.run, args=[stop])
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            self.alarms.wake()
            thread.join()

    def alarm(self, statuses=LISTENING):
        eventually(lambda: self.alarms.judged_seq == self.history.last_seq)
        return self.alarms.shown(statuses)[0]


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path) as store:
        yield store


def test_an_alarm_waits_across_restarts_until_it_is_acknowledged(store):
    with Watch(store, {"fish": FISH}).judging() as watch:
        for start_s, score, stream in ((1, 0.2, "pier"), (2, 0.9, "reef"), (3, 0.9, "pier")):
            watch.hear(start_s, score, stream=stream)
        assert watch.alarm().latest.start_s == 3
    with Watch(store, {"fish": FISH}).judging() as watch:
        watch.hear(10)  # cooling down
        assert (watch.alarm().raised, watch.alarm().acknowledged) == (1, 0)
        watch.alarms.acknowledge("fish", 1)
        # As after a kill: this run has not ended.
        assert Watch(store, {"fish": FISH}).alarms.shown(LISTENING)[0].acknowledged == 1


def test_what_a_killed_station_had_not_judged_alarms_at_the_next_start(store):
    Watch(store, {"fish": FISH}).hear(1)
    with Watch(store, {"fish": FISH, "new": FISH}).judging() as watch:
        assert (watch.alarm().raised, watch.alarm().quiet_since) == (1, "start")
        assert watch.alarms.shown(LISTENING)[1].raised == 0


def test_an_alert_that_the_person_has_not_seen_is_not_acknowledged(store):
    with Watch(store, {"fish": FISH}).judging() as watch:
        watch.hear(1)
        watch.hear(100)
        assert watch.alarm().raised == 2
        for raised in (1, 0):
            watch.alarms.acknowledge("fish", raised)
        assert watch.alarm().acknowledged == 1
        with pytest.raises(OtolithError, match="only 2"):
            watch.alarms.acknowledge("fish", 3)
        with pytest.raises(OtolithError, match="there are fish"):
            watch.alarms.acknowledge("whales", 1)


def test_a_sound_that_could_not_be_stored_still_alarms(store):
    with Watch(store, {"fish": FISH}).judging() as watch:
        watch.history.announce([unstored("detection", sound(scores={"fish": 1.0}))])
        assert eventually(lambda: watch.alarm().latest).id is None


def test_quiet_time_runs_from_the_last_match_or_break_in_listening(store, monkeypatch):
    class Clock:
        now_s, sleep = 0.0, time.sleep

        @classmethod
        def monotonic(cls):
            return cls.now_s

    def quiet_a_minute_on():
        watch.alarm()
        Clock.now_s += 60
        return watch.alarm().quiet_s / 60, watch.alarm().quiet_since

    monkeypatch.setattr("otolith.alerts.alarms.time", Clock)
    with Watch(store, {"fish": FISH}).judging() as watch:
        Clock.now_s += 30
        watch.tell("status", state="listening")
        assert quiet_a_minute_on() == (1, "start")
        watch.hear(1)
        assert quiet_a_minute_on() == (1, "detection")
        watch.hear(2, score=0.1)
        watch.tell("gap", reason="not_recorded")
        watch.tell("gap", "reef", reason="overflow")
        watch.tell("status", state="listening")
        assert quiet_a_minute_on() == (2, "detection")
        watch.hear(3)  # cooling down
        assert quiet_a_minute_on() == (1, "detection")
        watch.tell("gap", reason="overflow")
        assert quiet_a_minute_on() == (1, "gap")
        watch.tell("status", state="collapsed")
        quiet_a_minute_on()
        deaf = watch.alarm({"pier": Status("collapsed", "")})
        assert (deaf.quiet_s, deaf.not_listening) == (0, ["pier"])
        watch.tell("status", state="listening")
        assert quiet_a_minute_on() == (1, "gap")
