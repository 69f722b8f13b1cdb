"""A write from start to end: find the images it touches, work out the change, and commit it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from sgplatform.scene import SceneGraph
from sgplatform.scene.limits import check_limits
from sgplatform.store import identity, name_counts, pair_statistics, record_reader, schema
from sgplatform.store.connection import Run
from sgplatform.store.record import ImageRecord
from sgplatform.store.row_writer import replace_rows
from sgplatform.store.rows import ImageRows, rows_of
from sgplatform.store.write_plan import Outcome, WriteOptions, WritePlan

ROWS_A_TRANSACTION = 50_000
"""Larger transactions spread the cost of the statistics, and need more of the engine's memory."""
_NOTHING = ImageRows({}, set(), {}, {})
_DEFAULTS = WriteOptions()


@dataclass(frozen=True)
class WriteCounts:
    """Scenes, by what the write did to their image."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Self:
        return cls(**Counter(outcome.change for outcome in outcomes))

    def __add__(self, other: "WriteCounts") -> "WriteCounts":
        return WriteCounts(
            self.added + other.added, self.changed + other.changed, self.unchanged + other.unchanged
        )


class Change:
    """The difference between two states of some images, with all that follows from it."""

    def __init__(self, before: Mapping[str, ImageRecord], after: Mapping[str, ImageRecord]) -> None:
        self.rows: dict[str, tuple[ImageRows, ImageRows]] = {}
        for image_id in {**before, **after}:
            old, new = before.get(image_id), after.get(image_id)
            if old is not new:
                rows = rows_of(old) if old else _NOTHING, rows_of(new) if new else _NOTHING
                if rows[0] != rows[1]:
                    self.rows[image_id] = rows
        self._names = name_counts.count(new for _, new in self.rows.values())
        self._names.subtract(name_counts.count(old for old, _ in self.rows.values()))
        self._statistics = pair_statistics.difference(
            *([state[image_id] for image_id in self.rows if image_id in state] for state in (before, after))
        )

    def commit(self, run: Run) -> None:
        unused = name_counts.add(run, self._names)
        replace_rows(run, list(self.rows.values()))
        pair_statistics.update(run, self._statistics)
        schema.delete_nodes(run, unused)


class Batch:
    """Scenes for one transaction."""

    def __init__(self, scenes: list[SceneGraph], options: WriteOptions = _DEFAULTS) -> None:
        self.scenes, self._options = scenes, options
        for scene in scenes:
            check_limits(scene)
        self._if_all_new: tuple[Change, list[Outcome]] | None = None

    def planned_ahead(self) -> Self:
        """Do the work for the usual case, that no image is stored yet, while the engine is busy."""
        self._if_all_new = self._plan({})
        return self

    def write(self, run: Run) -> list[Outcome]:
        files = [scene for scene in self.scenes if scene.image.digest]
        ids = {scene.id for scene in files}
        ids.update(
            record_reader.ids_at(run, {path for one in self.scenes for path in one.image.paths}).values()
        )
        names = {(one.dataset, one.image.name) for one in self.scenes if not one.image.digest}
        if self._options.attach:
            paths = {(one.dataset, path) for one in files for path in (one.image.name, *one.image.paths)}
            names |= _names_of(run, identity.ids_without_pixels(run, paths))
        before = _read(run, ids | identity.ids_fitting(run, names))
        change, outcomes = self._if_all_new if self._if_all_new and not before else self._plan(before)
        change.commit(run)
        return outcomes

    def _plan(self, before: Mapping[str, ImageRecord]) -> tuple[Change, list[Outcome]]:
        plan = WritePlan(before.values(), self.scenes, self._options)
        change = Change(before, plan.records)
        for outcome in plan.outcomes:
            if outcome.image in change.rows:
                outcome.change = "changed" if outcome.image in before else "added"
        return change, plan.outcomes


def attach_files(run: Run, ids: list[str]) -> list[tuple[str, str]]:
    """Give these images without pixels their stored files. Return a note wherever that is unclear."""
    before = _read(run, identity.ids_fitting(run, _names_of(run, ids)))
    plan = WritePlan(before.values(), [], _DEFAULTS)
    Change(before, plan.records).commit(run)
    return plan.unattached


def _names_of(run: Run, ids: Iterable[str]) -> set[tuple[str, str]]:
    return {(dataset, name) for _, dataset, name, _ in record_reader.read_names(run, ids)}


def _read(run: Run, ids: set[str]) -> dict[str, ImageRecord]:
    return {record.id: record for record in record_reader.read_records(run, sorted(ids))}


def in_transactions(scenes: Iterable[SceneGraph]) -> Iterator[list[SceneGraph]]:
    """Namesakes that follow each other, as in an export, stay together for as long as the size allows."""
    batch: list[SceneGraph] = []
    rows = 0
    for scene in scenes:
        if rows >= ROWS_A_TRANSACTION * (2 if batch and scene.image.name == batch[-1].image.name else 1):
            yield batch
            batch, rows = [], 0
        batch.append(scene)
        rows += 2 + len(scene.objects) + len(scene.relations) + len(scene.attributes)
    if batch:
        yield batch


def edit_records(run: Run, ids: list[str], edit: Callable[[ImageRecord], ImageRecord]) -> list[str]:
    """Return the ids of those that changed. One that is left in no dataset goes."""
    before = {record.id: record for record in record_reader.read_records(run, ids)}
    change = Change(before, {record.id: record for record in map(edit, before.values()) if record.entries})
    change.commit(run)
    return list(change.rows)


def edit_record(run: Run, image_id: str, edit: Callable[[ImageRecord], ImageRecord]) -> ImageRecord:
    before = record_reader.read_record(run, image_id)
    after = edit(before)
    Change({image_id: before}, {image_id: after}).commit(run)
    return after
