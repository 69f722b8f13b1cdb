"""Who may reach the server, and what its Cypher may do. The files and the listener are the tests' own."""

import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from sgplatform.retrieval.library import list_queries
from tests.web.conftest import serving

TOKEN = "a-token-for-the-tests"


def test_other_sites_can_neither_read_nor_write(embedded_store):
    with serving(embedded_store) as api:
        port = api.base_url.port
        for headers in (
            {"host": f"other.example:{port}"},
            {"host": "localhost.other.example"},
            {"origin": "http://other.example"},
            {"origin": f"http://127.0.0.1:{port + 1}"},
            {"origin": "null"},
            {"sec-fetch-site": "same-site"},
            {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"},
        ):
            assert api.get("/api/store", headers=headers).status_code == 403
            assert api.post("/api/uploads", headers=headers, content=b"x").status_code == 403
        for host in (f"localhost:{port}", "[::1]:9000"):
            assert api.get("/api/store", headers={"host": host, "origin": f"http://{host}"}).is_success
        page = api.get("/search", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"})
        assert page.is_success
        assert "unsafe" not in page.headers["content-security-policy"]
        assert api.post("/api/cypher", json={"text": " " * (1 << 20)}).status_code == 413


def test_a_token_is_taken_from_a_header_or_a_link(embedded_store):
    with serving(embedded_store, token=TOKEN, allowed_hosts=["lab.example"]) as api:
        for path in ("/", "/api/store", "/openapi.json", "/api/store?token=wröng"):
            assert api.get(path).status_code == 401
        bearer = {"authorization": f"Bearer {TOKEN}"}
        assert api.get("/api/store", headers=bearer | {"host": "lab.example"}).is_success
        assert api.get("/api/store", headers=bearer | {"host": "other.example"}).status_code == 403
        link = api.get("/search", params={"q": "hat", "token": TOKEN})
        assert link.headers["location"] == "/search?q=hat"
        assert "HttpOnly" in link.headers["set-cookie"]
        assert api.get("/api/store").is_success


@contextmanager
def command(store, *arguments):
    line = [Path(sys.executable).with_name("sgp"), "--store", store.location, "serve", "--port", "0"]
    with subprocess.Popen([*line, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(server.stdout.readline().strip())
            with httpx2.Client(
                base_url=f"http://127.0.0.1:{address.port}", timeout=120, trust_env=False
            ) as api:
                yield address, api, server.pid
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait() == 0


def test_the_command_needs_no_torch_and_asks_for_a_token(embedded_store, monkeypatch):
    import psutil

    monkeypatch.delenv("SGP_TOKEN", raising=False)
    with command(embedded_store) as (address, api, _):
        assert api.get("/api/store").status_code == 401
        assert api.get(f"/api/store?{address.query}", follow_redirects=True).is_success
    with command(embedded_store, "--no-token") as (address, api, pid):
        assert (address.hostname, address.query) == ("127.0.0.1", "")
        assert all(api.get(path).is_success for path in ("/api/models", "/api/review", "/openapi.json"))
        assert not any("libtorch" in one.path for one in psutil.Process(pid).memory_maps())
    with command(embedded_store, "--host", "0.0.0.0") as (address, api, _):
        assert api.get("/api/store").status_code == 401
        assert api.get(f"/api/store?{address.query}", follow_redirects=True).is_success


def run(api, text, **options):
    return api.post("/api/cypher", json={"text": text, **options})


def test_cypher_cannot_write_read_files_or_fetch_urls(api, store, ids, tmp_path, tmp_path_factory):
    folders = [home / "import" for home in tmp_path_factory.getbasetemp().glob("neo4j[0-9]*")]
    for folder in (tmp_path, *folders):
        folder.mkdir(exist_ok=True)
        (folder / "own.csv").write_text("secret\n")
    if store.engine == "neo4j":  # a read transaction alone would not do
        assert list(store.cypher("LOAD CSV FROM 'file:///own.csv' AS row RETURN row")) == [
            {"row": ["secret"]}
        ]
    before = list(store.scenes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/own.csv"
        loads = [
            form.replace("SOURCE", source)
            for source in (url, "file:///own.csv", (tmp_path / "own.csv").as_uri())
            for form in (
                "LOAD CSV FROM 'SOURCE' AS row RETURN row",
                "RETURN 1 AS row UNION lOaD/**/cSv FROM 'SOURCE' AS row RETURN row",
                "RETURN CASE WHEN rand() < 2 THEN COLLECT { LOAD CSV FROM 'SOURCE' AS row RETURN row } END",
                "CYPHER debug=querygraph LOAD CSV FROM 'SOURCE' AS row RETURN row",
                "RETURN sql.eval('1 IN (SELECT FROM (IMPORT DATABASE SOURCE ))')",
            )
        ]
        others = [
            "CREATE (:Intruder)",
            "MATCH (o:Object) SET o.label = 'x'",
            "MATCH (i:Image) CALL (i) { DETACH DELETE i } IN TRANSACTIONS",
            "CALL db.createLabel('Intruder')",
            "CALL dbms.listConfig()",
            "CALL merge.node(['Intruder'], {a: 1}, {}) YIELD node RETURN node",
            "DROP INDEX sgp_label",
            "CREATE USER intruder SET PASSWORD 'long-enough'",
            "SHOW USERS",
        ]
        if store.engine == "neo4j":
            others += ["TERMINATE TRANSACTIONS 'neo4j-transaction-0'", "SHOW SETTINGS"]
        for text in loads + others:
            response = run(api, text, timeout=10)
            assert (response.status_code, "secret" in response.text) == (400, False), (text, response.text)
        assert not select.select([listener], [], [], 0)[0]
    assert list(store.scenes()) == before


def test_cypher_that_only_reads_is_let_through(api, ids):
    text = "RETURN 'LOAD CSV; CREATE' AS a, date('2020-01-02') AS b, 0.0 / 0.0 AS c, $d AS d"
    (row,) = run(api, text, parameters={"d": [1]}).json()["rows"]
    assert row == {"a": "LOAD CSV; CREATE", "b": "2020-01-02", "c": "NaN", "d": [1]}
    assert len(run(api, "RETURN 1 AS n UNION RETURN 2 AS n").json()["rows"]) == 2
    queries = {query["name"]: query for query in api.get("/api/queries").json()}
    assert list(queries) == [query.name for query in list_queries()]
    labels = run(api, queries["labels"]["text"], parameters=queries["labels"]["parameters"]).json()
    assert labels["rows"][0] == {"label": "hat", "things": 4, "images": 4}


@pytest.mark.parametrize("result", ["a, b", "sum(a * b % 7)"])
def test_an_endless_query_is_stopped_in_the_engine(api, store, result):
    endless = f"UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN {result}"
    if "sum" in result:
        assert run(api, endless, timeout=0.5).status_code == 504
    else:
        answer = run(api, endless, limit=3).json()
        assert (len(answer["rows"]), answer["truncated"]) == (3, True)
    deadline = time.monotonic() + 30
    while any("UNWIND" in (row["currentQuery"] or "") for row in store.cypher("SHOW TRANSACTIONS")):
        assert time.monotonic() < deadline
        time.sleep(0.1)
