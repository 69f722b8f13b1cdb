"""A box's vector in four bits a number, as its difference from the picture's, which it mostly resembles."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from sgplatform.vector_cache import Vectors

_STEP, _MIDDLE = 0.335, 7.5
"""The step of the best even 16-level quantiser of a normal distribution, in standard deviations."""
_ROWS_A_THREAD = 20_000
_ROWS_AT_ONCE = 256
"""As floats they stay in the CPU's cache."""


def pack_regions(unit: Vectors) -> tuple[NDArray[np.uint8], Vectors]:
    """Of the picture's vector and the boxes': the codes (M, D/2), and (M, 2) factors of picture and codes."""
    unit = np.pad(unit, ((0, 0), (0, unit.shape[1] % 2)))
    along = unit[1:] @ unit[0]
    rest = unit[1:] - along[:, None] * unit[0]
    steps = _STEP * np.sqrt((rest**2).mean(axis=1, keepdims=True)).clip(min=1e-9)
    levels = (rest / steps + _MIDDLE).round().clip(0, 15)
    centred = levels - _MIDDLE
    factors = np.stack([along, np.vecdot(rest, centred) / np.vecdot(centred, centred)], axis=1)
    low, high = np.split(levels.astype(np.uint8), 2, axis=1)
    return low | high << 4, factors.astype(np.float32)


def region_cosines(
    codes: NDArray[np.uint8], factors: Vectors, of_picture: Vectors, texts: Vectors
) -> Vectors:
    """(M, T) for texts (T, D), whose cosines with each box's picture are (M, T)."""
    low, high = np.split(np.pad(texts, ((0, 0), (0, texts.shape[1] % 2))), 2, axis=1)
    products = dot_bytes(codes & 15, low) + dot_bytes(codes >> 4, high) - _MIDDLE * texts.sum(axis=1)
    return factors[:, :1] * of_picture + factors[:, 1:] * products


def dot_bytes(rows: NDArray[np.integer], vectors: Vectors) -> Vectors:
    """`rows @ vectors.T`, without a float copy of all rows."""
    products = np.empty((len(rows), len(vectors)), np.float32)

    def fill(starts: range) -> None:
        for some in (slice(start, start + _ROWS_AT_ONCE) for start in starts):
            np.matmul(rows[some].astype(np.float32), vectors.T, out=products[some])

    starts, threads = (
        range(0, len(rows), _ROWS_AT_ONCE),
        min(len(rows) // _ROWS_A_THREAD, os.cpu_count() or 1, 8),
    )
    if threads < 2:
        fill(starts)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, (starts[first::threads] for first in range(threads))))
    return products
