"""Runs the queries and the matching of one search under one time limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sgplatform.errors import QueryTimeoutError
from sgplatform.retry import retry_read

if TYPE_CHECKING:
    from sgplatform.store import Store

DEFAULT_TIMEOUT = 60.0


class Reader:
    """Only the search's own work counts, so a slow consumer of streamed rows never runs out."""

    def __init__(self, store: "Store", timeout: float | None) -> None:
        self._store, self._timeout, self._spent = store, timeout, 0.0

    @contextmanager
    def working(self) -> Iterator[float | None]:
        """Counts the block's time, and gives the seconds that are left for it."""
        left, started = self._timeout - self._spent if self._timeout else None, time.monotonic()
        try:
            if left is None or left > 0:
                yield left
                return
        except QueryTimeoutError:
            pass
        finally:
            self._spent += time.monotonic() - started
        raise QueryTimeoutError(
            f"the search was stopped after {self._timeout:g} s; narrow it or raise --timeout"
        )

    def rows(self, text: str, parameters: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        with self.working() as left:
            return retry_read(lambda: list(self._store.cypher(text, parameters, timeout=left)))

    def value(self, text: str, parameters: Mapping[str, Any] | None = None) -> Any:
        """The result of a query that collects. One list crosses the wire much faster than many rows."""
        rows = self.rows(text, parameters)
        return next(iter(rows[0].values())) if rows else []
