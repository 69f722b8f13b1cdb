"""How well two boxes lie for a clause, whether or not a relation between them is stored."""

import numpy as np

from sgplatform.retrieval.sentences import lexicon
from sgplatform.retrieval.sentences.sentence import Clause
from sgplatform.scene import geometry
from sgplatform.scene.geometry import Floats, Mask

_ON_TOP = ("on", "on top of", "on the top of", "atop", "upon", "onto")
_APART = (
    "behind",
    "in front of",
    "in the front of",
    "by",
    "at",
    "toward",
    "towards",
    "from",
    "to",
    "past",
    "with",
)
_RIDING, _WEARING, _SEEING = (
    frozenset({"ride"}),
    frozenset({"wear"}),
    frozenset({"watch", "look", "chase", "follow"}),
)
_HOLDING = frozenset({"hold", "carry", "eat"})


def plausibility(clause: Clause, subjects: Floats, targets: Floats) -> Floats:
    """From 0 to 1, for pairs of boxes (P, 4) in the order of who does it and to whom."""
    shared = geometry.intersection(subjects, targets)
    subject_area, target_area = (geometry.area(each).clip(min=1e-12) for each in (subjects, targets))
    closeness = (2 - geometry.zoom_factor(subjects, targets)).clip(0, 1)
    in_clothes = clause.target and lexicon.is_form_of(clause.target.name.split()[-1], lexicon.CLOTHES)
    if lexicon.is_form_of(clause.verb, _WEARING) or (
        in_clothes and clause.predicate in ("in", "with", "has")
    ):
        return (shared / target_area) ** 3
    overlap = shared / np.minimum(subject_area, target_area)
    if clause.preposition in _APART or lexicon.is_form_of(clause.verb, _SEEING):
        return 0.2 + 0.5 * closeness + 0.3 * np.sqrt(overlap)
    touching = 0.2 * closeness**2 + 0.8 * np.sqrt(overlap)
    if lexicon.is_form_of(clause.verb, _HOLDING) and not clause.preposition:
        return touching * (1.5 * subject_area / target_area).clip(max=1)
    if clause.preposition in _ON_TOP or lexicon.is_form_of(clause.verb, _RIDING):
        is_lower = (
            (subjects[:, 1] > targets[:, 1]) & (subjects[:, 3] > targets[:, 3]) & (subject_area > target_area)
        )
        return np.where(is_lower | (shared > 0.95 * target_area), 0.3, 1) * touching
    return touching


def is_at_side(side: str, boxes: Floats) -> Mask:
    """Of boxes in fractions of the picture."""
    x, y = geometry.centres(boxes).T
    sides = {"left": x < 0.45, "right": x > 0.55, "top": y < 0.45, "bottom": y > 0.55}
    return sides.get(side, np.maximum(abs(x - 0.5), abs(y - 0.5)) < 0.2)
