"""The images that could match a pattern, best first, read from the cells of its rarest need."""

import heapq
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.terms import Need, names_of
from sgplatform.store import search_keys as keys
from sgplatform.store.search_keys import POSITIONS, SCORED, SHARDS

Rank = tuple[float, str]
"""Minus the score, then the image id: results come in this order."""
LAST: Rank = (1.0, "")

_ROWS_A_TERM = 60
"""Looking a term's cells up costs about as much as reading this many rows."""
_LOOKUPS_A_ROW = 3
_GROWTH = 3
_MOST_ROWS_A_READ = 50_000
_MOST_CELLS_A_PROBE, _MOST_ROWS_A_PROBE, _FEW_BANDS = 1024, 4000, 20
_MOST_TOKENS_IN_CYPHER = 4
_FACT = re.compile("(..)(.)")
"""In a context, a token and the mark of its score."""


class _Index(NamedTuple):
    match: str
    cell: str
    whole: str | None
    """The property that finds all of a term's rows in one lookup."""


_INDEXES = {
    "triple": _Index("()-[row:RELATES]->()", "cell", "triple"),
    "predicate": _Index("()-[row:RELATES]->()", "predicate_cell", None),
    "attribute": _Index("()-[row:HAS_ATTRIBUTE]->()", "cell", "described"),
    "object": _Index("(row:Object)", "cell", "label"),
}


def _best_rank_at(position: int) -> Rank:
    if position == POSITIONS:
        return LAST
    return -keys.highest_score(position), keys.SHARD_STARTS[position] if position < SHARDS else ""


class Candidates:
    """A heap of images, each under the best rank that it could reach."""

    def __init__(self, images: Iterable[str] = ()) -> None:
        self.heap: list[Rank] = sorted((-1.0, image) for image in set(images))

    @property
    def frontier(self) -> Rank:
        """No image that has not been on the heap ranks before this."""
        return LAST

    def read_more(self, wanted: int, enough: Rank) -> None:
        """Move the frontier, by about `wanted` images at first, and no further than just past `enough`."""


class IndexedCandidates(Candidates):
    def __init__(self, needs: Sequence[Need], scope: Scope, reader: Reader) -> None:
        super().__init__()
        self._reader = reader
        lead = min(needs, key=lambda need: sum(need.counts.values()) + _ROWS_A_TERM * len(need.counts))
        self._unread = dict(lead.counts)
        self._index, self._all_rows = _INDEXES[lead.kind], lead.all_rows
        self._needs = [need for need in needs if need.in_context]
        self._filters = [
            sorted(need.tokens)
            for need in sorted(self._needs, key=lambda need: sum(need.counts.values()))
            if need is not lead and len(need.tokens) <= _MOST_TOKENS_IN_CYPHER
        ][:3]
        self._scores = {
            mark: score
            for mark, score in keys.CONTEXT_SCORES.items()
            if (scope.sees_human if mark == keys.HUMAN_MARK else scope.sees_predicted)
        }
        self._seen: dict[str, Rank] = {}
        self._position, self._rows_a_read, self._lookups = 0, 0, 0
        self._skip_empty_blocks()

    @property
    def frontier(self) -> Rank:
        return _best_rank_at(self._position)

    def _skip_empty_blocks(self) -> None:
        blocks = {block for _, block in self._unread}
        if self._position < SHARDS and blocks <= {SCORED}:
            self._position = SHARDS
        if self._position >= SHARDS and SCORED not in blocks:
            self._position = POSITIONS

    def read_more(self, wanted: int, enough: Rank) -> None:
        start, scored = self._position, self._position >= SHARDS
        earlier = 0 if start == SHARDS else self._rows_a_read
        first_rows = 3 * wanted * (1 + len(self._filters))
        rows = min(max(earlier, first_rows), _MOST_ROWS_A_READ)
        counts = [count for (_, block), count in self._unread.items() if (block == SCORED) == scored]
        probing = scored and rows == first_rows and sum(counts) > 2 * rows
        if not scored:
            step = max(SHARDS * rows // sum(counts), 1)
        elif rows == first_rows:
            # ArcadeDB looks up all cells before it heeds a limit, so even a probe must not span too much.
            step = min(_MOST_CELLS_A_PROBE // len(counts), keys.BANDS * _MOST_ROWS_A_PROBE // sum(counts))
            step = max(step, _FEW_BANDS)
        else:
            step = min(2 * rows // first_rows, max(_FEW_BANDS, keys.BANDS * first_rows // sum(counts)))
        end = min(start + max(step, 1), POSITIONS if scored else SHARDS)
        end = bisect_right(range(end), enough, start + 1, key=_best_rank_at)
        found, end = self._probe(start, end, rows) if probing else (rows, end)
        self._rows_a_read = rows * _GROWTH if found == rows else rows
        self._lookups += end - start
        self._read_rare_terms_whole()
        if found:
            self._read(self._index.cell, self._cells(start, end))
        self._position = end
        self._skip_empty_blocks()

    def _cells(self, start: int, end: int) -> list[str]:
        """In the order of their positions."""
        prefixes = [keys.cell_prefix(*one) for one in self._unread if (one[1] == SCORED) == (start >= SHARDS)]
        return [prefix + suffix for suffix in keys.CELL_SUFFIXES[start:end] for prefix in prefixes]

    def _probe(self, start: int, end: int, rows: int) -> tuple[int, int]:
        """Up to `rows`, how many the bands hold, and by which position. Unlike shards, they are uneven.

        It relies on the engine reading cells in the order given, but only for speed.
        """
        found, last = self._reader.value(
            f"MATCH {self._index.match} WHERE row.{self._index.cell} IN $values WITH row LIMIT $rows "
            f"RETURN [count(row), max(right(row.{self._index.cell}, 3))]",
            {"values": self._cells(start, end), "rows": rows},
        )
        return found, keys.position_of(last) + 1 if found == rows else end

    def _read_rare_terms_whole(self) -> None:
        if self._index.whole:
            names = {names_of(term) for term, _ in self._unread}
            rare = {one for one in names if self._all_rows[one] * _LOOKUPS_A_ROW <= self._lookups}
            self._read(self._index.whole, sorted(map("\t".join, rare)))
            self._unread = {one: n for one, n in self._unread.items() if names_of(one[0]) not in rare}

    def _read(self, property: str, values: list[str]) -> None:
        if not values:
            return
        tokens = {
            f"token{n}_{m}": token for n, some in enumerate(self._filters) for m, token in enumerate(some)
        }
        holds = " AND ".join(
            f"({' OR '.join(f'row.context CONTAINS $token{n}_{m}' for m in range(len(some)))})"
            for n, some in enumerate(self._filters)
        )
        rows = self._reader.value(
            f"MATCH {self._index.match} WHERE row.{property} IN $values "
            + (f"WITH row WHERE {holds} OR row.context IS NULL " if holds else "")
            + f"RETURN collect(row.{self._index.cell} + ' ' + coalesce(row.context, '') + ' ' + row.image)",
            {"values": values, **tokens},
        )
        bounds: dict[str, float | None] = {}
        for row in rows:
            cell, context, image = row.split(" ", 2)
            if image not in bounds:
                bounds[image] = self._bound(context) if context else 1.0
            if (bound := bounds[image]) is not None:
                rank = -min(bound, keys.highest_score(keys.position_of(cell))), image
                if rank < self._seen.get(image, LAST):
                    self._seen[image] = rank
                    heapq.heappush(self.heap, rank)

    def _bound(self, context: str) -> float | None:
        """The most that an image with this context can score, or None if it cannot match."""
        facts = _FACT.findall(context)
        bound = 1.0
        for need in self._needs:
            tokens, scores = need.tokens, self._scores
            found = [scores[mark] for token, mark in facts if token in tokens and mark in scores]
            if len(found) < need.times:
                return None
            bound *= max(found) if need.times == 1 else prod(heapq.nlargest(need.times, found))
        return bound + keys.SLACK
