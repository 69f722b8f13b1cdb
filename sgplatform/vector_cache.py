"""Vectors that are slow to compute, kept on disk under a key that names their content."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sgplatform.errors import ModelError
from sgplatform.locations import cache_dir

T = TypeVar("T")
Vectors = NDArray[np.float32]
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
)


class VectorCache:
    """One file for each `maker`: a text that changes whenever the vectors would. Processes may share it."""

    def __init__(self, kind: str, maker: str) -> None:
        self._file = cache_dir(kind) / f"{hashlib.sha256(maker.encode()).hexdigest()[:16]}.sqlite"

    def get(self, keys: Iterable[str]) -> dict[str, Vectors]:
        """The flat vectors of those keys that are kept."""
        return {key: np.frombuffer(value, np.float32) for key, value in self.get_bytes(keys).items()}

    def put(self, vectors: Mapping[str, Vectors]) -> None:
        self.put_bytes({key: vector.astype(np.float32).tobytes() for key, vector in vectors.items()})

    def get_bytes(self, keys: Iterable[str]) -> dict[str, bytes]:
        """A damaged value counts as missing."""
        query = "SELECT key, vector, crc FROM vectors LEFT JOIN checks USING (key) WHERE key = ?"
        wanted = list(keys)
        rows = self._with_file(lambda kept: [kept.execute(query, (key,)).fetchone() for key in wanted])
        return {
            key: value
            for key, value, crc in filter(None, rows)
            if isinstance(value, bytes) and crc in (None, zlib.crc32(value))
        }

    def put_bytes(self, values: Mapping[str, bytes]) -> None:
        def put(kept: sqlite3.Connection) -> None:
            kept.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", values.items())
            checks = ((key, zlib.crc32(value)) for key, value in values.items())
            kept.executemany("INSERT OR REPLACE INTO checks VALUES (?, ?)", checks)

        self._with_file(put)

    def _with_file(self, work: Callable[[sqlite3.Connection], T], *, may_renew: bool = True) -> T:
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as kept, kept:
                kept.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
                kept.execute("CREATE TABLE IF NOT EXISTS checks (key TEXT PRIMARY KEY, crc) WITHOUT ROWID")
                return work(kept)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if not may_renew or getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
                raise ModelError(f"{self._file}: {error}. It is only a cache, and can be deleted") from error
        self._file.unlink(missing_ok=True)
        return self._with_file(work, may_renew=False)
