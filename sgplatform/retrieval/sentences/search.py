"""`search`: the scenes that a sentence describes, best first."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sgplatform.chunks import in_chunks
from sgplatform.retrieval.scene_index.syncing import current_index
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.search import MatchedObject, SentenceMatch, check_limits
from sgplatform.retrieval.sentences import explaining
from sgplatform.retrieval.sentences.candidates import Candidates, Texts
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.scoring import Scores
from sgplatform.retrieval.sentences.shortlist import shortlist
from sgplatform.scene.geometry import Ints

if TYPE_CHECKING:
    from sgplatform.store import Store

Images = str | Path | Iterable[str | Path] | None
SHORTLIST, _SHORTLIST_A_ROW = 700, 20
_BOXES_AT_ONCE, _ROWS_AT_ONCE = 30_000, 200


def search(
    store: "Store",
    text: str,
    *,
    dataset: str | None = None,
    split: str | None = None,
    limit: int | None = 20,
    images: Images = None,
) -> Iterator[SentenceMatch]:
    """Stream the scenes by how well they fit the text, then by image id. docs/search.md describes it.

    `images` are ids, names or files. Each of them is scored, however poorly it fits.
    """
    return SentenceSearch(store, text, dataset=dataset, split=split, images=images).matches(limit)


def explain_search(store: "Store", text: str, *, dataset: str | None = None, split: str | None = None) -> str:
    """How `search` understands the text, and what it compares each part with."""
    return SentenceSearch(store, text, dataset=dataset, split=split).explanation()


class SentenceSearch:
    def __init__(
        self, store: "Store", text: str, *, dataset: str | None, split: str | None, images: Images = None
    ) -> None:
        scope, self._keeps_all = Scope.of(dataset, split, None), images is not None
        images = [images] if isinstance(images, str | Path) else images
        ids = None if images is None else {store.image_id(image, scope.dataset) for image in images}
        self._index = current_index(store)
        self._groups = list(self._index.groups(self._index.views(scope, ids)))
        self.with_vectors = sum(len(group.views) for group in self._groups if group.model)
        self.without_vectors = sum(len(group.views) for group in self._groups if not group.model)
        self._query = Query(
            text, self._index.vocabulary, by_meaning=not self.with_vectors and bool(self._groups)
        )

    def explanation(self) -> str:
        return explaining.explanation(self._query, has_vectors=bool(self.with_vectors))

    def substitutions(self) -> list[str]:
        return explaining.substitutions(self._query)

    def _texts(self, group: int) -> Texts | None:
        model, views = self._groups[group]
        return self._query.texts(model, self._index.width(views)) if model else None

    def matches(self, limit: int | None, *, exhaustive: bool = False) -> Iterator[SentenceMatch]:
        check_limits(limit)
        ranked: list[tuple[float, bytes, int, int]] = []
        for group, (_, views) in enumerate(self._groups):
            texts = partial(self._texts, group)
            if limit and not exhaustive:
                views = shortlist(
                    self._query, self._index, views, texts, max(SHORTLIST, _SHORTLIST_A_ROW * limit)
                )
            for some in self._in_batches(views):
                scores = self._scores(group, some)
                kept = np.flatnonzero(scores.is_result | self._keeps_all)
                ids = self._index.ids_of(some[kept]).tolist()
                ranked += zip(
                    (-scores.scores[kept]).tolist(),
                    ids,
                    [group] * len(kept),
                    some[kept].tolist(),
                    strict=True,
                )
        once: dict[bytes, tuple[float, int, int]] = {}
        for negated_score, image, group, view in sorted(ranked):
            if len(once) == limit:
                break
            once.setdefault(image, (-negated_score, group, view))
        return (match for rows in in_chunks(once.values(), _ROWS_AT_ONCE) for match in self._described(rows))

    def _in_batches(self, views: Ints) -> list[Ints]:
        """Memory goes with the pairs of boxes, and an aerial mosaic has thousands of boxes."""
        boxes = self._index.sizes("object", views) + 1
        cost = np.cumsum(boxes * np.maximum(boxes / 30, 1)) // _BOXES_AT_ONCE
        return np.split(views, np.flatnonzero(np.diff(cost)) + 1)

    def _scores(self, group: int, views: Ints) -> Scores:
        return Scores(self._query, Candidates(self._index, views, self._texts(group)))

    def _described(self, rows: list[tuple[float, int, int]]) -> list[SentenceMatch]:
        found: dict[int, tuple[tuple[MatchedObject, ...], bool]] = {}
        for group in {group for _, group, _ in rows}:
            for views in self._in_batches(np.sort([view for _, its, view in rows if its == group])):
                scores = self._scores(group, views)
                found |= {
                    view: (scores.objects(n), bool(scores.fits[n])) for n, view in enumerate(views.tolist())
                }
        return [
            SentenceMatch(self._index.image_id(view), self._index.image_name(view), score, *found[view])
            for score, _, view in rows
        ]
