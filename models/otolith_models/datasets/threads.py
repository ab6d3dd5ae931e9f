"""Work on every core, with results in order and few of them waiting."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self, TypeVar

from otolith_dsp.errors import OtolithError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds a clip in memory, and more would only queue for the interpreter.
_MOST_THREADS = 8


def attempt_each(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result | OtolithError]]:
    """Each item with its result, or with the reason why it has none."""

    def attempt(item: Item) -> tuple[Item, Result | OtolithError]:
        try:
            return item, work(item)
        except OtolithError as error:
            return item, error

    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    waiting: deque[Future[tuple[Item, Result | OtolithError]]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(attempt, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Stop:
    """Ends long work on other threads once its `with` block is left, as by Ctrl-C."""

    def __init__(self) -> None:
        self._is_left = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_left = True

    def check(self) -> None:
        if self._is_left:
            raise CancelledError
