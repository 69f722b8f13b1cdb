"""Patterns at the stated limits: exact among a few things, and answered at all in a crowd."""

import hashlib
import math
import random
from collections import defaultdict
from itertools import combinations, pairwise, permutations

import pytest

from sgplatform.errors import QueryTimeoutError
from sgplatform.retrieval.matching import branching
from sgplatform.retrieval.matching.fetching import Scene, StoredObject
from sgplatform.retrieval.matching.matcher import best_rows
from sgplatform.retrieval.matching.problem import Problem
from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.search import explain, find
from sgplatform.scene import ImageInfo, SceneBuilder
from tests.retrieval.reference import expected_rows
from tests.retrieval.test_against_networkx import ATTRIBUTES, PREDICATES, VOCABULARY

PEOPLE = ["person", *(f"person#{n}" for n in range(2, 9))]
SCORES = (
    lambda rng: 1.0,
    lambda rng: rng.choice([1.0, 1.0, 0.5]),
    lambda rng: 1 - rng.random() / 1e6,
    lambda rng: rng.random(),
    lambda rng: rng.choice([0.0, 0.001, 0.75, 1.0]),
)


def small_scene(rng, number, most_things=6):
    builder, score, density = SceneBuilder("model"), rng.choice(SCORES), rng.choice([0.1, 0.3, 0.6, 0.9])
    things = range(rng.randint(most_things - 2, most_things))
    for thing in things:
        builder.add_object(rng.choices(["person", "horse"], [6, 1])[0], (thing, 0, thing + 1, 1), score(rng))
        for name in ATTRIBUTES:
            if rng.random() < 0.6:
                builder.add_attribute(thing, name, score(rng))
    for subject, target in [*permutations(things, 2), (0, 0)]:
        for name in PREDICATES:
            if rng.random() < density:
                builder.add_relation(subject, name, target, score(rng))
    image = ImageInfo(f"{number}.jpg", 50, 50, hashlib.sha256(b"%d" % number).hexdigest()[:32])
    return builder.build(image)


def pattern_of_like_objects(rng):
    while True:
        names = rng.sample([*PEOPLE[:5], "*#1", "*#2", "horse"], rng.randint(3, 6))
        predicates = rng.choice([PREDICATES[:1], [*PREDICATES, "*"]])
        hub, clauses = rng.choice([None, None, names[0]]), []
        count = rng.choice(["", "", "2+ ", "2+ ", "3+ ", "1 ", "2 "])
        for _ in range(rng.randint(2, 7)):
            one, other = (
                rng.choices(["", "red ", "wooden "], [12, 1, 1])[0] + n for n in rng.sample(names, 2)
            )
            kind = rng.choices(
                ["object", "relation", "not object", "not partner", "not relation"], [8, 14, 1, 2, 1]
            )[0]
            stranger = rng.choice(["person#8", "red person#8", "*", "wooden *"])
            ends = rng.sample([hub or one, stranger if kind == "not partner" else other], 2)
            relation = f"{ends[0]} {rng.choice(predicates)} {ends[1]}"
            lone = rng.choice(["", "2+ ", "3+ ", "1 ", "2 "]) + stranger
            clauses.append(
                {"object": one, "relation": relation, "not object": f"not {lone}"}.get(
                    kind, f"not {relation}"
                )
            )
        text = ", ".join([count + names[0], *clauses])
        try:
            return text, parse(text, VOCABULARY)
        except PatternError:
            continue


@pytest.mark.parametrize("seed", range(2))
def test_patterns_of_like_objects_equal_the_reference(store, seed, monkeypatch):
    rng = random.Random(seed)
    if seed:  # as in a search so long that it takes many steps, and starts again with better bounds
        monkeypatch.setattr(branching, "_VISITS_A_PAIR", 0)
        monkeypatch.setattr(branching, "_MOST_CELLS", 40)
    store.write([small_scene(rng, number) for number in range(8)])
    by_image = defaultdict(list, {scene.id: [scene] for scene in store.scenes()})
    with_rows = 0
    for turn in range(40):
        text, pattern = pattern_of_like_objects(rng)
        options = {"limit": rng.choice([2, None]), "min_score": rng.choice([0, 0, 0.25])}
        expected = expected_rows(by_image, pattern, **options)
        matches = list(find(store, text, **options))
        results = [[(match.image, match.score) for match in matches]]
        if turn % 8 == 0:
            results.append(
                [(row["image"], row["score"]) for row in store.cypher(explain(store, text, **options))]
            )
        for rows in results:
            assert [image for image, _ in rows] == [image for image, _ in expected], (text, options)
            assert [score for _, score in rows] == pytest.approx([score for _, score in expected], abs=2e-12)
        for match in matches:
            names = [variable.name for variable in pattern.required.variables for _ in range(variable.count)]
            assert [one.variable for one in match.objects] == names
            assert len({one.id for one in match.objects}) == len(names)
        with_rows += bool(expected)
    assert with_rows >= 20


def crowd(scores, related=lambda a, b: 0):
    builder = SceneBuilder("model")
    for person, score in enumerate(scores):
        builder.add_object("person", (30 * person, 0, 30 * person + 20, 50), score)
    for a, b in permutations(range(len(scores)), 2):
        if score := related(a, b):
            builder.add_relation(a, "near", b, score)
    return builder.build(ImageInfo("crowd.jpg", 30 * len(scores), 50))


def near(pairs):
    return ", ".join(f"{PEOPLE[a]} near {PEOPLE[b]}" for a, b in pairs)


CHAIN, STAR = near(pairwise(range(8))), near((0, n) for n in range(1, 8))
PAIRS, CLIQUE = near([(0, 1), (2, 3), (4, 5), (6, 7)]), near(combinations(range(4), 2))
CYCLE_OF_SEVEN = near(pairwise([*range(7), 0]))


def assert_scores(store, expected):
    for text, score in expected.items():
        found = [match.score for match in find(store, text, timeout=30)]
        assert found == ([] if score is None else [pytest.approx(score, abs=2e-12)]), text


@pytest.mark.parametrize("step", [0, 1e-9, 1e-3])
def test_fifty_people_who_are_all_related(store, step):
    scores = random.Random(0).sample([1 - step * n for n in range(50)], 50)
    store.write([crowd(scores, lambda a, b: 1)])
    people_taken = {
        ", ".join(PEOPLE[:4]): 4,
        ", ".join(PEOPLE): 8,
        ", ".join("*" * 8): 8,
        CHAIN: 8,
        STAR: 8,
        PAIRS: 8,
        f"{CLIQUE}, {near([(4, 5), (6, 7)])}": 8,
        f"40+ {', '.join(PEOPLE)}": 47,
        f"43 {', '.join(PEOPLE)}": 50,
        f"42 {', '.join(PEOPLE)}": None,
        f"1000+ {', '.join(PEOPLE)}": None,
        f"3+ {STAR}": 10,
        f"20+ {CHAIN}": 27,
        f"3 {STAR}": None,
        f"{', '.join(PEOPLE[:7])}, not 44+ person#8": 7,
        f"{', '.join(PEOPLE[:7])}, not 43 person#8": None,
        f"{', '.join(PEOPLE[:7])}, not person#8": None,
        f"{', '.join(PEOPLE[:7])}, not person near *": None,
        f"{', '.join(PEOPLE[:6])}, not * near *": None,
    }
    best = sorted(scores, reverse=True)
    assert_scores(store, {text: taken and math.prod(best[:taken]) for text, taken in people_taken.items()})
    for text in list(people_taken)[:3]:
        (row,) = store.cypher(explain(store, text), timeout=30)
        assert row["score"] == pytest.approx(math.prod(best[: people_taken[text]]), abs=2e-12)


@pytest.mark.parametrize(
    ("related", "expected"),
    [
        (lambda a, b: a % 2 != b % 2, {CYCLE_OF_SEVEN: None, CLIQUE: None, CHAIN: 1, f"3 {STAR}": None}),
        (lambda a, b: a // 7 == b // 7, {CHAIN: None, STAR: None, CYCLE_OF_SEVEN: 1}),
        (lambda a, b: min(a, b) < 3, {CHAIN: None, PAIRS: None, CYCLE_OF_SEVEN: None, CLIQUE: 1}),
        (lambda a, b: 1 if min(a, b) < 3 else 0.5, {CHAIN: 0.5, PAIRS: 0.5}),
    ],
    ids=["two sides", "groups of seven", "three hubs", "three strong hubs"],
)
def test_pigeonholes(embedded_store, related, expected):
    embedded_store.write([crowd([1] * 50, related)])
    assert_scores(embedded_store, expected)


def test_a_long_search_keeps_each_variable_to_its_side(embedded_store, monkeypatch):
    visits, choices = [], Problem.choices

    def counting(problem, scenes, things):
        visits.append(len(scenes))
        return choices(problem, scenes, things)

    monkeypatch.setattr(Problem, "choices", counting)
    scores = [random.Random(person).uniform(0.5, 1) for person in range(50)]
    embedded_store.write([crowd(scores, lambda a, b: a % 2 != b % 2)])
    even, odd = (sorted(scores[side::2], reverse=True) for side in (0, 1))
    best = max(math.prod(even[:23] + odd[:4]), math.prod(odd[:23] + even[:4]))
    assert_scores(embedded_store, {f"20+ {CHAIN}": best})
    assert sum(visits) < 60_000


def test_the_matcher_stops_at_its_deadline():
    people = [StoredObject(str(n), "person", 1.0, "model", str(n), [0, 0, 1, 1]) for n in range(2)]
    scene, pattern = Scene("id", "a.jpg", people, [], []), parse("person, person#2", VOCABULARY)
    with pytest.raises(QueryTimeoutError):
        best_rows(pattern, [scene], version=None, limit=1, min_score=0, seconds=1e-9)


def test_the_time_limit_covers_the_matching(embedded_store):
    rng = random.Random(0)
    embedded_store.write([crowd([1] * 60, lambda a, b: 1 - rng.random() / 1000)])
    with pytest.raises(QueryTimeoutError, match="stopped after 1 s"):
        list(find(embedded_store, f"20+ {STAR}", timeout=1))
