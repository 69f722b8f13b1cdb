"""VRD (Lu et al. 2016): `{image: [{subject, predicate, object}]}`, with vocabularies and sizes beside it."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from sgplatform.errors import InputError
from sgplatform.formats import files
from sgplatform.formats.read_context import ReadContext, image_fields
from sgplatform.formats.record_builder import RecordBuilder, whole_number


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    labels, predicates = _vocabulary(reading, "objects.json"), _vocabulary(reading, "predicates.json")
    sizes: dict[str, Any] = {}
    for path in files.beside(reading.path, "*image_metadata.json"):
        sizes.update(files.json_members(reading.uses(path)))
    name_by_stem = {PurePosixPath(name).stem: name for name in sizes}

    for name, rows in files.json_members(reading.path):
        with reading.record(place := reading.place(f"image {name}")):
            size = sizes.get(name, {})
            if not size and (other := name_by_stem.get(PurePosixPath(name).stem)):
                reading.note("repaired", "size found under another file suffix", place, other)
                size = sizes[other]
            if not isinstance(rows, list):
                raise InputError("not a list of relations")
            draft = RecordBuilder(reading, place, name, image_fields(size) | {"raw_boxes": True})
            for row in rows:
                subject, target = (
                    _object(draft, row["subject"], labels),
                    _object(draft, row["object"], labels),
                )
                draft.add_relation(subject, predicates.get(whole_number(row["predicate"])), target)
            yield draft


def _object(draft: RecordBuilder, end: dict[str, Any], labels: dict[int, str]) -> tuple[Any, ...]:
    """There are no object ids: class and box identify an object."""
    key = (end["category"], *end["bbox"])
    if key not in draft:
        top, bottom, left, right = map(float, end["bbox"])  # 1-based and inclusive
        draft.add_object(key, labels.get(whole_number(end["category"])), (left - 1, top - 1, right, bottom))
    return key


def _vocabulary(reading: ReadContext, name: str) -> dict[int, str]:
    if not (found := files.beside(reading.path, name)):
        raise InputError(f"{reading.path}: the vrd format needs {name} in the same folder")
    names = list(files.json_items(reading.uses(found[0])))
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{found[0]}: expected a list of names")
    return dict(enumerate(names))
