"""Keeps guesses about gender, age and ethnicity out: a person gets a pose and nothing else.

A list of forbidden words would leak, since "white" or "gray" is harmless on a car and not on a face.
"""

import re

PEOPLE = (
    *("person", "people", "human", "man", "men", "woman", "women", "boy", "girl", "child", "children", "kid"),
    *(
        "baby",
        "toddler",
        "teenager",
        "adult",
        "guy",
        "lady",
        "gentleman",
        "male",
        "female",
        "mother",
        "father",
    ),
    *("pedestrian", "rider", "cyclist", "driver", "passenger", "player", "skier", "surfer", "skateboarder"),
    *("worker", "customer", "patient", "student", "officer", "soldier", "spectator", "crowd", "couple"),
)
BODY_PARTS = (
    "face",
    "head",
    "hair",
    "beard",
    "mustache",
    "skin",
    "neck",
    "body",
    "arm",
    "hand",
    "finger",
    "leg",
)
POSES = frozenset({"standing", "sitting", "walking", "running", "lying", "jumping", "crouching", "kneeling"})


def names_a_person(label: str) -> bool:
    """By its last word, so "person 2" and "tennis players" do, and "baby carriage" does not."""
    *_, last = "", *re.findall(r"[^\W\d_]+", label)
    return any(word in PEOPLE or word in BODY_PARTS for word in (last, last.removesuffix("s")))
