"""What an import brought in, and what it repaired or left out."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from sgplatform.scene import SceneGraph

Action = Literal["left out", "repaired", "noted"]
RECORDS_KEPT = 1000
"""For each cause. The count goes on past it."""
_LONGEST_RECORD = 1000


@dataclass
class Finding:
    """Every case of one cause. Each of `records` names a file and a place in it."""

    action: Action
    cause: str
    count: int = 0
    records: list[str] = field(default_factory=list)


@dataclass
class ImportReport:
    """`relation_rows` counts a row annotated twice as two, and `relations` as one.

    `added`, `changed` and `unchanged` count scenes in the store, and are None in a dry run. So is
    `replaced_labels`: the stored human objects, relations and attributes that the file changed or dropped.
    """

    scenes: int = 0
    with_pixels: int = 0
    objects: int = 0
    relations: int = 0
    relation_rows: int = 0
    attributes: int = 0
    added: int | None = None
    changed: int | None = None
    unchanged: int | None = None
    replaced_labels: int | None = None
    seconds: float = 0.0
    datasets: Counter[str] = field(default_factory=Counter)
    splits: Counter[str] = field(default_factory=Counter)
    sources: set[str] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def left_out(self) -> int:
        """How many scenes and rows could not be used."""
        return sum(finding.count for finding in self.findings if finding.action == "left out")

    def add_scene(self, scene: SceneGraph) -> None:
        self.scenes += 1
        self.with_pixels += scene.image.digest is not None
        self.objects += len(scene.objects)
        self.relations += len(scene.relations)
        self.relation_rows += sum(scene.relations.counts.tolist())
        self.attributes += len(scene.attributes)
        self.datasets[scene.dataset] += 1
        self.splits[scene.split or "none"] += 1
        self.sources.update(scene.objects.sources, scene.relations.sources, scene.attributes.sources)

    def add_finding(self, action: Action, cause: str, record: str) -> None:
        finding = next((known for known in self.findings if known.cause == cause), None)
        if finding is None:
            self.findings.append(finding := Finding(action, cause))
        finding.count += 1
        if len(finding.records) < RECORDS_KEPT:
            finding.records.append(
                record if len(record) <= _LONGEST_RECORD else f"{record[:_LONGEST_RECORD]}…"
            )

    def counts(self) -> dict[str, int | None]:
        read = ("scenes", "with_pixels", "objects", "relations", "relation_rows", "attributes", "left_out")
        return {
            name: getattr(self, name) for name in (*read, "added", "changed", "unchanged", "replaced_labels")
        }

    def as_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return vars(self) | {
            "sources": sorted(self.sources),
            "left_out": self.left_out,
            "findings": [asdict(finding) for finding in self.findings],
        }
