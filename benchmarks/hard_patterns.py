"""Times `find` on hard and random patterns at the stated limits, in ingested photos and in crowds.

The photos are VRD's 300 `score` images, ingested with the default profile on the first run. A crowd is one
scene of 50 people, alone in its store. Each pattern is asked once for its top 20, so planning counts too.
"""

import argparse
import json
import os
import random
import secrets
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, cycle, pairwise, permutations, product
from pathlib import Path
from typing import NamedTuple

from search_stores import ENGINES, running

from sgplatform.errors import QueryTimeoutError
from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.search import find
from sgplatform.retrieval.stored_names import Role, StoredNames
from sgplatform.scene import ImageInfo, SceneBuilder, SceneGraph
from sgplatform.store import Store, open_store

PEOPLE, TARGET_SECONDS = 50, 1.0
ATTRIBUTES = ("red", "blue", "green", "tall", "young", "old", "standing", "smiling")
Words = dict[Role, list[str]]
"""The names in a store, the commonest first."""

# For two people's numbers, a factor on the score of their relation, or 0 for none. Drawn for each predicate.
LINKS: dict[str, Callable[[random.Random, int, int], float]] = {
    "unrelated": lambda rng, a, b: False,
    "a tenth related": lambda rng, a, b: rng.random() < 0.1,
    "half related": lambda rng, a, b: rng.random() < 0.5,
    "all related": lambda rng, a, b: True,
    "two sides": lambda rng, a, b: a % 2 != b % 2,
    "groups of seven": lambda rng, a, b: a // 7 == b // 7,
    "three hubs": lambda rng, a, b: min(a, b) < 3,
    "three hubs, the rest at half score": lambda rng, a, b: 1 if min(a, b) < 3 else 0.5,
}
# The score of a person, and of a relation or an attribute.
SCORES: dict[str, Callable[[random.Random], tuple[float, float]]] = {
    "1": lambda rng: (1, 1),
    "nearly equal": lambda rng: (1 - rng.random() / 1000, 1 - rng.random() / 1000),
    "random": lambda rng: (rng.uniform(0.5, 1), rng.random()),
    "people differ": lambda rng: (rng.uniform(0.5, 1), 1),
}
SHAPES = {
    "chain": list(pairwise(range(8))),
    "cycle of 8": list(pairwise([*range(8), 0])),
    "cycle of 7": list(pairwise([*range(7), 0])),
    "star": [(0, n) for n in range(1, 8)],
    "tree": [((n - 1) // 2, n) for n in range(1, 8)],
    "pairs": [(n, n + 1) for n in range(0, 8, 2)],
    "clique and pairs": [*combinations(range(4), 2), (4, 5), (6, 7)],
    "triangles and a pair": [*pairwise([0, 1, 2, 0]), *pairwise([3, 4, 5, 3]), (6, 7)],
    "wheel": [*pairwise([1, 2, 3, 4, 1]), *((0, n) for n in range(1, 5))],
    "two by four": list(product(range(2), range(2, 6))),
}


def crowd(links: str, scores: str) -> SceneGraph:
    rng, builder = random.Random(links + scores), SceneBuilder("model")
    for person in range(PEOPLE):
        builder.add_object("person", (30 * person, 0, 30 * person + 20, 50), SCORES[scores](rng)[0])
        for name in rng.sample(ATTRIBUTES, 4):
            builder.add_attribute(person, name, SCORES[scores](rng)[1])
    for (a, b), predicate in product(permutations(range(PEOPLE), 2), ("near", "behind")):
        if factor := LINKS[links](rng, a, b):
            builder.add_relation(a, predicate, b, factor * SCORES[scores](rng)[1])
    return builder.build(ImageInfo("crowd.jpg", 30 * PEOPLE, 50))


def ingested_photos(vrd: Path, images: Path, folder: Path) -> list[SceneGraph]:
    from sgplatform.ingest import ingest_images

    names = json.loads((vrd / "pixel_split.json").read_text())["score"]
    with open_store(folder) as store:
        if len(list(store.image_ids())) < len(names):
            ingest_images(store, [images / name for name in names])
        return list(store.scenes())


def words_of(scenes: Sequence[SceneGraph]) -> Words:
    names: dict[Role, Counter[str]] = {
        "object": Counter(name for scene in scenes for name in scene.objects.labels),
        "predicate": Counter(name for scene in scenes for name in scene.relations.predicates),
        "attribute": Counter(name for scene in scenes for name in scene.attributes.names),
    }
    return {role: [f'"{name}"' for name, _ in counts.most_common(8)] for role, counts in names.items()}


def hard_patterns(words: Words, noun: str, predicates: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Kinds and patterns."""
    names = [f"{noun}#{n}" for n in range(1, 9)]
    described = [f"{word} {name}" for word, name in zip(words["attribute"], names, strict=True)]
    for some in (names[:4], names, described):
        yield "objects alone", ", ".join(some)
    for count, others in (("3+", names), ("40+", described), ("43", names), ("1000+", names)):
        yield "a count related to 0 to 3", ", ".join([f"{count} {names[0]}", *others[1:]])
    for unwanted in ("", "43 ", "44+ ", f"20+ {words['attribute'][0]} "):
        yield "not", ", ".join([*names[:7], f"not {unwanted}{names[7]}"])
    if not predicates:
        return

    def related(edges: Iterable[tuple[int, int]]) -> list[str]:
        return [f"{names[a]} {word} {names[b]}" for (a, b), word in zip(edges, cycle(predicates))]

    for edges in SHAPES.values():
        yield "relations", ", ".join(related(edges))
    chain, star = related(SHAPES["chain"]), related(SHAPES["star"])
    for count in ("3+", "8+", "20+", "3"):
        for clauses in (chain, star[:3]):
            yield "a count related to 0 to 3", f"{count} {', '.join(clauses)}"
        for clauses in (star[:5], star):
            yield "a count related to 5 or 7", f"{count} {', '.join(clauses)}"
    yield "not", ", ".join([*chain[:6], f"not {star[6]}"])
    yield "not", ", ".join([*names[:6], f"not {chain[6]}"])
    yield "not", ", ".join([*chain[::2], *(f"not {one}" for one in chain[1::2])])
    yield "not", ", ".join([f"5+ {names[0]}", *names[1:7], f"not {star[6]}"])


def random_patterns(words: Words, rng: random.Random) -> Iterator[tuple[str, str]]:
    while True:
        labels = rng.choice([words["object"][:1], ["*"], [*words["object"][:3], "*"]])
        names = [f"{rng.choice(labels)}#{n}" for n in range(1, rng.choice([4, 6, 8, 8]) + 1)]
        clauses = []
        for _ in range(rng.choice([4, 6, 8, 8])):
            subject, target = (
                rng.choices(["", "2+ ", "5+ ", "20+ ", "3 "], [60, 1, 1, 1, 1])[0]
                + (f"{rng.choice(words['attribute'])} " if rng.random() < 0.15 else "")
                + name
                for name in rng.sample(names, 2)
            )
            predicate = rng.choice([*words["predicate"][:2], "*"])
            clause = subject if rng.random() < 0.25 else f"{subject} {predicate} {target}"
            clauses.append(f"not {clause}" if rng.random() < 0.12 else clause)
        yield "random", ", ".join(clauses)


def patterns_for(scenes: Sequence[SceneGraph], random_count: int, seed: str) -> list[tuple[str, str]]:
    words = words_of(scenes)
    vocabulary = StoredNames({role: [name.strip('"') for name in names] for role, names in words.items()})
    patterns = list(hard_patterns(words, words["object"][0], words["predicate"][:2]))
    if len(words["object"]) > 1:
        patterns += hard_patterns(words, "*", ["*"])
    wanted, more = len(patterns) + random_count, random_patterns(words, random.Random(seed))
    while len(patterns) < wanted:
        kind, text = next(more)
        try:
            parse(text, vocabulary)
        except PatternError:
            continue
        patterns.append((kind, text))
    return patterns


@contextmanager
def empty_store(engine: str) -> Iterator[Store]:
    with tempfile.TemporaryDirectory() as folder:
        if engine == "embedded":
            with open_store(folder) as store:
                yield store
        else:
            password = os.environ.setdefault("NEO4J_PASSWORD", secrets.token_hex(12))
            with running(Path(folder), password, memory="1g") as address, open_store(address) as store:
                yield store


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    """Of this process, which does the matching. Other work on the machine changes it little."""
    given_up: bool


def timed(store: Store, text: str, timeout: float) -> Timing:
    started, cpu_started, given_up = time.perf_counter(), time.process_time(), False
    try:
        list(find(store, text, timeout=timeout))
    except QueryTimeoutError:
        given_up = True
    return Timing(time.perf_counter() - started, time.process_time() - cpu_started, given_up)


def print_table(timings: dict[str, list[Timing]]) -> None:
    columns = ("patterns", "median", "longest", "most CPU", "over 1 s", "given up")
    print(f"{'ms':36}" + "".join(f"{column:>9}" for column in columns))
    for group, some in timings.items():
        seconds, cpu_seconds, given_up = zip(*some, strict=True)
        times = (1000 * one for one in (statistics.median(seconds), max(seconds), max(cpu_seconds)))
        row = (len(some), *times, sum(one > TARGET_SECONDS for one in seconds), sum(given_up))
        print(f"{group:36}" + "".join(f"{value:9.0f}" for value in row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="folder of VRD's pixel_split.json")
    parser.add_argument("images", type=Path, help="folder of VRD's test images")
    parser.add_argument("folder", type=Path, help="the store in which the ingested photos are kept")
    parser.add_argument("--engine", choices=ENGINES, default="embedded")
    parser.add_argument("--scores", nargs="+", choices=SCORES, default=["random"], help="of the crowds")
    parser.add_argument("--random", type=int, default=5, help="patterns a crowd; 8 times that in the photos")
    parser.add_argument("--timeout", type=float, default=5, help="seconds after which a search is given up")
    arguments = parser.parse_args()
    cases = {"photos": ingested_photos(arguments.vrd, arguments.images, arguments.folder)}
    for links, scores in product(LINKS, arguments.scores):
        cases[f"{links}, scores {scores}"] = [crowd(links, scores)]
    timings: dict[str, list[Timing]] = defaultdict(list)
    with empty_store(arguments.engine) as store:
        for case, scenes in cases.items():
            store.write_all(scenes)
            for kind, text in patterns_for(scenes, arguments.random * (8 if case == "photos" else 1), case):
                timing = timed(store, text, arguments.timeout)
                timings[case if case == "photos" else f"crowds: {kind}"].append(timing)
                if timing.seconds > TARGET_SECONDS:
                    print(
                        f"{timing.seconds:.1f} s, {timing.cpu_seconds:.1f} s of CPU, {case}: {text}",
                        flush=True,
                    )
            store.remove(dataset=scenes[0].dataset)
    print_table(timings)


if __name__ == "__main__":
    main()
