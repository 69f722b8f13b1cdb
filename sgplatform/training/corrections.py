"""Train a relation model on corrections, which label only the pairs that a person reviewed.

This is distillation with overrides. A pair has K + 1 classes: the predicates, and no relation. Its target is
the parent model's distribution, modified by accepted and rejected relations. So unreviewed predictions are
neither positives nor negatives, and the model keeps its predicates and its score scale.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.models.relations.network import RelationNetwork
from sgplatform.models.relations.selection import MIN_OBJECT_SCORE, with_rescaled_scores
from sgplatform.priors.arrays import rows_of
from sgplatform.scene import Objects, Relations, SceneGraph, geometry, layers
from sgplatform.scene.corrections import objects_of
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.scene.pin_matching import match_pins

CONFIRMED_WEIGHT = 0.15
"""The loss weight of a pair whose top predicate was accepted. People accept more readily than they reject,
so full weight would raise all scores.
"""
UNREVIEWED_PAIRS = 24
"""Unreviewed pairs sampled per scene and step, weighted by salience."""
JITTER = 0.04
ACCEPTED, UNREVIEWED, REJECTED = 1, 2, 3


def only_corrected(scene: SceneGraph) -> bool:
    """Whether all of its human relations come from corrections, as also where only boxes were annotated."""
    corrections = scene.corrections
    return corrections is not None and (
        scene.partly_labelled or scene.relations.is_human.sum() <= len(corrections.judged(2, True))
    )


@dataclass(frozen=True)
class CorrectionExample:
    scene: SceneGraph
    reviewed: Ints
    """(J, 2): the pairs with a verdict."""
    verdicts: Ints
    """(J, K): for each predicate 0, `ACCEPTED`, `REJECTED`, or `UNREVIEWED` for any other prediction."""
    unreviewed: Ints
    probabilities: Floats
    """The sampling probability of each unreviewed pair."""


class CorrectionObjective:
    """Builds examples from corrected scenes, and computes their loss. Without a parent, no distillation."""

    def __init__(self, network: RelationNetwork, parent: RelationNetwork | None) -> None:
        self._network, self._parent = network, parent
        known = parent.statistics if parent else {}
        self._known_pairs = list(known)
        weights = np.sqrt([pair.count for pair in known.values()])
        self._known_probabilities = weights / weights.sum()
        self._reviewed_labels: set[tuple[str, ...]] = set()
        self._example_count = self._reviewed_pairs = 0

    def example(self, stored: SceneGraph) -> CorrectionExample | None:
        if not (corrections := stored.corrections):
            return None
        partial, predicates = only_corrected(stored), self._network.predicates
        scene, pins = with_rescaled_scores(layers.merged(stored)), corrections.pins
        nearest, fits = match_pins(scene.objects, pins)
        row_of = {int(nearest[row]): int(row) for row in np.argsort(fits)}
        rejected = [
            (name, ends)
            for name, ends in corrections.judged(2, False)
            if name in predicates and all(pins[end].verdict is not False for end in ends)
        ]
        missing = sorted({end for _, ends in rejected for end in ends} - set(row_of))  # no longer detected
        row_of |= {pin: row for row, pin in enumerate(missing, len(scene.objects))}
        objects = Objects.concatenate([scene.objects, objects_of([pins[pin].thing for pin in missing])])

        relations = scene.relations
        rows = [
            (tuple(pair), name, ACCEPTED if human else UNREVIEWED)
            for pair, name, human in zip(
                relations.pairs.tolist(), relations.predicates, relations.is_human, strict=True
            )
            if name in predicates
        ]
        rows += [(tuple(row_of[end] for end in ends), name, REJECTED) for name, ends in rejected]
        # The accepted relations of an annotated scene are learned with its annotations.
        counted = (ACCEPTED, REJECTED) if partial else (REJECTED,)
        reviewed = sorted({pair for pair, _, verdict in rows if verdict in counted})
        verdicts = {pair: np.zeros(len(predicates), np.int64) for pair in reviewed}
        for pair, name, verdict in rows:
            if pair in verdicts:
                verdicts[pair][predicates.index(name)] = verdict
        self._reviewed_labels |= {tuple(objects.labels[end] for end in pair) for pair in reviewed}

        scene = replace(scene, objects=objects, relations=Relations(), corrections=None)
        unreviewed, probabilities = np.empty((0, 2), np.int64), np.empty(0)
        if self._parent and partial and len(objects) > 1:
            (output,) = self._parent.score([scene])
            free = np.array([tuple(pair) not in verdicts for pair in output.pairs.tolist()], bool)
            unreviewed, probabilities = output.pairs[free], np.sqrt(output.salience[free] + 1e-4)
        if not (reviewed or len(unreviewed)):
            return None
        self._example_count, self._reviewed_pairs = (
            self._example_count + 1,
            self._reviewed_pairs + len(reviewed),
        )
        table = np.array(list(verdicts.values()), np.int64).reshape(-1, len(predicates))
        return CorrectionExample(
            scene,
            np.array(reviewed, np.int64).reshape(-1, 2),
            table,
            unreviewed,
            probabilities / probabilities.sum(),
        )

    def loss(self, examples: Sequence[CorrectionExample]) -> Tensor:
        network, random = self._network, np.random.default_rng(int(torch.randint(2**62, ())))
        scenes, pairs, verdicts = [], [], []
        for example in examples:
            scene, drawn = _jittered(example.scene, random), example.unreviewed
            if len(drawn):
                count = min(len(drawn), UNREVIEWED_PAIRS)
                drawn = random.choice(drawn, count, replace=False, p=example.probabilities)
            shown = [(scene, np.concatenate([example.reviewed, drawn]), example.verdicts)]
            if len(drawn) and self._known_pairs:
                shown.append((*self._relabelled(scene, shown[0][1], random), example.verdicts[:0]))
            for its_scene, its_pairs, its_verdicts in shown:
                scenes.append(its_scene)
                pairs.append(its_pairs)
                verdicts.append(np.pad(its_verdicts, ((0, len(its_pairs) - len(its_verdicts)), (0, 0))))
        marks = functional.pad(torch.from_numpy(np.concatenate(verdicts)), (0, 1)).to(network.device)

        was_training = network.training
        logs = _log_probabilities(network.eval(), scenes, pairs)  # no dropout, to match the parent's outputs
        network.train(was_training)
        with torch.no_grad():
            before = logs
            if self._parent:
                columns = rows_of(self._parent.predicates, network.predicates).tolist()
                before = torch.full_like(logs, -30)
                before[:, [*columns, -1]] = _log_probabilities(self._parent, scenes, pairs)
            allowed = before.masked_fill(marks == REJECTED, -torch.inf)
            if_related = functional.pad(before[:, :-1].softmax(dim=1), (0, 1))
            overridden = (marks == ACCEPTED) + (marks == UNREVIEWED) * if_related
            any_accepted = (marks == ACCEPTED).any(dim=1, keepdim=True)
            targets = torch.where(any_accepted, functional.normalize(overridden, p=1), allowed.softmax(dim=1))
            likeliest = functional.one_hot(if_related.argmax(dim=1), marks.shape[1]).bool()
            confirmed = ((marks == ACCEPTED) == likeliest).all(dim=1) & ~(marks == REJECTED).any(dim=1)
            weights = torch.where(confirmed, CONFIRMED_WEIGHT, 1.0)
        divergence = functional.kl_div(logs, targets, reduction="none").sum(dim=1)
        # Normalised per reviewed pair, as the loss of annotated scenes is per relation.
        return (weights * divergence).sum() / (
            len(examples) * max(self._reviewed_pairs / self._example_count, 1)
        )

    def _relabelled(
        self, scene: SceneGraph, pairs: Ints, random: np.random.Generator
    ) -> tuple[SceneGraph, Ints]:
        """Rehearsal against forgetting: the same boxes, with label pairs from the parent's training set."""
        new: dict[int, str] = {}
        drawn = random.choice(len(self._known_pairs), len(pairs), p=self._known_probabilities)
        for pair, known in zip(pairs.tolist(), drawn, strict=True):
            if not new.keys() & pair:
                new.update(zip(pair, self._known_pairs[known], strict=True))
        labels = [new.get(row, label) for row, label in enumerate(scene.objects.labels)]
        unaffected = [
            (labels[subject], labels[target]) not in self._reviewed_labels
            for subject, target in pairs.tolist()
        ]
        return replace(scene, objects=scene.objects.replace(labels=labels)), pairs[unaffected]


def _log_probabilities(
    network: RelationNetwork, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]
) -> Tensor:
    """(P, K + 1): log-probabilities of each predicate and, last, of no relation."""
    predicate_logits, salient = network.logits(scenes, pairs)
    related = predicate_logits.log_softmax(dim=1) + functional.logsigmoid(salient)[:, None]
    return torch.cat([related, functional.logsigmoid(-salient)[:, None]], dim=1)


def _jittered(scene: SceneGraph, random: np.random.Generator) -> SceneGraph:
    """Jitter boxes and scores.

    Accepted objects usually get a detector-like score, or the model would tie corrections to a score of 1.
    """
    objects = scene.objects
    shifts = (JITTER * random.normal(size=objects.boxes.shape)).clip(-0.3, 0.3)
    boxes = objects.boxes + np.tile(geometry.sizes(objects.boxes), 2) * shifts
    rescored = objects.is_human & (random.random() < 0.8)
    scores = np.where(rescored, random.uniform(MIN_OBJECT_SCORE, 0.999, len(objects)), objects.scores)
    return replace(scene, objects=objects.replace(boxes=boxes, scores=scores))
