"""COCO: annotation files, result files, and the relations that SGG-Benchmark and PSG add."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

from sgplatform.errors import InputError
from sgplatform.formats import files, records
from sgplatform.formats.label_index import LabelIndex
from sgplatform.formats.read_context import IMAGE_FLAGS, FileError, ReadContext, image_fields
from sgplatform.formats.record_builder import RecordBuilder, corners, id_text, whole_number
from sgplatform.formats.records import Record
from sgplatform.formats.scores import ScoredRows
from sgplatform.images import matching
from sgplatform.scene import SceneGraph
from sgplatform.spool import Spool

_ROW_FIELDS = (
    *("id", "bbox", "category_id", "category_name", "score", "source", "iscrowd", "file_name"),
    *("attributes", "attribute_scores", "attribute_sources", "subject_id", "predicate_id", "object_id"),
)
_XYWH = 1
"""PSG's `bbox_mode`; its default, 0, is corners."""


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    if files.json_opening(reading.path) == "[":
        return _read_results(reading)
    if images := _images(reading, reading.path):
        return _read_annotations(reading, images)
    return _read_psg(reading)


def _read_annotations(reading: ReadContext, images: dict[str, Record]) -> Iterator[RecordBuilder]:
    path = reading.path
    labels = _names(reading, path, "categories")
    with files.Groups() as boxes, files.Groups() as relations:
        scored = ScoredRows()
        image_of_box = _group(reading, files.json_items(path, "annotations"), "annotation", boxes, scored)
        _group(
            reading, files.json_items(path, "rel_annotations"), "relation", relations, scored, image_of_box
        )
        reading.holds_predictions = scored.are_majority
        lists_labels = bool(image_of_box) or files.has_json_key(path, "annotations")
        predicates = _names(reading, path, "rel_categories") if relations.remaining() else {}
        for key, image in images.items():
            with reading.record(place := reading.place(f"image {key}")):
                box_rows, relation_rows = boxes.pop(key), relations.pop(key)
                draft = RecordBuilder(reading, place, records.image_name(image), image_fields(image))
                draft.lists_labels = lists_labels
                _add_boxes(draft, box_rows, labels)
                for row in relation_rows:
                    predicate = predicates.get(id_text(row["predicate_id"]))
                    draft.add_relation(id_text(row["subject_id"]), predicate, id_text(row["object_id"]), row)
                yield draft
        for kind, groups in (("annotation", boxes), ("relation", relations)):
            for key in groups.remaining():
                for row in groups.pop(key):
                    place = reading.place(f"{kind} {row['id']}")
                    reading.note("left out", f"{kind} with a dangling image id", place, f"no image {key}")


def _read_results(reading: ReadContext) -> Iterator[RecordBuilder]:
    with files.Groups() as boxes:
        _group(reading, files.json_items(reading.path), "result", boxes, ScoredRows())
        reading.holds_predictions = True
        images, labels = _annotations_beside(reading, set(boxes.remaining()))
        named: matching.NameIndex[str] = matching.NameIndex()
        for key, image in images.items():
            named.add(key, str(image.get("file_name")))
        for key in boxes.remaining():
            with reading.record(place := reading.place(f"image {key}")):
                # A detector may number its results in any way, and nothing refers to them.
                rows = [row | {"id": f"#{index}"} for index, row in enumerate(boxes.pop(key))]
                if not (labels or all("category_name" in row for row in rows)):
                    raise FileError(
                        f"{reading.path}: a result file does not say what its category ids mean; "
                        "put a COCO file with its `categories` in the same folder"
                    )
                if name := rows[0].get("file_name"):
                    fits = (
                        (matching.fit(name, images[one]["file_name"]), one) for one in named.candidates(name)
                    )
                    image, *others = [images[one] for one in matching.best(fits)] or [{}]
                    image = ({} if others else image) | {"file_name": name}
                else:
                    image = images.get(key) or {"file_name": _result_name(reading, key)}
                size = {side: image[side] for side in ("width", "height", *IMAGE_FLAGS) if side in image}
                draft = RecordBuilder(reading, place, records.image_name(image), size)
                _add_boxes(draft, rows, labels)
                yield draft


def _result_name(reading: ReadContext, key: str) -> str:
    if not key.isdecimal():
        return records.name_from_id(key)
    return (reading.images and reading.images.numbered(int(key))) or f"{int(key):012}.jpg"


def _annotations_beside(reading: ReadContext, wanted: set[str]) -> tuple[dict[str, Record], dict[str, str]]:
    """The images and categories of the neighbouring COCO file that knows most of the wanted images."""
    candidates = []
    for path in files.beside(reading.path, "*.json"):
        try:
            labels = {id_text(row["id"]): row["name"] for row in files.json_items(path, "categories")}
            if labels:
                images = {id_text(row["id"]): row for row in files.json_items(path, "images")}
                candidates.append((len(wanted & images.keys()), path, images, labels))
        except (InputError, KeyError, TypeError):
            continue  # some other kind of file
    if not candidates:
        return {}, {}
    known, path, images, labels = max(candidates, key=lambda candidate: (candidate[0], len(candidate[3])))
    for its_known, other, its_images, its_labels in candidates:
        if its_known == known and not (
            its_labels.items() <= labels.items()
            and all(its_images[key] == images[key] for key in wanted & its_images.keys() & images.keys())
        ):
            raise InputError(
                f"{reading.path}: its ids fit both {path.name} and {other.name}; keep one beside it"
            )
    reading.uses(path)
    return images, labels


def _read_psg(reading: ReadContext) -> Iterator[RecordBuilder]:
    path = reading.path
    labels = dict(
        enumerate([*files.json_items(path, "thing_classes"), *files.json_items(path, "stuff_classes")])
    )
    if not labels:
        raise InputError(
            f"{path}: has neither COCO's `images` nor PSG's `thing_classes`; is the format right?"
        )
    predicates = dict(enumerate(files.json_items(path, "predicate_classes")))
    held_out = set(map(id_text, files.json_items(path, "test_image_ids")))
    for number, image in enumerate(files.json_items(path, "data"), 1):
        with reading.record(place := reading.place(f"record {number}")):
            fields = {"split": "test" if records.image_id(image) in held_out else "train"} if held_out else {}
            draft = RecordBuilder(reading, place, records.image_name(image), fields | image_fields(image))
            for index, row in enumerate(image["annotations"]):
                box = corners(*row["bbox"]) if row.get("bbox_mode") == _XYWH else row["bbox"]
                draft.add_object(
                    index, labels.get(whole_number(row["category_id"])), box, _crowd_of(image, index)
                )
            for subject, target, predicate in image.get("relations") or ():
                draft.add_relation(subject, predicates.get(predicate), target)
            yield draft


def _crowd_of(image: Record, index: int) -> Record:
    """PSG keeps the flag with the box's segment."""
    segments = image.get("segments_info") or ()
    return {"iscrowd": index < len(segments) and segments[index].get("iscrowd")}


def _images(reading: ReadContext, path: Path) -> dict[str, Record]:
    images: dict[str, Record] = {}
    with reading.whole_file(path, "COCO images, each with an id"):
        for image in files.json_items(path, "images"):
            if images.setdefault(id_text(image["id"]), image) != image:
                raise InputError(f"{path}: two images have the id {image['id']}")
    return images


def _names(reading: ReadContext, path: Path, key: str) -> dict[str, str]:
    names: dict[str, str] = {}
    with reading.whole_file(path, f"{key}, each with an id and a name"):
        for row in files.json_items(path, key):
            if names.setdefault(id_text(row["id"]), row["name"]) != row["name"]:
                raise InputError(f"{path}: two {key} have the id {row['id']}")
    return names


def _group(
    reading: ReadContext,
    rows: Iterable[Record],
    kind: str,
    groups: files.Groups,
    scored: ScoredRows,
    image_of_box: dict[str, str] | None = None,
) -> dict[str, str]:
    """Sort rows by image, without their masks. Return the image of each row's id."""
    image_of_row = {}
    for number, row in enumerate(rows, 1):
        with reading.record(reading.place(f"{kind} number {number}")):
            kept = {"id": f"#{number}"} | {field: row[field] for field in _ROW_FIELDS if field in row}
            if image_of_box is None:
                # A detector makes its ids up, and another file may use them for other images.
                own_name = kind == "result" and row.get("file_name")
                key, (_, _, _, _) = own_name or id_text(row["image_id"]), row["bbox"]
            else:
                key = id_text(
                    row["image_id"] if "image_id" in row else image_of_box.get(id_text(row["subject_id"]))
                )
            scored.add("objects" if image_of_box is None else "relations", row)
            image_of_row[id_text(kept["id"])] = key
            groups.add(key, kept)
    if kind == "annotation" and not image_of_row:
        reading.check_format()  # or a file of captions would say that its images are empty
    return image_of_row


def _add_boxes(draft: RecordBuilder, rows: list[Record], labels: dict[str, str]) -> None:
    for row in rows:
        key = id_text(row["id"])
        label = row.get("category_name") or labels.get(id_text(row["category_id"]))
        draft.add_object(key, label, corners(*row["bbox"]), row)
        if isinstance(settings := row.get("attributes"), dict):  # as CVAT and Datumaro write them
            row["attributes"] = [
                name if value is True else value
                for name, value in settings.items()
                if value is True or (isinstance(value, str) and value.strip())
            ]
        draft.add_attributes_of(key, row)


def write(scenes: Iterable[SceneGraph], path: Path, vocabulary: LabelIndex) -> None:
    """Relations go into `rel_annotations`, as SGG-Benchmark reads them."""
    images: Spool[Record] = Spool()
    relations: Spool[list[Record]] = Spool()
    labels, predicates = vocabulary.labels, vocabulary.predicates
    relation_ids = count(1)

    def annotations() -> Iterator[Record]:
        first = 1
        for scene, image in records.with_image_records(scenes, "id"):
            images.append(image)
            vocabulary.include(scene)
            for key, (label, box, extra) in enumerate(records.object_rows(scene), first):
                row = {"id": key, "image_id": image["id"], "category_id": labels[label] + 1, "bbox": box}
                yield row | {"area": box[2] * box[3], "iscrowd": 0} | extra
            rows = [
                {
                    "id": next(relation_ids),
                    "image_id": image["id"],
                    "subject_id": first + subject,
                    "predicate_id": predicates[predicate] + 1,
                    "object_id": first + target,
                    **extra,
                }
                for subject, predicate, target, extra in records.relation_rows(scene)
            ]
            relations.append(rows)
            first += len(scene.objects)

    def categories(ids: dict[str, int]) -> Iterator[Record]:
        for name, number in ids.items():
            yield {"id": number + 1, "name": name, "supercategory": "none"}

    with path.open("wb") as file:
        # Each list is lazy, and filled by the time the annotations are written.
        lists: dict[str, Iterable[Any]] = {
            "annotations": annotations(),
            "rel_annotations": chain.from_iterable(relations),
            "images": images,
            "categories": categories(labels),
            "rel_categories": categories(predicates),
        }
        file.write(b'{"info": {}, "licenses": []')
        for key, items in lists.items():
            file.write(f',\n"{key}": '.encode())
            file.writelines(records.json_list(items))
        file.write(b"}\n")
