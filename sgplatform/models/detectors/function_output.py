"""Parses what a user's detector function returns, in the formats that detection libraries use."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sgplatform.errors import InputError
from sgplatform.names import normalise
from sgplatform.scene.geometry import Floats

_COLUMNS = (("boxes", "xyxy"), ("text_labels", "labels", "class_name", "class_id"), ("scores", "confidence"))
_FIELDS = (("box", "xyxy"), ("label", "name", "class"), ("score", "confidence"))
_CORNERS = (("xmin", "x1"), ("ymin", "y1"), ("xmax", "x2"), ("ymax", "y2"))
_EXPECTED = "expected rows of (box, label, score), or boxes, labels and scores, with boxes as x1, y1, x2, y2"


def objects_from(
    answer: Any, names: Mapping[int, str], size: tuple[int, int]
) -> tuple[Floats, list[str], Floats]:
    """Boxes, labels and scores. `names` are for class numbers; `size` is the picture's."""
    try:
        boxes, labels, scores = _columns(answer)
        boxes = np.array([_corners(box) for box in _plain(boxes)], np.float64).reshape(len(boxes), 4)
        labels = [_name(_plain(label), names) for label in _plain(labels)]
        scores = [None] * len(boxes) if scores is None else _plain(scores)
        scores = np.array([1 if score is None else float(score) for score in scores], np.float64)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{_EXPECTED}; got {' '.join(repr(answer).split())[:200]}") from error
    if not len(boxes) == len(labels) == len(scores):
        raise InputError(f"it has {len(boxes)} boxes, {len(labels)} labels and {len(scores)} scores")
    if len(wrong := scores[~((scores >= 0) & (scores <= 1))]):
        raise InputError(f"scores lie between 0 and 1, not at {wrong[0]:g}")
    if len(wrong := boxes[~(np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1))]):
        raise InputError(f"the box {wrong[0].tolist()} is not x1, y1, x2, y2")
    if len(boxes) and boxes.max() <= 1 < min(size) and (boxes[:, 2:] > boxes[:, :2]).any():
        raise InputError("its boxes look like fractions of the picture; give them in pixels")
    return boxes, labels, scores


def _columns(answer: Any) -> list[Any]:
    table = answer if isinstance(answer, Mapping) else getattr(answer, "__dict__", {})
    if _first(table, _COLUMNS[0]) is not None:
        table = {**table, **table.get("data", {})}  # supervision keeps its class names there
        return [_first(table, keys) for keys in _COLUMNS]
    if isinstance(answer, Mapping | str):
        raise TypeError
    rows = [] if answer is None else list(answer)
    if len(rows) == 1 and isinstance(rows[0], Mapping) and "boxes" in rows[0]:  # a batch of one picture
        return _columns(rows[0])
    if len(rows) in (2, 3) and _is_column_of_boxes(rows[0]):
        return [*rows, None][:3]
    fields = [_fields(row) for row in rows]
    return [[row[column] for row in fields] for column in range(3)]


def _is_column_of_boxes(value: Any) -> bool:
    rows = _plain(value)
    return isinstance(rows, list | tuple) and all(np.shape(_plain(row)) == (4,) for row in rows)


def _fields(row: Any) -> list[Any]:
    if isinstance(row, Mapping):
        if "bbox" in row and _first(row, _FIELDS[0]) is None:
            raise InputError('"bbox" often holds a width and a height; give x1, y1, x2, y2 as "box"')
        return [_first(row, keys) for keys in _FIELDS]
    if len(row) not in (2, 3):
        raise ValueError
    return [*row, None][:3]


def _corners(box: Any) -> list[float]:
    corners = [_first(box, keys) for keys in _CORNERS] if isinstance(box, Mapping) else box
    return [float(corner) for corner in corners]


def _name(label: Any, names: Mapping[int, str]) -> str:
    if isinstance(label, str):
        return normalise(label)
    if label != int(label):
        raise InputError(f"{label} is not a name or a class number; the label comes before the score")
    if names and label not in names:
        raise InputError(f"its `labels` have no class number {label}")
    return names.get(label, f"class {int(label)}")


def _first(table: Mapping[str, Any], keys: Iterable[str]) -> Any:
    return next((table[key] for key in keys if table.get(key) is not None), None)


def _plain(value: Any) -> Any:
    """Arrays and tensors, on any device, as lists and numbers."""
    return value.tolist() if hasattr(value, "tolist") else value
