"""The VG-SGG HDF5 layout (Xu et al. 2017), in which VG150 and AUG come."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import orjson

from sgplatform.errors import InputError
from sgplatform.formats import files, records
from sgplatform.formats.draft import Draft
from sgplatform.formats.reading import Reading, image_fields
from sgplatform.formats.vocabulary import Vocabulary
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph, geometry

_SPLITS = {0: "train", 1: "val", 2: "test"}
_LONG_SIDES = (1024, 512)
_SPANS = ("img_to_first_box", "img_to_last_box", "img_to_first_rel", "img_to_last_rel")
_REQUIRED = ("labels", "relationships", "predicates", *_SPANS)
_KINDS = ("label", "predicate", "attribute")
_ATTRIBUTE_COLUMNS = 10
_NOT_IN_VG150 = {"1592", "1722", "4616", "4617"}
"""Visual Genome lists these corrupt images, and VG150 has no rows for them."""


def read(reading: Reading) -> Iterator[Draft]:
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
            draft = Draft(reading, f"{place} ({name})", name, fields | image_fields(image))
            scale = max(float(image["width"]), float(image["height"])) / long_side
            boxes, relations = _rows(arrays["boxes"], *span[:2]), _rows(arrays["relationships"], *span[2:])
            centres, sizes = np.hsplit(arrays["boxes"][boxes].astype(float) * scale, 2)
            corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).tolist()
            labels = arrays["labels"][boxes].ravel().tolist()
            for key, (label, box) in enumerate(zip(labels, corners, strict=True), boxes.start):
                draft.add_object(key, names["label"].get(label), box)
            if "attributes" in arrays:
                ids = arrays["attributes"][boxes]
                for owner, attribute in zip(ids.nonzero()[0].tolist(), ids[ids != 0].tolist(), strict=True):
                    draft.add_attribute(boxes.start + owner, names["attribute"].get(attribute))
            pairs, predicates = arrays["relationships"][relations], arrays["predicates"][relations].ravel()
            for (subject, target), predicate in zip(pairs.tolist(), predicates.tolist(), strict=True):
                draft.add_relation(subject, names["predicate"].get(predicate), target)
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
    with files.naming_failures(path), h5py.File(path) as file:
        long_side = next((side for side in _LONG_SIDES if f"boxes_{side}" in file), _LONG_SIDES[0])
        if missing := [key for key in (f"boxes_{long_side}", *_REQUIRED) if key not in file]:
            raise InputError(f"{path}: not the VG-SGG layout: it lacks {', '.join(missing)}")
        arrays = {key: file[key][:] for key in (*_REQUIRED, "split", "attributes") if key in file}
        return arrays | {"boxes": file[f"boxes_{long_side}"][:]}, long_side


def _vocabularies(reading: Reading, with_attributes: bool) -> dict[str, dict[int, str]]:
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


def _images(reading: Reading, rows: int) -> list[dict[str, Any]]:
    counts = []
    for path in _beside(reading.path, "image_data", "image_data*.json", "img_data*.json"):
        with reading.whole_file(path, "a list of images"):
            images = list(files.json_items(path))
            counts.append(f"{path.name} lists {len(images)}")
            if len(images) == rows + len(_NOT_IN_VG150):
                images = [image for image in images if records.image_id(image) not in _NOT_IN_VG150]
        if len(images) == rows:
            return images
    found = ", ".join(counts) or "there is no image_data.json in the same folder"
    raise InputError(f"{reading.path}: has {rows} images, but {found}")


def _beside(path: Path, role: str, *patterns: str) -> list[Path]:
    own = files.companion(path, role)
    return [own] if own.is_file() else files.beside(path, *patterns)


def write(scenes: Iterable[SceneGraph], path: Path, vocabulary: Vocabulary) -> None:
    """Also writes STEM-dicts.json and STEM-image_data.json."""
    ids = dict(zip(_KINDS, (vocabulary.labels, vocabulary.predicates, vocabulary.attributes), strict=True))
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _KINDS}

    def numbered(kind: str, names: Iterable[str]) -> np.ndarray:
        counts[kind].update(names := list(names))
        return np.array([ids[kind][name] + 1 for name in names], np.int64)  # 0 is the background

    images, spans, splits = [], [], []
    boxes, labels = [np.empty((0, 4))], [np.empty(0, np.int64)]
    triples, owned = [np.empty((0, 3), np.int64)], [np.empty((0, 2), np.int64)]
    first_box = first_relation = 0
    for scene, image in records.with_image_records(scenes, "image_id"):
        objects, relations, attributes = scene.objects, scene.relations, scene.attributes
        # The layout has no room for a source on each row, and a prediction must not come back as human.
        if models := {*objects.sources, *relations.sources, *attributes.sources} - {HUMAN}:
            image["label_source"] = "+".join(sorted(models))
        images.append(image)
        vocabulary.include(scene)
        splits.append({"val": 1, "test": 2}.get(scene.split or "", 0))
        centred = np.hstack([geometry.centres(objects.boxes), geometry.sizes(objects.boxes)])
        boxes.append(centred / max(scene.image.width, scene.image.height))
        labels.append(numbered("label", objects.labels))
        rows = np.repeat(np.arange(len(relations)), relations.counts)
        predicates = numbered("predicate", (relations.predicates[row] for row in rows))
        triples.append(np.column_stack([relations.pairs[rows] + first_box, predicates]))
        owned.append(
            np.column_stack([attributes.owners + first_box, numbered("attribute", attributes.names)])
        )
        spans.append([*_span(first_box, len(objects)), *_span(first_relation, len(rows))])
        first_box, first_relation = first_box + len(objects), first_relation + len(rows)

    with h5py.File(path, "w") as file:
        for side in _LONG_SIDES:
            file[f"boxes_{side}"] = (np.concatenate(boxes) * side).astype(np.float32)
        file["labels"] = np.concatenate(labels)[:, None]
        file["attributes"] = _padded(np.concatenate(owned), first_box)
        file["relationships"], file["predicates"] = np.hsplit(np.concatenate(triples), [2])
        file["split"] = np.array(splits, np.int32)
        file["active_object_mask"] = np.ones((first_box, 1), bool)
        for key, column in zip(_SPANS, np.array(spans, np.int32).reshape(-1, 4).T, strict=True):
            file[key] = column
    dictionaries: dict[str, Any] = {}
    for kind, table in ids.items():
        dictionaries[f"{kind}_to_idx"] = {name: index + 1 for name, index in table.items()}
        dictionaries[f"idx_to_{kind}"] = {str(index + 1): name for name, index in table.items()}
        dictionaries["object_count" if kind == "label" else f"{kind}_count"] = counts[kind]
    files.companion(path, "dicts").write_bytes(orjson.dumps(dictionaries))
    records.write_json_list(images, files.companion(path, "image_data"))


def _span(first: int, length: int) -> tuple[int, int]:
    return (first, first + length - 1) if length else (-1, -1)


def _padded(owned: np.ndarray, objects: int) -> np.ndarray:
    """(owner, attribute) rows as a row of attributes for each object, wide enough to lose none."""
    owners, ids = owned[np.argsort(owned[:, 0], kind="stable")].T
    columns = np.arange(len(owners)) - np.searchsorted(owners, owners)
    table = np.zeros((objects, max(_ATTRIBUTE_COLUMNS, columns.max(initial=0) + 1)), np.int32)
    table[owners, columns] = ids
    return table
