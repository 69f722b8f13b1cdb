"""The plain records that the VG, HDF5 and COCO layouts have in common, in both directions."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import orjson

from sgplatform.disk_set import DiskSet
from sgplatform.formats.read_context import IMAGE_FLAGS
from sgplatform.formats.record_builder import id_text
from sgplatform.images.matching import SUFFIXES
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph

Record = dict[str, Any]


def image_name(record: Mapping[str, Any]) -> str:
    """As the record spells it, or else made of its address or id."""
    if name := record.get("file_name"):
        return name
    address = PurePosixPath(record.get("url") or record.get("image_url") or record.get("coco_url") or "")
    return address.name if address.suffix.lower() in SUFFIXES else name_from_id(image_id(record))


def image_id(record: Mapping[str, Any]) -> str:
    return id_text(record["id"] if "id" in record and "image_id" not in record else record["image_id"])


def name_from_id(key: str) -> str:
    return key if not key or PurePosixPath(key).suffix.lower() in SUFFIXES else f"{key}.jpg"


def with_image_records(scenes: Iterable[SceneGraph], id_key: str) -> Iterator[tuple[SceneGraph, Record]]:
    """Give each scene a name and a number of its own. `2317.jpg` keeps 2317, by which other tools find it."""
    names, numbers, spare = DiskSet(), DiskSet(), 1
    for scene in scenes:
        image = scene.image
        name = image.name if image.name not in names else f"{scene.id}/{image.name}"
        stem = PurePosixPath(name).stem
        while str(spare) in numbers:
            spare += 1
        number = int(stem) if stem.isdecimal() and len(stem) < 16 and str(int(stem)) not in numbers else spare
        names.add(name)
        numbers.add(str(number))
        record = {id_key: number, "file_name": name, "width": image.width, "height": image.height}
        record |= {"split": scene.split} | {flag: True for flag in IMAGE_FLAGS if getattr(image, flag)}
        if image.digest and (name != image.name or not image.paths):  # or the name would find another file
            record["image_digest"] = image.digest
        if not scene.annotated and (scene.corrections or scene.objects.is_human.any()):
            record["partly_labelled"] = True
        if scene.corrections:
            record["label_corrections"] = scene.corrections.to_record()
        if not (scene.annotated or len(scene.objects)):
            record |= {"label_source": scene.predicted_by} if scene.predicted_by else {"unlabelled": True}
        yield scene, record


def object_rows(scene: SceneGraph) -> Iterator[tuple[str, list[float], Record]]:
    """Label, [x, y, width, height] and the optional fields of each object."""
    objects, attributes = scene.objects, scene.attributes
    owned: list[list[int]] = [[] for _ in objects.labels]
    for row, owner in enumerate(attributes.owners.tolist()):
        owned[owner].append(row)
    for ((x1, y1, x2, y2), label, score, source, crowd), rows in zip(objects.rows(), owned, strict=True):
        extra = _provenance(score, source) | ({"iscrowd": 1} if crowd else {})
        if rows:
            extra["attributes"] = [attributes.names[row] for row in rows]
            scores, sources = attributes.scores[rows].tolist(), [attributes.sources[row] for row in rows]
            if {*sources, source} != {HUMAN} or set(scores) != {1}:
                extra |= {"attribute_scores": scores, "attribute_sources": sources}
        yield label, [int(side) if side.is_integer() else side for side in (x1, y1, x2 - x1, y2 - y1)], extra


def relation_rows(scene: SceneGraph) -> Iterator[tuple[int, str, int, Record]]:
    """Subject, predicate, object and optional fields, as often as the row was annotated."""
    for (subject, target), predicate, score, source, _, count in scene.relations.rows():
        for _ in range(count):
            yield subject, predicate, target, _provenance(score, source)


def _provenance(score: float, source: str) -> Record:
    return {} if source == HUMAN and score == 1 else {"score": score, "source": source}


def json_list(items: Iterable[Any]) -> Iterator[bytes]:
    """The pieces of a JSON list, an item a line."""
    yield b"["
    for index, item in enumerate(items):
        yield (b",\n" if index else b"\n") + orjson.dumps(item)
    yield b"\n]"


def write_json_list(items: Iterable[Any], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(json_list(items))
