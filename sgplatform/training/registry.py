"""Lists, describes and compares models, and adds new versions to a store."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from sgplatform.errors import InputError
from sgplatform.modelzoo.folder import CARD, ModelCard, read_card
from sgplatform.modelzoo.lookup import DEFAULT_MODELS, FoundModel, bundled_models, find_model, stored_models

if TYPE_CHECKING:
    from sgplatform.store import Store


def list_models(store: Store | None = None) -> list[dict[str, Any]]:
    """The bundled models, then the store's. Metrics are on each model's own validation scenes."""
    stored = stored_models(store)
    defaults = DEFAULT_MODELS | {
        each.stored.kind: each.name for each in stored if each.stored and each.stored.is_default
    }
    rows = []
    for found in [*bundled_models().values(), *stored]:
        # A shared catalog may list a model whose folder is on another machine.
        card = read_card(found.folder) if (found.folder / CARD).exists() else None
        about = card or found.stored
        assert about is not None
        rows.append(
            {
                "model": found.name,
                "kind": about.kind,
                "default": defaults.get(about.kind) == found.name,
                "architecture": card and card.architecture,
                "data": card and _data_of(card),
                "metrics": about.metrics,
                "created": found.stored and found.stored.created,
                "folder": str(found.folder) if card else None,
            }
        )
    return rows


def _data_of(card: ModelCard) -> str:
    runs = [*(run["data"] for run in card.earlier), card.data]
    return ", then ".join(
        f"{run.get('training_scenes')} of {run.get('dataset', 'no dataset')}" for run in runs
    )


def _last_schedule(card: ModelCard) -> dict[str, Any]:
    """The schedule of the last run that changed the weights, which calibration does not."""
    recipes = [*(run["recipe"] for run in card.earlier), card.recipe]
    schedules = [each.get("schedule", {}) for each in recipes if each.get("trainer") != "calibration"]
    return schedules[-1] if schedules else {}


def describe_model(store: Store | None, model: str | Path | None = None) -> dict[str, Any]:
    """A model's card as one flat row."""
    found = find_model(store, model)
    card = read_card(found.folder)
    row = {
        "version": found.version,
        "kind": card.kind,
        "architecture": card.architecture,
        "data": _data_of(card),
    }
    sections = {
        "": card.metrics | card.data | {key: len(names) for key, names in card.vocabulary.items()},
        "network.": card.settings,
        "schedule.": _last_schedule(card),
        "labels seen by ": {component: len(seen.labels) for component, seen in card.learned_from.items()},
        "pixels seen by ": {component: len(seen.pixels) for component, seen in card.learned_from.items()},
    }
    row |= {prefix + key: value for prefix, section in sections.items() for key, value in section.items()}
    return row | {
        "epochs run": len(card.curves),
        "calibrated": bool(card.calibration),
        "folder": str(found.folder),
    }


def compare_models(store: Store | None, models: Sequence[str | Path]) -> list[dict[str, Any]]:
    """A row for each metric, and for each other property in which the models differ."""
    cards = {str(model): describe_model(store, model) for model in models}
    metrics = {key for model in models for key in read_card(find_model(store, model).folder).metrics}
    rows = []
    for key in dict.fromkeys(key for card in cards.values() for key in card):
        values = {name: card.get(key) for name, card in cards.items()}
        if key in metrics or len(cards) == 1 or len(set(map(repr, values.values()))) > 1:
            rows.append({"property": key, **values})
    return rows


def set_default_model(store: Store, model: str) -> str:
    """Make a stored version the default of its kind, or go back to the bundled default. Return its name."""
    found = find_model(store, model)
    card = read_card(found.folder)
    if found.stored is None and found != bundled_models().get(DEFAULT_MODELS.get(card.kind, "")):
        found = _added(store, found)
    store.catalog.set_default_model(card.kind, found.stored)
    return found.name


def _added(store: Store, found: FoundModel) -> FoundModel:
    """A copy in the store of a folder or a bundled model."""
    card = read_card(found.folder)
    name = f"{card.name}-copy" if card.name in bundled_models() else card.name
    folder = new_model_folder(store, checked_name(name))
    shutil.copytree(found.folder, folder)
    return register(store, name, folder)


def checked_name(name: str) -> str:
    name = name.strip().casefold()
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise InputError(f"{name!r} cannot name a model: use up to 80 letters, digits, dots and hyphens")
    return name


def new_model_folder(store: Store, name: str) -> Path:
    return store.folder / "models" / f"{name}-{uuid4().hex[:8]}"


def register(store: Store, name: str, folder: Path) -> FoundModel:
    card = read_card(folder)
    version = store.catalog.add_model(name, card.kind, folder, card.metrics)
    return FoundModel(f"{name}:{version.version}", version.folder, version)
