"""Keeps compiled networks on disk."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sgplatform.file_io import replacing
from sgplatform.locations import cache_dir

Blob = NDArray[np.uint8]
_CHECKSUM_BYTES = 4


def cached_blob(key: str, make: Callable[[], bytes]) -> Blob:
    """If it is missing or damaged, one process makes it while the others wait."""
    file = cache_dir("compiled") / hashlib.sha256(key.encode()).hexdigest()[:24]
    if (blob := _read_checked(file)) is not None:
        return blob
    from filelock import FileLock

    with FileLock(file.with_suffix(".lock")):
        if (blob := _read_checked(file)) is not None:
            return blob
        content = make()
        # Others may have the old file mapped, so it is replaced whole. On a full disk, go on without it.
        with suppress(OSError), replacing(file) as staged:
            staged.write_bytes(content + _checksum(content))
    return np.frombuffer(bytearray(content), np.uint8)


def _read_checked(file: Path) -> Blob | None:
    """Mapped, so that loading copies nothing and workers share the pages."""
    with suppress(OSError, ValueError):
        mapped = np.memmap(file, np.uint8, "c")
        blob = mapped[:-_CHECKSUM_BYTES]
        if len(blob) and bytes(mapped[-_CHECKSUM_BYTES:]) == _checksum(blob.data):
            return blob
    return None


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
