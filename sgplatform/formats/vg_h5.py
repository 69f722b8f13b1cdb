"""The VG-SGG HDF5 layout (Xu et al. 2017), in which VG150 and AUG come."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import orjson

from sgplatform import file_io
from sgplatform.chunks import in_chunks
from sgplatform.errors import InputError
from sgplatform.formats import files, records
from sgplatform.formats.label_index import LabelIndex
from sgplatform.formats.read_context import ReadContext, image_fields
from sgplatform.formats.record_builder import RecordBuilder
from sgplatform.formats.sgg_benchmark import SKIPPED_IDS, ValidationFirst, image_id, split_number
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph, geometry
from sgplatform.spool import Spool

_SPLITS = {0: "train", 1: "val", 2: "test"}
_LONG_SIDES = (1024, 512)
_SPANS = ("img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
_REQUIRED = ("labels", "relationships", "predicates", *_SPANS)
_KINDS = ("label", "predicate", "attribute")
_TABLES = ("object", "relation", "attribute")
_ATTRIBUTE_COLUMNS = 10
_SCENES_AT_ONCE = 2000


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    with reading.whole_file(reading.path, "the VG-SGG layout"):
        arrays, long_side = _arrays(reading.path)
    names = _vocabularies(reading, "attributes" in arrays)
    with reading.whole_file(reading.path, "the VG-SGG layout"):
        spans = np.column_stack([arrays[key] for key in _SPANS]).tolist()
        splits = arrays["split"].ravel().tolist() if "split" in arrays else [None] * len(spans)
        rows = list(zip(spans, splits, strict=True))
    for row, (image, (span, split)) in enumerate(zip(_images(reading, len(rows)), rows, strict=True)):
        with reading.record(place := reading.place(f"row {row}")):
            fields = {} if split is None else {"split": _SPLITS.get(split, f"split {split}")}
            name = records.image_name(image)
            draft = RecordBuilder(reading, f"{place} ({name})", name, fields | image_fields(image))
            scale = max(float(image["width"]), float(image["height"])) / long_side
            boxes, relations = _rows(arrays["boxes"], *span[:2]), _rows(arrays["relationships"], *span[2:])
            centres, sizes = np.hsplit(arrays["boxes"][boxes].astype(float) * scale, 2)
            corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).tolist()
            labels = arrays["labels"][boxes].ravel().tolist()
            said: dict[str, Iterator[Any]] = {
                table: chain(image.get(f"{table}_fields") or (), repeat({})) for table in _TABLES
            }
            for key, (label, box) in enumerate(zip(labels, corners, strict=True), boxes.start):
                draft.add_object(key, names["label"].get(label), box, next(said["object"]))
            if "attributes" in arrays:
                ids = arrays["attributes"][boxes]
                for owner, attribute in zip(ids.nonzero()[0].tolist(), ids[ids != 0].tolist(), strict=True):
                    draft.add_attribute(
                        boxes.start + owner, names["attribute"].get(attribute), next(said["attribute"])
                    )
            pairs, predicates = arrays["relationships"][relations], arrays["predicates"][relations].ravel()
            for (subject, target), predicate in zip(pairs.tolist(), predicates.tolist(), strict=True):
                draft.add_relation(subject, names["predicate"].get(predicate), target, next(said["relation"]))
            yield draft


def _rows(table: np.ndarray, first: int, last: int) -> slice:
    if first < 0:
        return slice(0, 0)
    if not first - 1 <= last < len(table):
        raise InputError(f"rows {first} to {last} lie outside a table of {len(table)}")
    return slice(first, last + 1)


def _arrays(path: Path) -> tuple[dict[str, np.ndarray], int]:
    if not h5py.is_hdf5(path):
        raise InputError(f"{path}: not an HDF5 file; is the format right?")
    with file_io.naming_failures(path), h5py.File(path) as file:
        long_side = next((side for side in _LONG_SIDES if f"boxes_{side}" in file), _LONG_SIDES[0])
        if missing := [key for key in (f"boxes_{long_side}", *_REQUIRED) if key not in file]:
            raise InputError(f"{path}: not the VG-SGG layout: it lacks {', '.join(missing)}")
        arrays = {key: file[key][:] for key in (*_REQUIRED, "split", "attributes") if key in file}
        return arrays | {"boxes": file[f"boxes_{long_side}"][:]}, long_side


def _vocabularies(reading: ReadContext, with_attributes: bool) -> dict[str, dict[int, str]]:
    found = []
    for path in _beside(reading.path, "dicts", "*dict*.json"):
        with reading.whole_file(path, "VG-SGG dictionaries"):
            tables = dict(files.json_members(path))
            names = {
                kind: {int(index): name for index, name in tables.get(f"idx_to_{kind}", {}).items()}
                or {int(index): name for name, index in tables.get(f"{kind}_to_idx", {}).items()}
                for kind in _KINDS
            }
        if ("idx_to_attribute" in tables or names["attribute"]) or not with_attributes:
            found.append((path, names))
    if not found:
        needed = "VG-SGG-dicts-with-attri.json" if with_attributes else "VG-SGG-dicts.json"
        raise InputError(f"{reading.path}: needs its vocabulary, such as {needed}, in the same folder")
    (path, names), *others = found
    for other, its_names in others:
        if any(names[kind] != its_names[kind] for kind in ("label", "predicate")):
            wanted = files.companion(reading.path, "dicts").name
            raise InputError(
                f"{reading.path}: {path.name} and {other.name} differ; name the right one {wanted}"
            )
    return names


def _images(reading: ReadContext, rows: int) -> list[dict[str, Any]]:
    counts = []
    for path in _beside(reading.path, "image_data", "image_data*.json", "img_data*.json"):
        with reading.whole_file(path, "a list of images"):
            images = list(files.json_items(path))
            counts.append(f"{path.name} lists {len(images)}")
            if len(images) == rows + len(SKIPPED_IDS):
                images = [image for image in images if records.image_id(image) not in SKIPPED_IDS]
        if len(images) == rows:
            return images
    found = ", ".join(counts) or "there is no image_data.json in the same folder"
    raise InputError(f"{reading.path}: has {rows} images, but {found}")


def _beside(path: Path, role: str, *patterns: str) -> list[Path]:
    own = files.companion(path, role)
    return [own] if own.is_file() else files.beside(path, *patterns)


class _Columns(NamedTuple):
    boxes: np.ndarray
    labels: np.ndarray
    owners: np.ndarray
    attributes: np.ndarray
    pairs: np.ndarray
    predicates: np.ndarray
    images: np.ndarray
    """The split, then the spans."""


_IDS = np.empty(0, np.int64)
_NO_ROWS = _Columns(np.empty((0, 4)), _IDS, _IDS, _IDS, _IDS.reshape(0, 2), _IDS, np.empty((0, 5), np.int32))


def write(scenes: Iterable[SceneGraph], path: Path, vocabulary: LabelIndex) -> list[str]:
    """Also writes STEM-dicts.json and STEM-image_data.json. Returns what users of other loaders must know."""
    for_loader = ValidationFirst(scenes)
    ids = dict(zip(_KINDS, (vocabulary.labels, vocabulary.predicates, vocabulary.attributes), strict=True))
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _KINDS}

    def numbered(kind: str, names: Iterable[str]) -> np.ndarray:
        counts[kind].update(names := list(names))
        return np.array([ids[kind][name] + 1 for name in names], np.int64)  # 0 is the background

    images: Spool[records.Record] = Spool()

    def columns(scene: SceneGraph, image: records.Record, first_box: int, first_relation: int) -> _Columns:
        objects, relations, attributes = scene.objects, scene.relations, scene.attributes
        images.append(image | {"image_id": image_id(image)} | _row_fields(scene))
        vocabulary.include(scene)
        centred = np.hstack([geometry.centres(objects.boxes), geometry.sizes(objects.boxes)])
        rows = np.repeat(np.arange(len(relations)), relations.counts)
        split = split_number(scene)
        return _Columns(
            centred / max(scene.image.width, scene.image.height),
            numbered("label", objects.labels),
            attributes.owners + first_box,
            numbered("attribute", attributes.names),
            relations.pairs[rows] + first_box,
            numbered("predicate", (relations.predicates[row] for row in rows)),
            np.array([[split, *_span(first_box, len(objects)), *_span(first_relation, len(rows))]], np.int32),
        )

    first_box = first_relation = 0
    with h5py.File(path, "w") as file:
        _extend(file, _NO_ROWS, 0)
        for some in in_chunks(records.with_image_records(for_loader, "image_id"), _SCENES_AT_ONCE):
            parts, start = [], first_box
            for scene, image in some:
                parts.append(its := columns(scene, image, first_box, first_relation))
                first_box, first_relation = first_box + len(its.labels), first_relation + len(its.pairs)
            _extend(file, _Columns(*map(np.concatenate, zip(*parts, strict=True))), start)
    dictionaries: dict[str, Any] = {}
    for kind, table in ids.items():
        dictionaries[f"{kind}_to_idx"] = {name: index + 1 for name, index in table.items()}
        dictionaries[f"idx_to_{kind}"] = {str(index + 1): name for name, index in table.items()}
        dictionaries["object_count" if kind == "label" else f"{kind}_count"] = counts[kind]
    files.companion(path, "dicts").write_bytes(orjson.dumps(dictionaries))
    records.write_json_list(images, files.companion(path, "image_data"))
    return for_loader.notes()


def _row_fields(scene: SceneGraph) -> records.Record:
    """Sources and crowd flags, for which the arrays have no room."""
    objects, relations, attributes = scene.objects, scene.relations, scene.attributes
    sources = {*objects.sources, *relations.sources, *attributes.sources}
    if len(sources) <= 1 and not objects.crowd.any():
        return {"label_source": sources.pop()} if sources - {HUMAN} else {}
    by_owner = np.argsort(attributes.owners, kind="stable")
    return {
        "object_fields": [{"source": source, "iscrowd": crowd} for *_, source, crowd in objects.rows()],
        "relation_fields": [
            {"source": its} for its in np.repeat(relations.sources, relations.counts).tolist()
        ],
        "attribute_fields": [{"source": its} for its in attributes[by_owner].sources],
    }


def _extend(file: h5py.File, new: _Columns, first_box: int) -> None:
    """The table of attributes also grows wider, with zeros."""
    tables = {f"boxes_{side}": (new.boxes * side).astype(np.float32) for side in _LONG_SIDES}
    tables |= {"labels": new.labels[:, None], "active_object_mask": np.ones((len(new.labels), 1), bool)}
    tables["attributes"] = _padded(new.owners - first_box, new.attributes, len(new.labels))
    tables |= {"relationships": new.pairs, "predicates": new.predicates[:, None]}
    for key, rows in (tables | dict(zip(("split", *_SPANS), new.images.T, strict=True))).items():
        if key not in file:
            file.create_dataset(key, data=rows, maxshape=(None,) * rows.ndim, chunks=(1024, *rows.shape[1:]))
        elif len(rows):
            start = len(table := file[key])
            table.resize((start + len(rows), *map(max, table.shape[1:], rows.shape[1:])))
            table[start:, *map(slice, rows.shape[1:])] = rows


def _span(first: int, length: int) -> tuple[int, int]:
    return (first, first + length - 1) if length else (-1, -1)


def _padded(owners: np.ndarray, ids: np.ndarray, objects: int) -> np.ndarray:
    """A row of attributes for each object, wide enough to lose none."""
    order = np.argsort(owners, kind="stable")
    owners, ids = owners[order], ids[order]
    columns = np.arange(len(owners)) - np.searchsorted(owners, owners)
    table = np.zeros((objects, max(_ATTRIBUTE_COLUMNS, columns.max(initial=0) + 1)), np.int32)
    table[owners, columns] = ids
    return table
