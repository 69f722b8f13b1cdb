"""A stored dataset as a torch `Dataset`."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

from torch.utils.data import Dataset

from sgplatform.chunks import in_chunks
from sgplatform.errors import NotFoundError
from sgplatform.formats.exporting import in_layer
from sgplatform.formats.label_index import LabelIndex
from sgplatform.names import normalise, normalise_split
from sgplatform.scene import SceneGraph
from sgplatform.store import Store, open_store

_SCENES_A_READ = 500
_ENTRIES = """
    MATCH (d:Dataset:Sgp {name: $dataset}) MATCH (d)<-[m:IN_DATASET]-(i:Sgp)
    WHERE $split IS NULL OR m.split = $split RETURN m.name AS name, i.id AS image"""


class SceneDataset(Dataset[Any]):
    """Holds only names and ids, and reads scenes from the graph as they are asked for, a batch in one query.

    Items are `SceneGraph`s (batch them with `collate_fn=list`), or whatever `transform` makes of them. Each
    `DataLoader` worker opens a connection of its own. Keep `store` open for as long as this is in use.
    """

    def __init__(
        self,
        store: Store,
        dataset: str,
        split: str | None = None,
        *,
        layer: str = "best",
        transform: Callable[[SceneGraph], Any] | None = None,
    ) -> None:
        self.dataset, self.layer, self.transform = normalise(dataset), layer, transform
        self._location = store.location
        self._stores = {os.getpid(): store}
        rows = store.cypher(_ENTRIES, {"dataset": self.dataset, "split": split and normalise_split(split)})
        self._entries = sorted((row["name"], row["image"]) for row in rows)
        if not self._entries:
            raise NotFoundError(f"no images in dataset {dataset}" + (f", split {split}" if split else ""))

    @cached_property
    def vocabulary(self) -> LabelIndex:
        """Of the whole dataset's human labels, so that it is the same for every split."""
        return LabelIndex.of_store(self._store(), self.dataset)

    def as_pyg(self) -> Self:
        """The same scenes as PyG `Data`, numbered by `vocabulary`, in place of any other transform."""
        from sgplatform.pyg import to_pyg  # importing torch-geometric takes seconds

        converted = copy.copy(self)
        converted._stores, converted.transform = self._stores, partial(to_pyg, vocabulary=self.vocabulary)
        return converted

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        wanted = [self._entries[index] for index in indices]
        stored = self._store().scenes(self.dataset, ids=[image for _, image in wanted])
        found = {(scene.image.name, scene.id): in_layer(scene, self.layer) for scene in stored}
        if gone := [name for name, image in wanted if (name, image) not in found]:
            raise NotFoundError(f"{gone[0]} has left dataset {self.dataset} since the SceneDataset was made")
        return [self.transform(found[entry]) if self.transform else found[entry] for entry in wanted]

    def __iter__(self) -> Iterator[Any]:
        for indices in in_chunks(range(len(self)), _SCENES_A_READ):
            yield from self.__getitems__(indices)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stores": {}}

    def _store(self) -> Store:
        """A forked worker must neither use nor close its parent's sockets."""
        if os.getpid() not in self._stores:
            self._stores[os.getpid()] = open_store(self._location, create=False)
        return self._stores[os.getpid()]
