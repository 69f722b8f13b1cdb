"""Learning relations from corrections, which say nothing of the pairs that nobody touched.

A pair has K + 1 outcomes: one of the predicates, or no mention. Its target is what the model that we start
from says, changed by the person's verdicts. So an untouched prediction is neither confirmed nor denied, and
the model keeps its predicates and the scale of its scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.models.relations.network import RelationNetwork
from sgplatform.models.relations.selection import LEAST_TRUST, accepted
from sgplatform.priors.arrays import rows_of
from sgplatform.scene import Objects, Relations, SceneGraph, geometry, layers
from sgplatform.scene.corrections import objects_of
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.scene.pin_matching import match_pins

CONFIRMED_WEIGHT = 0.15
"""Of a pair whose likeliest predicate was accepted. People accept more readily than they reject, and at full
weight that would raise all scores."""
UNTOUCHED_PAIRS = 24
"""Drawn from a scene at each step, the more salient more often."""
JITTER = 0.04
ACCEPTED, LEFT, REJECTED = 1, 2, 3


def only_corrected(scene: SceneGraph) -> bool:
    """Whether all of its human relations come from corrections, as also where only boxes were annotated."""
    corrections = scene.corrections
    return corrections is not None and (
        scene.partly_labelled or scene.relations.is_human.sum() <= len(corrections.judged(2, True))
    )


@dataclass(frozen=True)
class Lesson:
    scene: SceneGraph
    judged: Ints
    """(J, 2): the pairs with a verdict."""
    verdicts: Ints
    """(J, K): for each predicate 0, `ACCEPTED`, `REJECTED`, or `LEFT` for an untouched prediction."""
    untouched: Ints
    chances: Floats
    """With which each untouched pair is drawn."""


class Tutor:
    """Without a parent there is nothing to keep, and only the verdicts are learned."""

    def __init__(self, network: RelationNetwork, parent: RelationNetwork | None) -> None:
        self._network, self._parent = network, parent
        known = parent.statistics if parent else {}
        self._known_pairs = list(known)
        often = np.sqrt([pair.count for pair in known.values()])
        self._known_chances = often / often.sum()
        self._taught: set[tuple[str, ...]] = set()
        self._lessons = self._judged_pairs = 0

    def lesson(self, stored: SceneGraph) -> Lesson | None:
        if not (corrections := stored.corrections):
            return None
        partial, predicates = only_corrected(stored), self._network.predicates
        scene, pins = accepted(layers.merged(stored)), corrections.pins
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

        said = scene.relations
        rows = [
            (tuple(pair), name, ACCEPTED if human else LEFT)
            for pair, name, human in zip(said.pairs.tolist(), said.predicates, said.is_human, strict=True)
            if name in predicates
        ]
        rows += [(tuple(row_of[end] for end in ends), name, REJECTED) for name, ends in rejected]
        # The accepted relations of an annotated scene are learned with its annotations.
        counted = (ACCEPTED, REJECTED) if partial else (REJECTED,)
        judged = sorted({pair for pair, _, verdict in rows if verdict in counted})
        verdicts = {pair: np.zeros(len(predicates), np.int64) for pair in judged}
        for pair, name, verdict in rows:
            if pair in verdicts:
                verdicts[pair][predicates.index(name)] = verdict
        self._taught |= {tuple(objects.labels[end] for end in pair) for pair in judged}

        scene = replace(scene, objects=objects, relations=Relations(), corrections=None)
        untouched, chances = np.empty((0, 2), np.int64), np.empty(0)
        if self._parent and partial and len(objects) > 1:
            (answer,) = self._parent.score([scene])
            free = np.array([tuple(pair) not in verdicts for pair in answer.pairs.tolist()], bool)
            untouched, chances = answer.pairs[free], np.sqrt(answer.salience[free] + 1e-4)
        if not (judged or len(untouched)):
            return None
        self._lessons, self._judged_pairs = self._lessons + 1, self._judged_pairs + len(judged)
        table = np.array(list(verdicts.values()), np.int64).reshape(-1, len(predicates))
        return Lesson(
            scene, np.array(judged, np.int64).reshape(-1, 2), table, untouched, chances / chances.sum()
        )

    def loss(self, lessons: Sequence[Lesson]) -> Tensor:
        network, random = self._network, np.random.default_rng(int(torch.randint(2**62, ())))
        scenes, pairs, verdicts = [], [], []
        for lesson in lessons:
            scene, drawn = _shaken(lesson.scene, random), lesson.untouched
            if len(drawn):
                count = min(len(drawn), UNTOUCHED_PAIRS)
                drawn = random.choice(drawn, count, replace=False, p=lesson.chances)
            shown = [(scene, np.concatenate([lesson.judged, drawn]), lesson.verdicts)]
            if len(drawn) and self._known_pairs:
                shown.append((*self._relabelled(scene, shown[0][1], random), lesson.verdicts[:0]))
            for its_scene, its_pairs, its_verdicts in shown:
                scenes.append(its_scene)
                pairs.append(its_pairs)
                verdicts.append(np.pad(its_verdicts, ((0, len(its_pairs) - len(its_verdicts)), (0, 0))))
        marks = functional.pad(torch.from_numpy(np.concatenate(verdicts)), (0, 1)).to(network.device)

        was_training = network.training
        logs = _outcomes(network.eval(), scenes, pairs)  # dropout would set it apart from its parent
        network.train(was_training)
        with torch.no_grad():
            before = logs
            if self._parent:
                columns = rows_of(self._parent.predicates, network.predicates).tolist()
                before = torch.full_like(logs, -30)
                before[:, [*columns, -1]] = _outcomes(self._parent, scenes, pairs)
            allowed = before.masked_fill(marks == REJECTED, -torch.inf)
            if_related = functional.pad(before[:, :-1].softmax(dim=1), (0, 1))
            told = (marks == ACCEPTED) + (marks == LEFT) * if_related
            any_accepted = (marks == ACCEPTED).any(dim=1, keepdim=True)
            targets = torch.where(any_accepted, functional.normalize(told, p=1), allowed.softmax(dim=1))
            likeliest = functional.one_hot(if_related.argmax(dim=1), marks.shape[1]).bool()
            confirmed = ((marks == ACCEPTED) == likeliest).all(dim=1) & ~(marks == REJECTED).any(dim=1)
            weights = torch.where(confirmed, CONFIRMED_WEIGHT, 1.0)
        divergence = functional.kl_div(logs, targets, reduction="none").sum(dim=1)
        # For each judged pair, as the loss of annotated scenes is for each of their rows.
        return (weights * divergence).sum() / (len(lessons) * max(self._judged_pairs / self._lessons, 1))

    def _relabelled(
        self, scene: SceneGraph, pairs: Ints, random: np.random.Generator
    ) -> tuple[SceneGraph, Ints]:
        """The same boxes with classes that the parent knows. It keeps what no corrected scene shows."""
        new: dict[int, str] = {}
        drawn = random.choice(len(self._known_pairs), len(pairs), p=self._known_chances)
        for pair, known in zip(pairs.tolist(), drawn, strict=True):
            if not new.keys() & pair:
                new.update(zip(pair, self._known_pairs[known], strict=True))
        labels = [new.get(row, label) for row, label in enumerate(scene.objects.labels)]
        untaught = [
            (labels[subject], labels[target]) not in self._taught for subject, target in pairs.tolist()
        ]
        return replace(scene, objects=scene.objects.replace(labels=labels)), pairs[untaught]


def _outcomes(network: RelationNetwork, scenes: Sequence[SceneGraph], pairs: Sequence[Ints]) -> Tensor:
    """(P, K + 1): the log of the chance of each predicate, and last of no mention."""
    named, salient = network.logits(scenes, pairs)
    related = named.log_softmax(dim=1) + functional.logsigmoid(salient)[:, None]
    return torch.cat([related, functional.logsigmoid(-salient)[:, None]], dim=1)


def _shaken(scene: SceneGraph, random: np.random.Generator) -> SceneGraph:
    """Boxes as another run of a detector might give them.

    Accepted objects mostly get a detector's scores, or the model would tie the verdicts to a score of 1.
    """
    objects = scene.objects
    shifts = (JITTER * random.normal(size=objects.boxes.shape)).clip(-0.3, 0.3)
    boxes = objects.boxes + np.tile(geometry.sizes(objects.boxes), 2) * shifts
    doubted = objects.is_human & (random.random() < 0.8)
    scores = np.where(doubted, random.uniform(LEAST_TRUST, 0.999, len(objects)), objects.scores)
    return replace(scene, objects=objects.replace(boxes=boxes, scores=scores))
