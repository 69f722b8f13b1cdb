"""`SceneGraph`: one image as one dataset sees it."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self

import numpy as np

from sgplatform.errors import InputError
from sgplatform.names import DEFAULT_DATASET, is_held_out, normalise, normalise_split
from sgplatform.scene.columns import Attributes, Objects, Relations
from sgplatform.scene.corrections import Corrections
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.scene.vectors import ImageVectors

ID_LENGTH = 32
"""Image ids are this many leading hex digits of a SHA-256."""
CAPTURE_FIELDS = ("latitude", "longitude", "altitude", "taken")


@dataclass(frozen=True)
class ImageInfo:
    """What is known of a picture. Width and height are those of the upright picture."""

    name: str
    width: int
    height: int
    digest: str | None = None
    """The hash of the file's bytes; None while the image is known only from annotations."""
    paths: tuple[str, ...] = ()
    """Where the file was seen. The first is its `uri`."""
    orientation: int = 1
    """The file's EXIF orientation."""
    nominal_size: bool = False
    """The true size is unknown, and width and height stand in for it."""
    pixel_boxes: bool = False
    """With `nominal_size` only: the boxes are in the file's pixels already, and the size is their extent."""
    raw_boxes: bool = False
    """Without pixels only: the format's boxes fit a file's raw pixels, before any EXIF rotation."""
    latitude: float | None = None
    """Where it was taken, in degrees north."""
    longitude: float | None = None
    """Degrees east."""
    altitude: float | None = None
    """Metres above sea level."""
    taken: str | None = None
    """ISO 8601, in the camera's local time, with the offset from UTC if that is known."""

    def __post_init__(self) -> None:
        if not self.name:
            raise InputError("an image has no name")
        if not (self.width > 0 and self.height > 0):
            raise InputError(f"image {self.name} has the size {self.width}×{self.height}")
        for name, limit in (("latitude", 90), ("longitude", 180), ("altitude", math.inf)):
            if (value := getattr(self, name)) is not None:
                if not (math.isfinite(value) and abs(value) <= limit):
                    raise InputError(f"image {self.name} has the {name} {value}")
                object.__setattr__(self, name, float(value))
        if (self.latitude is None) != (self.longitude is None):
            raise InputError(f"image {self.name} has only one of latitude and longitude")
        if self.taken is not None:
            try:  # one spelling, so that Cypher can compare times as text
                object.__setattr__(self, "taken", datetime.fromisoformat(self.taken).isoformat())
            except ValueError as error:
                raise InputError(f"the time {self.taken!r} of image {self.name} is not ISO 8601") from error

    @property
    def capture(self) -> dict[str, Any]:
        """What is known of where and when it was taken."""
        return {name: value for name in CAPTURE_FIELDS if (value := getattr(self, name)) is not None}

    def with_capture_of(self, other: "ImageInfo") -> Self:
        """What the other does not know stays as it is."""
        return replace(self, **capture) if (capture := other.capture) else self

    @property
    def extent(self) -> Floats:
        """Width, height, width, height: it divides boxes into fractions of the picture."""
        return np.array([self.width, self.height] * 2, np.float64)

    @property
    def uri(self) -> str | None:
        return self.paths[0] if self.paths else None


@dataclass(frozen=True)
class SceneGraph:
    """Objects, attributes and relations on one image. Human labels and predictions differ by `sources`.

    Make changed copies with `dataclasses.replace`.
    """

    image: ImageInfo
    objects: Objects = field(default_factory=Objects)
    relations: Relations = field(default_factory=Relations)
    attributes: Attributes = field(default_factory=Attributes)
    dataset: str = DEFAULT_DATASET
    split: str | None = None
    annotated: bool = False
    """Annotations say what is in this image, so no human rows means that there are none."""
    predicted_by: str | None = None
    """What made the predictions, so that it need not run again. With it, no predicted rows means none."""
    corrections: Corrections | None = None
    """What people changed in this dataset. A stored scene's rows already follow them."""
    uncorrected: "SceneGraph | None" = field(default=None, compare=False, repr=False)
    """On a corrected image, the predictions as the model made them."""
    split_from_file: bool = field(default=False, compare=False)
    """An annotation file gave the split, and not the user, so another file may change it."""
    vectors: ImageVectors | None = None
    """For sentence search. They go with the predictions."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "dataset", normalise(self.dataset))
        object.__setattr__(self, "split", normalise_split(self.split) if self.split else None)
        for kind, rows in (("a relation", self.relations.pairs), ("an attribute", self.attributes.owners)):
            if rows.size and not (rows.min() >= 0 and rows.max() < len(self.objects)):
                raise InputError(f"{kind} of {self.image.name} refers to an object that is not there")

    @property
    def id(self) -> str:
        """`Image.id` in the graph."""
        return self.image.digest or id_from_name(self.dataset, self.image.name)

    @property
    def held_out(self) -> bool:
        """Whether the split keeps this scene's labels out of the statistics."""
        return is_held_out(self.split)

    @property
    def partly_labelled(self) -> bool:
        """People have only corrected it, so what they did not touch is neither true nor false."""
        return self.corrections is not None and not self.annotated

    @property
    def rejected_objects(self) -> Objects:
        """Boxes that people say hold no object of that label."""
        return self.corrections.rejected_objects() if self.corrections else Objects()

    def triples(self) -> list[tuple[str, str, str]]:
        """Subject label, predicate and object label of each relation."""
        labels = self.objects.labels
        rows = zip(self.relations.pairs.tolist(), self.relations.predicates, strict=True)
        return [(labels[subject], predicate, labels[target]) for (subject, target), predicate in rows]

    def keep_objects(self, rows: Mask | Ints | Sequence[int]) -> Self:
        """The chosen objects, in that order, with the relations and attributes that they carry."""
        kept = np.arange(len(self.objects))[rows]
        new_row = np.full(len(self.objects), -1)
        new_row[kept] = np.arange(len(kept))
        return self.renumbered(self.objects[kept], new_row)

    def renumbered(self, objects: Objects, new_row: Ints) -> Self:
        """Move relations and attributes onto other objects. Those whose new row is -1 go."""
        pairs, owners = new_row[self.relations.pairs], new_row[self.attributes.owners]
        return replace(
            self,
            objects=objects,
            relations=self.relations.replace(pairs=pairs)[(pairs[:, 0] >= 0) & (pairs[:, 1] >= 0)],
            attributes=self.attributes.replace(owners=owners)[owners >= 0],
        )


def id_from_name(dataset: str, name: str) -> str:
    """The id of an image that is known only from annotations."""
    return hashlib.sha256(f"{dataset}\t{name}".encode()).hexdigest()[:ID_LENGTH]
