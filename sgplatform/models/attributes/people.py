"""Keeps guesses about gender, age and ethnicity out: a person gets a pose and nothing else.

A list of forbidden words would leak, since "white" or "gray" is harmless on a car and not on a face.
"""

import re
from collections.abc import Sequence

import numpy as np

from sgplatform.models.embeddings import embed_labels

POSES = frozenset({"standing", "sitting", "walking", "running", "lying", "jumping", "crouching", "kneeling"})
_WORDS = """person people human man men woman women boy girl child children kid baby toddler teenager adult
guy lady gentleman male female mother father pedestrian rider cyclist driver passenger player skier surfer
skater skateboarder snowboarder worker customer patient student officer soldier spectator crowd couple
face head hair beard mustache skin neck body arm hand finger leg"""
_PEOPLE_AND_THEIR_PARTS = tuple(_WORDS.split())
_SURELY_A_PERSON, _SURELY_A_THING = 0.1, -0.2
"""By how much a label is nearer in meaning to people than to things."""
_LOOKS_LIKE_A_PERSON = 0.15


def names_a_person(label: str) -> bool:
    """By its last word, so "person 2" and "tennis players" do, and "baby carriage" does not."""
    *_, last = "", *re.findall(r"[^\W\d_]+", label)
    return last in _PEOPLE_AND_THEIR_PARTS or last.removesuffix("s") in _PEOPLE_AND_THEIR_PARTS


def person_thresholds(labels: Sequence[str], trained: Sequence[str]) -> list[float]:
    """For each label, the head's score for "a person" from which its object is taken for one.

    That is any score for "nurse", none for "couch", and a low one where the label does not tell: "class 0".
    """
    things = [label for label in trained if not names_a_person(label)] or ["object"]
    to_people, to_things = (
        np.sort(embed_labels(labels) @ embed_labels(words).T)[:, -2:].mean(axis=1)
        for words in (_PEOPLE_AND_THEIR_PARTS, things)
    )
    named, known = np.array([names_a_person(label) for label in labels]), np.isin(labels, things)
    margins = to_people - to_things
    cases = [named, known | (margins <= _SURELY_A_THING), margins >= _SURELY_A_PERSON]
    return np.select(cases, [0, np.inf, 0], _LOOKS_LIKE_A_PERSON).tolist()
