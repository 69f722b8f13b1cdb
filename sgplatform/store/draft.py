"""What a write means: the rules by which new scenes change the records of stored images. No Cypher here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sgplatform.errors import InputError
from sgplatform.images.paths import image_path, may_exist
from sgplatform.images.reading import file_digest, stem
from sgplatform.scene import ImageInfo, SceneGraph, frames, layers, pinning
from sgplatform.scene.corrections import Corrections
from sgplatform.store import identity
from sgplatform.store.record import Corrected, ImageRecord, has_labels

Place = tuple[ImageRecord, SceneGraph]


class Draft:
    """The stored records that a batch may touch, as they will be after it."""

    def __init__(self, records: Iterable[ImageRecord]) -> None:
        self.records: dict[str, ImageRecord] = {}
        # Both may name records that have moved on since, so every hit is checked.
        self._ids_by_alias: dict[str, set[str]] = defaultdict(set)
        self._id_by_path: dict[str, str] = {}
        self._edited_into: dict[str, str] = {}
        for record in records:
            self._put(record)

    def apply(self, scene: SceneGraph) -> str:
        """Write one scene, and return the id of the image that it turned out to be."""
        if scene.image.digest:
            record = self._record_for_file(scene)
        else:
            record, scene = self._record_for_name(scene)
        record = _with_capture(record, scene.image)
        labels, predictions = layers.human_layer(scene), layers.predicted_layer(scene)
        if scene.corrections:
            labels, predictions = _before_corrections(record, scene.corrections, labels, predictions)
        record = _with_entry(record, layers.without_repeats(labels))
        if scene.corrections:
            record = record.with_brought(scene.dataset, Corrected(scene.corrections))
        if predictions.predicted_by or len(predictions.objects):
            record = replace(record, predictions=layers.without_repeats(predictions))
        self._put(record)
        return record.id

    def finish(self) -> dict[str, ImageRecord]:
        """Drop the scenes of edited files that nothing holds any more. Their datasets keep the file."""
        for old_id, new_id in self._edited_into.items():
            old = self.records.get(old_id)
            if old is None or old.image.paths or any(map(has_labels, old.entries)):
                continue
            corrected = any(its.now.pins for its in old.corrections.values())
            if corrected and not _same_picture(old, self.records.get(new_id)):
                continue
            del self.records[old_id]
            for entry in old.entries:
                new = self.records.get(new_id)
                if new and all(other.dataset != entry.dataset for other in new.entries):
                    self._put(new := new.with_entry(None, entry))
                if new and corrected:
                    self._put(new.with_brought(entry.dataset, old.corrections.get(entry.dataset)))
        return self.records

    def _put(self, record: ImageRecord) -> None:
        if not record.entries:
            self.records.pop(record.id, None)
            return
        self.records[record.id] = record
        self._id_by_path.update(dict.fromkeys(record.image.paths, record.id))
        for entry in record.entries:
            self._ids_by_alias[identity.alias_of(record, entry)].add(record.id)

    def _places(self, dataset: str, name: str, *, from_annotations: bool) -> Iterator[Place]:
        alias = identity.alias(dataset, name, from_annotations=from_annotations)
        for image_id in sorted(self._ids_by_alias.get(alias, ())):
            if record := self.records.get(image_id):
                yield from (
                    (record, entry) for entry in record.entries if identity.alias_of(record, entry) == alias
                )

    def _named_place(self, scene: SceneGraph) -> Place | None:
        places = self._places(scene.dataset, scene.image.name, from_annotations=True)
        return next((place for place in places if place[1].image.name == scene.image.name), None)

    def _record_for_file(self, scene: SceneGraph) -> ImageRecord:
        """The record of these bytes, with their paths, and with the labels that were waiting for them."""
        record = self.records.get(scene.id) or ImageRecord(scene.id, replace(scene.image, paths=()))
        record = self._with_paths(record, scene.image)
        for other, entry in self._annotations_of(scene):
            if other.id == record.id:
                continue
            self._put(other.with_entry(entry, None))
            if not other.image.digest:
                record = _with_capture(record, other.image)
            same_name = _entry_named(record, entry.dataset, entry.image.name)
            record = record.with_entry(
                same_name or _spare_entry(record, entry.dataset), _moved(other, entry, record)
            )
            record = record.with_brought(entry.dataset, _moved_corrections(other, entry, record))
            if other.predictions and not other.image.digest and not record.predictions:
                record = replace(record, predictions=_moved(other, other.predictions, record))
        return record

    def _annotations_of(self, scene: SceneGraph) -> list[Place]:
        """The entry that annotations made for this file, on whichever record it is now."""
        if scene.annotated:
            return [place] if (place := self._named_place(scene)) else []
        names = [name for path in scene.image.paths for name in identity.names_for(path)]
        for name in (*names, scene.image.name):
            places = list(self._places(scene.dataset, name, from_annotations=True))
            places = [place for place in places if place[1].image.name == name] or places
            if places:
                waiting = places[0][0].image.digest is None and frames.could_be(
                    places[0][0].image, scene.image
                )
                return places if waiting and len(places) == 1 else []
        return []

    def _with_paths(self, record: ImageRecord, seen: ImageInfo) -> ImageRecord:
        new = [
            path for path in seen.paths if path not in record.image.paths and self._release(path, record.id)
        ]
        if not new:
            return record
        # A file that turns up somewhere new may have been moved there.
        kept = [path for path in record.image.paths if path in seen.paths or may_exist(path)]
        moved = record.image.paths and not kept
        record = replace(record, image=replace(record.image, paths=(*kept, *new)))
        for entry in record.entries if moved else ():
            if not has_labels(entry) and not _entry_named(record, entry.dataset, seen.name):
                record = record.with_entry(entry, replace(entry, image=replace(entry.image, name=seen.name)))
        return record

    def _release(self, path: str, claimant: str) -> bool:
        """Take a path from the image that had it, unless the file there still is that image."""
        holder = self.records.get(self._id_by_path.get(path, ""))
        if holder is None or path not in holder.image.paths:
            return True
        with suppress(InputError):
            if file_digest(image_path(path)) == holder.id:
                return False
        paths = tuple(other for other in holder.image.paths if other != path)
        self._put(replace(holder, image=replace(holder.image, paths=paths)))
        self._edited_into[holder.id] = claimant
        return True

    def _record_for_name(self, scene: SceneGraph) -> tuple[ImageRecord, SceneGraph]:
        """The record of a scene without pixels, and the scene in that record's frame."""
        place = self._named_place(scene) or self._ingested_file(scene)
        if place is None:
            return ImageRecord(scene.id, scene.image), scene
        record, entry = place
        if record.image.digest is None and scene.annotated and not scene.image.nominal_size:
            # Until there are pixels, the latest annotations say what size the image has.
            resized = _with_capture(ImageRecord(record.id, scene.image), record.image)
            predictions = record.predictions and _moved(record, record.predictions, resized)
            resized = replace(resized, predictions=predictions).with_entry(None, entry)
            return resized.with_brought(entry.dataset, _moved_corrections(record, entry, resized)), scene
        if not (frames.could_be(scene.image, record.image) or record.image.nominal_size):
            raise InputError(
                f"{scene.image.name} is {scene.image.width}×{scene.image.height} here, but dataset "
                f"{scene.dataset} has it as {record.image.width}×{record.image.height}; "
                "remove that one or give the image file"
            )
        return record, frames.onto_pixels(scene, record.image)

    def _ingested_file(self, scene: SceneGraph) -> Place | None:
        """The one file of the dataset whose path ends in the scene's name."""
        name = scene.image.name
        places = [
            (record, entry)
            for record, entry in self._places(scene.dataset, identity.base_name(name), from_annotations=False)
            if frames.could_be(scene.image, record.image)
            and any(
                stem(ending) == stem(name)
                for path in record.image.paths
                for ending in identity.names_for(path)
            )
        ]
        places = [place for place in places if place[1].image.name == identity.base_name(name)] or places
        return places[0] if len(places) == 1 else None


def _moved(source: ImageRecord, layer: SceneGraph, target: ImageRecord) -> SceneGraph:
    return frames.onto_pixels(
        replace(layer, image=replace(source.image, name=layer.image.name)), target.image
    )


def _moved_corrections(source: ImageRecord, entry: SceneGraph, target: ImageRecord) -> Corrected | None:
    """Their history holds only for as long as no box moves."""
    if not (old := source.corrections.get(entry.dataset)):
        return None
    now = _moved(source, replace(entry, corrections=old.now), target).corrections
    return Corrected(now) if now and now != old.now else old


def _before_corrections(
    record: ImageRecord, corrections: Corrections, labels: SceneGraph, predictions: SceneGraph
) -> tuple[SceneGraph, SceneGraph]:
    """The layers of a corrected scene as they were first written, where that can be told.

    Otherwise, writing a scene back would turn its corrections into annotations that no undo removes.
    """
    if record.predictions and layers.same_rows(predictions, record.shown.predictions or predictions):
        predictions = replace(record.predictions, predicted_by=predictions.predicted_by)
    written = _entry_named(record, labels.dataset, labels.image.name)
    bare = layers.without_rows(labels)
    if written and layers.same_rows(labels, pinning.corrected_labels(written, corrections)):
        tables = {name: getattr(written, name) for name in ("objects", "relations", "attributes")}
        labels = replace(labels, **tables)
    elif not labels.annotated and layers.same_rows(labels, pinning.corrected_labels(bare, corrections)):
        labels = bare
    return replace(labels, corrections=None), predictions


def _same_picture(old: ImageRecord, new: ImageRecord | None) -> bool:
    """A detector that finds the very same boxes saw the same pixels: only the file's tags were edited."""
    if not (new and old.predictions and new.predictions):
        return False
    before, after = old.predictions.objects, new.predictions.objects
    return (
        len(before) > 0 and before.labels == after.labels and np.allclose(before.boxes, after.boxes, atol=1)
    )


def _with_capture(record: ImageRecord, seen: ImageInfo) -> ImageRecord:
    """A write that names no position or time did not look for one, so the stored ones stay."""
    image = record.image.with_capture_of(seen)
    return record if image is record.image else replace(record, image=image)


def _entry_named(record: ImageRecord, dataset: str, name: str) -> SceneGraph | None:
    return next((one for one in record.entries if (one.dataset, one.image.name) == (dataset, name)), None)


def _spare_entry(record: ImageRecord, dataset: str) -> SceneGraph | None:
    """An entry that only lists the file, which annotations may take over."""
    return next((one for one in record.entries if one.dataset == dataset and not has_labels(one)), None)


def _with_entry(record: ImageRecord, labels: SceneGraph) -> ImageRecord:
    old = _entry_named(record, labels.dataset, labels.image.name)
    if has_labels(labels):
        old = old or _spare_entry(record, labels.dataset)
        split = labels.split or (old.split if old else None)
        annotated = labels.annotated or (old is not None and old.annotated)
        same = (split, annotated) == (labels.split, labels.annotated)
        return record.with_entry(old, labels if same else replace(labels, split=split, annotated=annotated))
    old = old or next((entry for entry in record.entries if entry.dataset == labels.dataset), None)
    return record.with_entry(old, replace(old, split=labels.split or old.split) if old else labels)
