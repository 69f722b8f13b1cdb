"""The trainer of relation models, whatever their architecture."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from sgplatform.errors import InputError
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.models.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.models.relations.loading import architecture_named, network_of
from sgplatform.models.relations.network import RelationNetwork, Vocabulary
from sgplatform.models.settings import settings_from
from sgplatform.priors.statistics import PairStatistics, Statistics
from sgplatform.progress import progress_bar
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer
from sgplatform.training.job import Job


def run(job: Job) -> Trained:
    training, validation = _with_relations(job.training), _with_relations(job.validation)
    if not training:
        raise InputError("none of the chosen scenes has a human-labelled relation to learn from")
    network = _new_network(job, training)
    with progress_bar("Preparing", len(training) + len(validation), "scenes", show=job.progress) as advance:

        def examples(scenes: Sequence[SceneGraph]) -> list[Any]:
            made = []
            for scene in scenes:
                made.append(network.example(scene))
                advance(1)
            return [example for example in made if example is not None]

        training_examples = examples(training)
        validation_examples = examples(_with_relations(_sayable(scene, network) for scene in validation))
    if not training_examples:
        raise InputError(f"{job.recipe.name} can use none of the chosen scenes; does it need their pixels?")
    curves = job.fit(network, network.loss, training_examples, validation_examples)

    weights = compact_weights(network)
    network.load_state_dict(weights)  # the metrics are those of the saved precision
    learned_from = network.learned_from(training + validation)
    for component, seen in job.parent.card.learned_from.items() if job.parent else ():
        if component != "calibration":
            learned_from[component] = learned_from.get(component, Seen()) | seen
    card = ModelCard(
        architecture=job.recipe.architecture,
        settings=asdict(network.settings),
        vocabulary=asdict(network.vocabulary),
        metrics=_metrics(network, validation) if validation_examples else {},
        curves=curves,
        learned_from=learned_from,
    )
    return Trained(card, weights, network.statistics)


def _with_relations(scenes: Iterable[SceneGraph]) -> list[SceneGraph]:
    return [scene for scene in map(human_layer, scenes) if len(scene.relations)]


def _sayable(scene: SceneGraph, network: RelationNetwork) -> SceneGraph:
    """Without the relations whose predicate training never shows."""
    rows = [row for row, name in enumerate(scene.relations.predicates) if name in network.predicates]
    return replace(scene, relations=scene.relations[rows])


def _new_network(job: Job, scenes: Sequence[SceneGraph]) -> RelationNetwork:
    recipe, statistics, table = job.recipe, job.statistics, job.recipe.network
    kind = architecture_named(recipe.architecture)
    names = {
        "labels": {label for scene in scenes for label in scene.objects.labels},
        "predicates": {predicate for scene in scenes for predicate in scene.relations.predicates},
        "attributes": {name for scene in scenes for name in scene.attributes.names},
    }
    inherited: dict[str, list[str]] = {key: [] for key in names}
    if job.parent:
        card = job.parent.card
        if not issubclass(kind, architecture_named(card.architecture)):
            raise InputError(f"{card.name} is a {card.architecture} model, not a {recipe.architecture} one")
        inherited, table = inherited | card.vocabulary, card.settings | table
        statistics = _summed(job.parent.statistics, statistics)
    vocabulary = Vocabulary(**{key: old + sorted(names[key] - set(old)) for key, old in inherited.items()})
    settings = settings_from(kind.Settings, table, f"[network] of {recipe.name}")
    network = kind(settings, vocabulary, statistics).to(job.device)
    network.prepare(scenes)
    if job.parent:
        network.inherit(network_of(job.parent, job.parent.card.name).to(job.device))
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
