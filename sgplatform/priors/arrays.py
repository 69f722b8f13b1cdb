"""Statistics as plain numeric arrays, which safetensors and npz hold without pickling."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgplatform.priors.statistics import Moments, PairStatistics, Statistics
from sgplatform.scene.geometry import Ints

Arrays = dict[str, NDArray[Any]]


def pack(value: Any) -> NDArray[np.uint8]:
    """Encode a value as JSON bytes, because safetensors has no strings."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8).copy()


def unpack(array: NDArray[np.uint8]) -> Any:
    return json.loads(array.tobytes())


def categories_of(statistics: Statistics) -> tuple[str, ...]:
    return tuple(sorted({label for pair in statistics for label in pair}))


def predicates_of(statistics: Statistics) -> tuple[str, ...]:
    return tuple(sorted({predicate for pair in statistics.values() for predicate in pair.predicates}))


def rows_of(names: Iterable[str], vocabulary: Iterable[str]) -> Ints:
    """The index of each name in the vocabulary, or -1."""
    row_of = {name: row for row, name in enumerate(vocabulary)}
    return np.array([row_of.get(name, -1) for name in names], dtype=np.int64)


def statistics_to_arrays(statistics: Statistics) -> Arrays:
    """Equal statistics give equal arrays.

    `pairs` (P, 2) holds subject and object categories, `observed` (T, 3) predicate, pair and count,
    `containment` (P, 2) contains and inside, and `zoom_out` and `zoom_in` (P, 5) the fields of `Moments`.
    """
    categories, predicates = categories_of(statistics), predicates_of(statistics)
    keys = sorted(statistics)
    pairs = [statistics[key] for key in keys]
    predicate_row = {name: row for row, name in enumerate(predicates)}
    observed = [
        (predicate_row[predicate], row, count)
        for row, pair in enumerate(pairs)
        for predicate, count in sorted(pair.predicates.items())
    ]
    return {
        "categories": pack(categories),
        "predicates": pack(predicates),
        "pairs": rows_of((label for key in keys for label in key), categories).reshape(-1, 2),
        "observed": np.array(observed, np.int64).reshape(-1, 3),
        "containment": np.array([(pair.contains, pair.inside) for pair in pairs], np.int64).reshape(-1, 2),
        "zoom_out": np.array([astuple(pair.zoom_out) for pair in pairs], np.float64).reshape(-1, 5),
        "zoom_in": np.array([astuple(pair.zoom_in) for pair in pairs], np.float64).reshape(-1, 5),
    }


def statistics_from_arrays(arrays: Mapping[str, NDArray[Any]]) -> Statistics:
    categories, predicates = unpack(arrays["categories"]), unpack(arrays["predicates"])
    zoom_out, zoom_in = (
        [Moments(int(count), *rest) for count, *rest in arrays[name].tolist()]
        for name in ("zoom_out", "zoom_in")
    )
    pairs = [
        PairStatistics(Counter(), contains, inside, near, far)
        for (contains, inside), near, far in zip(
            arrays["containment"].tolist(), zoom_out, zoom_in, strict=True
        )
    ]
    for predicate, row, count in arrays["observed"].tolist():
        pairs[row].predicates[predicates[predicate]] = count
    keys = [(categories[subject], categories[target]) for subject, target in arrays["pairs"].tolist()]
    return dict(zip(keys, pairs, strict=True))
