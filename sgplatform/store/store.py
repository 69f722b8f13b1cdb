"""`Store`: the Python API of the graph.

Modules that need numpy or SQLAlchemy are imported where they are used, so that a search starts quickly.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sgplatform.chunks import in_chunks
from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError, ModelError, NotFoundError, StoreMemoryError
from sgplatform.names import check_name, normalise, normalise_split
from sgplatform.retry import retry_read
from sgplatform.store import revisions, schema
from sgplatform.store.connection import Connection, Run, connect, plain
from sgplatform.store.schema import node_key

if TYPE_CHECKING:
    import numpy as np

    from sgplatform.catalog import Catalog
    from sgplatform.modelzoo.versions import ModelVersion
    from sgplatform.priors.statistics import Statistics
    from sgplatform.scene import ImageInfo, SceneGraph
    from sgplatform.store.changes import WriteCounts
    from sgplatform.store.record import ImageRecord
    from sgplatform.store.record_reader import StoredImage
    from sgplatform.store.write_plan import Outcome, WriteOptions

T = TypeVar("T")
Result = TypeVar("Result")
DEFAULT_LOCATION = "sgp-store"
_IMAGES_AN_EDIT = 2000


class _RollBack(Exception):
    """Ends a transaction without a commit."""


def open_store(location: str | Path | None = None, *, create: bool = True) -> Store:
    """Open a folder or a neo4j:// or bolt:// address; by default `SGP_STORE`, else ./sgp-store."""
    connection = connect(location or os.environ.get("SGP_STORE") or DEFAULT_LOCATION, create=create)
    try:
        return Store(connection)
    except BaseException:
        connection.close()
        raise


class Store:
    """Close it when done, or use it in a `with` block. Threads may share one."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._header = schema.read_header(connection)
        self._opened = revisions.new_mark()
        self.engine = connection.engine
        self.location = connection.location

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "catalog" in vars(self):
            self.catalog.close()
        self._connection.close()

    @property
    def folder(self) -> Path:
        """Where the catalog, the trained models and the uploads are."""
        if not self._header.id and self.engine != "embedded":
            self._set_up()
        folder = self._folder_if_any()
        assert folder
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def catalog(self) -> Catalog:
        from sgplatform.catalog import Catalog

        url = os.environ.get("SGP_CATALOG")
        return Catalog(lambda create: self.folder if create else self._folder_if_any(), url)

    def model_versions(self) -> list[ModelVersion]:
        return self.catalog.models()

    def write(self, scenes: Iterable[SceneGraph]) -> WriteCounts:
        """Store scenes and the statistics that follow from them, in one transaction.

        Human labels replace the dataset's earlier ones on that image, and predictions replace the image's
        earlier predictions. A scene with neither only lists the file in the dataset.
        """
        from sgplatform.store.changes import Batch, WriteCounts

        return WriteCounts.of(self._transaction(Batch(list(scenes)).write))

    def write_all(
        self,
        scenes: Iterable[SceneGraph],
        on_written: Callable[[int], None] | None = None,
        *,
        options: WriteOptions | None = None,
        on_outcome: Callable[[Outcome], None] | None = None,
    ) -> WriteCounts:
        """Store any number of scenes in several transactions. `on_written` gets the size of each."""
        from sgplatform.store.changes import Batch, WriteCounts, in_transactions
        from sgplatform.store.write_plan import WriteOptions

        counts, batch_of = WriteCounts(), partial(Batch, options=options or WriteOptions())
        batches = (batch_of(some).planned_ahead() for some in in_transactions(scenes))
        # The next batch is read and planned while the engine works on this one.
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while batch := coming.result():
                coming = reader.submit(next, batches, None)
                outcomes = self._in_halving_batches(
                    batch.scenes, lambda some: batch_of(some).write, batch.write
                )
                counts += WriteCounts.of(outcomes)
                if on_outcome:
                    for outcome in outcomes:
                        on_outcome(outcome)
                if on_written:
                    on_written(len(batch.scenes))
        return counts

    def waiting_for(self, dataset: str, paths: Iterable[str]) -> set[str]:
        """The dataset's images without pixels that these files may be. It upgrades an older store."""
        from sgplatform.store.identity import ids_without_pixels

        self._set_up()
        return ids_without_pixels(self._read, [(dataset, path) for path in paths])

    def attach_files(self, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Give images without pixels the stored files that they name. Yield a note where unclear."""
        from sgplatform.store.changes import attach_files

        for chunk in in_chunks(ids, _IMAGES_AN_EDIT):
            yield from self._in_halving_batches(chunk, lambda some: partial(attach_files, ids=some))

    def datasets(self) -> list[str]:
        return list(self.dataset_sizes())

    def dataset_sizes(self) -> dict[str, int]:
        """How many images each dataset lists, by name."""
        return dict(sorted(map(tuple, self._read("MATCH (d:Dataset:Sgp) RETURN d.name, d.count"))))

    def image_ids(self, dataset: str | None = None, split: str | None = None) -> list[str]:
        """In the order of the images' names."""
        return list(self.listed_ids(dataset, split))

    def listed_ids(self, dataset: str | None = None, split: str | None = None) -> DiskSet:
        """As `image_ids`, but not held in memory."""
        from sgplatform.store.record_reader import list_ids

        return retry_read(partial(list_ids, self._connection, *self._selection(dataset, split)))

    def images(self, ids: Iterable[str]) -> dict[str, StoredImage]:
        """Those of the ids that are stored, without their scenes."""
        from sgplatform.store.record_reader import read_images

        return {
            image_id: stored._replace(image=self._relocated(stored.image))
            for image_id, stored in read_images(self._read, ids).items()
        }

    def annotated_images(self, dataset: str) -> Iterator[tuple[str, str, str | None]]:
        """Id, name and split of each."""
        text = """MATCH (d:Sgp {key: $key}) MATCH (d)<-[m:IN_DATASET]-(i:Sgp) WHERE m.annotated
            RETURN i.id, m.name, m.split"""
        return map(tuple, self._connection.stream(text, {"key": node_key("Dataset", dataset)}))

    def scenes(
        self, dataset: str | None = None, split: str | None = None, ids: Iterable[str] | None = None
    ) -> Iterator[SceneGraph]:
        """Stream one scene for each image and dataset: that dataset's human labels, then the predictions."""
        selection = self._selection(dataset, split)
        ids = self.listed_ids(*selection) if ids is None else ids
        return (scene for record in self.records(ids) for scene in record.scenes(*selection))

    def records(self, ids: Iterable[str]) -> Iterator[ImageRecord]:
        """Of those ids that are stored, in that order."""
        from sgplatform.store.record_reader import read_records

        records = read_records(self._read, ids if isinstance(ids, DiskSet) else dict.fromkeys(ids))
        return map(self._with_uploads, records)

    def revision(self) -> revisions.Revision:
        """It changes with every write. An earlier format has no marks, so each opening counts as a change."""
        return revisions.current(self._read) if self._is_current() else revisions.Revision(self._opened, "")

    def image_revisions(self) -> list[str]:
        return revisions.of_images(self._read)

    def scene(self, image: str | Path, dataset: str | None = None) -> SceneGraph:
        """The scene of one image. Of its datasets, a corrected one or else the best labelled is taken."""
        return self.record(self.image_id(image, dataset)).best_labelled_scene(dataset)

    def record(self, image_id: str) -> ImageRecord:
        from sgplatform.store.record_reader import read_record

        return self._with_uploads(read_record(self._read, image_id))

    def change_record(self, image_id: str, change: Callable[[ImageRecord], ImageRecord]) -> ImageRecord:
        """Read, change and write one image with all that follows from it, while other writers wait."""
        from sgplatform.store.changes import edit_record

        return self._with_uploads(self._transaction(lambda run: edit_record(run, image_id, change)))

    def ids_at(self, paths: Iterable[str]) -> dict[str, str]:
        """The id of the image that was last seen at each path, for the paths that are known."""
        from sgplatform.store.record_reader import ids_at

        return ids_at(self._read, paths)

    def most_doubtful(self, count: int, dataset: str | None, split: str | None) -> list[dict[str, Any]]:
        """The start of the review queue."""
        from sgplatform.store import queue

        dataset, split = self._selection(dataset, split)
        if not queue.is_ready(self._read):
            return queue.first_of_scenes(self.scenes(dataset, split), count)
        return queue.first(self._read, count, [dataset] if dataset else self.datasets(), split)

    def image_id(self, image: str | Path, dataset: str | None = None) -> str:
        """The id of an image given as an id or the start of one, a name, or a file."""
        from sgplatform.store.lookup import image_id

        dataset, _ = self._selection(dataset, None)
        return image_id(self._read, str(image), dataset, indexed=self._is_current())

    def refuse_to_overwrite(self, output: str | Path) -> None:
        """Raise if the file is a stored picture, by its path or by its bytes."""
        from sgplatform.images.decoding import file_digest
        from sgplatform.images.matching import SUFFIXES

        path = Path(output)
        if path.is_file() and (
            self.ids_at([str(path.resolve())])
            or (path.suffix.lower() in SUFFIXES and self.images([file_digest(path)]))
        ):
            raise InputError(f"{output} is a stored picture, and the output would replace the image itself")

    def statistics(self, dataset: str, pairs: Iterable[tuple[str, str]] | None = None) -> Statistics:
        """Predicate counts and ABS statistics of the dataset's human labels outside its held-out splits."""
        from sgplatform.store import pair_statistics

        self._selection(dataset, None)
        if not self._is_current():
            from sgplatform.store.record_reader import read_records
            from sgplatform.store.upgrading import newly_held_out

            if normalise(dataset) in newly_held_out(self._read):
                records = read_records(self._read, self.listed_ids(dataset))
                return pair_statistics.of_records(records, normalise(dataset), pairs)
        return pair_statistics.read(self._read, normalise(dataset), pairs)

    def link_categories(self, embed: Callable[[list[str]], np.ndarray]) -> None:
        """Give the prior's new categories their `SIMILAR_TO` edges. `embed` is `sgplatform.embed_labels`.

        It is called outside any transaction, and only if there are new categories.
        """
        from sgplatform.store import category_links

        if names := category_links.without_vector(self._read):
            try:
                vectors = dict(zip(names, embed(names), strict=True))
            except ModelError as error:  # the scenes are stored, and the next call makes up for it
                logging.getLogger(__name__).warning("New categories have no SIMILAR_TO edges yet: %s", error)
            else:
                self._transaction(partial(category_links.add_vectors, vectors=vectors))

    def stats(self, dataset: str | None = None) -> list[dict[str, Any]]:
        """A row for each dataset and split. What both a person and a model have marked counts once."""
        dataset, _ = self._selection(dataset, None)
        rows = self.cypher(
            """MATCH (d:Dataset:Sgp) WHERE $dataset IS NULL OR d.name = $dataset
            MATCH (d)<-[m:IN_DATASET]-(i:Sgp)
            RETURN d.name AS dataset, m.split AS split, count(*) AS images, sum(m.objects) AS objects,
                sum(m.relations) AS relations, sum(m.attributes) AS attributes,
                sum(m.human_rows) AS human_rows, count(i.uri) AS with_file,
                count(i.predicted_by) AS with_predictions""",
            {"dataset": dataset},
        )
        # A dataset that is removed while this reads has no name.
        return sorted(
            (row for row in rows if row["dataset"]), key=lambda row: (row["dataset"], row["split"] or "")
        )

    def cypher(
        self,
        text: str,
        parameters: Mapping[str, Any] | None = None,
        *,
        write: bool = False,
        confined: bool = False,
        timeout: float | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Rows of a query, streamed. Unless `write` is set, the engine itself refuses to change anything.

        `confined` is for a stranger's query: no writing, files, URLs, procedures or administration.
        """
        connection = self._connection
        run = connection.confined if confined else connection.write_alone if write else connection.stream
        records = run(text, parameters or {}, timeout)
        if write and not confined:
            connection.transaction(revisions.start_generation)
        return ({name: plain(value) for name, value in record.items()} for record in records)

    def remove(
        self,
        images: Iterable[str | Path] | None = None,
        *,
        dataset: str | None = None,
        split: str | None = None,
        predictions_only: bool = False,
    ) -> int:
        """Remove images, a dataset or a split of one, and return how many images that changed.

        An image stays for as long as another dataset lists it. Of files, only the store's own uploads go.
        """
        if images is None and dataset is None:
            raise InputError("name the images or the dataset to remove")
        selection = self._selection(dataset, split)

        def without(record: ImageRecord) -> ImageRecord:
            chosen = record.chosen(*selection)
            if predictions_only:
                return replace(record, predictions=None) if chosen else record
            for entry in chosen:
                record = record.with_entry(entry, None)
            return record

        from sgplatform.store import uploads

        removed, folder = 0, self._folder_if_any()
        for changed in self._edit(images, *selection, without):
            removed += len(changed)
            if folder and (folder / uploads.FOLDER).is_dir():
                for image_id in {*changed} - {*self.images(changed)}:
                    uploads.delete(image_id, folder)
        return removed

    def set_split(
        self, split: str | None, images: Iterable[str | Path] | None = None, *, dataset: str
    ) -> int:
        """Move images, or a whole dataset, to a split. Return how many that changed."""
        name, split = self._selection(dataset, split)
        check_name(split or "")
        elsewhere: set[str] = set()

        def moved(record: ImageRecord) -> ImageRecord:
            for entry in record.chosen(name, None):
                elsewhere.update([record.id] if entry.split != split else [])
                record = record.with_entry(entry, replace(entry, split=split, split_from_file=False))
            return record

        count = 0
        for _ in self._edit(images, name, None, moved):
            count += len(elsewhere)
            elsewhere.clear()
        return count

    def check(self, *, repair: bool = False) -> list[dict[str, Any]]:
        """Compute all statistics, counts and keys again from the scenes, and list where the graph differs.

        Writers wait meanwhile, so that the comparison is of one state. Only `repair` commits.
        """
        from sgplatform.store.checking import Difference, check

        differences: list[Difference] = []

        def compare(run: Run) -> None:
            differences[:] = check(
                run, self._connection, repair=repair, earlier_format=not self._is_current()
            )
            if not repair:
                raise _RollBack  # taking the lock was a write

        if repair:
            self._set_up()
        with suppress(_RollBack):
            self._with_write_lock(compare)
        return [found._asdict() for found in differences]

    def _read(self, text: str, /, **parameters: Any) -> list[Any]:
        return self._connection.read(text, **parameters)

    def _is_current(self) -> bool:
        if not self._header.current:  # another command may have upgraded it since
            self._header = schema.read_header(self._connection)
        return self._header.current

    def _set_up(self) -> None:
        if not self._is_current():
            self._header = schema.create(self._connection)
        if not self._header.current:
            from sgplatform.store.upgrading import upgrade

            upgrade(self._connection, self._with_write_lock)
            self._header = schema.read_header(self._connection)

    def _transaction(self, work: Callable[[Run], T]) -> T:
        self._set_up()
        return self._with_write_lock(work)

    def _with_write_lock(self, work: Callable[[Run], T]) -> T:
        def locked(run: Run) -> T:
            schema.take_write_lock(run, self.location)
            return work(run)

        return self._connection.transaction(locked)

    def _folder_if_any(self) -> Path | None:
        """A Neo4j database has none before its first write."""
        from sgplatform.locations import data_dir

        if self.engine == "embedded":
            return Path(self.location)
        self._is_current()
        return data_dir() / self._header.id if self._header.id else None

    def _relocated(self, image: ImageInfo) -> ImageInfo:
        from sgplatform.store import uploads

        return uploads.relocated(image, self._folder_if_any) if image.paths else image

    def _with_uploads(self, record: ImageRecord) -> ImageRecord:
        image = self._relocated(record.image)
        return record if image is record.image else replace(record, image=image)

    def _selection(self, dataset: str | None, split: str | None) -> tuple[str | None, str | None]:
        """Dataset and split as they are stored. A misspelt dataset is an error, not an empty result."""
        if dataset is not None:
            dataset = normalise(dataset)
            if not self._read("MATCH (d:Sgp {key: $key}) RETURN 1", key=node_key("Dataset", dataset)):
                raise NotFoundError.dataset(dataset, self.datasets())
        return dataset, split and normalise_split(split)

    def _edit(
        self,
        images: Iterable[str | Path] | None,
        dataset: str | None,
        split: str | None,
        change: Callable[[ImageRecord], ImageRecord],
    ) -> Iterator[list[str]]:
        """Yield the ids of the images that each step has changed."""
        from sgplatform.store.changes import edit_records

        ids = (
            self.listed_ids(dataset, split)
            if images is None
            else [self.image_id(one, dataset) for one in images]
        )
        for chunk in in_chunks(ids, _IMAGES_AN_EDIT):
            yield self._in_halving_batches(chunk, lambda some: partial(edit_records, ids=some, edit=change))

    def _in_halving_batches(
        self,
        items: list[T],
        work_for: Callable[[list[T]], Callable[[Run], list[Result]]],
        ready: Callable[[Run], list[Result]] | None = None,
    ) -> list[Result]:
        """One transaction for all items, or else for each half, until the database's memory suffices."""
        try:
            return self._transaction(ready or work_for(items))
        except StoreMemoryError:
            if not (half := len(items) // 2):
                raise
        return self._in_halving_batches(items[:half], work_for) + self._in_halving_batches(
            items[half:], work_for
        )
