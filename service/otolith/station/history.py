"""The messages that a station has announced, numbered, with the latest kept in memory."""

import itertools
import json
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

# About 10 MB, and hours of a lively reef.
KEPT_MESSAGES = 10_000
# A reader far behind takes turns with the others.
_PAGE_MESSAGES = 100


class Claim(NamedTuple):
    """What one version of a detection said that the sound was."""

    label: str | None
    confidence: float | None


class Message(NamedTuple):
    """JSON text and what filters need. `claims` has every version of a detection so far."""

    seq: int
    text: str
    stream: str | None = None
    claims: frozenset[Claim] = frozenset()


class History:
    """Writers never wait for readers: each reader has only its own place in the sequence.

    Numbers start from the clock's microseconds, so that they also rise across restarts.
    """

    def __init__(self, *, first_number: int | None = None, kept: int = KEPT_MESSAGES) -> None:
        self._first_seq = first_number or time.time_ns() // 1000
        self.last_seq = self._first_seq - 1
        self._kept = kept
        self._ids = itertools.count(self._first_seq)
        self._messages: dict[int, Message] = {}
        self._lock = threading.Lock()
        self.listeners: list[Callable[[], None]] = []

    def new_id(self) -> int:
        return next(self._ids)

    def add(
        self, kind: str, fields: dict[str, Any], claims: frozenset[Claim] = frozenset()
    ) -> None:
        with self._lock:
            seq = self.last_seq + 1
            text = json.dumps({"type": kind, "seq": seq, **fields})
            self._messages[seq] = Message(seq, text, fields["stream"], claims)
            self._messages.pop(seq - self._kept, None)
            self.last_seq = seq
        for listener in tuple(self.listeners):
            listener()

    def after(self, seq: int) -> list[Message]:
        """The next messages past `seq`, where 0 is the beginning, or a gap if they are gone."""
        with self._lock:
            seq = seq or self._first_seq - 1
            before_oldest = self.last_seq - len(self._messages)
            if before_oldest <= seq <= self.last_seq:
                last = min(seq + _PAGE_MESSAGES, self.last_seq)
                return [self._messages[number] for number in range(seq + 1, last + 1)]
        this_run = self._first_seq - 1 <= seq < before_oldest
        gap = {
            "type": "gap",
            "reason": "history",
            "message": f"{before_oldest - seq} messages are no longer kept"
            if this_run
            else f"seq {seq} is not from this run of the station; starting from the oldest kept",
        }
        return [Message(before_oldest, json.dumps(gap))]
