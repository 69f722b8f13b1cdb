"""For random stores and patterns, `find` gives the rows of a brute-force matcher, in its order."""

import hashlib
import random
from collections import defaultdict

import pytest

from sgplatform.retrieval import candidates
from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.search import explain, find
from sgplatform.retrieval.stored_names import StoredNames
from sgplatform.scene import ImageInfo, SceneBuilder
from sgplatform.store.search_index import building
from tests.retrieval.reference import expected_rows

LABELS, PREDICATES, ATTRIBUTES = ("person", "horse", "traffic light"), ("on", "next to"), ("red", "wooden")
VOCABULARY = StoredNames({"object": LABELS, "predicate": PREDICATES, "attribute": ATTRIBUTES})


def random_layer(rng, source):
    def score():
        return 1.0 if source == "human" else rng.choice([1.0, 1.0, 0.5, rng.random(), 1 - rng.random() / 20])

    builder, rows = SceneBuilder(source), range(rng.randint(1, 4))
    for _ in rows:
        x = 10 * rng.randint(0, 2)  # few places, so that layers often describe the same thing
        builder.add_object(rng.choices(LABELS, (4, 2, 1))[0], (x, 0, x + 10, 10), score())
    for _ in range(rng.randint(0, 6)):
        builder.add_relation(rng.choice(rows), rng.choice(PREDICATES), rng.choice(rows), score())
    for _ in range(rng.randint(0, 3)):
        builder.add_attribute(rng.choice(rows), rng.choice(ATTRIBUTES), score())
    return builder


def random_batches(rng, images):
    """Each layer comes in a write of its own, so that later ones must correct the keys of earlier ones."""
    for dataset, source, share in (("a", "human", 0.3), ("a", "model", 0.8), ("b", "human", 0.15)):
        yield [
            random_layer(rng, source).build(
                ImageInfo(f"{n}.jpg", 50, 50, hashlib.sha256(b"%d" % n).hexdigest()[:32]),
                dataset=dataset,
                split=("train", "test")[n % 2],
            )
            for n in range(images)
            if rng.random() < share
        ]


def random_pattern(rng):
    def noun():
        count = rng.choices(["", "2+ ", "2 ", "1 "], (22, 3, 1, 1))[0]
        attribute = rng.choices(["", "red ", "wooden "], (10, 1, 1))[0]
        return count + attribute + rng.choice([*LABELS, "person", "person#2", "*", "*#1"])

    def clause():
        text = noun() if rng.random() < 0.3 else f"{noun()} {rng.choice([*PREDICATES, '*'])} {noun()}"
        return f"not {text}" if rng.random() < 0.2 else text

    while True:
        text = ", ".join(clause() for _ in range(rng.choice([1, 1, 2, 2, 3])))
        try:
            return text, parse(text, VOCABULARY)
        except PatternError:
            continue


@pytest.mark.parametrize("seed", range(2))
def test_rows_and_order_equal_the_reference(store, seed, monkeypatch):
    rng = random.Random(seed)
    if seed:  # as in a store so large that no term is read at once, with scenes too large for a context
        monkeypatch.setattr(building, "_MOST_FACTS", 12)
        monkeypatch.setattr(candidates, "_LOOKUPS_A_ROW", 10**9)
    for batch in random_batches(rng, 120):
        store.write(batch)
    assert store.check() == []
    by_image = defaultdict(list)
    for scene in store.scenes():
        by_image[scene.id].append(scene)
    with_rows = 0
    for turn in range(30):
        text, pattern = random_pattern(rng)
        options = {
            "dataset": rng.choice([None, None, None, "a", "b"]),
            "split": rng.choice([None, None, None, "test"]),
            "source": rng.choice([None, None, "human", "predicted", "predicted"]),
            "min_score": rng.choice([0, 0, 0, 0.5]),
            "limit": rng.choice([1, 3, 10, 30, None]),
        }
        expected = expected_rows(by_image, pattern, **options)
        results = [[(match.image, match.score) for match in find(store, text, **options)]]
        if turn % 5 == 0:
            results.append(
                [(row["image"], row["score"]) for row in store.cypher(explain(store, text, **options))]
            )
        for rows in results:
            assert [image for image, _ in rows] == [image for image, _ in expected], (text, options)
            assert [score for _, score in rows] == pytest.approx([score for _, score in expected], abs=1e-11)
        with_rows += bool(expected)
    assert with_rows >= 15
