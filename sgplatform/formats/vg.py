"""Visual Genome (Krishna et al. 2017): scene_graphs.json, or objects, relationships and attributes apart."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from sgplatform.errors import InputError
from sgplatform.formats import files, records
from sgplatform.formats.read_context import ReadContext, image_fields
from sgplatform.formats.record_builder import RecordBuilder, corners, id_text
from sgplatform.formats.records import Record
from sgplatform.formats.scores import ScoredRows
from sgplatform.scene import SceneGraph
from sgplatform.spool import Spool

_PARTS = ("objects", "relationships", "attributes")


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    images = _images(reading)
    reading.holds_predictions = _is_scored([reading.path, *_other_parts(reading.path)])
    with files.Groups() as others:
        for path in _other_parts(reading.path):
            for _, key, record in _records(reading, reading.uses(path)):
                others.add(key, record)
        for place, key, record in _records(reading, reading.path):
            with reading.record(place):
                yield _record_builder(reading, place, images.get(key, {}), [record, *others.pop(key)])
        for key in others.remaining():
            with reading.record(place := f"the files beside {reading.path.name}, image {key}"):
                yield _record_builder(reading, place, images.get(key, {}), others.pop(key))


def _is_scored(paths: list[Path]) -> bool:
    scored = ScoredRows()
    if any(files.mentions(path, b'"score"') for path in paths):
        for record in chain.from_iterable(map(files.json_items, paths)):
            with suppress(AttributeError, TypeError):  # the second pass reports it
                for row in record.get("objects") or ():
                    scored.add("objects", row)
                for row in record.get("relationships") or ():
                    scored.add("relations", row)
    return scored.are_majority


def _other_parts(path: Path) -> list[Path]:
    """`train_objects.json` goes with `train_relationships.json`. Scene graphs may lack only attributes."""
    name = path.name.lower()
    own = next((part for part in (*_PARTS, "scene_graphs") if part in name), None)
    if own is None:
        return []
    wanted = {name.replace(own, part) for part in (_PARTS if own in _PARTS else ["attributes"])}
    return [other for other in files.beside(path, "*") if other.name.lower() in wanted]


def _images(reading: ReadContext) -> dict[str, Record]:
    found = files.beside(reading.path, "image_data.json")
    if (own := files.companion(reading.path, "image_data")).is_file():
        found = [own]
    if not found:
        return {}
    with reading.whole_file(found[0], "a list of images, each with an image_id"):
        return {records.image_id(image): image for image in files.json_items(found[0])}


def _records(reading: ReadContext, path: Path) -> Iterator[tuple[str, str, Record]]:
    for number, record in enumerate(files.json_items(path), 1):
        with reading.record(place := reading.place(f"record {number}", path)):
            key = records.image_id(record)
            if not any(part in record for part in _PARTS):
                raise InputError(f"has none of {', '.join(_PARTS)}")
            yield f"{place} (image {key})", key, record


def _record_builder(reading: ReadContext, place: str, image: Record, parts: list[Record]) -> RecordBuilder:
    for part in parts:
        # Our exports describe the image in place, and a neighbouring image_data.json is someone else's.
        image = part if "file_name" in part else part | image
    objects, relations, described = ([row for part in parts for row in part.get(key) or ()] for key in _PARTS)
    draft = RecordBuilder(reading, place, records.image_name(image), image_fields(image))
    draft.lists_labels = any(part.get("objects") is not None for part in parts)
    for row in objects:
        _add_object(draft, row)
    for row in objects:
        for merged in row.get("merged_object_ids") or ():
            draft.add_alias(id_text(merged), _key(row))

    def mentioned(row: Record) -> str:
        """Relationships and attributes repeat their objects, and some of those are listed nowhere else."""
        if (key := _key(row)) in draft:
            draft.add_attributes_of(key, row)
        else:
            if objects:
                draft.note(
                    "repaired", "unlisted object, taken from its relation or attributes", f"object {key}"
                )
            _add_object(draft, row)
        return key

    for row in described:
        mentioned(row)
    for row in relations:
        subject = mentioned(row["subject"]) if "subject" in row else id_text(row["subject_id"])
        target = mentioned(row["object"]) if "object" in row else id_text(row["object_id"])
        draft.add_relation(subject, row["predicate"], target, row)
    return draft


def _key(row: Record) -> str:
    return id_text(row["id"] if "id" in row and "object_id" not in row else row["object_id"])


def _add_object(draft: RecordBuilder, row: Record) -> None:
    key, names = _key(row), row["names"] if "names" in row else row["name"]
    names = [names] if isinstance(names, str) else names
    if len(names) > 1:
        draft.note("noted", "object with several names; the first is its label", f"object {key}, {names}")
    draft.add_object(key, names[0] if names else None, corners(row["x"], row["y"], row["w"], row["h"]), row)
    if "attributes" in row:
        draft.add_attributes_of(key, row)


def write(scenes: Iterable[SceneGraph], path: Path) -> None:
    """In the layout of scene_graphs.json. Also writes STEM-image_data.json."""
    images: Spool[Record] = Spool()

    def graphs() -> Iterator[Record]:
        first_object = first_relation = 1
        for scene, image in records.with_image_records(scenes, "image_id"):
            images.append(image | {"url": scene.image.uri, "coco_id": None, "flickr_id": None})
            objects = [
                {
                    "object_id": key,
                    "names": [label],
                    "synsets": [],
                    **dict(zip("xywh", box, strict=True)),
                    **extra,
                }
                for key, (label, box, extra) in enumerate(records.object_rows(scene), first_object)
            ]
            relations = [
                {
                    "relationship_id": key,
                    "subject_id": first_object + subject,
                    "predicate": predicate,
                    "object_id": first_object + target,
                    "synsets": [],
                    **extra,
                }
                for key, (subject, predicate, target, extra) in enumerate(
                    records.relation_rows(scene), first_relation
                )
            ]
            first_object, first_relation = first_object + len(objects), first_relation + len(relations)
            yield image | {"objects": objects, "relationships": relations}

    records.write_json_list(graphs(), path)
    records.write_json_list(images, files.companion(path, "image_data"))
