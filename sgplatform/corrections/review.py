"""Reading a scene in order to correct it, and writing the corrections."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from sgplatform.corrections.editor import Editor
from sgplatform.corrections.edits import Edit
from sgplatform.errors import ConflictError, InputError
from sgplatform.scene import SceneGraph, layers
from sgplatform.scene.corrections import Corrections, Rejection
from sgplatform.store import Store
from sgplatform.store.correction_rows import columns_of
from sgplatform.store.record import Corrected, ImageRecord
from sgplatform.text.embeddings import embed_labels


@dataclass(frozen=True)
class Review:
    scene: SceneGraph
    """Each thing, relation and attribute once. Edits name its rows."""
    revision: str
    """Changes with the scene, whoever or whatever changes it."""
    undo_steps: int
    reviewed: bool
    rejections: tuple[Rejection, ...]


def open_review(store: Store, image: str | Path, dataset: str | None = None) -> Review:
    """A scene as it is now, by id, name or file. Without `dataset`, the one that `Store.scene` takes."""
    return _review(store.record(store.image_id(image, dataset)), dataset)


def correct(
    store: Store, image: str | Path, edits: Iterable[Edit], *, revision: str, dataset: str | None = None
) -> Review:
    """Apply all edits or none, as one step to undo. `ConflictError` if the scene has left that revision."""
    edits = list(edits)

    def edited(scene: SceneGraph, old: Corrected | None) -> Corrected | None:
        editor = Editor(scene)
        for edit in edits:
            editor.apply(edit)
        return Corrected.after(old, editor.corrections()) if edits else old

    return _change(store, image, dataset, revision, edited)


def undo(store: Store, image: str | Path, *, revision: str, dataset: str | None = None) -> Review:
    """Take back the scene's last `correct`, whoever made it."""

    def undone(scene: SceneGraph, old: Corrected | None) -> Corrected | None:
        if not (old and old.history):
            raise InputError(f"{scene.image.name} has nothing to undo")
        return old.undone()

    return _change(store, image, dataset, revision, undone)


def review_queue(
    store: Store, dataset: str | None = None, *, split: str | None = None, limit: int = 20, offset: int = 0
) -> list[dict[str, Any]]:
    """`image`, `name`, `dataset` and `doubt` of the uncorrected predictions, least sure first."""
    if min(limit, offset) < 0:
        raise InputError("limit and offset must be 0 or more")
    return store.most_doubtful(offset + limit, dataset, split)[offset:]


def _change(
    store: Store,
    image: str | Path,
    dataset: str | None,
    revision: str,
    change: Callable[[SceneGraph, Corrected | None], Corrected | None],
) -> Review:
    def changed(record: ImageRecord) -> ImageRecord:
        scene = record.best_labelled_scene(dataset)
        if _revision(record, scene) != revision:
            raise ConflictError(
                f"{scene.image.name} has changed since you opened it; nothing was saved, so look at it again"
            )
        return record.with_corrections(scene.dataset, change(scene, record.corrections.get(scene.dataset)))

    record = store.change_record(store.image_id(image, dataset), changed)
    store.link_categories(embed_labels)
    return _review(record, dataset)


def _revision(record: ImageRecord, scene: SceneGraph) -> str:
    """A hash, so it needs no counter that every writer would have to keep."""
    corrected = record.corrections.get(scene.dataset)
    state = scene.id, scene.dataset, columns_of(scene), corrected and corrected.to_record()
    return hashlib.sha256(orjson.dumps(state)).hexdigest()[:16]


def _review(record: ImageRecord, dataset: str | None) -> Review:
    scene = record.best_labelled_scene(dataset)
    corrected = record.corrections.get(scene.dataset)
    return Review(
        layers.merged(scene),
        _revision(record, scene),
        len(corrected.history) if corrected else 0,
        corrected is not None and corrected.now.reviewed,
        tuple(rejection for _, rejection in (scene.corrections or Corrections()).rejections()),
    )
