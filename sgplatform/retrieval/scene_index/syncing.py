"""Keeps the index in the store's folder up to date. It is only a copy, and is made again when in doubt."""

import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from sgplatform.chunks import in_chunks
from sgplatform.file_io import replacing
from sgplatform.retrieval.scene_index import columns
from sgplatform.retrieval.scene_index.index import DTYPES, NAME_KINDS, SceneIndex
from sgplatform.scene.graph import ID_LENGTH
from sgplatform.store.revisions import Revision, new_mark

if TYPE_CHECKING:
    from sgplatform.store import Store

FOLDER = "search-index"
_LAYOUT = 2
_IMAGES_A_STEP, _STEPS_A_SAVE = 500, 20
_opened: "WeakKeyDictionary[Store, tuple[Revision, SceneIndex]]" = WeakKeyDictionary()


@dataclass
class _Manifest:
    generation: str
    mark: str | None = None
    """None while some images are still missing."""
    files: str = field(default_factory=new_mark)
    """The folder of the columns. A new start takes another, since readers may have the old ones mapped."""
    shapes: columns.Shapes = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=lambda: {kind: [] for kind in NAME_KINDS})
    layout: int = _LAYOUT

    def index(self, folder: Path) -> SceneIndex:
        return SceneIndex(columns.mapped(folder / self.files, self.shapes), self.names)

    def save(self, folder: Path) -> None:
        columns.flush(folder / self.files, self.shapes)
        with replacing(folder / "manifest.json") as staged:
            staged.write_bytes(orjson.dumps(self))


def current_index(store: "Store") -> SceneIndex:
    """It has every write that ended before this call."""
    revision = store.revision()
    if not (revision.generation and (revision.mark or store.datasets())):
        return _Manifest("").index(Path())
    known, index = _opened.get(store, (None, None))
    if index is None or known != revision:
        manifest, index = _read(folder := store.folder / FOLDER, revision)
        if manifest.mark != revision.mark:
            from filelock import FileLock

            with FileLock(folder / "lock"):
                index = _catch_up(store, folder, revision := store.revision())
        _opened[store] = revision, index
    return index


def _read(folder: Path, revision: Revision) -> tuple[_Manifest, SceneIndex]:
    with suppress(OSError, ValueError, TypeError):
        manifest = _Manifest(**orjson.loads((folder / "manifest.json").read_bytes()))
        if (manifest.generation, manifest.layout) == (revision.generation, _LAYOUT):
            return manifest, manifest.index(folder)
    return (empty := _Manifest(revision.generation)), empty.index(folder)


def _catch_up(store: "Store", folder: Path, revision: Revision) -> SceneIndex:
    """An image that is written meanwhile is noted under its old mark, and so is read again next time."""
    from sgplatform.progress import progress_bar
    from sgplatform.retrieval.scene_index.encoding import Encoder

    manifest, index = _read(folder, revision)
    if manifest.mark == revision.mark:
        return index
    stored, held = {one.encode() for one in store.image_revisions()}, index["view.image"]
    kept = index.current & np.fromiter((one in stored for one in held.tolist()), bool, len(held))
    if 2 * kept.sum() < len(kept):  # most of the files is dead weight
        manifest, missing = _Manifest(revision.generation), stored
        (folder / manifest.files).mkdir()
    else:
        missing, manifest.mark = stored.difference(held[kept].tolist()), None
        (folder / manifest.files).mkdir(exist_ok=True)
        stale = np.flatnonzero(index.current & ~kept).astype(DTYPES["superseded"])
        columns.append(folder / manifest.files, manifest.shapes, {"superseded": stale})
    marks = {one[:ID_LENGTH]: one[ID_LENGTH:] for one in sorted(map(bytes.decode, missing))}
    encoder = Encoder(manifest.names, {name: shape[0] for name, (_, shape) in manifest.shapes.items()})
    show = len(marks) > 2 * _IMAGES_A_STEP and sys.stderr.isatty()
    with progress_bar("Indexing", len(marks), "images", show=show) as advance:
        for step, ids in enumerate(in_chunks(marks, _IMAGES_A_STEP), 1):
            columns.append(
                folder / manifest.files, manifest.shapes, encoder.columns(store.records(ids), marks)
            )
            advance(len(ids))
            if step % _STEPS_A_SAVE == 0:
                manifest.save(folder)
    manifest.mark = revision.mark
    manifest.save(folder)
    for other in folder.iterdir():
        if other.is_dir() and other.name != manifest.files:
            shutil.rmtree(other, ignore_errors=True)
    return manifest.index(folder)
