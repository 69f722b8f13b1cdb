"""Finds models by name: bundled ones, a store's versions, and folders. Only loading one imports torch."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from sgplatform.errors import InputError, NotFoundError
from sgplatform.locations import bundled
from sgplatform.models.folder import CARD, ModelCard, digest_of, read_card

if TYPE_CHECKING:
    import torch

    from sgplatform.catalog import ModelVersion
    from sgplatform.models.relations.network import RelationNetwork
    from sgplatform.store import Store

DEFAULT_MODELS = {"relations": "photo", "attributes": "attributes", "detector": "photo-detector"}
_REFERENCE = re.compile(r"(?P<name>[^:@]+)(:(?P<version>\d+))?(@(?P<digest>[0-9a-f]{8}))?")


class FoundModel(NamedTuple):
    name: str
    """With the version, for a stored one."""
    folder: Path
    stored: ModelVersion | None = None

    @property
    def version(self) -> str:
        """The `source` of its predictions."""
        return f"{self.name}@{digest_of(self.folder, read_card(self.folder))}"


def bundled_models() -> dict[str, FoundModel]:
    folders = (card.parent for card in sorted(bundled("models").glob(f"*/{CARD}")))
    return {folder.name: FoundModel(folder.name, folder) for folder in folders}


def _stored_models(store: Store | None) -> list[FoundModel]:
    versions = store.catalog.models() if store else []
    return [FoundModel(f"{each.name}:{each.version}", each.folder, each) for each in versions]


def find_model(
    store: Store | None,
    model: str | Path | None = None,
    *,
    kind: str = "relations",
    fallback: str | None = None,
) -> FoundModel:
    """A bundled name, a stored `name` (its latest version) or `name:version`, or a folder.

    None is the store's default of this kind, else `fallback`, else the bundled default.
    """
    stored = _stored_models(store)
    if model is None:
        for found in stored:
            if found.stored and found.stored.is_default and found.stored.kind == kind:
                return found
        if not (model := fallback or DEFAULT_MODELS.get(kind)):
            raise NotFoundError(f"the store has no default model of {kind}; name one")
    if isinstance(model, str) and (parts := _REFERENCE.fullmatch(model.strip().casefold())):
        wanted = f"{parts['name']}:{parts['version']}" if parts["version"] else parts["name"]
        for found in reversed([*bundled_models().values(), *stored]):
            named = wanted in (found.name, found.name.partition(":")[0])
            if named and (not parts["digest"] or found.version.endswith(parts["digest"])):
                return found
    if (folder := Path(model).expanduser()).joinpath(CARD).is_file():
        return FoundModel(read_card(folder).name, folder)
    names = ", ".join([*bundled_models(), *(found.name for found in stored)])
    raise NotFoundError(f"{model} is not a folder with a {CARD}, nor one of the models: {names}")


def load_model(
    store: Store | None = None,
    model: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    fallback: str | None = None,
) -> RelationNetwork:
    """The relation model that `find_model` finds, ready to score."""
    found = find_model(store, model, fallback=fallback)

    from sgplatform.models.device import pick_device
    from sgplatform.models.relations.loading import load_folder

    return load_folder(found.folder, pick_device(device), found.name)


def list_models(store: Store | None = None) -> list[dict[str, Any]]:
    """The bundled models, then the store's. Metrics are on each model's own validation scenes."""
    stored = _stored_models(store)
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
    """Of the run that made the weights, which a calibration leaves as they are."""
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
