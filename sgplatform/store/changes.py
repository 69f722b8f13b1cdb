"""A write from start to end: find the images it touches, work out the change, and commit it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from sgplatform.scene import SceneGraph
from sgplatform.store import identity, pair_statistics, reading, schema, vocabulary
from sgplatform.store.connection import Run
from sgplatform.store.draft import Draft
from sgplatform.store.record import ImageRecord
from sgplatform.store.rows import ImageRows, rows_of
from sgplatform.store.writing import replace_rows

ROWS_A_TRANSACTION = 50_000
"""Larger transactions spread the cost of the statistics, and need more of the engine's memory."""
_NOTHING = ImageRows({}, set(), {}, {})


@dataclass(frozen=True)
class WriteCounts:
    """Scenes, by what the write did to their image."""

    added: int = 0
    changed: int = 0
    unchanged: int = 0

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
        self._names = vocabulary.count(new for _, new in self.rows.values())
        self._names.subtract(vocabulary.count(old for old, _ in self.rows.values()))
        self._statistics = pair_statistics.difference(
            *([state[image_id] for image_id in self.rows if image_id in state] for state in (before, after))
        )

    def commit(self, run: Run) -> None:
        unused = vocabulary.add(run, self._names)
        replace_rows(run, list(self.rows.values()))
        pair_statistics.update(run, self._statistics)
        schema.delete_nodes(run, unused)


class Batch:
    """Scenes for one transaction."""

    def __init__(self, scenes: list[SceneGraph]) -> None:
        self.scenes = scenes
        self._aliases = {alias for scene in scenes for alias in identity.aliases_to_look_up(scene)}
        self._if_all_new: tuple[Change, WriteCounts] | None = None

    def planned_ahead(self) -> Self:
        """Do the work for the usual case, that no image is stored yet, while the engine is busy."""
        self._if_all_new = self._plan({})
        return self

    def write(self, run: Run) -> WriteCounts:
        ids = {scene.image.digest for scene in self.scenes if scene.image.digest}
        ids.update(reading.ids_at(run, {path for one in self.scenes for path in one.image.paths}).values())
        ids |= reading.ids_with_alias(run, self._aliases)
        before = {record.id: record for record in reading.read_records(run, sorted(ids))}
        change, counts = self._if_all_new if self._if_all_new and not before else self._plan(before)
        change.commit(run)
        return counts

    def _plan(self, before: Mapping[str, ImageRecord]) -> tuple[Change, WriteCounts]:
        draft = Draft(before.values())
        written = [draft.apply(scene) for scene in self.scenes]
        change = Change(before, draft.finish())
        added = sum(image_id not in before for image_id in written)
        unchanged = sum(image_id in before and image_id not in change.rows for image_id in written)
        return change, WriteCounts(added, len(written) - added - unchanged, unchanged)


def in_transactions(scenes: Iterable[SceneGraph]) -> Iterator[list[SceneGraph]]:
    batch, rows = [], 0
    for scene in scenes:
        batch.append(scene)
        rows += 2 + len(scene.objects) + len(scene.relations) + len(scene.attributes)
        if rows >= ROWS_A_TRANSACTION:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def edit_records(run: Run, ids: list[str], edit: Callable[[ImageRecord], ImageRecord]) -> int:
    """Return how many images changed. One that is left in no dataset goes."""
    before = {record.id: record for record in reading.read_records(run, ids)}
    change = Change(before, {record.id: record for record in map(edit, before.values()) if record.entries})
    change.commit(run)
    return len(change.rows)


def edit_record(run: Run, image_id: str, edit: Callable[[ImageRecord], ImageRecord]) -> ImageRecord:
    before = reading.read_record(run, image_id)
    after = edit(before)
    Change({image_id: before}, {image_id: after}).commit(run)
    return after
