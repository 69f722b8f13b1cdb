"""Checksums of model files. Safetensors detects a truncated file, but not corrupted bytes."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from sgplatform.errors import ModelError
from sgplatform.hub.cache import file_hash

LISTING = "SHA256SUMS"
"""As `sha256sum` writes it, for the files beside it that hold no checksum themselves.

Adding one to a file would change its model's version, and so replace all of that model's predictions.
"""


def write_checked(path: Path, save: Callable[..., bytes], tensors: Mapping[str, Any]) -> None:
    path.write_bytes(save(tensors, metadata={"crc32": _crc(save(tensors))}))


def checked(path: Path) -> Path:
    """Raises if the file has a checksum, and differs from it."""
    with safe_open(path, "numpy") as file:
        own = (file.metadata() or {}).get("crc32")
    if own:
        is_whole = own == _crc(path.read_bytes())
    else:
        listed = _listed_hash(path)
        is_whole = not listed or listed == file_hash(path)
    if not is_whole:
        raise ModelError(f"{path} is damaged: its checksum is wrong")
    return path


def _crc(content: bytes) -> str:
    """Of the tensors, which follow the header's length and the header."""
    return str(zlib.crc32(memoryview(content)[8 + int.from_bytes(content[:8], "little") :]))


def _listed_hash(path: Path) -> str | None:
    listing = path.with_name(LISTING)
    lines = listing.read_text("ascii", "replace").splitlines() if listing.exists() else []
    return next((line[:64] for line in lines if line[66:] == path.name), None)
