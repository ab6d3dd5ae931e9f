"""The training process. It reads a line of orders, and writes a line of JSON for each step."""

import json
import os
import sys
import threading

from otolith.retraining.records import Order
from otolith_dsp.errors import OtolithError

# A tenth of a core that others want. The lowest priority would never finish on a busy computer.
_NICENESS = 10


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    orders = [Order.model_validate(order) for order in json.loads(sys.stdin.readline() or "[]")]
    threading.Thread(target=_end_with_the_station, daemon=True).start()
    from otolith.retraining.job import retrain  # slow, so not before the priority is low

    made = []
    for done, order in enumerate(orders):

        def report(stage: str, share: float, done: int = done) -> None:
            _say(message=stage, progress=round((done + share) / len(orders), 3))

        try:
            made.append(retrain(order, report).name)
            _say(models=made)
        except OtolithError as error:
            _say(error=str(error))


def _say(**news: object) -> None:
    try:
        print(json.dumps(news), flush=True)
    except BrokenPipeError:
        os._exit(1)


def _end_with_the_station() -> None:
    """However the station ends, its end of this pipe closes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    main()
