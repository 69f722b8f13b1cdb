"""One scene: boxes, and labelled arrows between their tags."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from PIL import Image

from sgplatform.drawing.canvas import INK, PAPER, Canvas, colour_of, picture_of
from sgplatform.drawing.placing import Placer
from sgplatform.names import HUMAN
from sgplatform.scene import SceneGraph, geometry, layers
from sgplatform.scene.geometry import Floats

MOST_RELATIONS = 20
LONGEST_TAG = 40


def draw_scene(
    scene: SceneGraph,
    picture: Image.Image | None = None,
    *,
    min_score: float = 0.0,
    most_relations: int = MOST_RELATIONS,
    long_side: int = 1400,
) -> Image.Image:
    """Draw on `picture`, else on the scene's own file, else on grey.

    Each thing is drawn once. Predictions show their score and human labels none. Only the best
    `most_relations` get an arrow, and in a crowd an object without one may go without its tag.
    """
    scene = visible(scene, min_score)
    objects = scene.objects
    # Annotators work through a picture corner by corner, so equal scores are taken from all over the list.
    scattered = np.arange(len(scene.relations)) * 0.618 % 1
    relations = scene.relations[np.lexsort((scattered, -scene.relations.scores))[:most_relations]]
    crowd = len(objects) > 30
    text_size = max(round(long_side / (115 if crowd else 82)), 11)
    canvas = Canvas(scene.image, picture or picture_of(scene.image), long_side, text_size)
    boxes = objects.boxes * canvas.scale
    related = set(relations.pairs.ravel().tolist())
    for row in np.argsort(-geometry.area(boxes)).tolist():
        canvas.outline(
            boxes[row], colour_of(objects.labels[row]), 2.5 if row in related and not crowd else 1.5
        )

    placer, texts = Placer(canvas.size, boxes), _object_texts(scene, with_attributes=not crowd)
    places: dict[int, Floats] = {}
    # Small boxes leave a tag the least choice, so they choose first.
    by_size = np.argsort(geometry.area(boxes), kind="stable").tolist()

    def place_tags(rows: list[int]) -> None:
        for row in rows:
            partners = relations.pairs[(relations.pairs == row).any(axis=1)].ravel().tolist()
            placed = np.array([places[other] for other in partners if other in places]).reshape(-1, 4)
            place = placer.object_tag(boxes[row], canvas.tag_size(texts[row]), placed, room=10 * text_size)
            if place is not None:
                places[row] = place

    place_tags([row for row in by_size if row in related])
    said: dict[tuple[int, int], list[str]] = defaultdict(list)
    for (subject, target), predicate, score, source in zip(
        relations.pairs.tolist(), relations.predicates, relations.scores, relations.sources, strict=True
    ):
        said[subject, target].append(_with_score(predicate, score, source))
    arrow_tags = []
    for (subject, target), predicates in said.items():
        text, colour = ", ".join(predicates), colour_of(objects.labels[subject])
        start, end = (places.get(row, np.tile(geometry.centres(boxes[row]), 2)) for row in (subject, target))
        curve, place = placer.arrow(start, end, canvas.tag_size(text))
        canvas.arrow(curve, colour)
        arrow_tags.append((place, text))
    place_tags([row for row in by_size if row not in related][-60:])
    for row, place in places.items():
        canvas.tag(place, texts[row], colour_of(objects.labels[row]), INK)
    for place, text in arrow_tags:
        canvas.tag(place, text, INK, PAPER)
    return canvas.finished()


def visible(scene: SceneGraph, min_score: float) -> SceneGraph:
    """Each thing once, without what scores less."""
    scene = layers.merged(scene)
    return replace(
        scene,
        relations=scene.relations[scene.relations.scores >= min_score],
        attributes=scene.attributes[scene.attributes.scores >= min_score],
    ).keep_objects(scene.objects.scores >= min_score)


def _object_texts(scene: SceneGraph, *, with_attributes: bool) -> list[str]:
    """Such as `red car 0.97`, with the best attribute."""
    names = list(scene.objects.labels)
    attributes = scene.attributes
    for row in np.argsort(-attributes.scores, kind="stable")[::-1] if with_attributes else ():
        owner = attributes.owners[row]
        names[owner] = f"{attributes.names[row]} {scene.objects.labels[owner]}"
    return list(map(_with_score, names, scene.objects.scores, scene.objects.sources))


def _with_score(name: str, score: float, source: str) -> str:
    name = name if len(name) <= LONGEST_TAG else f"{name[: LONGEST_TAG - 1]}…"
    return name if source == HUMAN else f"{name} {score:.2f}"
