"""What the graph holds only to make searches fast. All of it follows from the scenes."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from sgplatform.names import triple_key

if TYPE_CHECKING:
    from sgplatform.store.rows import LayerRows

INDEXES = (
    "CREATE INDEX sgp_image_id IF NOT EXISTS FOR (i:Image) ON (i.id)",
    "CREATE INDEX sgp_label IF NOT EXISTS FOR (o:Object) ON (o.label)",
    # Also finds a category pair's relations when its extremes must be counted again.
    "CREATE INDEX sgp_triple IF NOT EXISTS FOR ()-[r:RELATES]-() ON (r.triple)",
)
COUNTED_LABELS = ("Category", "Predicate", "Attribute")
"""Labels of the nodes `{key, name, count}` that `count_names` feeds."""


def add_keys(image_id: str, layer: "LayerRows") -> None:
    """Add properties to a layer's rows. Every row of a kind must get the same ones, in the same order."""
    objects: list[dict[str, Any]] = layer.objects
    for properties in objects:
        properties["image"] = image_id
    for subject, target, properties in layer.relations:
        labels = objects[subject]["label"], objects[target]["label"]
        properties["triple"] = triple_key(labels[0], properties["predicate"], labels[1])
        properties["image"] = image_id


def count_names(layer: "LayerRows", counts: Counter[tuple[str, str]]) -> None:
    """Add the layer's uses of each (node label, name). A name's node goes when its count reaches 0."""
    counts.update(("Category", properties["label"]) for properties in layer.objects)
    counts.update(("Predicate", properties["predicate"]) for _, _, properties in layer.relations)
    counts.update(("Attribute", name) for _, name, _ in layer.attributes)
