"""Refuses JSON that is nested too deeply, since a streaming parser's memory grows with the square of that."""

from pathlib import Path
from typing import IO

import numpy as np

from sgplatform.errors import InputError

DEEPEST = 100
_OTHER_BYTES = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


class DepthLimitedJson:
    """A binary file that counts its brackets as it is read."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        self._file, self._path = file, path
        self._depth, self._in_string, self._escape = 0, False, b""

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        text = (self._escape + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
        self._escape = b"\\" * text.endswith(b"\\")
        if len(marks := np.frombuffer(text.translate(None, _OTHER_BYTES), np.uint8)):
            in_string = np.logical_xor.accumulate(marks == ord('"')) ^ self._in_string
            depths = self._depth + _STEPS[marks[~in_string]].cumsum(dtype=np.int32)
            if depths.max(initial=0) > DEEPEST:
                raise InputError(f"{self._path}: JSON nested more than {DEEPEST} levels deep")
            self._depth, self._in_string = (
                int(depths[-1]) if len(depths) else self._depth,
                bool(in_string[-1]),
            )
        return chunk
