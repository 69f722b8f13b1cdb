"""Annotation files to scenes, without a store."""

import importlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sgplatform.errors import InputError
from sgplatform.formats.choices import IMPORT_FORMATS, module_of
from sgplatform.formats.image_folder import ImageFolder
from sgplatform.formats.label_map import LabelMap
from sgplatform.formats.read_context import ReadContext
from sgplatform.formats.record_builder import source_name
from sgplatform.formats.report import ImportReport
from sgplatform.names import normalise, normalise_split
from sgplatform.scene import SceneGraph

LabelMapLike = LabelMap | Mapping[str, Any] | str | Path


def read_scenes(
    format: str,
    path: str | Path,
    *,
    dataset: str | None = None,
    split: str | None = None,
    images: ImageFolder | str | Path | None = None,
    source: str | None = None,
    label_map: LabelMapLike | None = None,
    report: ImportReport | None = None,
) -> Iterator[SceneGraph]:
    """Stream the scenes of an annotation file.

    `dataset` and `split` replace the file's own, while `source` is for rows that name none. `report` collects
    what is repaired or left out; without one, anything that would be left out raises `InputError`.
    """
    module, path = module_of(format, IMPORT_FORMATS), Path(path)
    if not path.is_file():
        raise InputError(
            f"{path}: {'is a folder; name the annotation file' if path.is_dir() else 'no such file'}"
        )
    if isinstance(label_map, str | Path):
        label_map = LabelMap.load(label_map)
    reading = ReadContext(
        format,
        path,
        dataset=None if dataset is None else normalise(dataset),
        split=None if split is None else normalise_split(split),
        images=ImageFolder(Path(images)) if isinstance(images, str | Path) else images,
        given_source=source_name(source),
        label_map=label_map if isinstance(label_map, LabelMap) else LabelMap(label_map),
        report=report or ImportReport(),
        strict=report is None,
    )
    reading.uses(path)
    return reading.scenes(importlib.import_module(module).read(reading))
