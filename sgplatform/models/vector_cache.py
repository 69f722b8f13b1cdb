"""Vectors that are slow to compute, kept on disk under a key that names their content."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from sgplatform.errors import ModelError
from sgplatform.locations import cache_dir

Vectors = NDArray[np.float32]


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
        with self._opened() as kept:
            rows = (kept.execute("SELECT * FROM vectors WHERE key = ?", (key,)).fetchone() for key in keys)
            return dict(filter(None, rows))

    def put_bytes(self, values: Mapping[str, bytes]) -> None:
        with self._opened() as kept:
            kept.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", values.items())

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as kept, kept:
                kept.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)")
                yield kept
        except sqlite3.Error as error:
            raise ModelError(f"{self._file}: {error}. It is only a cache, and can be deleted") from error
