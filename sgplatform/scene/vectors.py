"""Embeddings of a picture and of some of its boxes, which sentences and other pictures are compared with."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sgplatform.errors import InputError
from sgplatform.names import check_name
from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints

MOST_DIMENSIONS = 4096
MOST_BOXES = 1000
_SAME_REGION_IOU = 0.6


@dataclass(frozen=True, eq=False)
class ImageVectors:
    """They describe pixels, not labels, so a box keeps its vector through any correction."""

    model: str
    """The hub name or folder of the model that made them."""
    values: NDArray[np.int8]
    """(1 + M, D): the whole picture's, then each box's. Only the directions count."""
    boxes: Floats
    """(M, 4), in pixels of the upright picture."""

    def __post_init__(self) -> None:
        if not (isinstance(self.model, str) and self.model.strip()):
            raise InputError("the vectors name no model")
        check_name(self.model)
        shape = self.values.shape
        if self.values.dtype != np.int8 or len(shape) != 2 or self.boxes.shape != (shape[0] - 1, 4):
            raise InputError("there must be one vector of signed bytes for the picture, and one for each box")
        if shape[1] > MOST_DIMENSIONS or len(self.boxes) > MOST_BOXES:
            raise InputError(f"the limit is {MOST_BOXES:,} boxes with vectors of {MOST_DIMENSIONS:,} numbers")
        if not (self.values.any(axis=1).all() and np.isfinite(self.boxes).all()):
            raise InputError("a vector is empty, or its box is not finite")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, ImageVectors)
            and self.model == other.model
            and np.array_equal(self.values, other.values)
            and np.array_equal(self.boxes, other.boxes)
        )

    def __repr__(self) -> str:
        return f"ImageVectors({self.model!r}, the picture and {len(self.boxes)} boxes)"

    @classmethod
    def of(cls, model: str, vectors: ArrayLike, boxes: ArrayLike = ()) -> Self:
        """From floating-point vectors of any length."""
        exact = np.atleast_2d(np.asarray(vectors, np.float32))
        peaks = np.abs(exact).max(axis=1, keepdims=True).clip(min=1e-12)
        return cls(model, (exact * (127 / peaks)).round().astype(np.int8), _as_boxes(boxes))

    @classmethod
    def of_bytes(cls, model: str, vectors: list[bytes], boxes: ArrayLike) -> Self:
        if len(set(map(len, vectors))) != 1:
            raise InputError("the vectors differ in length")
        values = np.frombuffer(b"".join(vectors), np.int8).reshape(len(vectors), len(vectors[0]))
        return cls(model, values, _as_boxes(boxes))

    @property
    def unit(self) -> NDArray[np.float32]:
        """`values` at unit length."""
        exact = self.values.astype(np.float32)
        return exact / np.linalg.norm(exact, axis=1, keepdims=True)

    def rows_for(self, boxes: Floats) -> Ints:
        """The row of `values` that describes each of these boxes, or -1."""
        if not len(self.boxes):
            return np.full(len(boxes), -1)
        overlap = geometry.iou(boxes[:, None], self.boxes[None])
        return np.where(overlap.max(axis=1) >= _SAME_REGION_IOU, overlap.argmax(axis=1) + 1, -1)

    def to_record(self) -> dict[str, Any]:
        """Plain values, for JSON."""
        picture, *regions = (base64.b64encode(row.tobytes()).decode() for row in self.values)
        boxes = [{"box": box, "values": its} for box, its in zip(self.boxes.tolist(), regions, strict=True)]
        return {"model": self.model, "picture": picture, "boxes": boxes}

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        boxes = record.get("boxes") or ()
        texts = [record["picture"], *(row["values"] for row in boxes)]
        vectors = [base64.b64decode(text, validate=True) for text in texts]
        return cls.of_bytes(record["model"], vectors, [row["box"] for row in boxes])


def _as_boxes(boxes: ArrayLike) -> Floats:
    return np.asarray(boxes, np.float64).reshape(-1, 4)
