"""Every bundled query runs on both engines, on real VRD scenes; the main ones equal plain Python."""

import json
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pytest

from sgplatform.corrections import Reject, correct, open_review
from sgplatform.errors import InputError, NotFoundError, StoreError
from sgplatform.formats import read_scenes
from sgplatform.retrieval.library import REQUIRED, list_queries, load_query, run_query
from sgplatform.scene import Attributes, ImageVectors, Objects, layers

EXAMPLES = {
    "dataset": "vrd",
    "subject": "person",
    "label": "person",
    "category": "shirt",
    "predicate": "wear",
    "object": "shirt",
    "position": "@around",
    "latitude": 47,
    "longitude": 15,
}


def predictions_for(scene):
    """The human objects and one more, with every other predicate changed."""
    found = Objects.concatenate([scene.objects, Objects([[0, 0, 3, 3]], ["person"])])
    predicates = ["near" if row % 2 else name for row, name in enumerate(scene.relations.predicates)]
    return replace(
        scene,
        objects=found.replace(sources="model", scores=[0.9] * len(found)),
        relations=scene.relations.replace(predicates=predicates, sources="model")[:2],
        attributes=Attributes([0], ["red"], [0.5], "model"),
        annotated=False,
        predicted_by="model",
    )


def test_every_query_gives_rows_and_the_right_ones(store, data_dir):
    train, test = (
        list(islice(read_scenes("vrd", data_dir / f"vrd/annotations_{split}.json", dataset="vrd"), 60))
        for split in ("train", "test")
    )
    train[0] = replace(train[0], image=replace(train[0].image, latitude=47, longitude=15, taken="2024-05-17"))
    store.write(train + test)
    vectors = ImageVectors.of("some/model", [1, 2, 3])
    store.write(replace(predictions_for(scene), vectors=vectors) for scene in test)
    review = open_review(store, train[1].id)
    correct(store, train[1].id, [Reject("relation", 0)], revision=review.revision)
    train[1] = store.scene(train[1].id)
    examples = {**EXAMPLES, "image": max(test, key=lambda scene: len(scene.relations)).image.name}
    queries = list_queries()
    assert len(queries) >= 12
    for query in queries:
        assert query.summary and all(one.type and one.description for one in query.parameters.values())
        needed = {name: examples[name] for name, one in query.parameters.items() if one.default is REQUIRED}
        assert list(run_query(store, query.name, needed)), query.name

    manual = (Path(__file__).parents[2] / "docs/cypher.md").read_text()
    assert all(f"`{query.name}`" in manual for query in queries)
    for lesson in re.findall(r"```cypher\n(.*?)```", manual, re.DOTALL):
        assert list(store.cypher(lesson)), lesson

    def table(name, key, value, **parameters):
        rows = run_query(store, name, {"limit": 10_000, "dataset": "VRD", **parameters})
        return {
            tuple(row[part] for part in key) if isinstance(key, tuple) else row[key]: row[value]
            for row in rows
        }

    seen_once = [layers.merged(scene) for scene in store.scenes()]
    triples = Counter(triple for scene in seen_once for triple in scene.triples())
    triple = ("subject", "predicate", "object")
    assert table("labels", "label", "things") == Counter(
        one for scene in seen_once for one in scene.objects.labels
    )
    assert table("predicates", "predicate", "relations") == Counter(one[1] for one in triples.elements())
    assert table("rare-triples", triple, "relations") == {one: n for one, n in triples.items() if n <= 2}
    assert table("neighbours", triple, "relations", label="Person") == {
        one: n for one, n in triples.items() if "person" in one[::2]
    }
    assert table("co-occurrence", "label", "images", label="person", source="human") == Counter(
        label
        for scene in train + test
        if "person" in scene.objects.labels
        for label in {*scene.objects.labels} - {"person"}
    )
    assert table("model-vs-human", "predicate", "labelled") == Counter(
        name for scene in test for name in scene.relations.predicates
    )
    assert set(table("zero-shot", triple, "rows")) == {one for scene in test for one in scene.triples()} - {
        one for scene in train for one in scene.triples()
    }
    assert len(table("unlabelled-objects", "object", "score")) == len(test)
    shirts = store.statistics("vrd")["person", "shirt"]
    judged = table("implausible", triple, "probability", source="predicted")
    assert judged["person", "wear", "shirt"] == pytest.approx(shirts.predicates["wear"] / shirts.count)


def test_own_file_as_an_editor_saves_it(sgp, tmp_path):
    path = tmp_path / "mine.cypher"
    text = "\n// Echo.\n// $word: Name - A word.\n// $n: integer = 2 - A number.\n"
    text += "RETURN $word AS w, $n + $more AS n, '$not' AS t;\n"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    result = sgp("query", path, "--param", "word= It's  A", "--param", "more=3", "--format", "json")
    assert json.loads(result.stdout) == [{"w": "it's a", "n": 5, "t": "$not"}]


def test_a_file_cannot_write(store, tmp_path):
    (tmp_path / "write.cypher").write_text("CREATE (n:Mine) RETURN n")
    with pytest.raises(StoreError):
        list(run_query(store, tmp_path / "write.cypher"))
    assert not list(store.cypher("MATCH (n:Mine) RETURN n"))


@pytest.mark.parametrize(
    ("name", "parameters", "error", "message"),
    [
        ("labelz", {}, NotFoundError, "neither a file nor.*labels"),
        ("neighbours", {}, InputError, "needs --param label="),
        ("labels", {"limt": 3}, InputError, "no parameter limt; it has: dataset"),
        ("labels", {"limit": "many"}, InputError, "takes an integer"),
        ("labels", {"dataset": "none such"}, NotFoundError, "no dataset none such"),
    ],
)
def test_bad_calls(embedded_store, name, parameters, error, message):
    with pytest.raises(error, match=message):
        run_query(embedded_store, name, parameters)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"// $n: float - A number.\nRETURN $n", "line 1.*the types are"),
        (b"// $n: name = on - A name.\nRETURN $n", "a default is JSON"),
        (b"// Nothing.\n", "holds no query"),
        ("RETURN 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "bad.cypher").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.cypher.*{message}"):
        load_query(tmp_path / "bad.cypher")
