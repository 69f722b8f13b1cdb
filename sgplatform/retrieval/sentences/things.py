"""How well each box answers a thing's own words, by its label, its attributes and its vector."""

import numpy as np

from sgplatform.retrieval.scene_index.index import REJECTED
from sgplatform.retrieval.sentences.candidates import Candidates
from sgplatform.retrieval.sentences.chances import IMPOSSIBLE, LIKELY, Fit, Values, sigmoid
from sgplatform.retrieval.sentences.grounding import Names
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.sentence import Thing
from sgplatform.retrieval.sentences.weights import Weights
from sgplatform.scene.geometry import Ints, Mask

_SEEN_AT, _SEEN_NEGATED_AT, _SEEN_BESIDE_AT = 5.4, 3.5, 1.0
"""The evidence at which a thing without a box is as likely there as not. A clause's target, such as the
water under a boat, is seldom what a picture is of, so the whole sentence's evidence decides on it."""
_MOST_BESIDE = 0.65
_STANDS_OUT_AT, _STANDS_OUT_BY = 4.0, 2.0
"""A box of another label needs this evidence, and this much more than its picture."""
_UNCHECKED = 0.3
"""The chance that a `person` is a woman, or a `car` red, where neither a label nor a vector says so."""


class ThingScorer:
    def __init__(self, thing: Thing, query: Query, boxes: Candidates, weights: Weights) -> None:
        self._thing, self._names, self._boxes, self._weights = thing, query.things[thing], boxes, weights
        is_subject = any(thing is one or thing in one.alternatives for one in query.sentence.things)
        self._is_beside = thing in query.affirmed and not is_subject
        negated = thing not in query.affirmed
        self._seen_at = _SEEN_BESIDE_AT if self._is_beside else _SEEN_NEGATED_AT if negated else _SEEN_AT
        self._bare = query.bare_text(thing)
        self._has_labels = bool(labels := self._names.labels | self._names.broader)
        self._is_rejected = np.zeros(len(boxes.views), bool)
        if labels:
            labelled = boxes.labelled(labels)
            self._is_rejected[boxes.view[labelled & (boxes.score == REJECTED)]] = True
        elif thing.words:
            evidence = boxes.evidence(thing.text)
            least = np.maximum(evidence[boxes.wholes] + _STANDS_OUT_BY, _STANDS_OUT_AT)
            labelled = boxes.has_vector & (evidence >= least[boxes.view])
        else:
            labelled = ~(boxes.is_whole | (boxes.labelled(["person"]) & self._is_beside))
        self.may_answer: Mask = labelled & (boxes.score >= 0)

    def fit(self, places: Ints) -> Fit:
        """A scene that lacks the thing may still be the nearest, unless a person has rejected it there."""
        boxes, is_whole = self._boxes, self._boxes.is_whole[places]
        evidence = boxes.evidence(self._thing.text)
        score, chance = self._of_boxes(places, evidence)
        unboxed = self._weights.undetected if self._has_labels else self._weights.unlabelled
        if boxes.texts and self._thing.words:
            score = np.where(is_whole, unboxed + self._weights.unboxed * evidence[places], score)
            chance = np.where(is_whole, self._seen(evidence[places] - self._has_labels), chance)
        else:
            score, chance = np.where(is_whole, 2 * self._weights.undetected, score), chance * ~is_whole
        for names in self._names.attributes:
            stored = stored_attribute(boxes, names, places)
            score = score + np.where(stored == REJECTED, IMPOSSIBLE, self._weights.attribute * stored)
        allowed = self.may_answer[places] | (is_whole & ~self._is_rejected[boxes.view[places]])
        return Fit(np.where(allowed, score, IMPOSSIBLE), chance * (allowed & (score > IMPOSSIBLE / 2)))

    def _seen(self, evidence: Values) -> Values:
        return (_MOST_BESIDE if self._is_beside else LIKELY) * sigmoid(evidence - self._seen_at)

    def _of_boxes(self, places: Ints, evidence: Values) -> Fit:
        boxes, weights = self._boxes, self._weights
        own, detection = evidence[places], boxes.score[places].clip(min=0)
        score = weights.prominence(boxes.area[places]) * bool(self._thing.words)
        if self._thing.words and not self._has_labels:
            score += weights.unlabelled + weights.unboxed * own
            return Fit(score, self._seen(own - _STANDS_OUT_BY))
        contrast = own - boxes.evidence(self._bare)[places] if self._bare else np.zeros_like(own)
        score += weights.box * own + weights.contrast * contrast
        score += weights.picture_of_box * evidence[boxes.wholes][boxes.view[places]]
        score += weights.no_vector * (~boxes.has_vector[places] & bool(boxes.texts))
        is_same = boxes.labelled(self._names.labels)[places] | (not self._thing.words)
        score += weights.detection * np.log(detection.clip(min=0.01))
        by_pixels = LIKELY * sigmoid(contrast + 0.5) if boxes.texts else np.full(len(places), _UNCHECKED)
        checks = [is_same, *(stored_attribute(boxes, names, places) for names in self._names.attributes)]
        return Fit(score, np.minimum(detection, np.maximum(np.min(checks, axis=0), by_pixels)))


def stored_attribute(boxes: Candidates, names: Names, places: Ints) -> Values:
    """Each box's best score. A rejection holds for all boxes of its scene that have none."""
    if not names:
        return np.zeros(len(places), np.float32)
    stored, scores, (owners,) = boxes.attributes
    rows = np.flatnonzero(boxes.index.mask_of("attribute", names)[stored])
    best = np.zeros(len(boxes.view), np.float32)
    np.maximum.at(best, owners[rows], scores[rows])
    if len(refused := owners[rows[scores[rows] == REJECTED]]):
        best[(best == 0) & np.isin(boxes.view, boxes.view[np.intersect1d(refused, places)])] = REJECTED
    return best[places]
