"""Positions such as `@left`, and `not` of what is not stored."""

import hashlib
import random
from collections import defaultdict

import pytest

from sgplatform import ImageInfo, SceneBuilder, explain, find, run_query
from sgplatform.retrieval.parser import parse
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.positions import POSITIONS
from tests.retrieval.reference import expected_rows
from tests.retrieval.test_against_networkx import VOCABULARY
from tests.retrieval.test_find import names, scene

SHAPES = (
    "person {} horse",
    "person {} person#2, person on *",
    "2+ person {} horse",
    "person, not person {} *",
    "* {} horse, not person {} horse",
)


def random_scenes(rng):
    for number in range(25):
        image = ImageInfo(f"{number}.jpg", 99, 99, hashlib.sha256(b"%d" % number).hexdigest()[:32])
        corners = [
            [rng.randint(0, 40) for _ in "xy"] + [rng.choice([5, 12, 50]) for _ in "wh"] for _ in range(4)
        ]
        for source in ("human", "model"):
            builder = SceneBuilder(source)
            for label, (x, y, w, h) in zip(("person", "person", "horse", "person"), corners, strict=True):
                x += rng.randint(0, 2)  # so that the two boxes of one thing may disagree
                builder.add_object(label, (x, y, x + w, y + h), 1 if source == "human" else rng.random())
            builder.add_relation(rng.randint(0, 1), "on", rng.randint(2, 3))
            if rng.random() < 0.7:
                yield builder.build(image)


def test_positions_equal_the_reference_in_find_explain_and_the_library(store):
    rng, by_image = random.Random(0), defaultdict(list)
    store.write(random_scenes(rng))
    for stored in store.scenes():
        by_image[stored.id].append(stored)
    for number, position in enumerate(POSITIONS):
        for shape in (SHAPES[0], SHAPES[1 + number % 4]):
            text, source = shape.format(position, "@near"), rng.choice([None, None, "predicted"])
            expected = expected_rows(by_image, parse(text, VOCABULARY), source=source)
            options = {"source": source, "limit": None}
            for rows in (
                map(vars, find(store, text, **options)),
                store.cypher(explain(store, text, **options)),
            ):
                scores = {row["image"]: row["score"] for row in rows}
                assert list(scores) == list(dict(expected)) and scores == pytest.approx(dict(expected)), text
        asked = {"subject": "person", "position": position, "object": "horse", "limit": 999}
        found = set(names(store, f"person {position} horse", limit=None))
        assert found and {row["name"] for row in run_query(store, "position", asked)} == found


def test_a_stored_predicate_keeps_its_meaning(store):
    store.write(
        [scene("a.jpg", "horse/@right/person", "horse/left/person")]
    )  # the horse is at 5, the person at 33
    assert names(store, "horse @left person") == names(store, 'horse "@right" person') == ["a.jpg"]
    assert names(store, "horse @right person") == names(store, "person left horse") == []
    with pytest.raises(PatternError, match="@left, @right"):
        find(store, "horse @beside person")
    with pytest.raises(PatternError, match="needs two objects"):
        find(store, "horse @left horse")


def test_not_holds_of_what_is_not_stored(store, caplog):
    store.write([scene("a.jpg", "person/ride/horse"), scene("b.jpg", "person/wear/hat")])
    for pattern in ("person, not giraffe", "person, not person feed horse", "not 2+ spotted giraffe"):
        assert sorted(names(store, pattern)) == ["a.jpg", "b.jpg"]
    assert "No stored object is called 'giraffe'" in caplog.text
    assert names(store, "person, not horses") == ["b.jpg"]
