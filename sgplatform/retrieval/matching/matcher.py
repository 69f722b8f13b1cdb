"""Checks candidate images: the database gives their rows, and the best bindings are found here."""

import heapq
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

from sgplatform.retrieval.matching.branching import best_bindings
from sgplatform.retrieval.matching.fetching import Fetcher, Scene
from sgplatform.retrieval.matching.members import members_of, written_out
from sgplatform.retrieval.matching.problem import Problem
from sgplatform.retrieval.matching.tables import Tables
from sgplatform.retrieval.pattern import Pattern, Variable
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope

_MOST_PAIRS = 60_000
"""Of things, in the scenes that are padded to one size and searched together."""


class Matcher:
    def __init__(self, pattern: Pattern, scope: Scope, reader: Reader, min_score: float) -> None:
        self._pattern, self._scope, self._reader, self._min_score = pattern, scope, reader, min_score
        self._fetcher = Fetcher(pattern, scope, reader)

    def rows(self, images: list[str], limit: int) -> list[dict[str, Any]]:
        """At least the best `limit` of the images that match. `things` are by variable."""
        scenes = self._fetcher.scenes(images)
        with self._reader.working() as seconds:
            return best_rows(self._pattern, scenes, self._scope.version, limit, self._min_score, seconds)


def best_rows(
    pattern: Pattern,
    scenes: Sequence[Scene],
    version: str | None,
    limit: int,
    min_score: float,
    seconds: float | None,
) -> list[dict[str, Any]]:
    deadline = time.monotonic() + (seconds or math.inf)
    least_things = sum(variable.count for variable in pattern.required.variables)
    rows: list[dict[str, Any]] = []
    for group in _of_like_size([scene for scene in scenes if len(scene.things) >= least_things]):
        if len(rows) >= limit:
            min_score = heapq.nlargest(limit, (row["score"] for row in rows))[-1]
        problem, parts = _easiest(pattern, Tables(group, version))
        for number, score, things in best_bindings(problem, limit, min_score, deadline):
            scene = group[number]
            objects = [[scene.things[thing] for part in some for thing in things[part]] for some in parts]
            rows.append({"image": scene.image, "name": scene.name, "score": score, "things": objects})
    return heapq.nsmallest(limit, rows, key=lambda row: (-row["score"], row["image"]))


def _easiest(pattern: Pattern, tables: Tables) -> tuple[Problem, list[list[Variable]]]:
    """The problem with the least to search, and its variables for each of the pattern's."""
    problem, parts = Problem(pattern, tables), [[variable] for variable in pattern.required.variables]
    for place, variable in enumerate(pattern.required.variables):
        if 1 < variable.count < problem.searched and (written := written_out(pattern, variable)):
            other = Problem(written, tables)
            if other.searched < problem.searched:
                pattern, problem, parts[place] = written, other, members_of(variable)
    return problem, parts


def _of_like_size(scenes: list[Scene]) -> Iterator[list[Scene]]:
    group: list[Scene] = []
    for scene in sorted(scenes, key=lambda scene: len(scene.things)):
        if group and (len(group) + 1) * len(scene.things) ** 2 > _MOST_PAIRS:
            yield group
            group = []
        group.append(scene)
    if group:
        yield group
