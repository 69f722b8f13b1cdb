"""Retries are bounded, however they are nested."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from sgplatform.errors import InputError, StoreChangedError, StoreUnreachableError
from sgplatform.retrieval.reader import Reader
from sgplatform.retry import READ_ATTEMPTS, OutageRetry, retry_read
from sgplatform.store.connection import connect


class Failing:
    def __init__(self, *errors):
        self.errors, self.calls = errors, 0

    def __call__(self, *_):
        self.calls += 1
        if self.calls <= len(self.errors):
            raise self.errors[self.calls - 1]
        return "done"


def test_a_read_is_repeated_only_for_a_concurrent_commit():
    assert retry_read(Failing(*[StoreChangedError("gone")] * (READ_ATTEMPTS - 1))) == "done"
    with pytest.raises(InputError):
        retry_read(Failing(InputError("wrong")))


@pytest.mark.parametrize(
    "read",
    [
        lambda store: Reader(store, None).rows("RETURN 1"),
        lambda store: list(store.cypher("RETURN 1")),
        lambda store: store.image_ids(),
        lambda store: OutageRetry(60)(store.datasets),
    ],
)
def test_no_read_reaches_the_database_more_than_ten_times(embedded_store, monkeypatch, read):
    query = Failing(*[StoreChangedError("gone")] * 1000)  # no engine loses this race on demand
    monkeypatch.setattr(embedded_store._connection, "_stream", query)
    with pytest.raises(StoreChangedError):
        read(embedded_store)
    assert query.calls == READ_ATTEMPTS == 10


def test_an_outage_ends_and_the_next_has_its_own_time(caplog):
    retry = OutageRetry(0.5)
    for _ in range(2):
        assert retry(Failing(StoreUnreachableError("down"))) == "done"
    assert caplog.messages == ["down; trying again for 0.5 s"] * 2


def test_a_transaction_adds_no_retries_to_those_of_an_outage():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        connection = connect(f"bolt://127.0.0.1:{closed.getsockname()[1]}", create=False)
        started = time.monotonic()
        with pytest.raises(StoreUnreachableError):
            OutageRetry(1)(lambda: connection.transaction(lambda run: run("RETURN 1")))
        connection.close()
    assert time.monotonic() - started < 15  # by itself, the transaction tries for 30 s


def test_the_loser_of_a_deadlock_commits_later(neo4j_store):
    neo4j_store.cypher("CREATE (:Other {name: 'a', n: 0}), (:Other {name: 'b', n: 0})", write=True)
    both_locked, attempts = Barrier(2), []

    def increment(names):
        def work(run):
            attempts.append(names)
            for name in names:
                run("MATCH (o:Other {name: $name}) SET o.n = o.n + 1", name=name)
                if name == names[0] and attempts.count(names) == 1:
                    both_locked.wait(60)

        neo4j_store._connection.transaction(work)

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(increment, ("ab", "ba")))
    assert len(attempts) > 2
    assert [row["n"] for row in neo4j_store.cypher("MATCH (o:Other) RETURN o.n AS n")] == [2, 2]
