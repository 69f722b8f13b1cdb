"""An ingest's counts and failures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sgplatform.catalog import Run
from sgplatform.formats.report import Finding, ImportReport
from sgplatform.images.finding import Failure
from sgplatform.scene import SceneGraph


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
    """What was repaired or left out of the file of boxes, and labels that stayed apart from their file."""

    def counts(self) -> dict[str, Any]:
        numbers = {name: value for name, value in vars(self).items() if isinstance(value, int | float)}
        return numbers | {"failed": len(self.failures)}


@dataclass
class Tally:
    """Keeps the report, the catalog and the progress bar in step."""

    report: IngestReport
    run: Run
    advance: Callable[[int], None]

    def skip(self, files: int) -> None:
        self.report.skipped += files
        self.advance(files)

    def leave_without_boxes(self) -> None:
        self.report.without_boxes += 1
        self.advance(1)

    def note(self, notes: Iterable[tuple[str, str]]) -> None:
        for cause, detail in notes:
            ImportReport(findings=self.report.findings).add_finding("noted", cause, detail)

    def fail(self, failure: Failure) -> None:
        self.report.failures.append(failure)
        self.run.fail(str(failure.path), failure.cause)
        self.advance(1)

    def committed(self, scenes: Sequence[SceneGraph]) -> None:
        self.report.ingested += len(scenes)
        self.report.objects += sum(len(scene.objects) for scene in scenes)
        self.report.relations += sum(len(scene.relations) for scene in scenes)
        self.report.attributes += sum(len(scene.attributes) for scene in scenes)
