"""Annotation files into a store."""

import time
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgplatform.disk_set import DiskSet
from sgplatform.errors import InputError
from sgplatform.formats.label_map import LabelMap
from sgplatform.formats.readers import LabelMapLike, read_scenes
from sgplatform.formats.report import ImportReport
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph
from sgplatform.text.embeddings import embed_labels

if TYPE_CHECKING:
    from sgplatform.catalog import Run
    from sgplatform.store import Store
    from sgplatform.store.write_plan import Outcome

_FAILURES_RECORDED = 100
"""For each cause; each is a commit in the catalog."""


def import_dataset(
    store: "Store | None",
    format: str,
    path: str | Path,
    *,
    dataset: str | None = None,
    split: str | None = None,
    images: str | Path | None = None,
    source: str | None = None,
    label_map: LabelMapLike | None = None,
    dry_run: bool = False,
    progress: bool = False,
) -> ImportReport:
    """Stream a file into the store, record the run, and say what came in and what did not.

    The options are those of `read_scenes`. Only `jsonl` may go without `dataset`, since its lines can name
    their own. A dry run needs no store.
    """
    if dataset is None and format != "jsonl":
        raise InputError(f"name the dataset to import {path} into")
    started, report = time.perf_counter(), ImportReport()
    scenes = read_scenes(
        format,
        path,
        dataset=dataset,
        split=split,
        images=images,
        source=source,
        label_map=label_map,
        report=report,
    )
    if (first := next(scenes, None)) is None:
        raise InputError(f"{path}: holds no scenes")
    scenes = chain([first], scenes)
    with progress_bar("Reading" if dry_run else "Importing", None, "scenes", show=progress) as advance:
        if dry_run:
            for _ in scenes:
                advance(1)
        elif store is None:
            raise InputError("an import needs a store, unless it is a dry run")
        else:
            settings: dict[str, Any] = {"format": format, "path": Path(path).absolute(), "dataset": dataset}
            settings |= {"split": split, "images": images, "source": source}
            settings["label_map"] = label_map.renames if isinstance(label_map, LabelMap) else label_map
            with store.catalog.run("import", settings) as run:
                _store_all(store, scenes, report, advance, keep_splits=split is None)
                store.link_categories(embed_labels)
                _record(run, report)
    report.seconds = time.perf_counter() - started
    return report


def _store_all(
    store: "Store",
    scenes: Iterable[SceneGraph],
    report: ImportReport,
    advance: Callable[[int], None],
    *,
    keep_splits: bool,
) -> None:
    from sgplatform.store.write_plan import WriteOptions

    written, relabelled = DiskSet(), set[tuple[str, str | None]]()
    report.replaced_labels = stored = 0

    def on_outcome(outcome: "Outcome") -> None:
        nonlocal stored
        stored += 1
        written.add(f"{outcome.dataset}\t{outcome.image}")
        if outcome.relabelled:
            relabelled.add((outcome.dataset, outcome.split))
            report.replaced_labels = (report.replaced_labels or 0) + outcome.replaced_labels
        for cause, detail in outcome.notes:
            report.add_finding("noted", cause, detail)

    try:
        counts = store.write_all(scenes, advance, options=WriteOptions(keep_splits), on_outcome=on_outcome)
    except InputError as error:
        if not stored:
            raise
        hint = f"the first {stored:,} scenes are stored, and importing again is safe"
        raise InputError(f"{error} ({hint})") from error
    report.added, report.changed, report.unchanged = counts.added, counts.changed, counts.unchanged
    _note_unlisted(store, report, relabelled, written)


def _note_unlisted(
    store: "Store", report: ImportReport, relabelled: set[tuple[str, str | None]], written: DiskSet
) -> None:
    """Only in the splits that the file labelled before, or a dataset's other files would all be named."""
    for dataset in sorted({dataset for dataset, _ in relabelled}):
        for image_id, name, split in store.annotated_images(dataset):
            if (dataset, split) in relabelled and f"{dataset}\t{image_id}" not in written:
                cause = "labelled image that the file does not list; kept, and `sgp remove` removes it"
                report.add_finding("noted", cause, f"{name} ({image_id[:12]})")


def _record(run: "Run", report: ImportReport) -> None:
    run.results |= report.counts() | {"findings": {one.cause: one.count for one in report.findings}}
    for finding in report.findings:
        if finding.action == "left out":
            for record in finding.records[:_FAILURES_RECORDED]:
                run.fail(report.files[0], f"{finding.cause}: {record}")
