"""Moves boxes from the frame that annotations declare to the upright pixels of a file."""

import math
from dataclasses import replace

from sgplatform.scene import geometry
from sgplatform.scene.graph import ImageInfo, SceneGraph

SHAPE_TOLERANCE = 0.03
"""How far the aspect ratio of a scaled copy may differ, through rounding."""


def has_compatible_shape(declared: ImageInfo, file: ImageInfo) -> bool:
    """Whether the file can be the declared picture, or a scaled copy of it."""
    return declared.nominal_size or any(_shapes_agree(declared, file))


def to_file_coordinates(scene: SceneGraph, file: ImageInfo) -> SceneGraph:
    """The scene on `file`, keeping its name.

    Boxes of a rotated file may fit its raw pixels or the upright picture. The declared shape tells which;
    where it cannot, the format's convention (`raw_boxes`) does.
    """
    declared = scene.image
    fits_upright, fits_raw = _shapes_agree(declared, file)
    raw = declared.raw_boxes if declared.nominal_size or fits_upright == fits_raw else fits_raw
    old_size, new_size = declared.extent, file.extent
    if declared.pixel_boxes or file.pixel_boxes:
        old_size = new_size[::-1] if raw and file.orientation >= 5 else new_size

    def moved(boxes: geometry.Floats) -> geometry.Floats:
        if raw and file.orientation != 1:
            return geometry.to_upright(boxes / old_size, file.orientation) * new_size
        return boxes * new_size / old_size if (old_size != new_size).any() else boxes

    return replace(
        scene,
        image=replace(file, name=declared.name, **declared.capture),
        objects=scene.objects.replace(boxes=moved(scene.objects.boxes)),
        corrections=scene.corrections and scene.corrections.with_boxes(moved),
        vectors=scene.vectors and replace(scene.vectors, boxes=moved(scene.vectors.boxes)),
        uncorrected=scene.uncorrected
        and to_file_coordinates(replace(scene.uncorrected, image=declared), file),
    )


def _shapes_agree(declared: ImageInfo, file: ImageInfo) -> tuple[bool, bool]:
    """Whether the declared shape is that of the upright picture, and that of the raw pixels."""
    shape, upright = declared.width / declared.height, file.width / file.height
    raw = 1 / upright if file.orientation >= 5 else upright
    return (
        math.isclose(shape, upright, rel_tol=SHAPE_TOLERANCE),
        math.isclose(shape, raw, rel_tol=SHAPE_TOLERANCE),
    )
