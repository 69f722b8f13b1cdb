"""`Store`: the Python API of the graph.

Modules that need numpy or SQLAlchemy are imported where they are used, so that a search starts quickly.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from sgplatform.chunks import in_chunks
from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError, NotFoundError, StoreMemoryError
from sgplatform.names import normalise, normalise_split
from sgplatform.store import schema
from sgplatform.store.connection import Connection, Run, connect, despite_commits, plain
from sgplatform.store.schema import node_key

if TYPE_CHECKING:
    from sgplatform.catalog import Catalog
    from sgplatform.priors.statistics import Statistics
    from sgplatform.scene import SceneGraph
    from sgplatform.store.changes import WriteCounts
    from sgplatform.store.reading import StoredImage
    from sgplatform.store.record import ImageRecord

T = TypeVar("T")
Total = TypeVar("Total", int, "WriteCounts")
DEFAULT_LOCATION = "sgp-store"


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
        self._id, self._version = schema.read_header(connection)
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
        """Where the catalog and the trained models are."""
        from sgplatform.locations import data_dir

        folder = (
            Path(self.location) if self.engine == "embedded" else data_dir() / (self._id or self._set_up())
        )
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def catalog(self) -> Catalog:
        from sgplatform.catalog import Catalog

        return Catalog(self.folder, os.environ.get("SGP_CATALOG"))

    def write(self, scenes: Iterable[SceneGraph]) -> WriteCounts:
        """Store scenes and the statistics that follow from them, in one transaction.

        Human labels replace the dataset's earlier ones on that image, and predictions replace the image's
        earlier predictions. A scene with neither only lists the file in the dataset.
        """
        from sgplatform.store.changes import Batch

        return self._transaction(Batch(list(scenes)).write)

    def write_all(
        self, scenes: Iterable[SceneGraph], on_written: Callable[[int], None] | None = None
    ) -> WriteCounts:
        """Store any number of scenes in several transactions. `on_written` gets the size of each."""
        from sgplatform.store.changes import Batch, WriteCounts, in_transactions

        counts = WriteCounts()
        batches = (Batch(some).planned_ahead() for some in in_transactions(scenes))
        # The next batch is read and planned while the engine works on this one.
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches, None)
            while batch := coming.result():
                coming = reader.submit(next, batches, None)
                counts += self._in_parts(batch.scenes, lambda some: Batch(some).write, batch.write)
                if on_written:
                    on_written(len(batch.scenes))
        return counts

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
        from sgplatform.store.reading import list_ids

        return despite_commits(partial(list_ids, self._connection, *self._selection(dataset, split)))

    def images(self, ids: Iterable[str]) -> dict[str, StoredImage]:
        """Those of the ids that are stored, without their scenes."""
        from sgplatform.store.reading import read_images

        return read_images(self._read, ids)

    def scenes(
        self, dataset: str | None = None, split: str | None = None, ids: Iterable[str] | None = None
    ) -> Iterator[SceneGraph]:
        """Stream one scene for each image and dataset: that dataset's human labels, then the predictions."""
        from sgplatform.store.reading import read_records

        selection = self._selection(dataset, split)
        ids = self.listed_ids(*selection) if ids is None else ids
        records = read_records(self._read, ids if isinstance(ids, DiskSet) else dict.fromkeys(ids))
        return (scene for record in records for scene in record.scenes(*selection))

    def scene(self, image: str | Path, dataset: str | None = None) -> SceneGraph:
        """The scene of one image. Of its datasets, a corrected one or else the best labelled is taken."""
        return self.record(self.image_id(image, dataset)).fullest_scene(dataset)

    def record(self, image_id: str) -> ImageRecord:
        from sgplatform.store.reading import read_record

        return read_record(self._read, image_id)

    def change_record(self, image_id: str, change: Callable[[ImageRecord], ImageRecord]) -> ImageRecord:
        """Read, change and write one image with all that follows from it, while other writers wait."""
        from sgplatform.store.changes import edit_record

        return self._transaction(lambda run: edit_record(run, image_id, change))

    def ids_at(self, paths: Iterable[str]) -> dict[str, str]:
        """The id of the image that was last seen at each path, for the paths that are known."""
        from sgplatform.store.reading import ids_at

        return ids_at(self._read, paths)

    def most_doubtful(self, count: int, dataset: str | None, split: str | None) -> list[dict[str, Any]]:
        """The start of the review queue."""
        from sgplatform.store import queue

        dataset, split = self._selection(dataset, split)
        if not queue.is_ready(self._read):
            queue.build(self.listed_ids(), self._transaction)
        return queue.first(self._read, count, [dataset] if dataset else self.datasets(), split)

    def image_id(self, image: str | Path, dataset: str | None = None) -> str:
        """The id of an image given as an id or the start of one, a name, or a file."""
        from sgplatform.store.lookup import candidates

        dataset, _ = self._selection(dataset, None)
        found = candidates(self._read, str(image), dataset)
        if not found:
            raise NotFoundError(f"no image {image} in {f'dataset {dataset}' if dataset else 'the store'}")
        if len(found) > 1:
            raise InputError(
                f"{image} names {len(found)} images; give a dataset or an id: {', '.join(found[:5])}"
            )
        return found[0]

    def statistics(self, dataset: str, pairs: Iterable[tuple[str, str]] | None = None) -> Statistics:
        """Predicate counts and ABS statistics of the dataset's human labels outside `val` and `test`."""
        from sgplatform.store import pair_statistics

        self._selection(dataset, None)
        return pair_statistics.read(self._read, normalise(dataset), pairs)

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
        return sorted(rows, key=lambda row: (row["dataset"], row["split"] or ""))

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

        An image stays for as long as another dataset lists it. Files are never touched.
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

        return self._edit(images, *selection, without)

    def set_split(
        self, split: str | None, images: Iterable[str | Path] | None = None, *, dataset: str
    ) -> int:
        """Move images, or a whole dataset, to a split. Return how many that changed."""
        name, _ = self._selection(dataset, None)

        def moved(record: ImageRecord) -> ImageRecord:
            for entry in record.chosen(name, None):
                record = record.with_entry(entry, replace(entry, split=split))
            return record

        return self._edit(images, name, None, moved)

    def check(self, *, repair: bool = False) -> list[dict[str, Any]]:
        """Compute all statistics, counts and keys again from the scenes, and list where the graph differs.

        Writers wait meanwhile, so that the comparison is of one state.
        """
        from sgplatform.store.checking import check

        differences = self._transaction(lambda run: check(run, self._connection, repair=repair))
        return [found._asdict() for found in differences]

    def _read(self, text: str, /, **parameters: Any) -> list[Any]:
        return self._connection.read(text, **parameters)

    def _set_up(self) -> str:
        if not self._id or self._version < schema.FORMAT_VERSION:
            self._id, self._version = schema.create(self._connection), schema.FORMAT_VERSION
        return self._id

    def _transaction(self, work: Callable[[Run], T]) -> T:
        def in_turn(run: Run) -> T:
            schema.take_write_lock(run, self.location)
            return work(run)

        self._set_up()
        return self._connection.transaction(in_turn)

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
    ) -> int:
        from sgplatform.store.changes import edit_records

        ids = (
            self.listed_ids(dataset, split)
            if images is None
            else [self.image_id(one, dataset) for one in images]
        )
        return sum(
            self._in_parts(chunk, lambda some: partial(edit_records, ids=some, edit=change))
            for chunk in in_chunks(ids, 2000)
        )

    def _in_parts(
        self,
        items: list[T],
        work_for: Callable[[list[T]], Callable[[Run], Total]],
        ready: Callable[[Run], Total] | None = None,
    ) -> Total:
        """One transaction for all items, or else for each half, until the database's memory suffices."""
        try:
            return self._transaction(ready or work_for(items))
        except StoreMemoryError:
            if not (half := len(items) // 2):
                raise
        return self._in_parts(items[:half], work_for) + self._in_parts(items[half:], work_for)
