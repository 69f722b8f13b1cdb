"""How well two boxes answer a clause, by the relations stored between them and by how they lie."""

import numpy as np

from sgplatform.retrieval.positions import holds_for
from sgplatform.retrieval.scene_index.index import REJECTED, SURE
from sgplatform.retrieval.sentences import layout
from sgplatform.retrieval.sentences.candidates import Candidates
from sgplatform.retrieval.sentences.chances import IMPOSSIBLE, Fit, Values
from sgplatform.retrieval.sentences.grounding import ClauseNames
from sgplatform.retrieval.sentences.sentence import Clause
from sgplatform.retrieval.sentences.weights import Weights, relation_strength
from sgplatform.scene.geometry import Ints, Mask

_STORED, _LOOSE, _WITH_PIXELS, _WITHOUT_PIXELS = 0.9, 0.9, 0.6, 0.3
"""Chances: of a predicted relation; and of boxes that lie well for "with", or else for a verb."""


def pair_fit(
    clause: Clause, names: ClauseNames, boxes: Candidates, subjects: Ints, objects: Ints, weights: Weights
) -> Fit:
    unboxed = boxes.is_whole[subjects] | boxes.is_whole[objects]
    corners = boxes.boxes[subjects], boxes.boxes[objects]
    (same, related, any_stored), refused = _stored_relations(names, boxes, subjects, objects)
    score = weights.predicate * relation_strength(same) + weights.related * relation_strength(related)
    score += weights.any_predicate * relation_strength(any_stored)
    if names.position and names.is_strict:
        holds = holds_for(names.position, *corners) & ~unboxed
        score, chance = weights.strict_position * ~holds, 1.0 * holds
    elif names.position:
        holds = (holds_for(names.position, *corners) & ~unboxed) | (same > 0)
        score += np.where(unboxed, weights.unboxed_position, weights.position * ~holds)
        chance = np.where(unboxed, _WITH_PIXELS * bool(boxes.texts), holds)
    else:
        lies = np.where(unboxed, 1, np.maximum(layout.plausibility(clause, *corners), same > 0))
        score += weights.geometry * np.log(0.02 + lies) + weights.unboxed_end * unboxed
        trust = _LOOSE if names.is_loose else _WITH_PIXELS if boxes.texts else _WITHOUT_PIXELS
        chance = np.where(same == SURE, SURE, np.maximum(_STORED * (same + related > 0), trust * lies))
    impossible = refused | ((subjects == objects) & ~unboxed)
    return Fit(np.where(impossible, IMPOSSIBLE, score), chance * ~impossible)


def _stored_relations(
    names: ClauseNames, boxes: Candidates, subjects: Ints, objects: Ints
) -> tuple[Values, Mask]:
    """Each pair's best scores for the same predicate, a related one and any; and if it is ruled out."""
    predicates, scores, ends = boxes.relations
    keys, pairs = ends[0] * len(boxes.view) + ends[1], subjects * len(boxes.view) + objects
    order = np.argsort(pairs, kind="stable")
    found = order[np.searchsorted(pairs[order], keys).clip(max=len(pairs) - 1)]
    among = pairs[found] == keys
    same, related = (
        among & boxes.index.mask_of("predicate", its)[predicates] for its in (names.predicates, names.related)
    )
    best = np.zeros((3, len(pairs)), np.float32)
    for row, mask in zip(best, (same, related, among), strict=True):
        np.maximum.at(row, found[mask], scores[mask])
    # In such a scene only a stored relation counts, or the pixels would bring the rejected one back.
    has_rejection = np.zeros(len(boxes.views), bool)
    has_rejection[boxes.view[ends[0][(same if names.predicates else related) & (scores == REJECTED)]]] = True
    return best, has_rejection[boxes.view[subjects]] & (best[0] == 0)
