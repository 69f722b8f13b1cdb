"""What the console lets through, and what it refuses on Neo4j. The file and listener are the tests' own."""

import re
import select
import socket
from pathlib import Path

import pytest

from sgplatform.errors import StoreError
from sgplatform.retrieval.library import REQUIRED, list_queries
from sgplatform.retrieval.search import explain
from sgplatform.store.safe_words import FUNCTIONS
from tests.retrieval.test_library import EXAMPLES
from tests.web.conftest import fill, rider, serving

READS = [
    "RETURN date('2020-01-02'), datetime.truncate('day', datetime('2020-01-02T03:04Z')), duration('P1D')",
    "MATCH (i:Image) RETURN i.name, size( i.name )+1, count(*) ORDER BY i.name;",
    "MATCH (i:Image) WITH i.name AS z, i.width AS a, i.height AS `b ``c` RETURN * ORDER BY z",
    "WITH {load: 1, csv: 2} AS show, 3 AS call, 4 AS größe RETURN show.load, show{.csv}, call, größe",
    r"""RETURN 'LOAD CSV \' // CALL', "/* \" `", 'a\\' // isn't read""",
    r"RETURN '\u00e9\n', 'a1' =~ 'a\\d', '\\u0027'",
    "RETURN/**/1e3, 1.5E-2, .5, 0x1F, 0o17, 1_000, [1, 2, 3][1..size([1, 2])], [1, 2][..1], 7%4/2^1, $limit",
    "MATCH (i:Image) CALL (i) { MATCH (i)-->(o:Object) RETURN count(o) AS n } RETURN n ORDER BY n",
    "CALL { RETURN 1 AS n UNION ALL RETURN 2 AS n } RETURN n ORDER BY n DESC SKIP 1",
    "MATCH (i:Image) RETURN DISTINCT COUNT { (i)-->() }, EXISTS { (i)<--(:File|!Sgp) }, COLLECT { RETURN 1 }",
    "MATCH p = SHORTEST 1 (:Image)((a)-->(b)){1,2}(:Attribute) RETURN DISTINCT length(p)",
    "MATCH p = shortestPath((i:Image)-[*..3]-(a:Attribute)) RETURN DISTINCT length(p)",
    "MATCH (o:Object) USING INDEX o:Object(label) WHERE o.label = 'hat' RETURN count(o)",
    "RETURN 1 IS :: INTEGER NOT NULL, trim(BOTH 'x' FROM 'xax'), 'a' || 'b', reduce(s = 0, x IN [1] | s + x)",
    "CYPHER 5 RETURN point.distance(point({x: 0, y: 0}), point({x: 3, y: 4})), toUpper('a'), NULL IS NULL",
]
READS_OF_CYPHER_25 = [
    "LET a = 1 FILTER a > 0 RETURN a NEXT RETURN coll.sort([2, a])",
    "CYPHER 25 WHEN true THEN RETURN 1 AS a ELSE RETURN 2 AS a",
    "{ RETURN 1 AS a UNION RETURN 2 AS a }",
]
REFUSALS = {
    "CALL db.labels()": "call db.labels",
    "CALL db.labels": "use CALL",
    "OPTIONAL CALL `db` . /**/ `labels` () YIELD label RETURN label": "call `db`.`labels`",
    "RETURN CASE WHEN rand() < 2 THEN EXISTS { CALL db.labels() YIELD label RETURN 1 } END": "call db.labels",
    "RETURN CASE WHEN rand() < 2 THEN [linenumber()] END": "call linenumber",
    "RETURN file()": "call file",
    "CALL { USE neo4j RETURN 1 AS n } RETURN n": "use USE",
    "USE system SHOW USERS": "begin with USE",
    "SHOW TRANSACTIONS": "begin with SHOW",
    "PROFILE RETURN 1": "begin with PROFILE",
    "CYPHER debug=tostring RETURN 1": "begin with CYPHER",
    "CYPHER 5 runtime=slotted RETURN 1": "begin with runtime",
    "MATCH (n) SET n.a = 1": "write",
    "WITH 1 AS a LOAD CSV FROM 'file:///own.csv' AS row RETURN row": "use LOAD",
    "RETURN 'open": "open quote",
    "MATCH (n)\nRETRUN n": "line 2",
}
HIDDEN_LOADS = [
    "RETURN CASE WHEN rand() < 2 THEN COLLECT { LOAD CSV FROM 'SOURCE' AS row RETURN row } END",
    "UNWIND [1] AS a RETURN [b IN [a] WHERE EXISTS { lOaD/**/cSv FROM 'SOURCE' AS row RETURN row }]",
    r"WITH 1 AS a \u004cOAD CSV FROM 'SOURCE' AS row RETURN row",
    r"""WITH 'a\u0027 AS a LOAD CSV FROM "SOURCE" AS row WITH row, \u0027' AS a RETURN a""",
    r"""WITH 'a\u005c\' AS a LOAD CSV FROM "SOURCE" AS row RETURN row //' AS a RETURN a""",
    r"WITH 1 AS `a\u0060 LOAD CSV FROM 'SOURCE' AS row WITH 1 AS \u0060b` RETURN 1",
    "WITH 1 AS a // \\u000a LOAD CSV FROM 'SOURCE' AS row\nRETURN *",
    "WITH 1 AS a // \r LOAD CSV FROM 'SOURCE' AS row\nRETURN *",
    r"WITH 1 AS a /* \u002a/ LOAD CSV FROM 'SOURCE' AS row /* */ RETURN *",
    """RETURN s"{COLLECT { LOAD CSV FROM 'SOURCE' AS row RETURN row[0] }[0]}" AS a""",
]


def assert_let_through(store, text, parameters=None):
    """With the rows, and the columns in the order, that it has without the guard."""
    free, confined = (
        [list(row.items()) for row in store.cypher(text, parameters, confined=confined)]
        for confined in (False, True)
    )
    assert confined == free, text
    return free


def test_the_projects_own_queries_are_let_through(store, ids, tmp_path):
    odd = "o'\"`\\u0027\x01"
    store.write([rider(tmp_path, "odd.png", 0.7, mount=odd)])
    examples = EXAMPLES | {"image": ids["labelled.png"], "dataset": "riders", "object": "horse"}
    for query in list_queries():
        parameters = {
            name: examples[name] if one.default is REQUIRED else one.default
            for name, one in query.parameters.items()
        }
        assert_let_through(store, query.path.read_text(), parameters)
    manual = (Path(__file__).parents[2] / "docs/cypher.md").read_text()
    for lesson in re.findall(r"```cypher\n(.*?)```", manual, re.DOTALL):
        assert_let_through(store, lesson)
    for pattern in (
        "person ride horse",
        "red hat, 1+ person, not 2+ horse",
        "person * hat, not hat ride horse",
    ):
        for filters in ({}, {"dataset": "riders", "source": "predicted", "min_score": 0.1, "limit": None}):
            assert assert_let_through(store, explain(store, pattern, **filters))
    assert_let_through(store, explain(store, "person", split=odd))


def test_reading_gives_the_same_rows_and_column_names(neo4j_store, tmp_path, pytestconfig):
    fill(neo4j_store, tmp_path)
    for text in READS + (READS_OF_CYPHER_25 if pytestconfig.getoption("neo4j") != "5.26" else []):
        assert assert_let_through(neo4j_store, text, {"limit": 3}), text


def test_every_built_in_function_has_been_judged(neo4j_store):
    built_in = {row["name"].lower() for row in neo4j_store.cypher("SHOW BUILT IN FUNCTIONS YIELD name")}
    assert built_in - FUNCTIONS == {"file", "linenumber", "graph.byelementid", "graph.byname"}


def test_a_refusal_names_its_cause(neo4j_store):
    with serving(neo4j_store) as api:
        for text, cause in REFUSALS.items():
            response = api.post("/api/cypher", json={"text": text})
            assert response.status_code == 400 and cause in response.json()["detail"], (text, response.text)


def test_no_spelling_hides_a_load(neo4j_store):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/own.csv"
        for text in HIDDEN_LOADS:
            with pytest.raises(StoreError, match=r"may not|cannot be read|Invalid input"):
                list(neo4j_store.cypher(text.replace("SOURCE", url), confined=True, timeout=10))
        assert not select.select([listener], [], [], 0)[0]
