"""How names in annotations find files, and files find the annotations that name them."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath

from sgplatform.images.reading import stem
from sgplatform.scene import SceneGraph
from sgplatform.store.record import ImageRecord


def base_name(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def names_for(path: str) -> Iterator[str]:
    """What annotations might call a file, the most exact name first: `a/b/1.jpg`, `b/1.jpg`, `1.jpg`."""
    parts = PurePath(path).parts
    yield path
    yield from ("/".join(parts[start:]) for start in range(1, len(parts)))


@lru_cache(maxsize=1 << 15)
def alias(dataset: str, name: str, *, from_annotations: bool) -> str:
    """`IN_DATASET.alias`. The two kinds of name are kept apart, since many files can share one."""
    return hashlib.sha256(f"{from_annotations}\t{dataset}\t{stem(name)}".encode()).hexdigest()[:16]


def named_by_annotations(record: ImageRecord, entry: SceneGraph) -> bool:
    return entry.annotated or record.image.digest is None


def alias_of(record: ImageRecord, entry: SceneGraph) -> str:
    return alias(entry.dataset, entry.image.name, from_annotations=named_by_annotations(record, entry))


def aliases_to_look_up(scene: SceneGraph) -> Iterator[str]:
    """Aliases of every stored entry that the scene could turn out to be."""
    image = scene.image
    yield alias(scene.dataset, image.name, from_annotations=True)
    if image.digest is None:
        yield alias(scene.dataset, base_name(image.name), from_annotations=False)
    elif not scene.annotated:
        for path in image.paths:
            yield from (alias(scene.dataset, name, from_annotations=True) for name in names_for(path))
