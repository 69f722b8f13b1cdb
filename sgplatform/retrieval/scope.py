"""A search's filters: dataset, split and source."""

from dataclasses import dataclass
from typing import Self

from sgplatform.errors import NotFoundError
from sgplatform.names import HUMAN, normalise, normalise_split
from sgplatform.retrieval.reader import Reader
from sgplatform.store.schema import node_key

PREDICTED = "predicted"
"""The `source` that stands for every model."""
_PATHS_TO_ROWS = ("()-[row:RELATES]->()", "(row)", "()-[row:HAS_ATTRIBUTE]->()")


@dataclass(frozen=True)
class Scope:
    dataset: str | None = None
    split: str | None = None
    source: str | None = None

    @classmethod
    def of(cls, dataset: str | None, split: str | None, source: str | None) -> Self:
        if source and normalise(source) in (HUMAN, PREDICTED):
            source = normalise(source)
        return cls(normalise(dataset) if dataset else None, normalise_split(split) if split else None, source)

    @property
    def sees_human(self) -> bool:
        return self.source in (None, HUMAN)

    @property
    def sees_predicted(self) -> bool:
        return self.source != HUMAN

    @property
    def version(self) -> str | None:
        """The source, if it is one model version."""
        return None if self.source in (HUMAN, PREDICTED) else self.source

    @property
    def parameters(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}

    @property
    def image_name(self) -> str:
        """Cypher for the name of `image`: that which the dataset has for it, if there is a dataset."""
        if not self.dataset:
            return "image.name"
        return "head([(image)-[listed:IN_DATASET]->(its) WHERE its.name = $dataset | listed.name])"

    def layer_conditions(self, node: str) -> list[str]:
        """Cypher that holds for the objects of the layers in view. Only human objects have a dataset."""
        if not self.sees_human:
            return [f"{node}.dataset IS NULL"]
        if self.source:
            return [f"{node}.dataset = $dataset" if self.dataset else f"{node}.dataset IS NOT NULL"]
        return [f"coalesce({node}.dataset, $dataset) = $dataset"] if self.dataset else []

    def version_conditions(self, row: str) -> list[str]:
        return [f"{row}.source = $source"] if self.version else []

    def membership_conditions(self) -> list[str]:
        """Cypher about `(image)-[member:IN_DATASET]->(dataset)`."""
        conditions = {"dataset.name = $dataset": self.dataset, "member.split = $split": self.split}
        return [condition for condition, wanted in conditions.items() if wanted]

    def check_source(self, reader: Reader) -> None:
        """A misspelt model version is an error, not an empty result."""
        if not self.version:
            return
        paths = [f"MATCH (:Image:Sgp)-[:CONTAINS]->{path}" for path in _PATHS_TO_ROWS]
        if not any(
            reader.rows(f"{path} WHERE row.source = $source RETURN 1 LIMIT 1", self.parameters)
            for path in paths
        ):
            stored = {
                one for path in paths for one in reader.value(f"{path} RETURN collect(DISTINCT row.source)")
            }
            raise NotFoundError(
                f"no source {self.source}; the store has: {', '.join(sorted(stored)) or 'none'}"
            )

    def few_images(self, reader: Reader) -> list[str] | None:
        """The images of the dataset and split, if they are so few that it pays to check them all."""
        if not (self.dataset or self.split):
            return None
        sizes = dict(
            reader.value("MATCH (dataset:Dataset:Sgp) RETURN collect([dataset.name, dataset.count])")
        )
        if self.dataset and self.dataset not in sizes:
            raise NotFoundError.dataset(self.dataset, sizes)
        # An index leads to images of every dataset, and fewer of them are in view the smaller the share is.
        most = min(sum(sizes.values()) // 50, 2000)
        if self.dataset and not self.split and sizes[self.dataset] > most:
            return None
        members = (
            "UNWIND $keys AS key MATCH (dataset:Sgp {key: key}) MATCH (dataset)<-[member:IN_DATASET]-(image)"
        )
        keys = [node_key("Dataset", name) for name in ([self.dataset] if self.dataset else sizes)]
        ids = reader.value(
            f"{members} WHERE {' AND '.join(self.membership_conditions())} "
            "WITH image LIMIT $most RETURN collect(image.id)",
            {**self.parameters, "keys": keys, "most": most + 1},
        )
        if not ids:
            splits = sorted(reader.value(f"{members} RETURN collect(DISTINCT member.split)", {"keys": keys}))
            raise NotFoundError(
                f"no images in the split {self.split}; the splits are: {', '.join(splits) or 'none'}"
            )
        return ids if len(ids) <= most else None
