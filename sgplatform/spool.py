"""A list on disk, so that memory hardly grows with the number of scenes."""

import copy
import pickle
from array import array
from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile
from typing import Any, Self, TypeVar
from weakref import finalize

T = TypeVar("T")
BYTES_IN_MEMORY = 8 << 20


class Spool(Sequence[T]):
    """Each item that is read is a new copy. The file has no name, so it holds nothing but what we wrote."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        self._whole: Spool[T] | None = None
        self._starts = array("q")
        finalize(self, self._file.close)
        for item in items:
            self.append(item)

    def append(self, item: T) -> None:
        """All appending comes before the first reading."""
        self._starts.append(self._file.tell())
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        self._file.seek(self._starts[row])
        return pickle.load(self._file)

    def only(self, rows: Iterable[int]) -> Self:
        part = copy.copy(self)
        part._starts, part._whole = array("q", (self._starts[row] for row in rows)), self
        return part
