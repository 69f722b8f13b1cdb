"""Top-20 search: `find` against plain Cypher on the same indexed store, and DuckDB on the Parquet export.

The plain statement matches labels, multiplies the scores, and sorts. It and the SQL stay within one layer
of an image, which is less work than `find` does. Where that makes no difference, all three must agree.
Times are warm: the median of `find`'s runs, and the best of a rival's.
Missing stores are built first, which takes minutes (see search_stores.py).
"""

import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from search_stores import generated_scenes, generated_store, store_arguments

from sgplatform.formats import write_scenes
from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import Conjunction
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.search import find, stored_vocabulary
from sgplatform.retrieval.similar_scenes import similar
from sgplatform.store import Store

TOP = 20
PATTERNS = {
    "1 clause, common": ["person wear shirt", "sky above building"],
    "1 clause, rare": ["person ride horse", "dog on sofa"],
    "2 clauses, common": ["person wear shirt, person wear hat", "car on street, sky above street"],
    "2 clauses, rare": ["person ride horse, horse on grass", "person hold umbrella, person wear hat"],
    "3 clauses": [
        "person wear shirt, person wear pants, person wear shoes",
        "person on motorcycle, person wear helmet, motorcycle has wheel",
    ],
    "wildcards": ["person * horse", "* on table", "* under *"],
    "attributes": ["red car", "person wear blue shirt", "red car next to tree"],
}
SOURCES = (None, "predicted")


def conditions_of(pattern: Conjunction, source: str | None) -> list[str]:
    """The same in Cypher and SQL. The names are this file's own, so they can stand in the text."""
    things = list(pattern.variables)
    conditions = [f"o{n}.label = '{one.labels[0]}'" for n, one in enumerate(things) if one.labels]
    conditions += [f"r{n}.predicate = '{p[0]}'" for n, (_, p, _) in enumerate(pattern.relations) if p]
    conditions += [f"a{n}.name = '{names[0]}'" for n, (_, names) in enumerate(pattern.attributes)]
    conditions += [
        f"o{n}.id <> o{m}.id"
        for n in range(len(things))
        for m in range(n)
        if not (things[n].labels and things[m].labels)
    ]
    return conditions + (["o0.source <> 'human'"] if source else [])


def product_of(pattern: Conjunction) -> str:
    sizes = {"o": pattern.variables, "r": pattern.relations, "h": pattern.attributes}
    return " * ".join(f"{letter}{n}.score" for letter, rows in sizes.items() for n in range(len(rows)))


def plain_cypher(pattern: Conjunction, source: str | None) -> str:
    def node(variable: Any) -> str:
        label = f" {{label: '{variable.labels[0]}'}}" if variable.labels else ""
        return f"(o{pattern.variables.index(variable)}:Object{label})"

    paths = [f"{node(s)}-[r{n}:RELATES]->{node(o)}" for n, (s, _, o) in enumerate(pattern.relations)]
    paths += [f"{node(o)}-[h{n}:HAS_ATTRIBUTE]->(a{n})" for n, (o, _) in enumerate(pattern.attributes)]
    conditions = [one for one in conditions_of(pattern, source) if ".label" not in one] or ["true"]
    return (
        f"MATCH {', '.join(paths)} WHERE {' AND '.join(conditions)} "
        f"RETURN o0.image AS image, max({product_of(pattern)}) AS score "
        f"ORDER BY score DESC, image LIMIT {TOP}"
    )


def plain_sql(pattern: Conjunction, source: str | None) -> str:
    number = pattern.variables.index
    tables = [f"objects o{n}" for n in range(len(pattern.variables))]
    conditions = [
        one.replace("a", "h", 1) if one[0] == "a" else one for one in conditions_of(pattern, source)
    ]
    for n, (s, _, o) in enumerate(pattern.relations):
        tables.append(f"relations r{n}")
        conditions += [
            f"(r{n}.image, r{n}.{end}) = (o{m}.image, o{m}.id)"
            for end, m in (("subject", number(s)), ("object", number(o)))
        ]
    for n, (owner, _) in enumerate(pattern.attributes):
        tables.append(f"attributes h{n}")
        conditions.append(f"(h{n}.image, h{n}.object) = (o{number(owner)}.image, o{number(owner)}.id)")
    return (
        f"SELECT o0.image, max({product_of(pattern)}) AS best FROM {', '.join(tables)} "
        f"WHERE {' AND '.join(conditions)} GROUP BY 1 ORDER BY best DESC, 1 LIMIT {TOP}"
    )


def duckdb_on_export(vrd: Path, folder: Path, scenes: int) -> duckdb.DuckDBPyConnection:
    """The export, flattened into tables in memory beforehand: DuckDB at its best."""
    path = folder / f"export-{scenes}.parquet"
    if not path.exists():
        write_scenes("parquet", generated_scenes(vrd, range(scenes)), path)
    database = duckdb.connect()
    for table in ("objects", "relations", "attributes"):
        database.execute(
            f"CREATE TABLE {table} AS SELECT image, generate_subscripts({table}, 1) - 1 AS id, "
            f"unnest({table}, recursive := true) FROM read_parquet(?)",
            [str(path)],
        )
    return database


def timed(work: Callable[[], Any], most_runs: int, seconds: float) -> tuple[list[float], Any]:
    """Milliseconds of each run. Runs stop when `seconds` have gone."""
    times: list[float] = []
    while len(times) < most_runs and sum(times) < 1000 * seconds:
        started = time.perf_counter()
        result = work()
        times.append(1000 * (time.perf_counter() - started))
    return times, result


def found(store: Store, text: str, source: str | None) -> list[tuple[str, float]]:
    return [(match.image, match.score) for match in find(store, text, source=source, limit=TOP)]


def cypher_rows(store: Store, cypher: str) -> list[tuple[str, float]]:
    return [(row["image"], row["score"]) for row in store.cypher(cypher)]


def measure(store: Store, export: duckdb.DuckDBPyConnection | None, verbose: bool) -> dict[str, Any]:
    """Prints a table. The rivals run only when there is an export. Returns `find`'s median for each case."""
    vocabulary = stored_vocabulary(Reader(store, None))
    cases = [(kind, text, source) for kind, texts in PATTERNS.items() for text in texts for source in SOURCES]
    for _ in range(15):  # both engines compile their hot paths as they run
        for _, text, source in cases:
            found(store, text, source)
    medians: dict[str, list[list[float]]] = defaultdict(list)
    every_time = []
    for kind, text, source in cases:
        times, ours = timed(partial(found, store, text, source), 5, 2)
        every_time += times
        row = [statistics.median(times)]
        if export:
            pattern = parse(text, vocabulary).required
            sql = plain_sql(pattern, source)
            for rival in (
                partial(cypher_rows, store, plain_cypher(pattern, source)),
                lambda sql=sql: export.sql(sql).fetchall(),
            ):
                rival()  # plans the statement and loads its pages
                times, theirs = timed(rival, 3, 0.3)
                row.append(min(times))
                if source and [image for image, _ in ours] != [image for image, _ in theirs]:
                    sys.exit(f"the rows differ for: {text}")
        if verbose:
            print(
                f"  {text} [{source or 'all'}] {len(ours)} rows:", *(f"{one:.0f}" for one in row), flush=True
            )
        for group in (kind, f"source: {source or 'all'}", "all"):
            medians[group].append(row)
    print(
        f"{'geometric mean, ms':22}{'find':>8}" + (f"{'plain':>9}{'times':>8}{'DuckDB':>9}" if export else "")
    )
    means = {}
    for group in (*PATTERNS, "source: all", "source: predicted", "all"):
        means[group], *rivals = map(statistics.geometric_mean, zip(*medians[group], strict=True))
        beside = f"{rivals[0]:9.0f}{rivals[0] / means[group]:8.1f}{rivals[1]:9.0f}" if rivals else ""
        print(f"{group:22}{means[group]:8.1f}{beside}")
    p95 = statistics.quantiles(every_time, n=20)[-1]
    print(f"find: median {statistics.median(every_time):.0f} ms, p95 {p95:.0f} ms")
    return means


def measure_similar(store: Store) -> None:
    scenes = [scene for scene in (store.scene(f"{n}.jpg") for n in range(10)) if len(scene.objects)]
    times = [timed(lambda scene=scene: list(similar(store, scene)), 1, 1)[0][0] for scene in scenes]  # type: ignore[misc]
    print(f"similar: median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")


def measure_start_up(store: Store) -> None:
    commands = {
        "import neo4j": [sys.executable, "-c", "import neo4j"],
        "sgp find": [
            str(Path(sys.executable).with_name("sgp")),
            "--store",
            store.location,
            "find",
            "person ride horse",
        ],
    }
    times: dict[str, list[float]] = defaultdict(list)
    for _ in range(5):
        for name, command in commands.items():
            times[name] += timed(partial(subprocess.run, command, check=True, capture_output=True), 1, 1)[0]
    print(
        "whole process:",
        ", ".join(f"{name} {statistics.median(some):.0f} ms" for name, some in times.items()),
    )


def main() -> None:
    parser = store_arguments(__doc__)
    parser.add_argument("--no-rivals", action="store_true", help="time `find` alone")
    parser.add_argument("--verbose", action="store_true", help="print each pattern's times")
    arguments = parser.parse_args()
    largest = max(arguments.scenes)
    export = None if arguments.no_rivals else duckdb_on_export(arguments.vrd, arguments.folder, largest)
    for engine in arguments.engines:
        means = []
        for scenes in sorted(arguments.scenes):
            with generated_store(arguments.vrd, arguments.folder, engine, scenes) as store:
                print(f"\n{engine}, {scenes:,} scenes", flush=True)
                means.append(measure(store, export if scenes == largest else None, arguments.verbose))
                if scenes == largest:
                    measure_similar(store)
                    measure_start_up(store)
        if len(means) > 1:
            growth = (f"{group} {means[-1][group] / means[0][group]:.1f}×" for group in list(means[0])[-3:])
            print("growth from the smallest store to the largest:", ", ".join(growth))


if __name__ == "__main__":
    main()
