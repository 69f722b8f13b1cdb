"""The largest names and numbers that a scene may bring. Within them, both engines can store and index it."""

import numpy as np

from sgplatform.errors import InputError
from sgplatform.names import check_name
from sgplatform.scene.graph import SceneGraph

LONGEST_PATH = 2000
LARGEST_SIDE = 1_000_000_000
LARGEST_COUNT = 100_000


def check_limits(scene: SceneGraph) -> None:
    image, objects, relations, attributes = scene.image, scene.objects, scene.relations, scene.attributes
    pins, claims = (scene.corrections.pins, scene.corrections.claims) if scene.corrections else ((), {})
    names = {scene.dataset, scene.split or "", *objects.labels, *relations.predicates, *attributes.names}
    names.update(objects.sources, relations.sources, attributes.sources)
    names.update((pin.thing.label for pin in pins), (name for name, _ in claims))
    check_name(max(names, key=len))
    check_name(max(image.name, *image.paths, "", key=len), LONGEST_PATH)
    if max(image.width, image.height, np.abs(objects.boxes).max(initial=0)) > LARGEST_SIDE:
        raise InputError(f"the size or a box of {image.name} is over the limit of {LARGEST_SIDE:,} pixels")
    if relations.counts.max(initial=0) > LARGEST_COUNT:
        raise InputError(f"a relation of {image.name} has a count over the limit of {LARGEST_COUNT:,}")
