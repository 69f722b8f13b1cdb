"""When two labels mean the same: the word lists, and the least cosines of their MiniLM embeddings.

It loads no model. `neighbours` applies the cosines.
"""

from sgplatform.text.word_forms import base_forms

SYNONYM_COSINE = 0.7
"""A fuzzy search also takes these names for a word."""
ATTRIBUTE_COSINE = 0.65
"""A label borrows the attributes that were learned for another, as `couch` those of `sofa`."""
SIMILAR_SCENE_COSINE = 0.6
"""A label that no searched scene has is replaced by the nearest."""
LINK_COSINE = 0.5
"""Two categories of the prior graph get a `SIMILAR_TO` edge."""
LAST_RESORT_COSINE = 0.45
"""A fuzzy search takes the one nearest name for a word that matches nothing else."""

# The words that scene graph datasets use for COCO's classes.
SAME = {"bicycle": "bike", "cell phone": "phone", "couch": "sofa", "fire hydrant": "hydrant"}
BROADER = {
    "backpack": "bag",
    "dining table": "table",
    "handbag": "bag",
    "potted plant": "plant",
    "sports ball": "ball",
    "teddy bear": "bear",
    "tv": "monitor",
}
_WORDS = SAME | BROADER
_PEOPLE = frozenset(
    {"man", "woman", "child", "kid", "boy", "girl", "guy", "lady", "baby", "human", "pedestrian"}
)
# Opposites share their contexts, so their embeddings are as near as synonyms'.
_DIRECTIONS = (
    {"left"},
    {"right"},
    {"above", "over", "top", "atop"},
    {"below", "under", "beneath", "underneath", "bottom"},
    {"front", "before"},
    {"behind", "back"},
    {"out", "outside"},
)


def canonical(label: str) -> str:
    """The everyday word for one of COCO's names. Any other label stays as it is."""
    return _WORDS.get(label, label)


def person_synonyms(phrase: str) -> frozenset[str]:
    """`person` for each word for one, and the reverse. Neither spelling nor embeddings bring them near."""
    forms = base_forms(phrase)
    return _PEOPLE if "person" in forms else frozenset({"person"} if forms & _PEOPLE else ())


def points_elsewhere(name: str, phrase: str) -> bool:
    """Whether `name` has a direction that `phrase` lacks, as "right of" has against "left of"."""

    def directions(text: str) -> set[int]:
        words = ["atop"] if text == "on" else text.split()
        return {number for number, group in enumerate(_DIRECTIONS) if group.intersection(words)}

    return not directions(name) <= directions(phrase)
