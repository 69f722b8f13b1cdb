"""Scenes to files, without a store."""

import importlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sgplatform import file_io
from sgplatform.formats.choices import EXPORT_FORMATS, FOREIGN_FORMATS, NUMBERED_FORMATS, module_of
from sgplatform.formats.file_names import NamedByFile
from sgplatform.formats.label_index import LabelIndex
from sgplatform.scene import SceneGraph

_PARTLY_LABELLED = (
    "Partly labelled images: {:,}. Only `sgp import` reads that from this format; "
    "other tools will take their rows, predictions included, for complete labels."
)
_WITHOUT_FILE = (
    "Images whose file is no longer where it was: {:,}. Ingest their new folder, and export again."
)
_CROWD = (
    "Crowd boxes: {:,}. Only `sgp import` reads that from this format; other tools will see single objects."
)


@dataclass
class Written:
    root: str | None = None
    """The folder that the file's image names are relative to."""
    notes: list[str] = field(default_factory=list)
    """What the format cannot say, or what a reader of it must be told."""


def write_scenes(
    format: str, scenes: Iterable[SceneGraph], path: str | Path, vocabulary: LabelIndex | None = None
) -> Written:
    """An existing file is replaced only once the new one is whole.

    Formats that hold numbers for names take them from `vocabulary`, and add new names to it.
    """
    write = importlib.import_module(module_of(format, EXPORT_FORMATS)).write
    numbering = [vocabulary or LabelIndex()] if format in NUMBERED_FORMATS else []
    root, counts = None, Counter[str]()
    with file_io.replacing(Path(path)) as staged:
        if format in FOREIGN_FORMATS:
            root = (named := NamedByFile(scenes)).root
            scenes = _counted(named, counts, has_crowds=format == "coco")
        notes = write(scenes, staged, *numbering) or []
    return Written(root, [note.format(count) for note, count in counts.items() if count] + notes)


def _counted(scenes: Iterable[SceneGraph], counts: Counter[str], *, has_crowds: bool) -> Iterator[SceneGraph]:
    for scene in scenes:
        counts[_PARTLY_LABELLED] += scene.partly_labelled
        counts[_WITHOUT_FILE] += bool(scene.image.digest and not scene.image.paths)
        counts[_CROWD] += 0 if has_crowds else int(scene.objects.crowd.sum())
        yield scene
