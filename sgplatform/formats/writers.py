"""Scenes to files, without a store."""

import importlib
from collections.abc import Iterable
from pathlib import Path

from sgplatform.formats import files
from sgplatform.formats.choices import EXPORT_FORMATS, module_of
from sgplatform.scene import SceneGraph


def write_scenes(format: str, scenes: Iterable[SceneGraph], path: str | Path) -> None:
    """An existing file is replaced only once the new one is whole."""
    write = importlib.import_module(module_of(format, EXPORT_FORMATS)).write
    with files.replacing(Path(path)) as staged:
        write(scenes, staged)
