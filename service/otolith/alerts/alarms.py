"""What consoles show of each rule: an alarm that waits for a person, and how long all was quiet."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field

from otolith.alerts.rules import Judge, summed_score
from otolith.alerts.settings import Rule
from otolith.station.entries import now_text
from otolith.station.history import History
from otolith.store import StorageError, Store
from otolith_dsp.errors import OtolithError
from otolith_dsp.sources.source import Status

_STATE = "alarms"
# A place that is lost costs only some reading again, which raises the same alarms.
_SAVE_EVERY_S = 60.0
_RETRY_S = 1.0
# Between pages of a backlog, so that the audio's thread gets the interpreter.
_BREATH_S = 0.001
# In these gaps the sea was still heard, and its sounds still judged.
_HEARD_GAPS = frozenset({"not_recorded", "not_stored", "history"})

_Since = Literal["start", "detection", "gap"]


class Heard(BaseModel):
    """The detection, in the version that was judged."""

    id: int | None
    stream: str
    file: str | None
    start_s: float
    time: str | None
    label: str | None
    score: float


class Alarm(BaseModel):
    """One rule. It is sounding while `raised` is above `acknowledged`."""

    rule: str
    labels: list[str]
    streams: list[str] | None = Field(description="Null is all")
    raised: int = Field(0, description="How many alerts it has ever given")
    acknowledged: int = Field(0, description="How many of them a person has acknowledged")
    acknowledged_time: str | None = None
    latest: Heard | None = Field(None, description="What gave the last alert")
    quiet_s: float = Field(0, description="Since its last detection or gap, by the station's clock")
    quiet_since: _Since = "start"
    not_listening: list[str] = Field([], description="Its streams that hear nothing just now")


class _Watch:
    def __init__(self, name: str, rule: Rule, memory: Mapping[str, Any]) -> None:
        self._rule, self._judge = rule, Judge(rule, memory.get("judge"))
        about = {"rule": name, "labels": rule.labels, "streams": rule.streams}
        self.alarm = Alarm.model_validate({**memory.get("alarm", {}), **about})
        self.after: int = memory["after"]
        self._quiet_from_s = time.monotonic()
        self._states: dict[str, str] = {}

    def to_dict(self) -> dict[str, Any]:
        kept = self.alarm.model_dump(
            include={"raised", "acknowledged", "acknowledged_time", "latest"}
        )
        return {"after": self.after, "judge": self._judge.to_dict(), "alarm": kept}

    def take(self, message: Mapping[str, Any], *, is_of_this_run: bool) -> None:
        if (seq := message.get("seq")) is not None:
            if seq <= self.after:
                return
            self.after = seq
        if not self._watches(message):
            return
        if is_of_this_run and (cause := self._disturbance(message)):
            self._quiet_from_s, self.alarm.quiet_since = time.monotonic(), cause
        if (score := self._judge.alert_score(message)) is not None:
            self.alarm.raised += 1
            self.alarm.latest = Heard.model_validate({**message, "score": score})

    def shown(self, statuses: Mapping[str, Status]) -> Alarm:
        deaf = [
            stream
            for stream, status in statuses.items()
            if status.state != "listening" and self._watches({"stream": stream})
        ]
        quiet_s = 0.0 if deaf else round(time.monotonic() - self._quiet_from_s, 1)
        return self.alarm.model_copy(update={"quiet_s": quiet_s, "not_listening": deaf})

    def _watches(self, message: Mapping[str, Any]) -> bool:
        return self._rule.streams is None or message.get("stream") in self._rule.streams

    def _disturbance(self, message: Mapping[str, Any]) -> _Since | None:
        """A detection counts during the cool-down too, and for as long as it grows."""
        match message["type"]:
            case "detection" | "update":
                is_match = summed_score(self._rule.labels, message) >= self._rule.threshold
                return "detection" if is_match else None
            case "gap" if message["reason"] not in _HEARD_GAPS:
                return "start" if message["reason"] == "station_down" else "gap"
            case "status" if message["state"] != "already_stored":
                before = self._states.get(message["stream"])
                self._states[message["stream"]] = message["state"]
                # Each file of a replay says "listening" again.
                if not before == message["state"] == "listening":
                    return "gap" if before else "start"
        return None


class Alarms:
    """Judges every rule whether or not a console is open. `run` needs a thread."""

    def __init__(self, store: Store, history: History, rules: Mapping[str, Rule]) -> None:
        self.rules = rules
        self._store, self._seq_at_start = store, history.last_seq
        saved = store.load_state(_STATE) or "{}"
        known = json.loads(saved)
        self._watches = {
            name: _Watch(name, rule, known.get(name, {"after": history.last_seq}))
            for name, rule in rules.items()
        }
        self._reader = history.reader(self.judged_seq)
        self._saved, self._saved_at_s = saved, 0.0
        self._is_unsaved = True
        self._news = threading.Event()
        # Showing takes only the first, and so never waits for the disk.
        self._lock, self._saving = threading.Lock(), threading.Lock()
        if rules:
            history.listeners.append(self.wake)
        self._save()

    @property
    def judged_seq(self) -> int:
        return min((watch.after for watch in self._watches.values()), default=self._seq_at_start)

    def wake(self) -> None:
        self._news.set()

    def shown(self, statuses: Mapping[str, Status]) -> list[Alarm]:
        with self._lock:
            return [watch.shown(statuses) for watch in self._watches.values()]

    def acknowledge(self, rule: str, raised: int) -> None:
        """Only the first `raised` alerts, so one that the person has not yet seen still sounds."""
        if rule not in self._watches:
            raise OtolithError(f"no rule {rule!r}; there are {', '.join(self.rules) or 'none'}")
        with self._lock:
            alarm = self._watches[rule].alarm
            if raised > alarm.raised:
                raise OtolithError(f"raised: this rule has given only {alarm.raised} alert(s)")
            if raised > alarm.acknowledged:
                alarm.acknowledged, alarm.acknowledged_time = raised, now_text()
                self._is_unsaved = True
        self._save()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self._news.clear()
            try:
                had_news = self._judge_next_page()
            except OtolithError:  # The station reports a failing disk itself.
                had_news = False
            save_after_s = _RETRY_S if self._is_unsaved else _SAVE_EVERY_S
            if time.monotonic() - self._saved_at_s > save_after_s:
                self._save()
            if had_news:
                time.sleep(_BREATH_S)
            else:
                self._news.wait(_RETRY_S)
        self._save()

    def _judge_next_page(self) -> bool:
        messages = self._reader.take()
        with self._lock:
            for message in messages:
                fields = json.loads(message.text)
                is_of_this_run = message.seq is None or message.seq > self._seq_at_start
                for watch in self._watches.values():
                    raised = watch.alarm.raised
                    watch.take(fields, is_of_this_run=is_of_this_run)
                    # Nothing could raise it again after a crash.
                    self._is_unsaved |= message.seq is None and watch.alarm.raised > raised
        return bool(messages)

    def _save(self) -> None:
        """On a full disk an acknowledgement still holds, and saving is tried again."""
        with self._saving:
            with self._lock:
                text = json.dumps({name: watch.to_dict() for name, watch in self._watches.items()})
                self._is_unsaved = False
            self._saved_at_s = time.monotonic()
            with suppress(StorageError):
                if text != self._saved:
                    self._store.save_state(_STATE, text)
                    self._saved = text
            self._is_unsaved |= text != self._saved
