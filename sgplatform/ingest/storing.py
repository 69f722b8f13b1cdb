"""`sgp ingest` in Python: skips what is finished, and commits scenes while the next ones are predicted."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from sgplatform.formats.report import ImportReport
from sgplatform.images.finding import LISTED_AHEAD, Failure, Found, Paths, find_images
from sgplatform.images.paths import ImagePath, image_path
from sgplatform.ingest.choice import Choice
from sgplatform.ingest.planning import Planner, hash_files
from sgplatform.ingest.report import IngestReport, Tally
from sgplatform.names import DEFAULT_DATASET, check_name, normalise, normalise_split
from sgplatform.progress import progress_bar
from sgplatform.retry import OutageRetry
from sgplatform.scene import SceneGraph
from sgplatform.store import Store

if TYPE_CHECKING:
    from sgplatform.ingest.pipeline import Pipeline
    from sgplatform.ingest.profile import ProfileLike
    from sgplatform.models.detectors.loading import DetectorLike
    from sgplatform.models.relations.base import RelationModel

T = TypeVar("T")
Predict = Callable[..., Iterator[SceneGraph]]
COMMIT_SECONDS = 3.0
"""About the most work that a killed run loses. Each transaction has a fixed cost, so scenes share one."""
OUTAGE_SECONDS, CLUSTER_OUTAGE_SECONDS = 60, 600
"""How long a run waits for a database that has gone."""
_MOST_WAITING = 2000


def ingest_images(
    store: Store,
    paths: Paths | Found,
    *,
    dataset: str = DEFAULT_DATASET,
    split: str | None = None,
    profile: ProfileLike | Pipeline = None,
    detector: DetectorLike = None,
    classes: Sequence[str] = (),
    model: RelationModel | str | Path | None = None,
    boxes: str | Path | None = None,
    device: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> IngestReport:
    """Store a scene for each image in these files, folders, globs and URLs. A bad file stops no other.

    `boxes` is a COCO file that stands in for the detector. `profile` may be a loaded `Pipeline`.
    `workers` processes share each device. `ray` is the address of a Ray cluster to run the models on.
    """
    start, found = (
        time.perf_counter(),
        paths if isinstance(paths, Found) else find_images(paths, LISTED_AHEAD),
    )
    dataset, split = normalise(dataset), normalise_split(split) if split else None
    check_name(max(dataset, split or "", key=len))
    total = None if found.rest else len(found.require_files()) + len(found.failures)
    files: Iterable[ImagePath | Failure] = chain(found.failures, found.files, found.rest or ())
    report, given, cluster = IngestReport(), None, None
    choice = Choice(store, profile, detector, classes, model, "cpu" if ray else device)
    with ExitStack() as stack:
        if ray:
            from sgplatform.ingest.cluster import connect_cluster

            cluster = stack.enter_context(connect_cluster(ray, choice, device, workers or 1))
        report.model, settings = choice.description()
        report.device = cluster.description if cluster else settings["device"]
        if boxes:
            from sgplatform.ingest.boxes import read_boxes

            files = list(files)
            readable = [one for one in files if not isinstance(one, Failure)]
            given = read_boxes(Path(boxes), readable, ImportReport(findings=report.findings))
        settings |= {"dataset": dataset, "split": split, "boxes": boxes, "files": total, "ray": ray}
        run = stack.enter_context(store.catalog.run("ingest", settings, report.model))
        advance = stack.enter_context(progress_bar("Ingesting", total, "images", show=progress))
        tally = Tally(report, run, advance)
        retry = OutageRetry(CLUSTER_OUTAGE_SECONDS if ray else OUTAGE_SECONDS)
        planner = Planner(store, dataset, split, given, choice, tally, retry)
        try:
            hashed = (cluster.hash_files if cluster else hash_files)(_good(files, tally))
            for unfinished in (planner.unfinished(_good(hashed, tally)), planner.put_off()):
                if first := next(unfinished, None):
                    if cluster:
                        predict: Predict = cluster.scenes
                    else:
                        left = total - report.skipped - report.ingested if total else LISTED_AHEAD
                        processes = workers or choice.pipeline.workers_for(left)
                        predict = partial(choice.pipeline.scenes, workers=processes)
                    _predict(predict, chain([first], unfinished), planner)
            planner.attach_annotations()
        finally:
            report.seconds, report.ignored = round(time.perf_counter() - start, 2), dict(found.ignored)
            run.results.update(report.counts() | ({} if boxes else {"predicted_by": choice.version()}))
    return report


def _good(results: Iterable[T | Failure], tally: Tally) -> Iterator[T]:
    for result in results:
        if isinstance(result, Failure):
            tally.fail(result)
        else:
            yield result


def _predict(predict: Predict, files: Iterable[ImagePath], planner: Planner) -> None:
    def scenes() -> Iterator[SceneGraph]:
        for scene in predict(files, boxes=planner.given, on_failure=planner.failed):
            # A file that was edited meanwhile has another id.
            copies = planner.under_way.get(scene.id) or [image_path(scene.image.paths[0])]
            planner.tally.skip(len(copies) - 1)
            planner.tally.advance(1)
            yield planner.placed(scene, copies)

    def commit(some: list[SceneGraph]) -> None:
        planner.write(some)
        planner.committed(some)

    _commit_alongside(scenes(), commit, planner.retry)


def _commit_alongside(
    scenes: Iterable[SceneGraph], commit: Callable[[list[SceneGraph]], None], retry: OutageRetry
) -> None:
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
        except KeyboardInterrupt:
            retry.seconds = 0
            raise
        finally:
            writing.result()
            commit(waiting)
