"""A store, or part of one, into a file."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sgplatform.errors import InputError, NotFoundError
from sgplatform.formats.choices import EXPORT_FORMATS, FOREIGN_FORMATS, LAYERS, NUMBERED_FORMATS, module_of
from sgplatform.formats.label_index import LabelIndex
from sgplatform.formats.writers import write_scenes
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph, layers

if TYPE_CHECKING:
    from sgplatform.store import Store

_SOURCE_ON_EVERY_ROW = ("jsonl", "parquet")


@dataclass
class ExportReport:
    """`other_layers` counts the stored objects, relations and attributes that `layer` does not take."""

    layer: str
    scenes: int = 0
    objects: int = 0
    relations: int = 0
    attributes: int = 0
    other_layers: int = 0
    root: str | None = None
    """The folder that the file's image names are relative to."""
    notes: list[str] = field(default_factory=list)


def export_dataset(
    store: "Store",
    format: str,
    path: str | Path,
    *,
    dataset: str | None = None,
    split: str | None = None,
    layer: str | None = None,
    progress: bool = False,
) -> ExportReport:
    """Write a dataset, or every dataset. `layer` is one of those of `in_layer`.

    It is `all` for jsonl and parquet. Tools that read the other formats would take predictions for
    ground truth, so there it is `best`.
    """
    module_of(format, EXPORT_FORMATS)
    report = ExportReport(layer or ("all" if format in _SOURCE_ON_EVERY_ROW else "best"))
    if dataset is None and format in FOREIGN_FORMATS and len(datasets := store.datasets()) > 1:
        raise InputError(f"a {format} file holds one dataset; choose from {', '.join(datasets)}")
    store.refuse_to_overwrite(path)
    ids = store.listed_ids(dataset, split)

    def chosen() -> Iterator[SceneGraph]:
        with progress_bar("Exporting", len(ids), "images", show=progress) as advance:
            for stored in store.scenes(dataset, split, ids):
                scene = in_layer(stored, report.layer)
                report.other_layers += _rows(stored) - _rows(scene)
                advance(1)
                # An image that nobody labelled is not an example of an empty one.
                if report.layer == "all" or scene.annotated or scene.predicted_by or len(scene.objects):
                    report.scenes += 1
                    report.objects += len(scene.objects)
                    report.relations += len(scene.relations)
                    report.attributes += len(scene.attributes)
                    yield scene
        if not report.scenes:
            where = ", ".join(filter(None, [dataset and f"dataset {dataset}", split and f"split {split}"]))
            raise NotFoundError(
                f"nothing to export: no scenes in {where or 'the store'} (layer {report.layer})"
            )

    vocabulary = LabelIndex.of_store(store, dataset) if format in NUMBERED_FORMATS else None
    written = write_scenes(format, chosen(), path, vocabulary)
    return replace(report, root=written.root, notes=written.notes)


def in_layer(scene: SceneGraph, layer: str) -> SceneGraph:
    """`all` as stored, `human`, `predicted`, or `merged`, with each thing once.

    `best` is `human` for an annotated image and `merged` for any other.
    """
    if layer not in LAYERS:
        raise InputError(f"unknown layer {layer!r}: choose from {', '.join(LAYERS)}")
    if layer == "human" or (layer == "best" and scene.annotated):
        return layers.human_layer(scene)
    if layer == "predicted":
        # Or importing the file would erase the human labels.
        return replace(layers.predicted_layer(scene), annotated=False)
    return scene if layer == "all" else layers.merged(scene)


def _rows(scene: SceneGraph) -> int:
    return len(scene.objects) + len(scene.relations) + len(scene.attributes)
