"""Finds models by name: bundled ones, a store's versions, and folders. It does not import torch."""

import re
from pathlib import Path
from typing import NamedTuple

from sgplatform.errors import NotFoundError
from sgplatform.locations import bundled
from sgplatform.modelzoo.folder import CARD, digest_of, read_card
from sgplatform.modelzoo.versions import ModelStore, ModelVersion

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


def stored_models(store: ModelStore | None) -> list[FoundModel]:
    versions = store.model_versions() if store else []
    return [FoundModel(f"{each.name}:{each.version}", each.folder, each) for each in versions]


def find_model(
    store: ModelStore | None,
    model: str | Path | None = None,
    *,
    kind: str = "relations",
    fallback: str | None = None,
) -> FoundModel:
    """A bundled name, a stored `name` (its latest version) or `name:version`, or a folder.

    None is the store's default of this kind, else `fallback`, else the bundled default.
    """
    stored = stored_models(store)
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
