"""The trainer of relation models, whatever their architecture."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from sgplatform.errors import InputError
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.models.relations.loading import architecture_named, network_of
from sgplatform.models.relations.network import ModelVocabulary, RelationNetwork
from sgplatform.modelzoo.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.modelzoo.settings import settings_from
from sgplatform.priors.statistics import PairStatistics, Statistics
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer
from sgplatform.spool import Spool
from sgplatform.training.corrections import CorrectionExample, CorrectionObjective, only_corrected
from sgplatform.training.job import Job


def run(job: Job) -> Trained:
    training = _with_relations(job.training)
    validation = _with_relations(scene for scene in job.validation if not only_corrected(scene))
    corrected = Spool(scene for scene in job.training if scene.corrections)
    if not (training or (job.parent and corrected)):
        raise InputError("none of the chosen scenes has a human-labelled relation to learn from")
    if not job.parent and all(map(only_corrected, training)):
        raise InputError("corrections alone cannot teach a model from nothing; name one with --from")
    parent = network_of(job.parent, job.parent.card.name).to(job.device) if job.parent else None
    network = _new_network(job, training or Spool(map(human_layer, corrected)), parent)
    objective, distils = CorrectionObjective(network, parent), network.LEARNS_FROM_VERDICTS
    total = len(training) + len(validation) + len(corrected)
    with progress_bar("Preparing", total, "scenes", show=job.progress) as advance:

        def made(make: Callable[[SceneGraph], Any], scenes: Iterable[SceneGraph]) -> Iterator[Any]:
            for scene in scenes:
                advance(1)
                if (example := make(scene)) is not None:
                    yield example

        annotated = (scene for scene in training if not (distils and only_corrected(scene)))
        correction_examples = Spool(made(objective.example, corrected if distils else ()))
        training_examples = Spool(chain(made(network.example, annotated), correction_examples))
        in_vocabulary = _with_relations(_in_vocabulary(scene, network) for scene in validation)
        validation_examples = Spool(made(network.example, in_vocabulary))
    if not training_examples:
        raise InputError(f"{job.recipe.name} can use none of the chosen scenes; does it need their pixels?")

    def loss(examples: Sequence[Any]) -> Tensor:
        parts = [
            [one for one in examples if isinstance(one, CorrectionExample) == kind] for kind in (False, True)
        ]
        losses = zip((network.loss, objective.loss), parts, strict=True)
        return torch.stack([of(part) * (len(part) / len(examples)) for of, part in losses if part]).sum()

    curves = job.fit(network, loss, training_examples, validation_examples)

    weights = compact_weights(network)
    network.load_state_dict(weights)  # the metrics are those of the saved precision
    learned_from = network.learned_from(Spool(chain(training, validation, corrected)))
    # Where the parent sets most targets, the scores stay on its scale.
    calibration = (
        parent.card.calibration if parent and 2 * len(correction_examples) > len(training_examples) else []
    )
    for component, seen in parent.card.learned_from.items() if parent else ():
        if component != "calibration" or calibration:
            learned_from[component] = learned_from.get(component, Seen()) | seen
    card = ModelCard(
        architecture=job.recipe.architecture,
        settings=asdict(network.settings),
        vocabulary=asdict(network.vocabulary),
        calibration=calibration,
        metrics=_metrics(network, validation) if validation_examples else {},
        curves=curves,
        learned_from=learned_from,
    )
    return Trained(card, weights, network.statistics)


def _with_relations(scenes: Iterable[SceneGraph]) -> Spool[SceneGraph]:
    return Spool(scene for scene in map(human_layer, scenes) if len(scene.relations))


def _in_vocabulary(scene: SceneGraph, network: RelationNetwork) -> SceneGraph:
    """Without the relations whose predicate training never shows."""
    rows = [row for row, name in enumerate(scene.relations.predicates) if name in network.predicates]
    return replace(scene, relations=scene.relations[rows])


def _new_network(job: Job, scenes: Sequence[SceneGraph], parent: RelationNetwork | None) -> RelationNetwork:
    recipe, statistics, table = job.recipe, job.statistics, job.recipe.network
    kind = architecture_named(recipe.architecture)
    names: dict[str, set[str]] = {"labels": set(), "predicates": set(), "attributes": set()}
    for scene in scenes:
        names["labels"].update(scene.objects.labels)
        names["predicates"].update(scene.relations.predicates)
        names["attributes"].update(scene.attributes.names)
    inherited: dict[str, list[str]] = {key: [] for key in names}
    if job.parent:
        card = job.parent.card
        if not issubclass(kind, architecture_named(card.architecture)):
            raise InputError(f"{card.name} is a {card.architecture} model, not a {recipe.architecture} one")
        inherited, table = inherited | card.vocabulary, card.settings | table
        statistics = _summed(job.parent.statistics, statistics)
    vocabulary = ModelVocabulary(
        **{key: old + sorted(names[key] - set(old)) for key, old in inherited.items()}
    )
    settings = settings_from(kind.Settings, table, f"[network] of {recipe.name}")
    network = kind(settings, vocabulary, statistics).to(job.device)
    network.prepare(scenes)
    if parent:
        network.inherit(parent)
    return network


def _summed(first: Statistics, second: Statistics) -> Statistics:
    total = copy.deepcopy(first)
    for key, pair in second.items():
        total.setdefault(key, PairStatistics()).add(pair)
    return total


def _metrics(network: RelationNetwork, scenes: Sequence[SceneGraph]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    for task in ("predicate", "predcls"):
        figures = score_model(network, scenes, Protocol(task, at=(50,)), network.statistics).figures
        metrics |= {f"{task} {name}": round(value, 2) for name, value in figures.items() if name[0] != "n"}
    return metrics
