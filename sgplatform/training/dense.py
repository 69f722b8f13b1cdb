"""Trains a dense head. Its frozen backbone sees each view once, so a CPU will do."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from sgplatform.backbones.device import mixed, training_dtype
from sgplatform.backbones.loading import load_backbone
from sgplatform.errors import InputError
from sgplatform.evaluation.average_precision import mean_average_precision
from sgplatform.hub.download import portable_name
from sgplatform.models.detectors.base import KIND
from sgplatform.models.detectors.dense import DenseSettings, added_classes, hints_of, nms_with_voting
from sgplatform.models.detectors.dense_loss import view_loss
from sgplatform.models.detectors.dense_network import DenseHead, head_levels
from sgplatform.models.detectors.settings import STRIDE
from sgplatform.models.detectors.targets import Targets
from sgplatform.modelzoo.folder import ModelCard, Seen, Trained, compact_weights
from sgplatform.modelzoo.settings import settings_from
from sgplatform.priors.arrays import rows_of
from sgplatform.progress import tracked
from sgplatform.scene import ImageInfo, Objects, SceneGraph, geometry
from sgplatform.scene.pin_matching import SAME_THING_IOU
from sgplatform.training.dense_features import LARGE_AREA, ViewFeatures, dense_views, fit_reduction
from sgplatform.training.job import Job, with_pixels
from sgplatform.training.views import FLIP, MIRROR, TRANSPOSE, View, flipped

ARCHITECTURE = "dense"
Example = tuple[View, Targets]
_USUAL_THRESHOLD, _LEAST_TO_CHOOSE_ON = 0.35, 20
_LABELLED_IF_CORRECTED = 0.25
"""People who correct a scene box few of its objects, so a missing box there says little."""


def run(job: Job) -> Trained:
    trainer = DenseTrainer(job)
    training = trainer.examples(job.training, trainer.settings.views)
    validation = trainer.examples(job.validation, [trainer.settings.short_side])
    for view, _ in tracked(training + validation, "Preparing", "views", show=job.progress):
        trainer.maps(view)
    curves = job.fit(trainer.head, trainer.loss, training, validation)
    metrics, threshold = trainer.validate(validation)
    settings = replace(
        trainer.settings, trunk=portable_name(trainer.settings.trunk), features=trainer.trunk.version
    )
    if settings.keep_coco:
        settings = replace(settings, lift=round(float(logit(settings.min_score) - logit(threshold)), 3))
    else:
        settings = replace(settings, min_score=round(threshold, 3))
    seen = Seen.of(with_pixels([*job.training, *job.validation]), pixels=True)
    aliases = (table := asdict(settings)).pop("aliases")
    card = ModelCard(
        kind=KIND,
        architecture=ARCHITECTURE,
        settings=table,
        data={"aliases": aliases} if aliases else {},
        vocabulary={"labels": trainer.labels},
        metrics=metrics,
        curves=curves,
        learned_from={KIND: seen | (job.parent.card.learned_from[KIND] if job.parent else Seen())},
    )
    return Trained(card, compact_weights(trainer.head))


class DenseTrainer:
    def __init__(self, job: Job) -> None:
        self.settings = settings_from(DenseSettings, job.recipe.network, f"[network] of {job.recipe.name}")
        scenes = with_pixels(job.training)
        self.labels = sorted({label for scene in scenes for label in scene.objects.labels})
        if not self.labels:
            raise InputError("a detector needs labelled boxes on image files; import with --images")
        self.trunk = load_backbone(self.settings.trunk, job.device)
        self.settings = replace(self.settings, keep_coco=self.settings.keep_coco and bool(self.trunk.labels))
        self._added = added_classes(self.labels, self.trunk.labels if self.settings.keep_coco else [])
        if not self._added:
            raise InputError(
                "DETR has all of these classes already; to learn them anew, --set network.keep_coco=false"
            )
        self.head = DenseHead(self.settings, len(self.labels), self.trunk.channels[head_levels(self.trunk)])
        if job.parent:
            self._inherit(job.parent)
        else:
            fit_reduction(self.head.reduction, self.trunk, scenes, self.settings)
        self.maps = ViewFeatures(self.trunk, self.head.to(job.device).reduction)
        self._dtype = training_dtype(job.device)
        self._usual_count = max(float(np.mean([len(scene.objects) for scene in scenes])), 1)

    def examples(self, scenes: Sequence[SceneGraph], sides: Sequence[int]) -> list[Example]:
        examples = []
        for scene in with_pixels(scenes):
            # A crowd box is no object, and says that there are objects without a box.
            incomplete = scene.partly_labelled or scene.objects.crowd.any()
            labelled = torch.tensor(self.settings.labelled * (_LABELLED_IF_CORRECTED if incomplete else 1))
            for view in dense_views(scene.image, self.settings, sides):
                examples.append(
                    (view, view.targets(scene, self.labels, labelled, LARGE_AREA).to(self.trunk.device))
                )
        return examples

    def loss(self, batch: Sequence[Example]) -> Tensor:
        losses = []
        with mixed(self.trunk.device, self._dtype):
            for view, truth in batch:
                reduced, detections = self.maps(view)
                if self.head.training and torch.rand(()) < self.settings.turned:
                    flips = int(torch.randint(1, 8, ())) if self.settings.overhead else MIRROR
                    reduced, detections, truth = _flipped(reduced, detections, truth, flips)
                pyramid = self.head.pyramid(reduced, self._dtype)
                hints = hints_of(detections if self.settings.keep_coco else None, pyramid.extent)
                losses.append(view_loss(self.head, pyramid, hints, truth, self.settings.proposals))
        return torch.stack(losses).mean() / self._usual_count

    @torch.no_grad()
    def validate(self, examples: Sequence[Example]) -> tuple[dict[str, float], float]:
        """The average precision of the head's own classes on these views, and a threshold for them."""
        truths, answers, names = [], [], np.array(self.labels)
        for view, truth in examples:
            reduced, detections = self.maps(view)
            with mixed(self.trunk.device, self._dtype):
                pyramid = self.head.pyramid(reduced, self._dtype)
                hints = hints_of(detections if self.settings.keep_coco else None, pyramid.extent)
                boxes, probabilities = (
                    its[0].cpu().numpy() for its in self.head.find(pyramid, hints, self.settings.proposals)
                )
            boxes, classes, scores = nms_with_voting(boxes.astype(float), probabilities[:, self._added], 0)
            rows, known = (geometry.sizes(boxes) > 0).all(axis=1), truth.classes.cpu().numpy()
            image = ImageInfo(view.key, *pyramid.extent[:2].int().tolist())
            labelled = Objects(truth.boxes.cpu().numpy(), names[known].tolist())
            found = Objects(
                boxes[rows], names[self._added][classes[rows]].tolist(), scores[rows], ARCHITECTURE
            )
            truths.append(SceneGraph(image, labelled[np.isin(known, self._added)]))
            answers.append(SceneGraph(image, found))
        if not any(len(truth.objects) for truth in truths):
            return {}, _USUAL_THRESHOLD
        return mean_average_precision(truths, answers), _threshold(truths, answers, self.settings.labelled)

    def _inherit(self, parent: Trained) -> None:
        """Loads the parent's weights, and its classifier rows for the classes that both have."""
        card, weights = parent.card, dict(parent.weights)
        same = {key: getattr(self.settings, key) for key in ("width", "hidden")}
        same["features"] = self.trunk.version
        if card.architecture != ARCHITECTURE or any(card.settings[key] != its for key, its in same.items()):
            raise InputError(f"{card.name} is not a dense detector of this trunk, width and hidden size")
        old = card.vocabulary["labels"]
        rows = torch.from_numpy(np.append(rows_of(self.labels, old), len(old)))
        for name, fresh in self.head.state_dict().items():
            if name.partition(".")[0] in ("classes", "cell_classes"):
                its = rows[: len(fresh)]
                fresh[its >= 0] = weights[name][its[its >= 0]].float()
                weights[name] = fresh
        self.head.load_state_dict(weights)


def _flipped(
    maps: list[Tensor], detections: Tensor, truth: Targets, flips: int
) -> tuple[list[Tensor], Tensor, Targets]:
    """Flipped maps approximate the maps of a flipped picture, and cost no pass of the backbone."""
    size = maps[-1].shape[2] * STRIDE, maps[-1].shape[1] * STRIDE
    maps = [level.flip([axis for axis, bit in ((1, FLIP), (2, MIRROR)) if flips & bit]) for level in maps]
    return (
        [level.transpose(1, 2).contiguous() for level in maps] if flips & TRANSPOSE else maps,
        torch.cat([flipped(detections[..., :4], flips), detections[..., 4:]], dim=-1),
        truth._replace(
            boxes=flipped(truth.boxes, flips, size), rejected=flipped(truth.rejected, flips, size)
        ),
    )


def _threshold(truths: Sequence[SceneGraph], answers: Sequence[SceneGraph], labelled: float) -> float:
    """The score with the best F1, allowing for unannotated objects."""
    hits = []
    for truth, answer in zip(truths, answers, strict=True):
        mine, theirs = answer.objects, truth.objects
        alike = np.array(mine.labels, str)[:, None] == np.array(theirs.labels, str)
        matches = alike & (geometry.iou(mine.boxes[:, None], theirs.boxes[None]) >= SAME_THING_IOU)
        hits.append((matches & (matches.cumsum(axis=0) == 1)).any(axis=1))
    scores = np.concatenate([answer.objects.scores for answer in answers])
    order = np.argsort(-scores)
    right = np.concatenate(hits)[order].cumsum()
    if not len(right) or right[-1] < _LEAST_TO_CHOOSE_ON:
        return _USUAL_THRESHOLD
    present = sum(len(truth.objects) for truth in truths) / labelled
    best = (right / (np.arange(1, len(right) + 1) + present)).argmax()
    return float(scores[order][best].clip(0.2, 0.7))
