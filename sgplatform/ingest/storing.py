"""`sgp ingest` in Python: skips what is finished, and commits scenes while the next ones are predicted."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from sgplatform.errors import InputError
from sgplatform.formats import ImportReport
from sgplatform.formats.report import Finding
from sgplatform.images.finding import Failure, Found, Paths, find_images
from sgplatform.images.reading import file_digest, probe
from sgplatform.ingest.boxes import read_boxes
from sgplatform.ingest.pipeline import Pipeline
from sgplatform.ingest.profile import ProfileLike
from sgplatform.ingest.streams import in_threads
from sgplatform.models.relations.base import RelationModel
from sgplatform.names import DEFAULT_DATASET, normalise, normalise_split
from sgplatform.progress import progress_bar
from sgplatform.scene import Objects, SceneGraph
from sgplatform.store import Store

COMMIT_SECONDS = 3.0
"""About the most work that a killed run loses. Each transaction has a fixed cost, so scenes share one."""
_MOST_WAITING = 2000


@dataclass
class IngestReport:
    """A file is `ingested`, `skipped` as finished or a copy, `without_boxes`, or among the `failures`."""

    ingested: int = 0
    skipped: int = 0
    without_boxes: int = 0
    objects: int = 0
    relations: int = 0
    attributes: int = 0
    seconds: float = 0.0
    model: str = ""
    device: str = ""
    failures: list[Failure] = field(default_factory=list)
    ignored: dict[str, int] = field(default_factory=dict)
    """How many files of each other suffix the folders and globs held."""
    findings: list[Finding] = field(default_factory=list)
    """What was repaired or left out of the file of boxes."""

    def counts(self) -> dict[str, Any]:
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        return numbers | {"failed": len(self.failures)}


def ingest_images(
    store: Store,
    paths: Paths | Found,
    *,
    dataset: str = DEFAULT_DATASET,
    split: str | None = None,
    profile: ProfileLike | Pipeline = None,
    model: RelationModel | str | Path | None = None,
    boxes: str | Path | None = None,
    device: str | None = None,
    progress: bool = False,
) -> IngestReport:
    """Store a scene for each image in these files, folders and globs. A bad file does not stop the others.

    `boxes` is a COCO file that stands in for the detector. `profile` may be a loaded `Pipeline`.
    """
    start, found = time.perf_counter(), paths if isinstance(paths, Found) else find_images(paths)
    dataset, split = normalise(dataset), normalise_split(split) if split else None
    files = found.require_files()
    if isinstance(profile, Pipeline) and (model or device):
        raise InputError("a loaded pipeline has its own model and device")
    pipeline = (
        profile
        if isinstance(profile, Pipeline)
        else Pipeline(profile, model=model, device=device, store=store)
    )
    report = IngestReport(
        model=pipeline.model.version, device=str(pipeline.device), ignored=dict(found.ignored)
    )
    given = read_boxes(Path(boxes), files, ImportReport(findings=report.findings)) if boxes else None
    settings = {
        "dataset": dataset,
        "split": split,
        "boxes": boxes,
        "device": report.device,
        "files": len(files),
    }

    with store.catalog.run("ingest", settings | asdict(pipeline.profile), report.model) as run:

        def fail(failure: Failure) -> None:
            report.failures.append(failure)
            run.fail(failure.path, failure.cause)

        if given is None:
            run.results["predicted_by"] = pipeline.version()
        try:
            for failure in found.failures:
                fail(failure)
            ingest = _Ingest(store, pipeline, dataset, split, given, report, fail, progress)
            ingest.predict(ingest.unfinished(files))
        finally:
            report.seconds = round(time.perf_counter() - start, 2)
            run.results.update(report.counts())
    return report


@dataclass
class _Ingest:
    store: Store
    pipeline: Pipeline
    dataset: str
    split: str | None
    given: Mapping[str, Objects] | None
    report: IngestReport
    fail: Callable[[Failure], None]
    progress: bool

    def unfinished(self, files: list[Path]) -> dict[str, list[Path]]:
        """The files to predict, by content. Where stored ones now lie is written first.

        Otherwise, moving a photo and saving another in its place would remove the scene of the first.
        """
        by_content = self._by_content(files)
        stored, version = self.store.images(by_content), self.pipeline.version()
        listings, unfinished = [], {}
        for digest, copies in by_content.items():
            if known := stored.get(digest):
                listing = self._placed(SceneGraph(known.image), copies)
                listed = self.dataset in known.datasets and set(listing.image.paths) <= set(known.image.paths)
                if self.split or not listed:
                    listings.append(listing)
            if self.given is not None:
                if digest not in self.given:
                    self._leave_without_boxes(digest, copies)
                    continue
                version = self.pipeline.version(self.given[digest])
            if known and known.predicted_by == version:
                self.report.skipped += len(copies)
            else:
                unfinished[digest] = copies
        self.store.write_all(listings)
        return unfinished

    def predict(self, unfinished: dict[str, list[Path]]) -> None:
        copies_of = {copies[0]: copies for copies in unfinished.values()}
        with progress_bar(
            "Ingesting", len(copies_of), "images", show=self.progress and bool(copies_of)
        ) as advance:

            def fail(failure: Failure) -> None:
                for copy in copies_of[failure.path]:
                    self.fail(replace(failure, path=copy))
                advance(1)

            def scenes() -> Iterator[SceneGraph]:
                for scene in self.pipeline.scenes(copies_of, boxes=self.given, on_failure=fail):
                    copies = unfinished.get(scene.id) or [Path(scene.image.paths[0])]  # edited meanwhile
                    self.report.skipped += len(copies) - 1
                    advance(1)
                    yield self._placed(scene, copies)

            _commit_alongside(scenes(), self._commit)

    def _by_content(self, files: list[Path]) -> dict[str, list[Path]]:
        def digest(path: Path) -> str | Failure:
            try:
                return file_digest(path)
            except InputError as error:
                return Failure.of(path, error)

        by_content: dict[str, list[Path]] = {}
        digests = in_threads(digest, files, workers=min(os.cpu_count() or 1, 8), ahead=64)
        with progress_bar(
            "Checking", len(files), "files", show=self.progress and len(files) > 500
        ) as advance:
            for path, result in zip(files, digests, strict=True):
                if isinstance(result, Failure):
                    self.fail(result)
                else:
                    by_content.setdefault(result, []).append(path)
                advance(1)
        return by_content

    def _leave_without_boxes(self, digest: str, copies: list[Path]) -> None:
        """The file of boxes may cover only some images, so this one keeps any predictions that it has."""
        for path in copies:
            try:
                probe(path, digest)
                self.report.without_boxes += 1
            except InputError as error:
                self.fail(Failure.of(path, error))

    def _placed(self, scene: SceneGraph, copies: list[Path]) -> SceneGraph:
        image = replace(scene.image, name=copies[0].name, paths=tuple(str(path.resolve()) for path in copies))
        return replace(scene, image=image, dataset=self.dataset, split=self.split)

    def _commit(self, scenes: list[SceneGraph]) -> None:
        self.store.write_all(scenes)
        self.report.ingested += len(scenes)
        self.report.objects += sum(len(scene.objects) for scene in scenes)
        self.report.relations += sum(len(scene.relations) for scene in scenes)
        self.report.attributes += sum(len(scene.attributes) for scene in scenes)


def _commit_alongside(scenes: Iterable[SceneGraph], commit: Callable[[list[SceneGraph]], None]) -> None:
    """Commit in another thread as scenes arrive. Those that wait at an error or Ctrl-C are committed too."""
    waiting: list[SceneGraph] = []
    with ThreadPoolExecutor(1, thread_name_prefix="sgp-commit") as writer:
        writing: Future[None] = writer.submit(lambda: None)
        due = time.monotonic() + COMMIT_SECONDS
        try:
            for scene in scenes:
                waiting.append(scene)
                if len(waiting) >= _MOST_WAITING or (time.monotonic() >= due and writing.done()):
                    writing.result()
                    writing, waiting = writer.submit(commit, waiting), []
                    due = time.monotonic() + COMMIT_SECONDS
        finally:
            writing.result()
            commit(waiting)
