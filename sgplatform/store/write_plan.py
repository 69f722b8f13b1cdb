"""Merges new scenes into the records of stored images, in memory."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from sgplatform.errors import InputError
from sgplatform.images import matching
from sgplatform.images.decoding import file_digest
from sgplatform.images.paths import image_path, may_exist
from sgplatform.scene import ImageInfo, SceneGraph, frames, layers
from sgplatform.scene.graph import id_from_name
from sgplatform.store import replacing
from sgplatform.store.attaching import Listing, Matcher, same_labels
from sgplatform.store.record import Corrected, ImageRecord, has_labels

AMBIGUOUS = "several stored images fit the name; kept without pixels"
CONTESTED = "another name fits the stored image as well; kept without pixels"
EDITED = "the file was edited; its human labels and corrections stay with the earlier picture"
SPLIT_KEPT = "the split that was set earlier stays; `sgp split` or --split changes it"


@dataclass(frozen=True)
class WriteOptions:
    keep_splits: bool = False
    """The scenes' splits are a file's, and give way to those that the user has set."""
    attach: bool = True
    """Give files the annotations that wait for them. A caller with more files to come does that last."""


@dataclass
class Outcome:
    """What a write did with one scene."""

    image: str
    dataset: str
    change: str = "unchanged"
    """Or `added`, or `changed`."""
    split: str | None = None
    relabelled: bool = False
    """Both the scene and the stored image had human labels."""
    replaced_labels: int = 0
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Each a cause and its detail."""


class WritePlan:
    """The stored records that a batch may touch, as they will be after it."""

    def __init__(
        self, records: Iterable[ImageRecord], scenes: Sequence[SceneGraph], options: WriteOptions
    ) -> None:
        self.records: dict[str, ImageRecord] = {}
        self._options = options
        self._matcher = Matcher(self.records, scenes)
        self._id_by_path: dict[str, str] = {}
        """It may name records that have moved on since, so every hit is checked."""
        self._edited: dict[str, tuple[str, str]] = {}
        """By the id of the earlier picture: that of the new one, and the path."""
        self._labelled_by_bytes: set[tuple[str, str]] = set()
        self._matched_by_name: set[str] = set()
        self.unattached: list[tuple[str, str]] = []
        """A note on each stored name that fits files, and could not be given one."""
        for record in records:
            self._put(record)
        # Files come first, so that a name is matched against all of them.
        order = sorted(range(len(scenes)), key=lambda row: scenes[row].image.digest is None)
        outcomes = {row: self._apply(scenes[row]) for row in order}
        self.outcomes = [outcomes[row] for row in range(len(scenes))]
        self._settle_edited_files()
        if options.attach:
            self._attach_waiting()

    def _apply(self, scene: SceneGraph) -> Outcome:
        outcome = Outcome(scene.id, scene.dataset)
        if scene.image.digest:
            record = self._record_for_file(scene)
        else:
            record, scene = self._record_for_name(scene, outcome)
        record = _with_capture(record, scene.image)
        old = _entry_for(record, scene)
        record, entry = replacing.with_scene(record, old, scene, keep_split=self._options.keep_splits)
        if old and has_labels(old) and has_labels(scene):
            outcome.relabelled, outcome.replaced_labels = True, layers.rows_lost(old, entry)
        if scene.split not in (None, entry.split):
            outcome.notes.append((SPLIT_KEPT, f"{entry.image.name} is in {entry.split}, not {scene.split}"))
        outcome.image, outcome.split = record.id, entry.split
        self._put(record)
        return outcome

    def _put(self, record: ImageRecord) -> None:
        if not record.entries:
            self.records.pop(record.id, None)
            return
        self.records[record.id] = record
        self._id_by_path.update(dict.fromkeys(record.image.paths, record.id))
        if self._options.attach:
            self._matcher.add(record)

    def _record_for_file(self, scene: SceneGraph) -> ImageRecord:
        """The record of these bytes, with their paths, and with this name's earlier annotations."""
        record = self.records.get(scene.id) or ImageRecord(scene.id, replace(scene.image, paths=()))
        record = self._with_paths(record, scene)
        if not has_labels(scene):
            return record
        self._labelled_by_bytes.add((scene.dataset, record.id))
        if waiting := self.records.get(id_from_name(scene.dataset, scene.image.name)):
            (entry,) = waiting.entries
            own = _entry_for(record, scene)
            others = [one for one in self._matcher.fitting(entry) if one.record.id != record.id]
            if not (others or (own and has_labels(own))) or same_labels(
                entry, Listing(record, layers.human_layer(scene))
            ):
                return self._attached(waiting, record, own)
        return record

    def _with_paths(self, record: ImageRecord, scene: SceneGraph) -> ImageRecord:
        seen = scene.image
        new = [
            path for path in seen.paths if path not in record.image.paths and self._release(path, record.id)
        ]
        if not new:
            return record
        # A file that turns up somewhere new may have been moved there.
        kept = [path for path in record.image.paths if path in seen.paths or may_exist(path)]
        moved = record.image.paths and not kept
        record = replace(record, image=replace(record.image, paths=(*kept, *new)))
        for entry in record.chosen(scene.dataset, None) if moved else ():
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
        self._edited[holder.id] = claimant, path
        return True

    def _record_for_name(self, scene: SceneGraph, outcome: Outcome) -> tuple[ImageRecord, SceneGraph]:
        """The record of a scene without pixels, and the scene in that record's frame."""
        found, doubtful = self._matcher.choose(scene)
        if record := self.records.get(scene.id):
            found = Listing(record, record.entries[0])
        elif found and has_labels(scene) and (scene.dataset, found.record.id) in self._labelled_by_bytes:
            doubtful = [found]
            found = None
        if doubtful:
            outcome.notes.append(_doubt(scene, doubtful))
        if found is None:
            self._matched_by_name.add(scene.id)
            return ImageRecord(scene.id, scene.image), scene
        record, entry = found
        if not has_labels(scene) or not record.image.digest or same_labels(scene, found):
            scene = replace(scene, image=replace(scene.image, name=entry.image.name))
        if record.image.digest is None and scene.annotated:
            if scene.image.nominal_size:
                record = replace(record, image=replace(record.image, raw_boxes=scene.image.raw_boxes))
            else:  # until there are pixels, the latest annotations say what size the image has
                resized = _with_capture(ImageRecord(record.id, scene.image), record.image)
                predictions = record.predictions and _moved(record, record.predictions, resized)
                resized = replace(resized, predictions=predictions).with_entry(None, entry)
                return resized.with_merged_corrections(
                    entry.dataset, _moved_corrections(record, entry, resized)
                ), scene
        if not (frames.has_compatible_shape(scene.image, record.image) or record.image.nominal_size):
            raise InputError(
                f"{scene.image.name} is {scene.image.width}×{scene.image.height} here, but dataset "
                f"{scene.dataset} has it as {record.image.width}×{record.image.height}; "
                "remove that one or give the image file"
            )
        return record, frames.to_file_coordinates(scene, record.image)

    def _attach_waiting(self) -> None:
        """Give each image without pixels its file, where there is just one and no labels would be lost."""
        new_ids = {}
        for waiting in [one for one in self.records.values() if not one.image.digest]:
            if waiting.id in self._matched_by_name:
                continue
            entry = replace(waiting.entries[0], image=waiting.image)
            found, doubtful = self._matcher.choose(entry)
            if (
                found
                and found.record.image.digest
                and frames.has_compatible_shape(waiting.image, found.record.image)
            ):
                own = _entry_for(found.record, entry) if has_labels(entry) else found.entry
                if not (own and has_labels(own) and has_labels(entry)) or same_labels(entry, found):
                    self._put(self._attached(waiting, found.record, own))
                    new_ids[waiting.id] = found.record.id
            elif doubtful:
                self.unattached.append(_doubt(entry, doubtful))
        for outcome in self.outcomes:
            outcome.image = new_ids.get(outcome.image, outcome.image)

    def _attached(self, waiting: ImageRecord, record: ImageRecord, own: SceneGraph | None) -> ImageRecord:
        """The file's record with all that the image without pixels had. `own` is the entry that gives way."""
        del self.records[waiting.id]
        (entry,) = waiting.entries
        moved = own if own and has_labels(own) else _moved(waiting, entry, record)
        moved = replacing.with_split(moved, entry, own or entry, keep=False)
        record = _with_capture(record, waiting.image).with_entry(own, moved)
        record = record.with_merged_corrections(entry.dataset, _moved_corrections(waiting, entry, record))
        if waiting.predictions and not record.predictions:
            record = replace(record, predictions=_moved(waiting, waiting.predictions, record))
        return record

    def _settle_edited_files(self) -> None:
        """Drop the scenes of edited files that nothing holds any more. Their datasets keep the file."""
        outcomes = {outcome.image: outcome for outcome in self.outcomes} if self._edited else {}
        for old_id, (new_id, path) in self._edited.items():
            old, new = self.records.get(old_id), self.records.get(new_id)
            if old is None or new is None:
                continue
            corrected = any(its.now.pins for its in old.corrections.values())
            labelled = any(map(has_labels, old.entries)) or (corrected and not _same_picture(old, new))
            stays = labelled or old.image.paths
            for entry in old.entries:
                for own in new.chosen(entry.dataset, None):  # or an edit would end a picture's holding out
                    new = new.with_entry(own, replacing.with_split(own, entry, own, keep=False))
                if not stays and not new.chosen(entry.dataset, None):
                    new = new.with_entry(None, entry)
                if not stays and corrected:
                    new = new.with_merged_corrections(entry.dataset, old.corrections.get(entry.dataset))
            self._put(new)
            if not stays:
                del self.records[old_id]
            elif (labelled or corrected) and not old.image.paths:
                outcomes[new_id].notes.append((EDITED, f"{path}: see `sgp show {old_id[:12]}`"))


def _doubt(scene: SceneGraph, fitting: list[Listing]) -> tuple[str, str]:
    detail = f"{scene.image.name}: {', '.join(map(str, fitting[:5]))}"
    return AMBIGUOUS if len(fitting) > 1 else CONTESTED, detail


def _moved(source: ImageRecord, layer: SceneGraph, target: ImageRecord) -> SceneGraph:
    return frames.to_file_coordinates(
        replace(layer, image=replace(source.image, name=layer.image.name)), target.image
    )


def _moved_corrections(source: ImageRecord, entry: SceneGraph, target: ImageRecord) -> Corrected | None:
    """Their history holds only for as long as no box moves."""
    if not (old := source.corrections.get(entry.dataset)):
        return None
    now = _moved(source, replace(entry, corrections=old.now), target).corrections
    return Corrected(now) if now and now != old.now else old


def _same_picture(old: ImageRecord, new: ImageRecord) -> bool:
    """A detector that finds the very same boxes saw the same pixels: only the file's tags were edited."""
    if not (old.predictions and new.predictions):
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
    entries = record.chosen(dataset, None)
    return next(
        (one for one in entries if (fit := matching.fit(name, one.image.name)) and fit.same_name), None
    )


def _entry_for(record: ImageRecord, scene: SceneGraph) -> SceneGraph | None:
    """The entry that the scene's human labels replace or, if it has none, any of its dataset."""
    name, entries = scene.image.name, record.chosen(scene.dataset, None)
    if named := _entry_named(record, scene.dataset, name):
        return named
    if not has_labels(scene):
        return next(iter(entries), None)
    for entry in entries:
        # With one path, day1/a.jpg is a.jpg again, as an export calls it. With two, they may be copies.
        both = name, entry.image.name
        namesakes = [path for path in record.image.paths if any(matching.fit(one, path) for one in both)]
        if has_labels(entry) and matching.fit(*both) and len(namesakes) < 2:
            return entry
    return next((entry for entry in entries if not has_labels(entry)), None)
