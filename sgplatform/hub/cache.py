"""Finds models in the Hugging Face cache, and checks their weights.

It goes by the cache's documented layout: the hub's own look-up takes a quarter of a second to import.
"""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgplatform.errors import ModelError
from sgplatform.locations import cache_dir

if TYPE_CHECKING:
    import numpy as np

_SHA256 = re.compile("[0-9a-f]{64}")


def snapshots(name: str, revision: str | None = None) -> list[Path]:
    """The folders of that revision and of the main branch, which may be empty or missing."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    revisions = [revision] if revision else []
    with suppress(OSError, ValueError):
        revisions.append((repository / "refs" / "main").read_text().strip())
    return [repository / "snapshots" / each for each in revisions]


def published_hash(weights: Path) -> str | None:
    """The SHA-256 that the hub gave for a file of a snapshot.

    It names the file's first link. After a Xet download, a second link leads to a file named by another hash.
    """
    with suppress(OSError):
        named = weights.readlink().name if weights.is_symlink() else _note_of(weights).read_text()
        return named if _SHA256.fullmatch(named) else None
    return None


def note_published_hash(weights: Path, etag: str | None) -> None:
    """A cache without links keeps no hash."""
    if etag and not weights.is_symlink():
        _note_of(weights).write_text(etag)


def _note_of(weights: Path) -> Path:
    return cache_dir("verified") / hashlib.sha256(bytes(weights)).hexdigest()


def check_whole(weights: Path, name: str) -> None:
    """Damaged weights would load, and predict nonsense."""
    if (expected := published_hash(weights)) and not has_hash(weights, file_hash, expected):
        raise ModelError(
            f"cannot load the model {name}: {weights.resolve()} is damaged; delete it to fetch it anew"
        )


def has_hash(file: Path, hash_of: Callable[[Path], str], expected: str) -> bool:
    """An intact file is hashed only once for each modification."""
    state = file.stat()
    marker = cache_dir("verified") / f"{expected}-{state.st_size}-{state.st_ctime_ns}"
    if not marker.exists() and hash_of(file) == expected:
        marker.touch()
    return marker.exists()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tensors_hash(path: Path) -> str:
    """Of a safetensors file's floating-point tensors, whatever their order and the file's metadata.

    Integer tensors are counters and positions, which some library versions save and others do not.
    """
    digest = hashlib.sha256()
    header, start = _header(path)
    with path.open("rb") as file:
        for name, tensor in sorted(header.items()):
            if tensor["dtype"].startswith(("F", "BF")):
                begin, end = tensor["data_offsets"]
                file.seek(start + begin)
                digest.update(json.dumps([name, tensor["dtype"], tensor["shape"]]).encode())
                digest.update(file.read(end - begin))
    return digest.hexdigest()


def mapped_tensors(path: Path) -> "dict[str, np.ndarray]":
    """Those in float32 and float16. The safetensors library would copy each, which takes seconds."""
    import numpy as np

    header, start = _header(path)
    content, types = np.asarray(np.memmap(path, np.uint8, "c", start)), {"F32": "<f4", "F16": "<f2"}
    return {
        name: content[slice(*tensor["data_offsets"])].view(types[tensor["dtype"]]).reshape(tensor["shape"])
        for name, tensor in header.items()
        if tensor["dtype"] in types
    }


def _header(path: Path) -> tuple[dict[str, Any], int]:
    """A safetensors file's tensors, and where their bytes start."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        return header, file.tell()
