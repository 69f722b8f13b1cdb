"""Exact top-k search that stops early: a row is given out once no unchecked image can rank before it."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sgplatform.retrieval.candidates import LAST, Candidates, IndexedCandidates, Rank
from sgplatform.retrieval.matching.matcher import Matcher
from sgplatform.retrieval.pattern import Pattern
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.terms import requirements_of

Row = dict[str, Any]
Check = Callable[[list[str], int], Iterable[Row]]
"""The rows of those images that match, with `image` and `score`. It may keep to the given number of best."""

_FEW_ROWS, _MOST_IMAGES_A_QUERY = 30, 500


def ranked_rows(
    pattern: Pattern, scope: Scope, reader: Reader, limit: int | None, min_score: float
) -> Iterator[Row]:
    """The best binding of each image that matches, in order."""
    check = Matcher(pattern, scope, reader, min_score).rows
    return best_first(_candidates(pattern, scope, reader), check, limit, min_score)


def _candidates(pattern: Pattern, scope: Scope, reader: Reader) -> Candidates:
    if few := scope.few_images(reader):
        return Candidates(few)
    if not pattern.clauses:
        return Candidates(reader.value("MATCH (image:Image:Sgp) RETURN collect(image.id)"))
    needs = requirements_of(pattern.required, scope, reader)
    return IndexedCandidates(needs, scope, reader) if all(need.counts for need in needs) else Candidates()


def best_first(
    candidates: Candidates, check: Check, limit: int | None, min_score: float = 0
) -> Iterator[Row]:
    too_low: Rank = (-min_score, "\U0010ffff")
    found: list[tuple[Rank, Row]] = []
    checked: set[str] = set()
    heap, given, matched, rounds = candidates.heap, 0, 0, 0
    while True:
        unchecked = min(heap[0] if heap else LAST, candidates.frontier)
        while found and found[0][0] < unchecked:
            yield heapq.heappop(found)[1]
            if (given := given + 1) == limit:
                return
        if unchecked > too_low:
            return
        missing = limit - given if limit else _MOST_IMAGES_A_QUERY
        enough = heapq.nsmallest(missing, found)[-1][0] if limit and len(found) >= missing else too_low
        # The first rows of a long result come as quickly as a short result.
        wanted = min(missing, _FEW_ROWS + given)
        if unchecked == candidates.frontier:
            candidates.read_more(wanted, enough)
            continue
        # As many as should yield them, at the rate of matches so far, and more each time that they did not.
        size = min(
            int((wanted + 2) * (len(checked) + 8) / (matched + 8)) + 4 * rounds**2, _MOST_IMAGES_A_QUERY
        )
        images: list[str] = []
        while heap and heap[0] <= enough and len(images) < size:
            if (image := heapq.heappop(heap)[1]) not in checked:
                checked.add(image)
                images.append(image)
        rounds += 1
        for row in check(images, missing) if images else ():
            heapq.heappush(found, ((-row["score"], row["image"]), row))
            matched += 1
