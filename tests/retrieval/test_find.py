"""`sgp find` as users meet it. The ranking itself is tested against networkx."""

import json
import re
import subprocess
import sys

import pytest
from PIL import Image

from sgplatform import search
from sgplatform.errors import NotFoundError, QueryTimeoutError
from sgplatform.retrieval.search import explain, find
from sgplatform.scene import ImageInfo, SceneBuilder
from tests.conftest import run_sgp


def scene(name, *triples, source="human", score=1.0, dataset="d", **fields):
    """Triples are `subject/predicate/object`. Each name has a place of its own, the same in every scene."""
    builder, rows = SceneBuilder(source), {}
    for triple in triples:
        subject, predicate, target = triple.split("/")
        for one in (subject, target):
            if one not in rows:
                x = sum(map(ord, one)) % 90
                rows[one] = builder.add_object(one.partition("#")[0], (x, 0, x + 1, 10), score)
        builder.add_relation(rows[subject], predicate, rows[target], score)
    return builder.build(ImageInfo(name, 100, 50), dataset=dataset, **fields)


def names(store, pattern, **options):
    return [match.name for match in find(store, pattern, **options)]


def test_rows_say_what_matched(store, sgp, tmp_path):
    store.write(
        [
            scene("sure.jpg", "person/ride/horse", "horse/on/grass", "person#2/near/horse"),
            scene("guess.jpg", "person/ride/horse", "horse/on/grass", source="model", score=0.5),
            scene("apart.jpg", "person/ride/horse", "horse#2/on/grass"),
        ]
    )
    pattern = "people riding a horse, horse on *"
    rows = json.loads(sgp("find", pattern, "--format", "json", "--sheet", tmp_path / "sheet.png").stdout)
    assert [(row["name"], row["score"]) for row in rows] == [("sure.jpg", 1), ("guess.jpg", 0.5**5)]
    assert [(one["variable"], one["label"], one["box"][0]) for one in rows[0]["objects"]] == [
        ("person", "person", 33),
        ("horse", "horse", 5),
        ("*", "grass", 4),
    ]
    assert Image.open(tmp_path / "sheet.png").width > 200
    assert "person [33 0 34 10], horse [5 0 6 10]" in sgp("find", "person", "ride", "horse").stdout
    assert "Nearest: horse" in sgp("find", "person ride hors", status=1).stderr
    assert "person#2" in sgp("find", "person near person").stderr
    explained = sgp("find", pattern, "--explain").stdout
    assert [row["name"] for row in store.cypher(explained)] == ["sure.jpg", "guess.jpg"]


def test_layers_combine_and_keep_their_nodes(store):
    store.write([scene("a.jpg", "person/ride/horse")])
    store.cypher("MATCH (o:Object) SET o.note = 'mine'", write=True)
    store.write([scene("a.jpg", "horse/on/grass", source="model", score=0.5)])
    (match,) = find(store, "person ride horse, horse on grass")
    assert (match.score, [one.source for one in match.objects]) == (0.25, ["human", "human", "model"])
    assert names(store, "2+ horse") == names(store, "person ride horse", source="model") == []
    assert names(store, "horse on grass", source="model") == ["a.jpg"]
    assert len(list(store.cypher("MATCH (o:Object) WHERE o.note = 'mine' RETURN o"))) == 2
    store.remove(["a.jpg"], predictions_only=True)
    assert names(store, "person ride horse, not horse * *") == ["a.jpg"]
    assert store.check() == []


def test_names_stay_text(store):
    label = "x\\u0022 $limit\"' }) //"
    builder = SceneBuilder()
    builder.add_object(label, (0, 0, 1, 1))
    store.write([builder.build(ImageInfo("odd.jpg", 9, 9))])
    assert names(store, json.dumps(label)) == ["odd.jpg"]
    assert [row["name"] for row in store.cypher(explain(store, json.dumps(label)))] == ["odd.jpg"]


def test_filters(embedded_store):
    store = embedded_store
    store.write(scene(f"{n}.jpg", "cat/on/mat", dataset="large", split="train") for n in range(120))
    store.write([scene("few.jpg", "cat/on/mat", dataset="small", split="val")])
    assert names(store, "cat", dataset="Small") == names(store, "cat", split="validation") == ["few.jpg"]
    assert len(names(store, "cat on mat", dataset="large", limit=None)) == 120
    for options, message in (
        ({"dataset": "tiny"}, "large, small"),
        ({"split": "test"}, "train, val"),
        ({"source": "robot"}, "human"),
    ):
        with pytest.raises(NotFoundError, match=message):
            names(store, "cat", **options)


def test_an_unknown_word_is_never_swapped_and_points_to_search(embedded_store):
    embedded_store.write([scene("a.jpg", "cat/on/bench")])
    error = run_sgp(embedded_store.location, "find", "beach", status=1).stderr
    assert "no stored object is called 'beach'" in error and "sgp search" in error
    assert "No such option" in run_sgp(embedded_store.location, "find", "beach", "--fuzzy", status=2).stderr


ODD_NAMES = [
    "x" * 500,
    "é" * 500,
    'a "b" c',
    "it's",
    "'q'",
    "a,b;c",
    "#1",
    "*",
    "not",
    "3+",
    "@left",
    "a\\b",
    "“x”",
    "the",
]


def test_any_name_that_can_be_stored_can_be_searched(store):
    builders = {name: SceneBuilder() for name in ODD_NAMES}
    for name, builder in builders.items():
        ends = [builder.add_object(label, (x, 0, x + 5, 5)) for x, label in ((0, name), (9, "other"))]
        builder.add_relation(ends[0], name, ends[1])
        builder.add_attribute(ends[0], name)
    store.write(its.build(ImageInfo(f"{n}.jpg", 20, 20)) for n, its in enumerate(builders.values()))
    for number, name in enumerate(ODD_NAMES):
        quoted = '"' + re.sub(r'(["”\\])', r"\\\1", name) + '"'
        assert names(store, f"{quoted} {quoted}#1, {quoted}#1 {quoted} other") == [f"{number}.jpg"]
        assert [row["name"] for row in store.cypher(explain(store, quoted))] == [f"{number}.jpg"]
        assert next(search(store, name)).name == f"{number}.jpg"


def test_a_search_that_takes_too_long_is_stopped(store):
    # Many small queries, whose times add up. One huge one might run out of memory first.
    store.write([scene(f"{n}.jpg", "cat/on/mat") for n in range(1500)])
    with pytest.raises(QueryTimeoutError, match=r"stopped after 0\.01 s"):
        list(find(store, "cat on mat", limit=None, timeout=0.01))


def test_find_loads_no_heavy_library(embedded_store):
    embedded_store.write([scene("a.jpg", "cat/on/mat")])
    command = [sys.executable, "-X", "importtime", "-c", "from sgplatform.cli import main; main()"]
    result = subprocess.run(
        [*command, "--store", embedded_store.location, "find", "cats on mats"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "a.jpg" in result.stdout
    assert not loaded & {"torch", "sqlalchemy", "PIL", "scipy", "sgplatform.scene"}


def test_wrong_usage(embedded_store):
    assert (
        "leave out"
        in run_sgp(embedded_store.location, "find", "cat", "--explain", "--sheet", "x.png", status=2).stderr
    )
