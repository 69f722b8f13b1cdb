"""Exact top-k search that stops early: a row is given out once no unchecked image can rank before it."""

import heapq
from collections.abc import Iterator
from typing import Any

from sgplatform.retrieval.candidates import LAST, Candidates, IndexedCandidates, Rank
from sgplatform.retrieval.compiler import compile_pattern
from sgplatform.retrieval.pattern import Pattern
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope
from sgplatform.retrieval.terms import needs_of

MOST_IMAGES_A_QUERY = 500


def ranked_rows(
    pattern: Pattern, scope: Scope, reader: Reader, limit: int | None, min_score: float
) -> Iterator[dict[str, Any]]:
    """The rows of the compiled statement over the whole store, in order."""
    statement, candidates = compile_pattern(pattern, scope), _candidates(pattern, scope, reader)
    too_low: Rank = (-min_score, "\U0010ffff")
    found: list[tuple[Rank, dict[str, Any]]] = []
    checked: set[str] = set()
    given = matched = 0
    while True:
        heap = candidates.heap
        unchecked = min(heap[0] if heap else LAST, candidates.frontier)
        while found and found[0][0] < unchecked:
            yield heapq.heappop(found)[1]
            if (given := given + 1) == limit:
                return
        if unchecked > too_low:
            return
        wanted = limit - given if limit else MOST_IMAGES_A_QUERY
        enough = heapq.nsmallest(wanted, found)[-1][0] if limit and len(found) >= wanted else too_low
        if unchecked == candidates.frontier:
            candidates.read_more(wanted, enough)
            continue
        # As many as should yield the missing rows, at the rate of matches so far.
        size = min(int((wanted + 2) * (len(checked) + 8) / (matched + 8)), MOST_IMAGES_A_QUERY)
        images: list[str] = []
        while heap and heap[0] <= min(enough, candidates.frontier) and len(images) < size:
            if (image := heapq.heappop(heap)[1]) not in checked:
                checked.add(image)
                images.append(image)
        if images:
            parameters = {**statement.parameters, "images": images, "limit": wanted, "min_score": min_score}
            for row in reader.rows(statement.for_given_images, parameters):
                heapq.heappush(found, ((-row["score"], row["image"]), row))
                matched += 1


def _candidates(pattern: Pattern, scope: Scope, reader: Reader) -> Candidates:
    few = scope.few_images(reader)
    if few is not None:
        return Candidates(few)
    if not pattern.clauses:
        return Candidates(reader.value("MATCH (image:Image:Sgp) RETURN collect(image.id)"))
    needs = needs_of(pattern.required, scope, reader)
    return IndexedCandidates(needs, scope, reader) if all(need.counts for need in needs) else Candidates()
