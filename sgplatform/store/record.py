"""One image's annotations, predictions and corrections."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import orjson

from sgplatform.errors import NotFoundError
from sgplatform.names import HUMAN, normalise
from sgplatform.scene import ImageInfo, SceneGraph, layers, pinning
from sgplatform.scene.corrections import Corrections

MOST_UNDO_STEPS = 100
MOST_HISTORY_BYTES = 500_000


@dataclass(frozen=True)
class Corrected:
    """One dataset's corrections of an image."""

    now: Corrections
    history: tuple[str, ...] = ()
    """The earlier states as JSON, the latest last. Only undo parses them."""

    @staticmethod
    def after(old: "Corrected | None", now: Corrections) -> "Corrected":
        if old and old.now == now:
            return old
        history = [*(old.history if old else ()), orjson.dumps(old and old.now.to_record()).decode()]
        while len(history) > MOST_UNDO_STEPS or sum(map(len, history[:-1])) > MOST_HISTORY_BYTES:
            del history[0]
        return Corrected(now, tuple(history))

    def undone(self) -> "Corrected | None":
        before = orjson.loads(self.history[-1])
        return before and Corrected(Corrections.of_record(before), self.history[:-1])

    def to_record(self) -> dict[str, Any]:
        return {**self.now.to_record(), "history": self.history}


@dataclass(frozen=True)
class ImageRecord:
    """Entries and predictions are as they were written. The graph holds `shown`."""

    id: str
    image: ImageInfo
    entries: tuple[SceneGraph, ...] = ()
    """One for each dataset that lists the image, with that dataset's name for it, split and human labels.

    A dataset that lists the same bytes under two names has two.
    """
    predictions: SceneGraph | None = None
    """Shared by all entries."""
    corrections: Mapping[str, Corrected] = field(default_factory=dict)
    """By dataset."""

    @property
    def shown(self) -> "ImageRecord":
        """The record with its corrections applied."""
        return self._corrected if self.corrections else self

    @cached_property
    def _corrected(self) -> "ImageRecord":
        by_dataset = {dataset: its.now for dataset, its in sorted(self.corrections.items())}
        entries = tuple(
            replace(pinning.corrected_labels(entry, its), corrections=its)
            if (its := by_dataset.get(entry.dataset))
            else entry
            for entry in self.entries
        )
        predictions = self.predictions
        # Twice for several datasets, as one may have judged a prediction under the name that another gave it.
        for its in [*by_dataset.values()] * min(len(by_dataset), 2):
            predictions = predictions and pinning.corrected_predictions(predictions, its)
        return ImageRecord(self.id, self.image, entries, predictions)

    def scene(self, entry: SceneGraph) -> SceneGraph:
        """The image as that entry's dataset sees it."""
        both = layers.stacked([entry, self.predictions]) if self.predictions else entry
        image = replace(self.image, name=entry.image.name) if entry.image != self.image else entry.image
        if made := self.predictions:
            return replace(both, image=image, predicted_by=made.predicted_by, vectors=made.vectors)
        return both if image is entry.image else replace(both, image=image)

    def scenes(self, dataset: str | None, split: str | None = None) -> list[SceneGraph]:
        scenes = [self.shown.scene(entry) for entry in self.shown.chosen(dataset, split)]
        if self.corrections and self.predictions:
            return [replace(scene, uncorrected=self.predictions) for scene in scenes]
        return scenes

    def best_labelled_scene(self, dataset: str | None) -> SceneGraph:
        """One that was corrected, or else the one with the most human labels."""
        if not (scenes := self.scenes(dataset and normalise(dataset))):
            raise NotFoundError(f"no image {self.image.name} in dataset {dataset}")
        return max(scenes, key=lambda scene: (scene.corrections is not None, scene.objects.is_human.sum()))

    def chosen(self, dataset: str | None, split: str | None) -> list[SceneGraph]:
        """The entries of a dataset and split. None stands for any."""
        return [one for one in self.entries if dataset in (None, one.dataset) and split in (None, one.split)]

    def with_entry(self, old: SceneGraph | None, new: SceneGraph | None) -> "ImageRecord":
        """Add, exchange or drop an entry. The image keeps its name for as long as a dataset uses that."""
        entries = [entry for entry in self.entries if entry is not old] + ([new] if new else [])
        entries.sort(key=lambda entry: (entry.dataset, entry.image.name))
        image = self.image
        if entries and all(entry.image.name != image.name for entry in entries):
            image = replace(image, name=entries[0].image.name)
        corrections = {
            dataset: its
            for dataset, its in self.corrections.items()
            if any(entry.dataset == dataset for entry in entries)
        }
        return ImageRecord(self.id, image, tuple(entries), self.predictions, corrections)

    def with_predictions(self, predictions: SceneGraph) -> "ImageRecord":
        """A dataset that has reviewed the image is asked to look again, if they show it something new."""
        record = replace(self, predictions=predictions)
        for dataset, its in self.corrections.items():
            before, after = (layers.merged(one.best_labelled_scene(dataset)) for one in (self, record))
            if layers.shows_more(after, before):
                record = record.with_corrections(dataset, replace(its, now=replace(its.now, reviewed=False)))
        return record

    def with_corrections(self, dataset: str, new: Corrected | None) -> "ImageRecord":
        others = {name: its for name, its in self.corrections.items() if name != dataset}
        return replace(self, corrections=others | ({dataset: new} if new else {}))

    def with_merged_corrections(self, dataset: str, brought: Corrected | None) -> "ImageRecord":
        """Add corrections from elsewhere to the stored ones, which win. A merger cannot be undone."""
        stored = self.corrections.get(dataset)
        if brought and stored:
            both = stored.now.over(brought.now)
            brought = stored if both == stored.now else Corrected(both)
        return self.with_corrections(dataset, brought) if brought else self


def has_labels(entry: SceneGraph) -> bool:
    """Whether the image is annotated, possibly as empty."""
    return entry.annotated or HUMAN in entry.objects.sources
