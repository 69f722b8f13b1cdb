"""Finds candidate images, best first, by scanning the index buckets of the most selective clause."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import prod

from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.terms import Requirement
from sgplatform.store.search_index import keys
from sgplatform.store.search_index.keys import POSITIONS, SCORED, SHARDS

Rank = tuple[float, str]
"""Minus the score, then the image id: results come in this order."""
LAST: Rank = (1.0, "")

_ROWS_A_TERM = 60
"""Looking a term's buckets up costs about as much as reading this many rows."""
_LOOKUPS_A_ROW = 3
_GROWTH = 3
_MOST_ROWS_A_READ = 50_000
_MOST_BUCKETS_A_PROBE, _MOST_ROWS_A_PROBE, _FEW_BANDS = 1024, 4000, 20
_MOST_TOKENS_IN_CYPHER = 4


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
    def __init__(self, requirements: Sequence[Requirement], scope: Scope, reader: Reader) -> None:
        super().__init__()
        self._reader = reader
        selective = min(
            requirements,
            key=lambda required: sum(required.counts.values()) + _ROWS_A_TERM * len(required.counts),
        )
        self._unread = dict(selective.counts)
        self._index, self._all_rows = keys.TERM_INDEXES[selective.kind], selective.all_rows
        self._requirements = [required for required in requirements if required.in_signature]
        self._filters = [
            sorted(required.tokens)
            for required in sorted(self._requirements, key=lambda required: sum(required.counts.values()))
            if required is not selective and len(required.tokens) <= _MOST_TOKENS_IN_CYPHER
        ][:3]
        self._scores = {
            mark: score
            for mark, score in keys.MARK_BOUNDS.items()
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
            # ArcadeDB looks up all buckets before it heeds a limit, so even a probe must not span too much.
            step = min(_MOST_BUCKETS_A_PROBE // len(counts), keys.BANDS * _MOST_ROWS_A_PROBE // sum(counts))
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
            self._read(self._index.bucket, self._buckets(start, end))
        self._position = end
        self._skip_empty_blocks()

    def _buckets(self, start: int, end: int) -> list[str]:
        """In the order of their positions."""
        prefixes = [
            keys.bucket_prefix(*one) for one in self._unread if (one[1] == SCORED) == (start >= SHARDS)
        ]
        return [prefix + suffix for suffix in keys.BUCKET_SUFFIXES[start:end] for prefix in prefixes]

    def _probe(self, start: int, end: int, rows: int) -> tuple[int, int]:
        """Up to `rows`, how many the bands hold, and by which position. Unlike shards, they are uneven.

        It relies on the engine reading buckets in the order given, but only for speed.
        """
        found, last = self._reader.value(
            f"MATCH {self._index.match} WHERE row.{self._index.bucket} IN $values WITH row LIMIT $rows "
            f"RETURN [count(row), max(right(row.{self._index.bucket}, {keys.POSITION_DIGITS}))]",
            {"values": self._buckets(start, end), "rows": rows},
        )
        return found, keys.position_of(last) + 1 if found == rows else end

    def _read_rare_terms_whole(self) -> None:
        if self._index.whole:
            names = {term.labels for term, _ in self._unread}
            rare = {one for one in names if self._all_rows[one] * _LOOKUPS_A_ROW <= self._lookups}
            self._read(self._index.whole, sorted(map("\t".join, rare)))
            self._unread = {one: n for one, n in self._unread.items() if one[0].labels not in rare}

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
            + f"RETURN collect(row.{self._index.bucket} + ' ' + coalesce(row.context, '') + ' ' + row.image)",
            {"values": values, **tokens},
        )
        bounds: dict[str, float | None] = {}
        for row in rows:
            bucket, signature, image = row.split(" ", 2)
            if image not in bounds:
                bounds[image] = self._bound(signature) if signature else 1.0
            if (bound := bounds[image]) is not None:
                rank = -min(bound, keys.highest_score(keys.position_of(bucket))), image
                if rank < self._seen.get(image, LAST):
                    self._seen[image] = rank
                    heapq.heappush(self.heap, rank)

    def _bound(self, signature: str) -> float | None:
        """The most that an image with this signature can score, or None if it cannot match."""
        facts = keys.facts_in(signature)
        bound = 1.0
        for required in self._requirements:
            tokens, scores = required.tokens, self._scores
            found = [scores[mark] for token, mark in facts if token in tokens and mark in scores]
            if len(found) < required.times:
                return None
            bound *= max(found) if required.times == 1 else prod(heapq.nlargest(required.times, found))
        return bound + keys.SLACK
