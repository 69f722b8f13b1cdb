"""`sgp search` on graphs alone. test_search_pixels.py has real photos and vectors."""

import itertools
import json
import random
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgplatform import explain_search, find, open_store, search
from sgplatform.corrections import Reject, Rename, correct, open_review
from sgplatform.errors import InputError, NotFoundError
from sgplatform.retrieval.scene_index import syncing
from sgplatform.retrieval.scene_index.packing import pack_regions, region_cosines
from sgplatform.retrieval.sentences import search as searching
from sgplatform.retrieval.sentences.chances import chance_of_count
from sgplatform.retrieval.sentences.sentence import Count
from sgplatform.scene import ImageInfo, SceneBuilder
from tests.conftest import run_sgp
from tests.retrieval.test_against_networkx import random_batches
from tests.retrieval.test_sentence_parser import word_salads

LEFT, RIGHT = (5, 10, 45, 90), (55, 10, 95, 90)
LEFT_TOP, RIGHT_TOP = (15, 10, 35, 30), (65, 10, 85, 30)


def boxed(name, objects, relations=(), attributes=(), source="human", score=0.95, **fields):
    builder, score = SceneBuilder(source), 1 if source == "human" else score
    for label, box in objects:
        builder.add_object(label, box, score)
    for relation in relations:
        builder.add_relation(*relation, score)
    for attribute in attributes:
        builder.add_attribute(*attribute, score)
    return builder.build(ImageInfo(name, 100, 100), **{"dataset": "d"} | fields)


def ranking(store, text, **options):
    return [match.name for match in search(store, text, **options)]


def fitting(store, text, **options):
    """Those that fit, which must come first."""
    matches = list(search(store, text, **options))
    assert [one.fits for one in matches] == sorted((one.fits for one in matches), reverse=True), text
    return {one.name for one in matches if one.fits}


@pytest.mark.parametrize("source", ["human", "model"])
def test_binding_counts_negation_and_position(store, source):
    people, tie = [("person", LEFT), ("person", RIGHT), ("hat", LEFT_TOP)], (15, 40, 35, 60)
    scenes = {
        "one has both": ([*people, ("tie", tie)], [(0, "wear", 2), (0, "wear", 3)], [(2, "red")]),
        "one each": ([*people, ("tie", (65, 40, 85, 60))], [(0, "wear", 2), (1, "wear", 3)], [(3, "red")]),
        "only a hat": ([("person", LEFT), ("hat", LEFT_TOP)], [(0, "wear", 1)]),
        "dog chases": ([("dog", LEFT), ("cat", RIGHT)], [(0, "chase", 1)]),
        "cat chases": ([("cat", LEFT), ("dog", (50, 40, 70, 60))], [(0, "chase", 1)]),
        "three dogs": ([("dog", LEFT), ("dog", RIGHT), ("dog", (30, 0, 70, 60))],),
    }
    store.write(boxed(name, *rows, source=source) for name, rows in scenes.items())
    for text, expected in {
        "a person wearing a hat and a tie": {"one has both"},
        "the person who wears a hat wears a tie": {"one has both"},
        "a person wearing a red tie": {"one each"},
        "a person with a hat but no tie": {"one each", "only a hat"},
        "someone without a hat": {"one has both", "one each"},
        "a dog chasing a cat": {"dog chases"},
        "a dog that is chased by a cat": {"cat chases"},
        "something chasing a dog": {"cat chases"},
        "a dog but no cat": {"three dogs"},
        "a cat or a tie": {"dog chases", "cat chases", "one has both", "one each"},
        "three dogs": {"three dogs"},
        "two people": {"one has both", "one each"},
        "one person": {"only a hat"},
        "a dog and another dog": {"three dogs"},
        "a dog left of a cat": {"dog chases"},
        "a dog to the right of a cat": {"cat chases"},
        "a cat larger than a dog": {"cat chases"},
        "a cat on the right": {"dog chases"},
        "no people": {"dog chases", "cat chases", "three dogs"},
        "an animal": {"dog chases", "cat chases", "three dogs"},
        "a submarine": set(),
    }.items():
        assert fitting(store, text) == expected, text


def test_rows_say_which_box_answered_which_words(store, sgp):
    objects = [("person", RIGHT), ("person", (5.25, 10, 45, 90)), ("umbrella", LEFT_TOP)]
    store.write([boxed("a.jpg", objects, [(1, "hold", 2)], source="model", score=0.9)])
    result = sgp("search", "kid", "holding an umbrella", "--format", "json")
    ((row,), (exact,)) = json.loads(result.stdout), find(store, "person hold umbrella")
    expected = [vars(one) | {"box": list(one.box)} for one in exact.objects]
    assert row["objects"] == [expected[0] | {"variable": "kid"}, expected[1]]
    assert row["image"] == exact.image and "kid: person" in result.stderr and "no vectors" in result.stderr
    assert (
        "kid (person) [5 10 45 90]" in sgp("search", "kid").stdout + sgp("search", "a kid on the left").stdout
    )
    assert sgp("search", "two kids without an umbrella", "--explain").stdout.splitlines()[:3] == [
        "exactly 2 kids  (labelled person)",
        "  not with  (predicate hold; how the boxes lie)",
        "    umbrella  (labelled umbrella)",
    ]
    assert "Nothing fits" in sgp("search", "a submarine").stderr
    assert "was not parsed" in explain_search(store, "海辺の犬")


def test_people_outrank_models_and_large_outranks_small(embedded_store):
    speck = (0, 0, 2, 2)
    embedded_store.write(
        [
            boxed("small", [("dog", speck)], source="model"),
            boxed("large", [("dog", LEFT)], source="model"),
            boxed("certain model", [("dog", LEFT)], source="model", score=1),
            boxed("human", [("dog", speck)]),
        ]
    )
    assert ranking(embedded_store, "a dog") == ["human", "certain model", "large", "small"]


def test_what_was_rejected_does_not_match(embedded_store):
    objects = [("person", LEFT), ("hat", LEFT_TOP), ("dog", RIGHT), ("tie", (15, 40, 35, 60))]
    embedded_store.write([boxed("a", objects, [(0, "wear", 1)], [(1, "red")], source="model")])
    for edit, gone, left in (
        (Reject("attribute", 0), "a red hat", "a hat"),
        (Reject("relation", 0), "a man wearing a hat", "a person wearing a tie"),
        (Rename("object", 2, "cat"), "a person and a dog", "a person and a cat"),
    ):
        assert ranking(embedded_store, gone) == ["a"]
        correct(embedded_store, "a", [edit], revision=open_review(embedded_store, "a").revision)
        assert (ranking(embedded_store, gone), fitting(embedded_store, left)) == ([], {"a"})
    assert fitting(embedded_store, "a person not wearing a hat") == {"a"}


def test_filters_and_chosen_images(store):
    dog = boxed("a", [("dog", LEFT)], split="val")
    dog = replace(dog, image=replace(dog.image, digest="a" * 32))
    cat = replace(dog, objects=dog.objects.replace(labels=["cat"]), dataset="e", split="train")
    store.write([dog, cat, boxed("b", [("dog", LEFT)], split="train"), boxed("c", [("bus", LEFT)])])
    assert fitting(store, "a dog and a cat") == {"a"}
    assert fitting(store, "a dog but no cat") == {"b"}
    assert fitting(store, "a dog but no cat", dataset="D") == {"a", "b"}
    assert ranking(store, "a dog", split="Training") == ["b"]
    assert ranking(store, "a dog", images=["c", "b"], limit=None) == ["b", "c"]
    assert ranking(store, "a dog", images=[]) == []
    for options in ({"dataset": "x"}, {"split": "test"}, {"images": ["x"]}):
        with pytest.raises(NotFoundError):
            search(store, "a dog", **options)
    for text in (" ", "dog " * 600):
        with pytest.raises(InputError):
            search(store, text)


def test_a_long_sentence_of_unknown_words_loses_no_scene(embedded_store):
    embedded_store.write([boxed("a", [("dog", LEFT), ("cat", RIGHT)])])
    assert ranking(embedded_store, f"a dog chasing a {'quaint ' * 40}gizmo but no cat") == ["a"]


def test_an_empty_store_has_no_matches(store):
    assert ranking(store, "a dog") == []


def test_a_search_sees_every_earlier_write(store):
    def dogs(of=store):
        return sorted(ranking(of, "dogs"))

    store.write([boxed(name, [("dog", LEFT)]) for name in "abcdef"])
    assert dogs() == list("abcdef")
    with open_store(store.location) as other:
        other.write([boxed("g", [("dog", LEFT)]), boxed("a", [("cat", LEFT)])])
        other.remove(["b"])
        assert dogs() == dogs(other) == list("cdefg")
    store.set_split("val", ["c"], dataset="d")
    assert ranking(store, "dogs", split="val") == ["c"]
    store.cypher("MATCH (:Image {name: 'd'})-[:CONTAINS]->(o) SET o.label = 'cow'", write=True)
    assert dogs() == list("cefg")
    store.remove(list("acde"))
    assert dogs() == list("fg")
    assert len([one for one in (store.folder / syncing.FOLDER).iterdir() if one.is_dir()]) == 1


@pytest.mark.parametrize("damage", ["deleted", "manifest.json", "*/object.box"])
def test_a_damaged_index_is_made_again(embedded_store, damage):
    embedded_store.write([boxed("a", [("dog", LEFT)])])
    before, folder = list(search(embedded_store, "dog")), embedded_store.folder / syncing.FOLDER
    shutil.rmtree(folder) if damage == "deleted" else next(folder.glob(damage)).write_bytes(b"{")
    with open_store(embedded_store.location) as again:
        assert list(search(again, "dog")) == before != []


def test_an_index_that_was_interrupted_goes_on(embedded_store, monkeypatch):
    embedded_store.write([boxed(str(n), [("dog", LEFT)] * (n + 1)) for n in range(7)])
    monkeypatch.setattr(syncing, "_IMAGES_A_STEP", 1)
    monkeypatch.setattr(syncing, "_STEPS_A_SAVE", 3)
    records, read = embedded_store.records, []

    def interrupted_once(ids):
        read.extend(ids)
        if len(read) == 5:
            raise KeyboardInterrupt
        return records(ids)

    monkeypatch.setattr(embedded_store, "records", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        search(embedded_store, "dog")
    assert [ranking(embedded_store, f"{n + 1} dogs")[0] for n in range(7)] == list("0123456")
    assert len(read) == 5 + 4


def test_exact_matches_of_find_come_first_and_a_shortlist_keeps_them(embedded_store, monkeypatch):
    store = embedded_store
    for batch in random_batches(random.Random(0), 150):
        store.write(batch)
    triples = sorted({one for scene in store.scenes() for one in scene.triples() if one[0] != one[2]})
    monkeypatch.setattr(searching, "SHORTLIST", 40)
    monkeypatch.setattr(searching, "_SHORTLIST_A_ROW", 1)
    compared = 0
    for triple in triples:
        text = "a {} {} a {}".format(*triple)
        exact = {
            one.image for one in find(store, '"{}" "{}" "{}"'.format(*triple), source="human", limit=None)
        }
        every = list(search(store, text, limit=None))
        assert exact <= {one.image for one in every if one.score >= 0.9}, text
        best = list(search(store, text, limit=3))
        assert [one for one in best if one.score >= 0.9] == [one for one in every[:3] if one.score >= 0.9], (
            text
        )
        compared += len(exact)
    assert compared > 20


def test_no_text_is_an_error(embedded_store):
    scene = boxed("a", [("dog", LEFT), ("person", RIGHT), ("hat", RIGHT_TOP)], [(1, "wear", 2)], [(2, "red")])
    embedded_store.write([scene, boxed("empty", [], annotated=True)])

    @settings(max_examples=300)
    @given(word_salads | st.text(min_size=1).filter(str.strip))
    def check(text):
        scores = [one.score for one in search(embedded_store, text, images=["a", "empty"])]
        assert len(scores) == 2 and 1 >= scores[0] >= scores[1] >= 0
        assert explain_search(embedded_store, text)

    check()


def test_search_never_imports_torch(embedded_store):
    embedded_store.write([boxed("a.jpg", [("cat", LEFT)])])
    command = [sys.executable, "-X", "importtime", "-c", "from sgplatform.cli import main; main()"]
    result = subprocess.run(
        [*command, "--store", embedded_store.location, "search", "kitten"], capture_output=True, text=True
    )
    assert "a.jpg" in result.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert (
        "leave out"
        in run_sgp(embedded_store.location, "search", "cat", "--explain", "--sheet", "a.png", status=2).stderr
    )


@given(
    st.lists(st.lists(st.floats(0, 1), max_size=6), min_size=1, max_size=4),
    st.integers(0, 8),
    st.none() | st.integers(0, 3),
)
def test_the_chance_of_a_count_is_the_sum_over_all_cases(scenes, least, more):
    count = Count(least, None if more is None else least + more)
    expected = [
        sum(
            np.prod(np.where(real, chances, 1 - np.array(chances)))
            for real in itertools.product((0, 1), repeat=len(chances))
            if least <= sum(real) <= (99 if count.most is None else count.most)
        )
        for chances in scenes
    ]
    owners = np.repeat(np.arange(len(scenes)), [*map(len, scenes)])
    assert chance_of_count(count, np.concatenate(scenes), owners, len(scenes)) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("width", [767, 768])
def test_packed_vectors_keep_their_cosines(width):
    vectors = np.random.default_rng(0).standard_normal((20, width)).astype(np.float32)
    vectors[:, :3] += 15  # SigLIP's vectors share a few large numbers
    vectors[1] = vectors[0]
    unit, texts = np.split(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), 2)
    texts[:, :3] = 0
    cosines = region_cosines(*pack_regions(unit), (texts @ unit[0])[None], texts)
    assert np.abs(cosines - unit[1:] @ texts.T).max() < 0.01
