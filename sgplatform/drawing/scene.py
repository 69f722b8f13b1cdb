"""One scene: boxes, and labelled arrows between their tags."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from PIL import Image

from sgplatform.drawing.canvas import INK, PAPER, Canvas, colour_of, picture_of
from sgplatform.drawing.legend import distinct_colours, with_legend
from sgplatform.drawing.placing import LabelPlacer
from sgplatform.errors import NotFoundError
from sgplatform.names import HUMAN, normalise
from sgplatform.scene import SceneGraph, geometry, layers
from sgplatform.scene.geometry import Floats, Ints

MOST_RELATIONS = 20
LONGEST_TAG = 40
_CROWD, _THRONG = 30, 60


def draw_scene(
    scene: SceneGraph,
    picture: Image.Image | None = None,
    *,
    min_score: float = 0.0,
    most_relations: int = MOST_RELATIONS,
    long_side: int | None = None,
) -> Image.Image:
    """Draw on `picture`, else on the scene's own file, else on grey.

    Each thing is drawn once. Predictions show their score and human labels none. Only the best
    `most_relations` get an arrow. A throng gets a legend, and tags only on arrows and once for each label.
    """
    scene = visible(scene, min_score)
    objects, long_side = scene.objects, long_side or drawing_size(scene)
    crowd, throng = len(objects) > _CROWD, len(objects) > _THRONG
    relations = scene.relations[_ranked_relations(scene, varied=throng)[:most_relations]]
    text_size = max(round(min(long_side, 1800) / 115 if crowd else long_side / 82), 11)
    canvas = Canvas(scene.image, picture or picture_of(scene.image, long_side), long_side, text_size)
    colours = (
        distinct_colours(objects.labels) if throng else {name: colour_of(name) for name in objects.labels}
    )
    boxes = objects.boxes * canvas.scale
    related = set(relations.pairs.ravel().tolist())
    for row in np.argsort(-geometry.area(boxes)).tolist():
        colour = colours[objects.labels[row]]
        if throng and geometry.sizes(boxes[row]).max() > 10 * text_size:
            canvas.corners(boxes[row], colour, 1.3 * text_size)
        else:
            canvas.outline(boxes[row], colour, 2.5 if row in related and not crowd else 2 if throng else 1.5)

    placer, texts = LabelPlacer(canvas.size, boxes), _object_texts(scene, with_attributes=not crowd)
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
        text, colour = ", ".join(predicates), colours[objects.labels[subject]]
        start, end = (places.get(row, np.tile(geometry.centres(boxes[row]), 2)) for row in (subject, target))
        curve, place = placer.arrow(start, end, canvas.tag_size(text))
        canvas.arrow(curve, colour)
        arrow_tags.append((place, text))
    others = [row for row in by_size if row not in related]
    if throng:
        tagged = {objects.labels[row] for row in places}
        others = list(
            {objects.labels[row]: row for row in others if objects.labels[row] not in tagged}.values()
        )
    place_tags(others[-_THRONG:])
    for row, place in places.items():
        canvas.tag(place, texts[row], colours[objects.labels[row]], INK)
    for place, text in arrow_tags:
        canvas.tag(place, text, INK, PAPER)
    return with_legend(canvas.finished(), objects.labels, colours, text_size) if throng else canvas.finished()


def drawing_size(scene: SceneGraph) -> int:
    """The long side that leaves room for this many objects."""
    return int(np.clip(100 * len(scene.objects) ** 0.5, 1400, 4000))


def _ranked_relations(scene: SceneGraph, *, varied: bool) -> Ints:
    """Rows, best first. If `varied`, the best of each triple comes before the second of any."""
    # Annotators work through a picture corner by corner, so equal scores are taken from all over the list.
    scattered = np.arange(len(scene.relations)) * 0.618 % 1
    rows = np.lexsort((scattered, -scene.relations.scores))
    if not varied:
        return rows
    triples = scene.triples()
    turns: dict[tuple[str, str, str], Iterator[int]] = defaultdict(count)
    return rows[np.argsort([next(turns[triples[row]]) for row in rows], kind="stable")]


def visible(scene: SceneGraph, min_score: float) -> SceneGraph:
    """Each thing once, without what scores less."""
    scene = layers.merged(scene)
    return replace(
        scene,
        relations=scene.relations[scene.relations.scores >= min_score],
        attributes=scene.attributes[scene.attributes.scores >= min_score],
    ).keep_objects(scene.objects.scores >= min_score)


def around_labels(scene: SceneGraph, labels: Iterable[str]) -> SceneGraph:
    """The objects of these labels, their relations, and the objects at the other ends."""
    wanted, present = set(map(normalise, labels)), set(scene.objects.labels)
    if not wanted & present:
        known = ", ".join(sorted(present)) or "none"
        raise NotFoundError(f"{scene.image.name} has no {', '.join(sorted(wanted))}; it has: {known}")
    chosen = np.array([label in wanted for label in scene.objects.labels])
    relations = scene.relations[chosen[scene.relations.subjects] | chosen[scene.relations.objects]]
    chosen[relations.pairs] = True
    return replace(scene, relations=relations).keep_objects(chosen)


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
