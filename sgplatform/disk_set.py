"""A set that may hold an item for each of millions of scenes, in a few megabytes of memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, count
from weakref import finalize

_ADD = "INSERT INTO items VALUES (?, ?) ON CONFLICT DO UPDATE SET rank = min(rank, excluded.rank)"


class DiskSet:
    """Texts in a temporary file. They come back as they were given or, if `ranked`, by their least rank."""

    def __init__(self, items: Iterable[str] = (), *, ranked: Iterable[tuple[str, str]] = ()) -> None:
        self._file = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._file.close)
        self._file.execute("CREATE TABLE items (item TEXT PRIMARY KEY, rank) WITHOUT ROWID")
        self._file.executemany(_ADD, chain(zip(items, count()), ranked))

    def add(self, item: str) -> None:
        self._file.execute(_ADD, (item, ""))

    def __contains__(self, item: object) -> bool:
        return bool(self._file.execute("SELECT 1 FROM items WHERE item = ?", (item,)).fetchone())

    def __bool__(self) -> bool:
        return bool(self._file.execute("SELECT 1 FROM items LIMIT 1").fetchone())

    def __len__(self) -> int:
        return self._file.execute("SELECT count(*) FROM items").fetchone()[0]

    def __iter__(self) -> Iterator[str]:
        for (item,) in self._file.execute("SELECT item FROM items ORDER BY rank, item"):
            yield item
