"""Reads the index. `encoding` says what its rows are, and `syncing` keeps it up to date."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import orjson

from sgplatform.errors import NotFoundError
from sgplatform.retrieval.scene_index.packing import dot_bytes, region_cosines
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.search import MatchedObject
from sgplatform.retrieval.stored_names import ROLES, StoredNames
from sgplatform.scene.geometry import Ints, Mask
from sgplatform.scene.graph import ID_LENGTH
from sgplatform.store.revisions import MARK_LENGTH
from sgplatform.vector_cache import Vectors

NONE, SURE, REJECTED = -1, 1.0, -1.0
"""No name or row; the score of a human label, and of nothing else; the score of a rejection."""
NAME_KINDS = (*ROLES, "dataset", "split", "model")
TABLES = {
    "object": "object.view",
    "relation": "relation.name",
    "attribute": "attribute.name",
    "details": "details",
}
"""Those in which a view has a run of rows, each with one of its columns."""
DTYPES = {
    "view.image": f"S{ID_LENGTH + MARK_LENGTH}",
    "view.is_default": "?",
    "details": "u1",
    **{f"view.{table}_end": "i8" for table in TABLES},
    **dict.fromkeys(("view.dataset", "view.split", "view.model", "view.picture", "superseded"), "i4"),
    **{f"object.{name}": "i4" for name in ("view", "label", "region", "row")},
    **dict.fromkeys(("relation.name", "relation.subject", "relation.object"), "i4"),
    **dict.fromkeys(("attribute.name", "attribute.owner"), "i4"),
    **dict.fromkeys(("view.size", "object.score", "object.box", "relation.score", "attribute.score"), "f4"),
    "object.side": "f2",  # the root of its share of the picture
    "object.origin": "u2",
}


def vector_columns(model: int) -> tuple[str, ...]:
    """Each model's vectors have a width of their own."""
    return tuple(f"{name}.{model}" for name in ("pictures", "picture_scales", "regions", "region_scales"))


class Group(NamedTuple):
    """Views whose vectors can be compared. `model` is None for those without any."""

    model: str | None
    views: Ints


class SceneIndex:
    def __init__(self, columns: dict[str, np.ndarray], names: dict[str, list[str]]) -> None:
        self._columns, self.names = columns, names

    def __getitem__(self, column: str) -> np.ndarray:
        return self._columns[column] if column in self._columns else np.empty(0, DTYPES[column])

    @cached_property
    def current(self) -> Mask:
        """The views that no later write has replaced or removed."""
        mask = np.ones(len(self["view.image"]), bool)
        mask[self["superseded"]] = False
        return mask

    @cached_property
    def vocabulary(self) -> StoredNames:
        """The names that a current view uses."""
        used = {}
        for role, table in zip(ROLES, TABLES, strict=False):
            numbers = self["object.label" if table == "object" else f"{table}.name"]
            if not self.current.all():
                numbers = numbers[np.repeat(self.current, np.diff(self[f"view.{table}_end"], prepend=0))]
            used[role] = [self.names[role][n] for n in np.flatnonzero(np.bincount(numbers))]
        return StoredNames(used)

    @cached_property
    def _numbers(self) -> dict[str, dict[str, int]]:
        return {kind: {name: n for n, name in enumerate(its)} for kind, its in self.names.items()}

    def mask_of(self, kind: str, names: Collection[str]) -> Mask:
        """To be indexed by a column of such names. The last place serves `NONE`."""
        numbers = self._numbers[kind]
        mask = np.zeros(len(numbers) + 1, bool)
        mask[[numbers[name] for name in names if name in numbers]] = True
        return mask

    def ids_of(self, views: Ints) -> np.ndarray:
        return self["view.image"][views].astype(f"S{ID_LENGTH}")

    def image_id(self, view: int) -> str:
        return self["view.image"][view][:ID_LENGTH].decode()

    def views(self, scope: Scope, images: Collection[str] | None = None) -> Ints:
        """One for each image in the scope, as far as no two of its datasets are."""
        chosen = self.current
        if scope.dataset:
            chosen = self._among(chosen, "dataset", scope.dataset)
        if scope.split:
            chosen = self._among(chosen, "split", scope.split)
        if not (scope.dataset or scope.split):
            chosen = chosen & self["view.is_default"]
        views = np.flatnonzero(chosen)
        return views if images is None else views[np.isin(self.ids_of(views), np.array(list(images), "S"))]

    def _among(self, views: Mask, kind: str, name: str) -> Mask:
        numbers = self[f"view.{kind}"]
        if (chosen := views & self.mask_of(kind, [name])[numbers]).any():
            return chosen
        known = sorted(self.names[kind][n] for n in np.unique(numbers[views]) if n != NONE)
        if kind == "dataset":
            raise NotFoundError.dataset(name, known)
        raise NotFoundError(f"no images in the split {name}; the splits are: {', '.join(known) or 'none'}")

    def groups(self, views: Ints) -> Iterator[Group]:
        models = self["view.model"][views]
        for number, name in enumerate([None, *self.names["model"]], NONE):
            if len(its := views[models == number]):
                yield Group(name and name.partition(" ")[2], its)

    def rows(self, table: str, views: Ints) -> tuple[Ints, Ints]:
        """The rows of these views in one of `TABLES`, and each one's place in `views`."""
        sizes = self.sizes(table, views)
        return runs(self[f"view.{table}_end"][views] - sizes, sizes)

    def sizes(self, table: str, views: Ints) -> Ints:
        ends = self[f"view.{table}_end"]
        return ends[views] - np.where(views > 0, ends[views - 1], 0)

    def width(self, views: Ints) -> int:
        """Of a group's vectors."""
        return self._vectors(views)[0].shape[1]

    def picture_cosines(self, views: Ints, vectors: Vectors) -> Vectors:
        """(views, T), for views of one group and unit vectors (T, D)."""
        pictures, scales, *_ = self._vectors(views)
        rows = self["view.picture"][views]
        if len(rows) > len(pictures) / 2:  # reading all in order is quicker than picking
            return dot_bytes(pictures, vectors)[rows] * scales[rows, None]
        return dot_bytes(pictures[rows], vectors) * scales[rows, None]

    def region_cosines(self, views: Ints, regions: Ints, of_picture: Vectors, vectors: Vectors) -> Vectors:
        if not len(regions):
            return of_picture
        *_, codes, factors = self._vectors(views)
        return region_cosines(codes[regions], factors[regions], of_picture, vectors)

    def _vectors(self, views: Ints) -> list[np.ndarray]:
        return [self._columns.get(name, np.empty(0)) for name in vector_columns(self["view.model"][views[0]])]

    def _details(self, view: int) -> list:
        ends = self["view.details_end"]
        return orjson.loads(self["details"][ends[view - 1] if view else 0 : ends[view]].tobytes())

    def image_name(self, view: int) -> str:
        return self._details(view)[0]

    def matched_object(self, row: int, variable: str) -> MatchedObject:
        layer, source = self._details(self["object.view"][row])[1 + self["object.origin"][row]]
        # By way of text, 0.9 comes back from single precision as it was.
        score, x1, y1, x2, y2 = (
            float(str(one)) for one in (self["object.score"][row], *self["object.box"][row])
        )
        label = self.names["object"][self["object.label"][row]]
        return MatchedObject(
            variable, f"{layer}-{self['object.row'][row]}", label, score, (x1, y1, x2, y2), source
        )


def runs(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The numbers of all these runs in a row, and which run each is of."""
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (starts - (np.cumsum(lengths) - lengths))[owners], owners
