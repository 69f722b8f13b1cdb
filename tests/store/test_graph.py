"""The graph as Cypher sees it, and its guards."""

import json
import socket

import pytest

from sgplatform.errors import ModelError, QueryTimeoutError, StoreError
from sgplatform.scene import ImageInfo, SceneBuilder
from sgplatform.store import category_links, open_store
from sgplatform.text.embeddings import embed_labels
from tests.conftest import run_sgp
from tests.store.test_identity import rider
from tests.store.test_sequences import whole_graph

IMAGE = ImageInfo("a.jpg", 200, 100)


def related(name, *labels, **fields):
    builder = SceneBuilder()
    rows = [builder.add_object(label, [i, i, 10 + i, 10 + i]) for i, label in enumerate(labels)]
    for row in rows[1:]:
        builder.add_relation(rows[0], "near", row)
    return builder.build(ImageInfo(name, 50, 50), annotated=True, **fields)


def test_the_documented_schema(store):
    store.write([rider(IMAGE, dataset="d", split="train")])
    (row,) = store.cypher(
        """MATCH (d:Dataset {name: 'd'})<-[m:IN_DATASET]-(i:Image)-[:CONTAINS]->(s:Object)
            -[r:RELATES]->(o:Object)-[h:HAS_ATTRIBUTE]->(a:Attribute)
        MATCH (p:Predicate)-[w:OBSERVED_WITH]->(pair:CategoryPair {dataset: 'd'})-[:SUBJECT]->(c:Category)
        RETURN [m.split, i.name, s.label, r.predicate, r.source, a.name, p.name, pair.object, c.name]
            AS names,
            [i.width, s.x2, r.count, h.score, w.count, pair.zoom_out_max] AS numbers"""
    )
    assert row["names"] == ["train", "a.jpg", "person", "ride", "human", "brown", "ride", "horse", "person"]
    assert row["numbers"] == pytest.approx([200, 60, 1, 1, 1, 35 / 45])


@pytest.mark.parametrize(
    "text",
    [
        "CREATE (:Anything)",
        "MATCH (n:Image) SET n.name = 'x'",
        "MATCH (n:Object) DETACH DELETE n",
        "MATCH (n:Image) CALL (n) { MERGE (n)-[:NEW]->(:Image) } RETURN 1",
        "MATCH (n:Image) FOREACH (one IN [1] | REMOVE n.name)",
        "MATCH ()-[r:RELATES]->() DELETE r",
        "CREATE INDEX extra FOR (n:Sgp) ON (n.extra)",
        "DROP CONSTRAINT sgp_key",
        "CREATE USER guest SET PASSWORD 'long enough'",
    ],
)
def test_the_engine_refuses_writes_unless_asked(store, sgp, text):
    store.write([rider(IMAGE)])
    before = whole_graph(store)
    assert "--write" in sgp("cypher", text, status=1).stderr
    assert whole_graph(store) == before


def test_cypher_takes_parameters_and_keeps_text_as_text(sgp):
    text = "=1'}) [red]DETACH DELETE n //"
    sgp(
        "cypher",
        "CREATE (:Note {text: $text, n: $n})",
        "--param",
        f"text={text}",
        "--param",
        "n=2",
        "--write",
    )
    query = "MATCH (n:Note) RETURN n.text AS text, n.n + 1 AS next, 'CREATE' AS word"
    assert json.loads(sgp("cypher", query, "--format", "json").stdout) == [
        {"text": text, "next": 3, "word": "CREATE"}
    ]
    assert sgp("cypher", query, "--format", "csv").stdout == f"text,next,word\n'{text},3,CREATE\n"
    assert text in sgp("cypher", query).stdout
    assert sgp("cypher", "MATCH (n RETURN n", status=1).stderr.count("\n") == 1


def test_a_slow_query_is_stopped(store):
    slow = (
        "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b WITH a, b WHERE a * b < 0 RETURN count(*)"
    )
    with pytest.raises(QueryTimeoutError, match=r"0\.3 s"):
        list(store.cypher(slow, timeout=0.3))


def test_other_peoples_nodes_are_left_alone(store):
    scene = rider(IMAGE)
    store.cypher(
        """CREATE (i:Image {id: $id, key: 'Image\t' + $id})-[:IN_DATASET]->(:Dataset {name: 'default'}),
        (i)-[:CONTAINS]->(o:Object {label: 'person'})-[:RELATES {triple: 'person\tride\thorse'}]->(o),
        (:Image {id: $id}), (:Category {name: 'horse'}), (:CategoryPair {dataset: 'default'})""",
        {"id": scene.id},
        write=True,
    )
    theirs = "MATCH (n) WHERE NOT n:Sgp RETURN n, size([(n)--(other) | 1]) AS edges"
    before = sorted(map(str, store.cypher(theirs)))
    store.write([scene])
    assert list(store.scenes()) == [scene]
    assert store.check(repair=True) == []
    store.remove(dataset="default")
    assert sorted(map(str, store.cypher(theirs))) == before


def test_a_newer_format_is_refused(store):
    store.write([rider(IMAGE)])
    store.cypher("MATCH (s:SgpStore) SET s.format_version = s.format_version + 1", write=True)
    try:
        with pytest.raises(StoreError, match="upgrade sgplatform"):
            open_store(store.location)
    finally:
        store.cypher("MATCH (s:SgpStore) SET s.format_version = s.format_version - 1", write=True)


def prior_graph(store):
    pairs = "MATCH (p:Predicate)-[o:OBSERVED_WITH]->(n:CategoryPair) RETURN p.name, o.count, n"
    links = "MATCH (a:Category)-[s:SIMILAR_TO]->(b) RETURN a.name AS a, b.name AS b, s.weight AS weight"
    return sorted(map(str, store.cypher(pairs))), sorted(tuple(row.values()) for row in store.cypher(links))


def test_held_out_labels_leave_the_prior_unchanged(store, sgp):
    store.write([related("a", "bicycle", "bike", "sky", split="train")])
    store.link_categories(embed_labels)
    before = prior_graph(store)
    assert [(a, b) for a, b, _ in before[1]] == [("bicycle", "bike"), ("bike", "bicycle")]
    store.write(
        [related("b", "bicycle", "motorcycle", split="Test"), related("c", "bike", "sky", split="valid")]
    )
    assert prior_graph(store) == before
    sgp("split", "train", "b", "--dataset", "default")
    assert ("bike", "motorcycle") in [(a, b) for a, b, _ in prior_graph(store)[1]]
    sgp("split", "test", "b", "--dataset", "default")
    assert prior_graph(store) == before


def test_a_write_needs_no_model_and_an_import_links_what_it_left(store, sgp, tmp_path, caplog):
    def unreachable(labels):
        raise ModelError("the hub is down")

    store.write([related("a", "bicycle", "bike")])
    store.link_categories(unreachable)
    assert "the hub is down" in caplog.text and not prior_graph(store)[1] and store.check() == []
    (tmp_path / "b.jsonl").write_text('{"image": "b.jpg", "objects": []}')
    sgp("import", "jsonl", tmp_path / "b.jsonl")
    assert [(a, b) for a, b, _ in prior_graph(store)[1]] == [("bicycle", "bike"), ("bike", "bicycle")]


def test_links_that_were_stored_without_vectors_outlive_a_write(store):
    store.write([related("a", "bicycle", "bike")])
    store.link_categories(embed_labels)
    links = prior_graph(store)[1]
    store.cypher("MATCH (v:LabelVector) DETACH DELETE v", write=True)  # as format 2 had it
    store.write([related("b", "motorcycle", "bike")])
    assert prior_graph(store)[1] == links and store.check() == []
    store.link_categories(embed_labels)
    assert set(prior_graph(store)[1]) > set(links) and store.check() == []


def test_only_the_most_observed_categories_are_linked(store, monkeypatch):
    monkeypatch.setattr(category_links, "MOST_CATEGORIES", 2)
    store.write([related("a", "bicycle", "bike")])
    store.write([related("b", "motorcycle", "bike", "bike")])
    store.link_categories(embed_labels)
    assert [(a, b) for a, b, _ in prior_graph(store)[1]] == [("bike", "motorcycle"), ("motorcycle", "bike")]
    assert store.check() == []


@pytest.mark.parametrize(
    "damage",
    [
        "MATCH ()-[o:OBSERVED_WITH]->() SET o.count = 9",
        "MATCH (n:CategoryPair) SET n.zoom_out_max = 0.01",
        "MATCH (n:CategoryPair {object: 'bike'}) DETACH DELETE n",
        "MATCH ()-[s:SIMILAR_TO]->() DELETE s",
        "MATCH (c:Category {name: 'sky'}) DETACH DELETE c",
        "MATCH ()-[r:RELATES]->() SET r.triple = 'stale'",
    ],
)
def test_check_finds_damage_and_repair_mends_it(store, sgp, damage):
    store.write([related("a", "bicycle", "bike", "sky")])
    store.link_categories(embed_labels)
    before = whole_graph(store)
    sgp("check")
    store.cypher(damage, write=True)
    assert json.loads(sgp("check", "--format", "json", status=1).stdout)
    sgp("check", "--repair")
    assert whole_graph(store) == before


def test_repair_follows_labels_changed_with_cypher(store):
    store.write([related("a", "bicycle", "bike")])
    store.cypher("MATCH (o:Object {label: 'bike'}) SET o.label = 'Sky'", write=True)
    assert store.check(repair=True)
    assert store.check() == []
    assert list(store.statistics("default")) == [("bicycle", "sky")]


def test_connection_errors_are_one_line_without_the_password(neo4j_location, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", "not-the-secret")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        for location, cause in [
            (neo4j_location, "refused the user name or password"),
            (f"bolt://127.0.0.1:{port}", "cannot reach"),
            (f"neo4j://127.0.0.1:{port}", "cannot reach"),
            ("bolt://127.0.0.1:port", "cannot reach"),
            (f"bolt://neo4j:not-the-secret@127.0.0.1:{port}", "NEO4J_PASSWORD"),
            (f"http://127.0.0.1:{port}", "not http://"),
        ]:
            output = run_sgp(location, "stats", status=1).output
            assert cause in output and output.count("\n") == 1 and "secret" not in output


def test_numbers_that_json_lacks_are_printed_as_text(sgp):
    printed = sgp("cypher", "RETURN $odd AS odd", "--param", "odd=[NaN, Infinity, 1.5]", "--format", "json")
    assert json.loads(printed.stdout) == [{"odd": ["NaN", "Infinity", 1.5]}]


def test_a_store_of_format_2_is_read_as_it_is_and_upgraded_by_a_write(store):
    store.write([related("Cam/A.jpg", "bicycle", "bike"), related("b", "bike", "sky")])
    store.link_categories(embed_labels)
    for text in (
        "MATCH (v:LabelVector) DETACH DELETE v",
        "MATCH (n:Sgp) REMOVE n.stem",
        "MATCH ()-[m:IN_DATASET]->() SET m.alias = 'old' REMOVE m.held_out",
        "MATCH ()-[m:IN_DATASET]->() WHERE m.name = 'b' SET m.split = 'holdout'",  # which format 2 counted
        "MATCH (s:SgpStore) SET s.format_version = 2",
    ):
        store.cypher(text, write=True)
    before = whole_graph(store)
    with open_store(store.location) as old:
        scenes = list(old.scenes())
        assert old.scene("cam/a") == scenes[0] and old.check() == []
        assert list(old.statistics("default")) == [("bicycle", "bike")]
        assert whole_graph(old) == before
        assert old.write([related("Cam/A.jpg", "bicycle", "bike")]).unchanged == 1
        assert list(old.scenes()) == scenes and old.check() == []
        assert [row["pairs"] for row in old.cypher("MATCH (n:CategoryPair) RETURN count(n) AS pairs")] == [1]
        assert [(a, b) for a, b, _ in prior_graph(old)[1]] == [("bicycle", "bike"), ("bike", "bicycle")]
