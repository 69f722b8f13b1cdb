"""Bolt connections to either engine. All that differs between the two is in this file."""

import logging
import os
import secrets
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

import neo4j
import neo4j.api
import neo4j.graph
from neo4j.exceptions import AuthError, DriverError, Neo4jError

from sgplatform.dependencies import require
from sgplatform.errors import (
    InputError,
    QueryTimeoutError,
    StoreChangedError,
    StoreError,
    StoreMemoryError,
    StoreUnreachableError,
)
from sgplatform.retry import retry_read, retry_transaction
from sgplatform.store import confinement, embedded

T = TypeVar("T")
Run = Callable[..., list[Any]]
"""Runs a statement with keyword parameters, and returns its records."""

_NEO4J_SCHEMES = {f"{name}{tls}" for name in ("neo4j", "bolt") for tls in ("", "+s", "+ssc")}
_DISCARD_SECONDS = 0.5

# The driver logs what it also raises, and Python would print that when nobody has set up logging.
logging.getLogger("neo4j").addHandler(logging.NullHandler())


class Connection:
    engine: Literal["neo4j", "embedded"]
    location: str
    _reader: neo4j.Driver
    _writer: neo4j.Driver
    _database: str | None
    _bookmarks: neo4j.api.BookmarkManager | None = None
    _retry_seconds = 30.0

    def __init__(self) -> None:
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    def read(self, text: str, /, **parameters: Any) -> list[Any]:
        return retry_read(lambda: list(self._stream(text, parameters, None)))

    def stream(self, text: str, parameters: Mapping[str, Any], timeout: float | None = None) -> Iterator[Any]:
        """Records of a query that the engine will not let write."""

        def started() -> tuple[list[Any], Generator[Any, None, None]]:
            records = self._stream(text, parameters, timeout)
            return list(islice(records, 1)), records

        first, rest = retry_read(started)
        with closing(rest):
            yield from first
            yield from rest

    def _stream(
        self, text: str, parameters: Mapping[str, Any], timeout: float | None
    ) -> Generator[Any, None, None]:
        with (
            self._translate_errors(timeout),
            self._read_session() as session,
            self._time_limit(text, timeout),
        ):
            result = session.run(neo4j.Query(text, timeout=timeout), dict(parameters))
            try:
                yield from result
            except GeneratorExit:
                # ArcadeDB computes all the rows that it is told to discard.
                with suppress(DriverError, Neo4jError), self._time_limit(text, _DISCARD_SECONDS):
                    result.consume()
                raise

    def confined(
        self, text: str, parameters: Mapping[str, Any], timeout: float | None = None
    ) -> Iterator[Any]:
        """Records of an untrusted query, which can neither write nor reach a file or a URL."""
        raise NotImplementedError

    def write_alone(
        self, text: str, parameters: Mapping[str, Any], timeout: float | None = None
    ) -> list[Any]:
        """Run one statement in a transaction of its own, as schema changes need."""
        with (
            self._translate_errors(timeout),
            self._write_lock(),
            self._write_session() as session,
            self._time_limit(text, timeout),
        ):
            return list(session.run(neo4j.Query(text, timeout=timeout), dict(parameters)))

    def transaction(self, work: Callable[[Run], T]) -> T:
        """Commit all of `work` or none of it. It is run again after a transient error."""

        def attempt() -> T:
            # An explicit transaction: `execute_write` would add the driver's retries to ours.
            with (
                self._translate_errors(),
                self._write_lock(),
                self._write_session(fetch_size=-1) as session,
                session.begin_transaction() as transaction,
            ):
                return work(partial(_run, transaction))

        return retry_transaction(attempt, _is_transient, self._retry_seconds)

    def _read_session(self) -> neo4j.Session:
        return self._reader.session(
            database=self._database, bookmark_manager=self._bookmarks, default_access_mode=neo4j.READ_ACCESS
        )

    def _write_session(self, **options: Any) -> neo4j.Session:
        return self._writer.session(database=self._database, bookmark_manager=self._bookmarks, **options)

    def _driver(self, address: str, auth: tuple[str, str] | None) -> neo4j.Driver:
        driver = neo4j.GraphDatabase.driver(
            address, auth=auth, connection_timeout=10, telemetry_disabled=True
        )
        return self._resources.enter_context(driver)

    def _write_lock(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def _time_limit(self, text: str, timeout: float | None) -> AbstractContextManager[Any]:
        return nullcontext()

    @contextmanager
    def _translate_errors(self, timeout: float | None = None) -> Iterator[None]:
        try:
            yield
        except AuthError as error:
            hint = "set NEO4J_USERNAME and NEO4J_PASSWORD"
            raise StoreError(f"{self.location} refused the user name or password; {hint}") from error
        except Neo4jError as error:
            code = error.code or ""
            if "OutOfMemory" in code or "heap budget exceeded" in str(error.message):
                hint = "raise SGP_ENGINE_MEMORY, or Neo4j's heap"
                raise StoreMemoryError(f"the database has too little memory for this; {hint}") from error
            if timeout and any(word in code for word in ("TimedOut", "Terminated")):
                raise QueryTimeoutError(f"the query was stopped after {timeout:g} s") from error
            if code.endswith("Statement.EntityNotFound"):
                cause = " ".join(str(error.message).split())[:200]
                raise StoreChangedError(f"something was removed while the query read it: {cause}") from error
            if code.endswith(("Statement.AccessMode", "Security.Forbidden")):
                raise StoreError(
                    "the database refused: without --write, a query only reads the graph"
                ) from error
            if str(error.message).startswith("Could not append transaction"):
                hint = "if its disk is full, make room and restart it"
                raise StoreError(f"{self.location} cannot write its log; {hint}") from error
            kind = (
                StoreUnreachableError if code.endswith(("DatabaseUnavailable", ".Terminated")) else StoreError
            )
            raise kind(" ".join(str(error.message).split())[:600]) from error
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!a} is not valid Unicode") from error
        except DriverError as error:
            raise StoreUnreachableError(
                f"cannot reach {self.location}: {str(error).splitlines()[0].rstrip(':')}"
            ) from error


def _run(transaction: neo4j.Transaction, text: str, /, **parameters: Any) -> list[Any]:
    records = list(result := transaction.run(text, parameters))
    # A result refers to itself, and would keep a whole batch until a full garbage collection.
    (result.consume().parameters or {}).clear()
    return records


def _is_transient(error: BaseException) -> bool:
    """The driver knows which errors are safe to retry. It counts lack of memory, which would only recur."""
    cause = error.__cause__
    retryable = isinstance(cause, DriverError | Neo4jError) and cause.is_retryable()
    return retryable and not isinstance(error, StoreMemoryError)


class _Neo4j(Connection):
    engine = "neo4j"

    def __init__(self, address: str) -> None:
        super().__init__()
        if "@" in address:
            raise InputError(
                "put the user and password in NEO4J_USERNAME and NEO4J_PASSWORD, not in the address"
            )
        if (scheme := address.partition("://")[0]) not in _NEO4J_SCHEMES:
            raise InputError(f"a store is a folder, neo4j://… or bolt://…, not {scheme}://…")
        try:
            _ = urlsplit(address).port
        except ValueError as error:
            raise InputError(f"cannot reach {address}: {error}") from error
        self.location = address
        self._database = os.environ.get("NEO4J_DATABASE") or None
        # A cluster's member then waits until it has all that this connection has written or seen.
        self._bookmarks = neo4j.GraphDatabase.bookmark_manager()
        password = os.environ.get("NEO4J_PASSWORD")
        auth = (os.environ.get("NEO4J_USERNAME") or "neo4j", password) if password else None
        with self._translate_errors():
            self._reader = self._writer = self._driver(address, auth)

    def confined(
        self, text: str, parameters: Mapping[str, Any], timeout: float | None = None
    ) -> Iterator[Any]:
        """Community Edition has no roles, and its read transactions may still load files and call plugins."""
        with self._translate_errors(timeout), self._read_session() as session:
            safe, columns = confinement.confine(
                lambda query: session.run(neo4j.Query(query, timeout=timeout), dict(parameters)),
                text,
            )
        return (dict(zip(columns, record, strict=True)) for record in self.stream(safe, parameters, timeout))


class _Embedded(Connection):
    engine = "embedded"
    _retry_seconds = 2.0  # a dead engine is started again at once, so there is little to wait for

    def __init__(self, folder: Path, create: bool) -> None:
        super().__init__()
        require("arcadedb_embedded")
        self.location = str(folder)
        self._layout = embedded.Layout(folder)
        self._database = embedded.DATABASE
        self._connect_lock = threading.Lock()
        self._connect(create=create)

    def _connect(self, *, create: bool) -> None:
        self._layout.prepare(create=create)
        access, keep_alive = embedded.connect(self._layout.folder)
        self._keep_alive = self._resources.enter_context(keep_alive)
        address = f"bolt://127.0.0.1:{access.bolt_port}"
        self._reader, self._writer = (
            self._driver(address, (user, access.passwords[user]))
            for user in (embedded.READER, embedded.WRITER)
        )

    @contextmanager
    def _translate_errors(self, timeout: float | None = None) -> Iterator[None]:
        """Every request passes here, so it is also where an engine that was killed is started again."""
        with self._connect_lock:
            if embedded.engine_exited(self._keep_alive):
                self._connect(create=False)
        try:
            with super()._translate_errors(timeout):
                yield
        except StoreError as error:
            if str(error) == "Transaction error on commit":
                raise self._layout.cannot_write() from error
            raise

    def confined(
        self, text: str, parameters: Mapping[str, Any], timeout: float | None = None
    ) -> Iterator[Any]:
        """The engine runs with LOAD CSV off, and its reader may do nothing but read."""
        mark = f"/*{secrets.token_hex(4)}*/ "  # so that `_terminate` cannot mistake it for another
        return self.stream(mark + text, parameters, timeout)

    def _write_lock(self) -> AbstractContextManager[Any]:
        """ArcadeDB takes no locks and fails the later of two commits, so writers queue outside it."""
        from filelock import FileLock

        return FileLock(self._layout.lock("write"))

    @contextmanager
    def _time_limit(self, text: str, timeout: float | None) -> Iterator[None]:
        """ArcadeDB ignores Bolt's timeout, and goes on with a query whose caller has left."""
        timer = threading.Timer(timeout or 0, self._terminate, (text,))
        timer.daemon = True
        if timeout:
            timer.start()
        try:
            yield
        except KeyboardInterrupt:
            self._terminate(text)
            raise
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()  # or a late termination could hit our next query

    def _terminate(self, text: str) -> None:
        with suppress(DriverError, Neo4jError), self._write_session() as session:
            running = session.run("SHOW TRANSACTIONS").data()
            same = [row for row in running if _same_query(row["currentQuery"], text)]
            if same:
                oldest = min(same, key=lambda row: row["startTime"])
                session.run("TERMINATE TRANSACTIONS $id", id=oldest["transactionId"]).consume()


def _same_query(shown: str, text: str) -> bool:
    """The engine lists a long query cut short."""
    return shown.strip()[:200] == text.strip()[:200]


def plain(value: Any) -> Any:
    """Nodes and edges as dictionaries of their properties, and a path as the list of its parts."""
    if isinstance(value, neo4j.graph.Path):
        steps = zip(value.relationships, value.nodes[1:], strict=True)
        return plain([value.start_node, *(part for step in steps for part in step)])
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def connect(location: str | Path, *, create: bool) -> Connection:
    if "://" in str(location):
        return _Neo4j(str(location))
    return _Embedded(Path(location).expanduser().resolve(), create)
