"""Scenes to files, without a store."""

import importlib
from collections.abc import Iterable
from pathlib import Path

from sgplatform.formats import files
from sgplatform.formats.choices import EXPORT_FORMATS, NUMBERED_FORMATS, module_of
from sgplatform.formats.vocabulary import Vocabulary
from sgplatform.scene import SceneGraph


def write_scenes(
    format: str, scenes: Iterable[SceneGraph], path: str | Path, vocabulary: Vocabulary | None = None
) -> None:
    """An existing file is replaced only once the new one is whole.

    Formats that hold numbers for names take them from `vocabulary`, and add new names to it.
    """
    write = importlib.import_module(module_of(format, EXPORT_FORMATS)).write
    numbering = [vocabulary or Vocabulary()] if format in NUMBERED_FORMATS else []
    with files.replacing(Path(path)) as staged:
        write(scenes, staged, *numbering)
