"""Embeddings of box crops, cached by image and box."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from sgplatform.chunks import in_chunks
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.scene import SceneGraph
from sgplatform.vector_cache import VectorCache, Vectors

_BATCH = 32


def box_keys(scene: SceneGraph) -> list[str]:
    """A cache key for each box: the file's hash, and the corners to a tenth of a pixel."""
    return [f"{scene.image.digest}{box}" for box in scene.objects.boxes.round(1).tolist()]


def crop_vectors(
    scene: SceneGraph,
    size: tuple[int, int],
    cache: VectorCache,
    embed: Callable[[NDArray[np.uint8]], Vectors],
) -> list[Vectors]:
    """A vector for each box. `embed` gets the crops (B, H, W, 3) of those that are not cached yet."""
    keys, boxes = box_keys(scene), scene.objects.boxes
    vectors = cache.get(keys)
    whole_pixels = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    corners = dict(zip(keys, whole_pixels.tolist(), strict=True))
    if missing := [key for key in corners if key not in vectors]:
        picture = read_upright(file_of(scene.image))
        for some in in_chunks(missing, _BATCH):
            crops = [picture.crop(corners[key]).resize(size, Image.Resampling.BILINEAR) for key in some]
            vectors.update(zip(some, embed(np.array(crops)), strict=True))
        cache.put({key: vectors[key] for key in missing})
    return [vectors[key] for key in keys]
