"""What the routes speak of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from otolith.alerts.outbox import Outbox
from otolith.alerts.settings import Rule
from otolith.server.access import Access
from otolith.station.station import Station


@dataclass(frozen=True)
class Served:
    name: str
    station: Station
    outbox: Outbox
    access: Access
    rules: Mapping[str, Rule] = field(default_factory=dict)

    def labels(self) -> set[str]:
        """Earlier models' and reviewers' too. It reads the store."""
        return {*self.station.labels, *self.station.store.labels()}

    def streams(self) -> set[str]:
        """Earlier runs' too. It reads the store."""
        running = (listener.stream for listener in self.station.listeners)
        return {*running, *self.station.store.streams()}
