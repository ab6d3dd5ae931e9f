"""A station's retrained models, and which one each stream uses."""

import json
import logging
import threading
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from otolith.alerts.settings import Rule
from otolith.retraining.records import Card
from otolith.store import Store
from otolith_dsp.errors import OtolithError
from otolith_models.description import UNKNOWN
from otolith_models.model import BUILTIN_PATH, Model
from otolith_models.windows.model import WindowModel

logger = logging.getLogger("otolith")

# Beside those that are chosen. Each takes a few megabytes.
_KEPT_MODELS = 8
_CHOICES = "chosen_models"


class ConflictError(OtolithError):
    """The request is sound, but the station's state forbids it."""


def model_path(data_dir: Path, number: int) -> Path:
    """Its card lies beside it, as .json."""
    return data_dir / "models" / f"retrained-{number}.onnx"


def origin_of(model: Model) -> str:
    """By content. The built-in model keeps one identity, so that an upgrade undoes no choice."""
    return "builtin" if model.path == BUILTIN_PATH else model.name.rpartition("-")[2]


def labels_of(*models: Model | WindowModel | None) -> set[str]:
    """Every label that they can give a detection."""
    return {label for model in models if model for label in (*model.labels, UNKNOWN)}


def remember_model(store: Store, stream: str, model: Model | None) -> None:
    """So that a station with no input can retrain the model that named the stream's sounds."""
    is_own = model is not None and model.path != BUILTIN_PATH
    path = str(model.path.absolute()) if model and is_own else None
    store.save_state(f"model:{stream}", json.dumps(path))


def remembered_models(store: Store) -> dict[str, Model | None]:
    """For each stored stream: the model that named it, or else the built-in one."""
    load = cache(Model)
    models: dict[str, Model | None] = {}
    for stream in store.streams():
        try:
            models[stream] = load(json.loads(store.load_state(f"model:{stream}") or "null"))
        except OtolithError as error:
            logger.warning("%s: retraining starts from the built-in model: %s", stream, error)
            models[stream] = load(None)
    return models


class Shelf:
    """Thread-safe. `configured` and `in_use` have each stream that classifies.

    A choice belongs to a stream and its configured model, so another `--model` starts afresh.
    """

    def __init__(self, store: Store, configured: Mapping[str, Model | None]) -> None:
        self.configured = {stream: model for stream, model in configured.items() if model}
        self.in_use = dict(self.configured)
        self.problems: list[str] = []
        self._store, self._lock = store, threading.Lock()
        self._choices: dict[str, str] = json.loads(store.load_state(_CHOICES) or "{}")
        for stream, model in self.configured.items():
            name = self._choices.get(self._key(stream), model.name)
            try:
                self.in_use[stream] = self._load(name, stream)
            except OtolithError as error:
                self.problems.append(
                    f"{stream}: using {model.name} in place of the chosen {name}: {error}"
                )

    def cards(self) -> list[Card]:
        """Newest first, those of other configured models too."""
        cards = []
        for file in model_path(self._store.folder, 0).parent.glob("retrained-*.json"):
            with suppress(OSError, ValidationError):
                cards.append(Card.model_validate_json(file.read_bytes()))
        return sorted(cards, key=lambda card: -card.number)

    def streams_for(self, origin: str) -> list[str]:
        return [stream for stream, model in self.configured.items() if origin_of(model) == origin]

    def find(self, name: str) -> tuple[Path, list[str]]:
        """A model's file, and the streams that can use it. KeyError if there is none."""
        for model in self.configured.values():
            if model.name == name:
                return model.path, self.streams_for(origin_of(model))
        card = {card.name: card for card in self.cards()}[name]
        return model_path(self._store.folder, card.number), self.streams_for(card.origin)

    def refusal(
        self, labels: Collection[str], streams: Collection[str], rules: Mapping[str, Rule]
    ) -> str | None:
        """Why a model with these labels must not take over: a rule would look like a quiet sea."""
        for name, rule in rules.items():
            for stream in set(streams).intersection(rule.streams or streams):
                if lost := {*self.in_use[stream].labels} & {*rule.labels} - {*labels, UNKNOWN}:
                    return (
                        f"the alert rule {name} watches {min(lost)!r} on {stream}, and this model"
                        " has no such label; change the rule and restart the station first"
                    )
        return None

    def switch(self, name: str, streams: Collection[str], rules: Mapping[str, Rule]) -> None:
        """From the next block of sound. With no `streams`, for all that can use the model."""
        with self._lock:
            able = self.find(name)[1]
            if strangers := set(streams).difference(able):
                raise OtolithError(f"{name} was not made for the stream {min(strangers)!r}")
            if not able:
                raise OtolithError(f"{name} builds on a model that no stream is set to use")
            streams = streams or able
            model = self._load(name, able[0])
            if refusal := self.refusal(model.labels, streams, rules):
                raise ConflictError(refusal)
            choices = self._choices | {self._key(stream): name for stream in streams}
            if model.name == self.configured[able[0]].name:
                choices = {key: chosen for key, chosen in choices.items() if chosen != name}
            self._store.save_state(_CHOICES, json.dumps(choices))
            self._choices = choices
            self.in_use = self.in_use | dict.fromkeys(streams, model)
        logger.info("%s: now using the model %s", ", ".join(streams), name)

    def tidy(self) -> None:
        """Removes old models that are not chosen, and what a killed training left."""
        with self._lock:
            needed = {*self._choices.values(), *(each.name for each in self.configured.values())}
            spare = [card for card in self.cards() if card.name not in needed]
            files = list(model_path(self._store.folder, 0).parent.glob(".otolith-*.part"))
            for card in spare[_KEPT_MODELS:]:
                path = model_path(self._store.folder, card.number)
                files += [path.with_suffix(".json"), path]
            for file in files:
                with suppress(OSError):
                    file.unlink()

    def _key(self, stream: str) -> str:
        return f"{stream} {origin_of(self.configured[stream])}"

    def _load(self, name: str, stream: str) -> Model:
        for model in (self.configured[stream], *self.in_use.values()):
            if model.name == name:
                return model
        try:
            model = Model(self.find(name)[0])
        except KeyError:
            raise OtolithError("its files are gone") from None
        if model.name != name:
            raise OtolithError(f"{model.path} has been changed")
        model.warm_up()
        return model
