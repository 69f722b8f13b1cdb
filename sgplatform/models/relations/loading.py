"""Builds relation networks from architecture names and model folders."""

import importlib
from importlib.util import find_spec
from pathlib import Path

import torch

from sgplatform.backbones.device import pick_device
from sgplatform.errors import InputError, ModelError
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.modelzoo.folder import CARD, Trained, digest_of
from sgplatform.modelzoo.lookup import find_model
from sgplatform.modelzoo.settings import settings_from
from sgplatform.modelzoo.versions import ModelStore


def architecture_named(name: str) -> type[RelationNetwork]:
    module = f"{__package__}.{name}"
    if (
        name.isidentifier()
        and find_spec(module)
        and hasattr(found := importlib.import_module(module), "Network")
    ):
        return found.Network
    raise InputError(f"there is no relation architecture {name!r}")


def network_of(trained: Trained, where: str) -> RelationNetwork:
    card = trained.card
    if card.kind != "relations":
        raise ModelError(f"{where} is a model of {card.kind}, not of relations")
    kind = architecture_named(card.architecture)
    settings = settings_from(kind.Settings, card.settings, where)
    try:
        with torch.random.fork_rng(devices=[]):
            network = kind(settings, ModelVocabulary(**card.vocabulary), trained.statistics)
        network.load_state_dict(trained.weights)
    except (RuntimeError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise ModelError(f"the weights do not fit {where}: {cause}") from error
    network.card = card
    return network.eval()


def load_folder(folder: Path, device: torch.device | str = "cpu", name: str | None = None) -> RelationNetwork:
    trained = Trained.read(folder)
    network = network_of(trained, str(folder / CARD))
    network.version = f"{name or trained.card.name}@{digest_of(folder, trained.card)}"
    return network.to(device)


def load_model(
    store: ModelStore | None = None,
    model: str | Path | None = None,
    *,
    device: str | torch.device | None = None,
    fallback: str | None = None,
) -> RelationNetwork:
    """The relation model that `find_model` finds, ready to score."""
    found = find_model(store, model, fallback=fallback)
    return load_folder(found.folder, pick_device(device), found.name)
