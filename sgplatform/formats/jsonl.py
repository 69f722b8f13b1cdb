"""JSON Lines, a scene a line: easy to write by hand, and lossless. docs/formats.md lists the fields."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from sgplatform import file_io
from sgplatform.errors import InputError
from sgplatform.formats import files
from sgplatform.formats.read_context import IMAGE_FLAGS, ReadContext
from sgplatform.formats.record_builder import RecordBuilder, id_text, source_name
from sgplatform.formats.scores import ScoredRows, Table
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph
from sgplatform.scene.graph import CAPTURE_FIELDS

_TABLES: tuple[Table, ...] = ("objects", "relations", "attributes")
_SCENE_FIELDS = {
    *("image", "width", "height", "digest", "paths", "orientation", *IMAGE_FLAGS, *CAPTURE_FIELDS),
    *("dataset", "split", "source", "annotated", "predicted_by", "corrections", *_TABLES),
    *("split_set", "uncorrected", "vectors"),
}
_OBJECT_FIELDS = {"id", "label", "box", "attributes", "score", "source", "iscrowd"}
_RELATION_FIELDS = {"subject", "predicate", "object", "score", "source", "salience", "count"}


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    if files.json_opening(reading.path) == "[":
        raise InputError(f"{reading.path}: a JSON list, where the jsonl format has one scene on each line")
    reading.holds_predictions, names_a_model = _signs_of_predictions(reading.path)
    for number, line in enumerate(file_io.text_lines(reading.path), 1):
        if not line.isspace():
            with reading.record(place := reading.place(f"line {number}")):
                record = _parsed(line)
                if names_a_model and not (record.get("objects") or record.get("source")):
                    # "Nothing detected" must not be taken for "no human labels", which would erase them.
                    record["source"] = reading.given_source or names_a_model
                yield _record_builder(reading, place, record)


def _parsed(line: str) -> Any:
    try:
        return orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise InputError(f"broken JSON at column {error.pos + 1}: {error.msg}") from error


def _signs_of_predictions(path: Path) -> tuple[bool, str | None]:
    """Whether scored rows without a source are the majority, and the first model that a line names."""
    scored, model = ScoredRows(), None
    has_scores = files.mentions(path, b'"score"')
    for line in file_io.text_lines(path):
        if '"annotated"' in line or not (has_scores or '"source"' in line):
            continue
        try:
            record = orjson.loads(line)
            for table in _TABLES:
                for row in record.get(table) or ():
                    source = source_name(
                        (isinstance(row, dict) and row.get("source")) or record.get("source")
                    )
                    model = model or (source if source != HUMAN else None)
                    if source is None:
                        scored.add(table, row)
        except (ValueError, TypeError, AttributeError):
            continue  # the second pass reports it
    return scored.are_majority, None if scored.are_majority else model


def _record_builder(reading: ReadContext, place: str, record: dict[str, Any]) -> RecordBuilder:
    draft = RecordBuilder(reading, place, record["image"], record)
    draft.lists_labels = record.get("objects") is not None
    unknown = record.keys() - _SCENE_FIELDS
    for index, row in enumerate(record.get("objects") or ()):
        key = id_text(row.get("id", index))
        if len(row["box"]) != 4:
            raise InputError(f"the box of object {key} is not [x1, y1, x2, y2]")
        draft.add_object(key, row["label"], row["box"], row)
        draft.add_attributes_of(key, row)
        if not row.keys() <= _OBJECT_FIELDS:
            unknown |= row.keys() - _OBJECT_FIELDS
    for row in record.get("relations") or ():
        if isinstance(row, list):
            subject, predicate, target = row
            row = {"subject": subject, "predicate": predicate, "object": target}
        draft.add_relation(id_text(row["subject"]), row["predicate"], id_text(row["object"]), row)
        if not row.keys() <= _RELATION_FIELDS:
            unknown |= row.keys() - _RELATION_FIELDS
    for row in record.get("attributes") or ():
        draft.add_attribute(id_text(row["object"]), row["name"], row)
    if (made := record.get("uncorrected")) is not None:
        tables = {name: made.get(name) for name in ("source", *_TABLES)}
        draft.uncorrected = _record_builder(reading, place, tables | {"image": record["image"]})
    if unknown:
        draft.note("noted", "unknown field, ignored", ", ".join(sorted(unknown)))
    return draft


def write(scenes: Iterable[SceneGraph], path: Path) -> None:
    with path.open("wb") as file:
        options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
        file.writelines(orjson.dumps(to_record(scene), option=options) for scene in scenes)


def to_record(scene: SceneGraph) -> dict[str, Any]:
    """A scene as the plain values of one line. Fields at their defaults are left off."""
    image = scene.image
    optional = {
        "split_set": bool(scene.split) and not scene.split_from_file,
        "digest": image.digest,
        "paths": list(image.paths),
        "orientation": image.orientation != 1 and image.orientation,
        **{flag: getattr(image, flag) for flag in IMAGE_FLAGS},
        "predicted_by": scene.predicted_by,
    }
    return {
        "image": image.name,
        "width": image.width,
        "height": image.height,
        "dataset": scene.dataset,
        "split": scene.split,
        "annotated": scene.annotated,
        **{key: value for key, value in optional.items() if value},
        **image.capture,
        **_tables(scene),
        **({"corrections": scene.corrections.to_record()} if scene.corrections else {}),
        **({"uncorrected": _tables(scene.uncorrected)} if scene.uncorrected else {}),
        **({"vectors": scene.vectors.to_record()} if scene.vectors else {}),
    }


def _tables(scene: SceneGraph) -> dict[str, Any]:
    objects, relations, attributes = scene.objects, scene.relations, scene.attributes
    source = objects.sources[0] if len(objects) else HUMAN
    defaults = {"score": 1.0, "source": source, "salience": None, "count": 1, "iscrowd": False}

    def rows(table: Any, **columns: Iterable[Any]) -> list[dict[str, Any]]:
        columns |= {"score": table.scores.tolist(), "source": table.sources}
        return [
            {key: value for key, value in zip(columns, row, strict=True) if value != defaults.get(key)}
            for row in zip(*columns.values(), strict=True)
        ]

    return {
        "source": source,
        "objects": rows(
            objects, label=objects.labels, box=objects.boxes.tolist(), iscrowd=objects.crowd.tolist()
        ),
        "relations": rows(
            relations,
            subject=relations.subjects.tolist(),
            predicate=relations.predicates,
            object=relations.objects.tolist(),
            salience=[None if math.isnan(value) else value for value in relations.salience.tolist()],
            count=relations.counts.tolist(),
        ),
        "attributes": rows(attributes, object=attributes.owners.tolist(), name=attributes.names),
    }
