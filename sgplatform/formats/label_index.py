"""Class indices of labels, predicates and attributes, for formats and tensors that hold no text."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from sgplatform.names import HUMAN, normalise
from sgplatform.scene import SceneGraph

if TYPE_CHECKING:
    from sgplatform.store import Store

_HUMAN_OBJECTS = """
    MATCH (d:Dataset:Sgp) WHERE $dataset IS NULL OR d.name = $dataset
    MATCH (d)<-[:IN_DATASET]-(i:Sgp) MATCH (i)-[:CONTAINS]->(o:Sgp) WHERE o.dataset = d.name"""
_NAMES_OF = (
    "RETURN DISTINCT o.label AS name",
    "MATCH (o)-[r:RELATES]->() WHERE r.source = $human RETURN DISTINCT r.predicate AS name",
    "MATCH (o)-[:HAS_ATTRIBUTE]->(a) RETURN DISTINCT a.name AS name",
)


@dataclass
class LabelIndex:
    """Each table numbers its names from 0, in order."""

    labels: dict[str, int] = field(default_factory=dict)
    predicates: dict[str, int] = field(default_factory=dict)
    attributes: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_store(cls, store: "Store", dataset: str | None = None) -> Self:
        """The names in human labels, sorted. All splits count, so that their numbers agree."""
        parameters = {"human": HUMAN, "dataset": dataset and normalise(dataset)}
        tables = (
            sorted(row["name"] for row in store.cypher(f"{_HUMAN_OBJECTS} {end}", parameters))
            for end in _NAMES_OF
        )
        return cls(*({name: number for number, name in enumerate(names)} for names in tables))

    def include(self, scene: SceneGraph) -> None:
        """Number the scene's new names after the known ones."""
        for table, names in (
            (self.labels, scene.objects.labels),
            (self.predicates, scene.relations.predicates),
            (self.attributes, scene.attributes.names),
        ):
            for name in names:
                table.setdefault(name, len(table))
