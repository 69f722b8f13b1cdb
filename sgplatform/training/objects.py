"""The trainer of the object classifier."""

from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor
from torch.nn import functional

from sgplatform.errors import InputError
from sgplatform.models.detectors.box_classifier import KIND, ClassifierSettings, ObjectClassifier
from sgplatform.modelzoo.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.modelzoo.settings import settings_from
from sgplatform.priors.arrays import rows_of
from sgplatform.progress import tracked
from sgplatform.training.job import Job, with_pixels

Example = tuple[Tensor, Tensor]
"""A scene's features, and the row of each label: -1 for one that training never shows."""


def run(job: Job) -> Trained:
    training, validation = (
        [
            scene.keep_objects(~scene.objects.crowd)
            for scene in with_pixels(scenes)
            if not scene.objects.crowd.all()
        ]
        for scenes in (job.training, job.validation)
    )
    if not training:
        raise InputError("the object classifier needs labelled boxes on image files; import with --images")
    if job.parent:
        raise InputError("the object classifier cannot start from another; train it anew, on cached features")
    settings = settings_from(ClassifierSettings, job.recipe.network, f"[network] of {job.recipe.name}")
    labels = sorted({label for scene in training for label in scene.objects.labels})
    classifier = ObjectClassifier(settings, labels).to(job.device)
    examples = [
        (classifier.features(scene), torch.from_numpy(rows_of(scene.objects.labels, labels)))
        for scene in tracked(training + validation, "Preparing", "scenes", show=job.progress)
    ]
    learned, held_out = examples[: len(training)], examples[len(training) :]
    variance, mean = torch.var_mean(torch.cat([features for features, _ in learned]), dim=0, correction=0)
    classifier.mean.copy_(mean)
    floor = 0.1 * variance.mean() + 1e-6  # many channels are almost never on
    classifier.spread.copy_((variance + floor).sqrt())

    def answers(batch: Sequence[Example]) -> tuple[Tensor, Tensor]:
        features, rows = map(torch.cat, zip(*batch, strict=True))
        return classifier(features), rows.to(job.device)

    def loss(batch: Sequence[Example]) -> Tensor:
        logits, rows = answers(batch)
        return functional.cross_entropy(logits, rows, ignore_index=-1, reduction="sum") / len(rows)

    curves = job.fit(classifier, loss, learned, held_out)
    metrics = {}
    if held_out:
        logits, rows = answers(held_out)
        metrics["accuracy"] = round(100 * (logits.argmax(dim=1) == rows).float().mean().item(), 2)
    card = ModelCard(
        kind=KIND,
        architecture="crops",
        settings=asdict(settings),
        vocabulary={"labels": labels},
        metrics=metrics,
        curves=curves,
        learned_from={"classifier": Seen.of(training + validation, pixels=True)},
    )
    return Trained(card, compact_weights(classifier))
