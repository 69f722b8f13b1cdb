"""Keeps guesses about gender, age and ethnicity out: a person gets a pose and nothing else.

A list of forbidden words would leak, since "white" or "gray" is harmless on a car and not on a face.
"""

import re
from collections.abc import Sequence

import numpy as np

from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.text.embeddings import embed_labels

POSES = frozenset({"standing", "sitting", "walking", "running", "lying", "jumping", "crouching", "kneeling"})
_WORDS = """person people human man men woman women boy girl child children kid baby toddler teenager adult
guy lady gentleman male female mother father pedestrian rider cyclist driver passenger player skier surfer
skater skateboarder snowboarder worker customer patient student officer soldier spectator crowd couple
face head hair beard mustache skin neck body arm hand finger leg"""
_PEOPLE_AND_THEIR_PARTS = tuple(_WORDS.split())
_EVERYDAY = """apple, banana, baseball bat, baseball glove, bicycle, bird, blender, book, broccoli, cake,
carrot, cow, donut, door, fork, frisbee, hair drier, handbag, hot dog, knife, mirror, orange, parking meter,
remote, sandwich, scissors, sheep, spoon, stop sign, tennis racket, toaster, toilet, toothbrush, tv, window,
zebra"""
_COCO_THINGS = tuple(name.strip() for name in _EVERYDAY.split(","))
"""Those of COCO's classes that the cosines below leave in doubt."""
_SURELY_A_PERSON, _SURELY_A_THING = 0.1, -0.2
"""Margins: a label's cosine to people words less its cosine to things."""
THING, UNCLEAR, PERSON = range(3)


def names_a_person(label: str) -> bool:
    """By its last word, so "person 2" and "tennis players" do, and "baby carriage" does not."""
    *_, last = "", *re.findall(r"[^\W\d_]+", label)
    return last in _PEOPLE_AND_THEIR_PARTS or last.removesuffix("s") in _PEOPLE_AND_THEIR_PARTS


def label_kinds(labels: Sequence[str], trained: Sequence[str]) -> list[int]:
    """PERSON for "nurse", THING for "couch", and UNCLEAR where the label does not tell: "class 0".

    A detector's own labels are not taken at their word: one may know both "person" and "chef".
    """
    things = [label for label in trained if not names_a_person(label)] or ["object"]
    to_people, to_things = (
        np.sort(embed_labels(labels) @ embed_labels(words).T)[:, -2:].mean(axis=1)
        for words in (_PEOPLE_AND_THEIR_PARTS, things)
    )
    named, margins = np.array([names_a_person(label) for label in labels]), to_people - to_things
    cases = [
        named,
        np.isin(labels, [*trained, *_COCO_THINGS]) | (margins <= _SURELY_A_THING),
        margins >= _SURELY_A_PERSON,
    ]
    return np.select(cases, [PERSON, THING, PERSON], UNCLEAR).tolist()


def are_people(kind: Ints, boxes: Floats, person_scores: Floats) -> Mask:
    """Of one picture's objects. An unclear one counts if it lies on a person's box, or looks like one."""
    overlap = geometry.iou(boxes[:, None], boxes[None, kind == PERSON]).max(axis=1, initial=0)
    return (kind == PERSON) | ((kind == UNCLEAR) & ((overlap >= 0.5) | (person_scores >= 0.5)))
