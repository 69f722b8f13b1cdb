"""Data that is not ours, or not ours to understand, is left as it is."""

from sgplatform.retrieval.search import find
from tests.faults.harness import job  # noqa: F401

# ruff: noqa: F811


def dump(store, condition):
    query = (
        f"MATCH (n) WHERE {condition} RETURN labels(n) AS labels, n, [(n)-[r]->() | properties(r)] AS edges"
    )
    return sorted(map(str, store.cypher(query)))


def copy_as_someone_elses(store):
    """The likest that foreign data can be: our whole graph, with all its labels but the one that owns it."""
    for row in list(store.cypher("MATCH (n:Sgp) WHERE NOT n:SgpStore RETURN DISTINCT labels(n) AS labels")):
        (label,) = set(row["labels"]) - {"Sgp"}
        copy = f"MATCH (n:{label}:Sgp) CREATE (c:{label}) SET c = properties(n), c.of = elementId(n)"
        store.cypher(copy, write=True)
    for row in list(store.cypher("MATCH (:Sgp)-[r]->(:Sgp) RETURN DISTINCT type(r) AS kind")):
        store.cypher(
            f"""MATCH (c) WHERE c.of IS NOT NULL WITH collect(c) AS copies
            MATCH (s:Sgp)-[r:{row["kind"]}]->(t:Sgp)
            WITH r, [c IN copies WHERE c.of = elementId(s)][0] AS a,
                [c IN copies WHERE c.of = elementId(t)][0] AS b
            CREATE (a)-[e:{row["kind"]}]->(b) SET e = properties(r)""",
            write=True,
        )


def test_a_copy_of_our_graph_that_is_not_ours(job, store, sgp):
    job.prepare(store)
    job.run(store, job.photos / "a")
    copy_as_someone_elses(store)
    theirs = dump(store, "NOT n:Sgp")
    assert len(theirs) == len(dump(store, "n:Sgp")) - 1

    job.run(store)
    job.assert_whole(store)
    assert len(list(find(store, "person ride *", source="human", limit=100))) == 20
    sgp("split", "test", "00.png", "02.png", "--dataset", "default")
    assert store.check(repair=True) == []
    store.remove(dataset="default", predictions_only=True)
    store.remove(dataset="default")
    assert len(dump(store, "n:Sgp")) == 1 and dump(store, "NOT n:Sgp") == theirs


def test_a_store_of_a_newer_format_is_refused_untouched(job, store, sgp):
    job.prepare(store)
    change = "MATCH (s:SgpStore) SET s.format_version = s.format_version + $step"
    store.cypher(change, {"step": 1}, write=True)
    try:
        before = dump(store, "true"), sorted(store.folder.iterdir())
        for command in (
            ["ingest", job.photos],
            ["check", "--repair"],
            ["remove", "--dataset", "default", "--yes"],
            ["cypher", "--write", "CREATE (:Mine)"],
        ):
            assert "upgrade sgplatform" in sgp(*command, status=1).stderr
        assert (dump(store, "true"), sorted(store.folder.iterdir())) == before
    finally:
        store.cypher(change, {"step": -1}, write=True)
    job.assert_resumes(store)
