"""How much each kind of evidence counts. `benchmarks/sentence_weights.py` fits these on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sgplatform.retrieval.sentences.chances import Values, sigmoid

LEAST_CHANCE = 0.01
"""Added before a logarithm is taken, as detectors also err where they are sure."""


@dataclass(frozen=True)
class Weights:
    """A scene's logit is a sum of these, each times the quantity that its comment names."""

    picture: float = 1.0
    """The whole sentence's evidence on the whole picture."""
    best_box: float = 0.45
    """The same on the box that fits it best."""
    insisted_box: float = 1.5
    """The same on a thing's own box, where the sentence insists that it is all about that one."""
    mean_box: float = 0.08
    """Its mean on the picture and the boxes."""
    graph: float = 1.35
    """The sum over the sentence's parts, which the weights below make up. It counts for less with..."""
    length: float = 1.9
    """...the number of words over three, to this power, as their errors add up..."""
    coverage: float = 2.0
    """...and with words that are no stored names: the share of those that are, to this power."""

    detection: float = 6.5
    """A box's log score."""
    area: float = 0.5
    """Its log share of the picture."""
    box: float = 0.15
    """Its evidence for the thing's words."""
    contrast: float = 0.9
    """That, less its evidence for the bare label."""
    picture_of_box: float = -0.25
    """Its picture's evidence for the thing's words."""
    no_vector: float = -0.2
    attribute: float = 0.7
    """A stored attribute's score."""
    undetected: float = -9.0
    """For no box at all, where the word is a label."""
    unlabelled: float = -0.7
    """For no box, or any box, where it is none."""
    unboxed: float = 0.25
    """In these cases, the evidence for the thing's words."""

    target: float = 1.0
    """The sum for the thing that a clause leads to."""
    geometry: float = 0.7
    """The log of how well two boxes lie for the predicate."""
    predicate: float = 0.45
    """A stored relation's `relation_strength`."""
    related: float = 0.4
    """The same for a predicate that says part of it."""
    any_predicate: float = 0.15
    unboxed_end: float = -0.3
    """For a clause of which one end has no box."""
    position: float = -2.0
    """Where "above" or "near" does not hold."""
    strict_position: float = -20.0
    """Where "left of" or "larger than" does not."""
    unboxed_position: float = -0.7
    clause: float = 0.25
    """The evidence for a clause's words on its subject's box."""

    binding: float = 0.3
    """The log chance that a thing's clauses all pick the same box."""
    insisted_binding: float = 30.0
    """The same where the sentence insists on it, as in "the man who holds a cup wears a hat"."""
    bind_offset: float = 0.5
    """Added to that log chance, so that a scene with several people is not behind from the start."""
    bind_reward: float = 0.15
    """The share of that sum that counts where it is above 0."""
    bind_clause: float = 0.3
    bind_target: float = 0.2
    bind_part: float = 0.2
    bind_graph: float = 0.35
    bind_noun: float = -0.1
    """How each picks: by its words; by its target's words, on the box and on the best box within it; by
    its best target; and by the thing's noun."""
    bind_area: float = 0.25
    """How much each favours a large box."""
    bind_crowd: float = 0.3
    """The share of the chance of agreeing by luck that is divided out."""

    count: float = 2.2
    """The log chance of the stated number."""
    count_loosely: float = 0.3
    """The same in a sentence with clauses, where "two men" seldom means that there is no third."""
    counted_score: float = 3.0
    counted_size: float = 0.7
    counted_bias: float = 3.0
    """A box's logit of being counted: its log score, its log area over the largest one's, and a constant."""
    negation: float = 3.0
    """The log chance that a negated thing or clause is absent."""
    negated_evidence: float = -0.3
    """The picture's evidence for a negated thing."""

    def for_sentence(self, known: Sequence[bool]) -> "Weights":
        """What the sentence demands outright counts in full, however little the graph knows of the rest."""
        graph = self.graph * max(len(known) / 3, 1) ** -self.length
        graph *= ((sum(known) + 1) / (len(known) + 1)) ** self.coverage
        demands = (
            "insisted_box",
            "strict_position",
            "binding",
            "insisted_binding",
            "count",
            "count_loosely",
            "negation",
        )
        return replace(self, graph=graph, **{name: getattr(self, name) / graph for name in demands})

    def prominence(self, areas: Values) -> Values:
        return self.area * np.log(areas.clip(1e-4, 0.4))

    def counted(self, chances: Values, relative_areas: Values) -> Values:
        """The chance that a person would count each box. Specks beside a large one are left out."""
        logits = self.counted_score * np.log(chances.clip(min=1e-6)) + self.counted_size * np.log(
            relative_areas
        )
        return sigmoid(logits + self.counted_bias)


WEIGHTS = Weights()


def relation_strength(scores: Values) -> Values:
    """0 without a stored relation. Scores are low: they are the chance that an annotator would write it."""
    return np.log1p(scores.clip(max=0.5) / 0.03)
