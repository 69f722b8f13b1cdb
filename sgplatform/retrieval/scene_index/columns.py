"""Arrays in files that only grow, so that readers can map them while a writer appends."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Shapes = dict[str, tuple[str, list[int]]]
"""Each column's type and shape. Bytes past that shape are left from an interrupted write."""


def mapped(folder: Path, shapes: Shapes) -> dict[str, np.ndarray]:
    """Raises `OSError` or `ValueError` if a file is missing or too short."""
    return {
        name: np.asarray(np.memmap(folder / name, dtype, "r", shape=tuple(shape)))
        if shape[0]
        else np.empty(shape, dtype)
        for name, (dtype, shape) in shapes.items()
    }


def append(folder: Path, shapes: Shapes, rows: Mapping[str, np.ndarray[Any, Any]]) -> None:
    """Changes `shapes`."""
    for name, values in rows.items():
        dtype, (length, *rest) = shapes.get(name, (values.dtype.str, [0, *values.shape[1:]]))
        (folder / name).touch()
        with (folder / name).open("rb+") as file:
            file.seek(length * values.itemsize * int(np.prod(rest)))
            file.write(np.ascontiguousarray(values).tobytes())
        shapes[name] = dtype, [length + len(values), *rest]


def flush(folder: Path, shapes: Shapes) -> None:
    for name in shapes:
        with (folder / name).open("rb+") as file:
            os.fsync(file.fileno())
