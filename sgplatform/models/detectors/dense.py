"""A trained detection head on a frozen backbone. With DETR, one pass gives its classes and the head's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sgplatform.backbones.base import Features
from sgplatform.backbones.cuda_graphs import CudaGraphed
from sgplatform.backbones.detr import DETR
from sgplatform.backbones.device import mixed
from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import loading
from sgplatform.models.detectors.backbone_detector import BackboneDetector
from sgplatform.models.detectors.base import Picture
from sgplatform.models.detectors.dense_network import HINTS, DenseHead, DenseShape, Hints, head_levels
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.modelzoo.folder import Trained, digest_of
from sgplatform.modelzoo.settings import settings_from
from sgplatform.scene import Objects
from sgplatform.scene.geometry import Floats, Ints
from sgplatform.scene.nms import duplicates, nms
from sgplatform.text.synonyms import SAME, canonical

_SAME_BOX_IOU, _VOTING_IOU = 0.5, 0.6
MIN_PROBABILITY = 0.02


@dataclass(frozen=True)
class DenseSettings(DenseShape):
    """The `[network]` table of a recipe. Training fills in `min_score`, `lift` and `features`."""

    trunk: str = DETR
    """The backbone."""
    short_side: int = 672
    long_side: int = 1120
    proposals: int = 96
    views: Sequence[int] = (672, 576)
    """The short side of each training view of a picture. Each view is flipped another way."""
    overhead: bool = False
    """Seen from above, so views are also rotated, and not only mirrored."""
    turned: float = 0.0
    """The share of training steps whose cached maps are flipped again."""
    labelled: float = 0.7
    """The probability that an object in a training picture is annotated."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """The data's word for a class of the backbone, where it is an odd one. The card has it under `data`."""
    min_score: float = 0.7
    lift: float = 0.0
    """Added to the logit of each score, so that one threshold suits both DETR's classes and the head's."""
    features: str = ""

    def __post_init__(self) -> None:
        sides = self.views if isinstance(self.views, list | tuple) else ()
        if not (sides and all(isinstance(side, int) and side >= 64 for side in sides)):
            raise InputError("views must be a list of sides of 64 or more, as in [672, 576]")
        if not (
            isinstance(self.aliases, Mapping) and all(isinstance(its, str) for its in self.aliases.values())
        ):
            raise InputError('aliases must be a table, as in {cup = "glasses"}')
        if (
            not 0 < self.labelled <= 1
            or self.dropout >= 1
            or min(self.width, self.hidden, self.proposals) < 1
        ):
            raise InputError(
                "labelled must be above 0 and at most 1, dropout below 1, "
                "and width, hidden and proposals 1 or more"
            )


class DenseDetector(BackboneDetector):
    def __init__(self, settings: DetectorSettings, device: torch.device, folder: Path, name: str) -> None:
        trained = Trained.read(folder)
        self.card, self.own = trained.card, settings_from(DenseSettings, trained.card.settings, name)
        super().__init__(replace(settings, model=self.own.trunk), device)
        if self.feature_version != self.own.features:
            raise ModelError(f"{name} was trained on other weights of {self.own.trunk}; train it again")
        self.device, self.dtype = device, self.backbone.dtype
        self.settings = replace(self.settings, model=settings.model)
        self.version = f"{name}@{digest_of(folder, self.card)}"
        self._aliases = self.card.data.get("aliases", {})
        self._levels = head_levels(self.backbone)
        self._classes = np.array(self.card.vocabulary["labels"])
        with loading(folder), torch.random.fork_rng(devices=[]):
            self._head = DenseHead(self.own, len(self._classes), self.backbone.channels[self._levels]).eval()
            self._head.load_state_dict(trained.weights)
        self._head.to(device).requires_grad_(False)
        coco = self.labels if self.own.keep_coco else []
        self._added = added_classes(self._classes.tolist(), coco)
        self.labels = [*coco, *self._classes[self._added].tolist()]
        self._graphed_predict = CudaGraphed(self._predict, settings.cuda_graphs)

    def _find(self, pictures: Sequence[Picture], features: Features) -> list[Objects]:
        detections = features.detections if self.own.keep_coco else None
        with mixed(self.device, self.dtype):
            reduced = self._head.reduction(features.maps[self._levels])
        outputs = self._graphed_predict(*reduced, *([] if detections is None else [detections])).cpu().numpy()
        found = list(map(self._added_objects, pictures, outputs))
        if detections is None:
            return found
        own = super()._find(pictures, features)
        return [merge_detections(*both, self._aliases) for both in zip(own, found, strict=True)]

    def _predict(self, *inputs: Tensor) -> Tensor:
        """(B, K, 4 + C): corners in fractions and probabilities, from reduced maps and any detections."""
        reduced, detections = (inputs[:-1], inputs[-1]) if self.own.keep_coco else (inputs, None)
        with mixed(self.device, self.dtype):
            pyramid = self._head.pyramid(reduced, self.dtype)
            boxes, probabilities = self._head.find(
                pyramid, hints_of(detections, pyramid.extent), self.own.proposals
            )
        return torch.cat([boxes / pyramid.extent, probabilities], dim=-1)

    def _added_objects(self, picture: Picture, outputs: NDArray[np.float32]) -> Objects:
        least = shift_logit(np.array(self.settings.min_score), -self.own.lift)
        boxes, added = outputs[:, :4] * picture.extent, outputs[:, 4:][:, self._added]
        boxes, classes, probabilities = nms_with_voting(boxes, added, float(least))
        labels = self._classes[self._added][classes]
        return self.best_objects(
            picture, boxes / picture.extent, labels, shift_logit(probabilities, self.own.lift)
        )

    @torch.no_grad()
    def probabilities(self, picture: Picture) -> Floats:
        """(N, C): the probability of each of the card's labels, for the picture's given boxes."""
        maps, detections = self.backbone([picture.pixels])
        detections = detections if self.own.keep_coco else None
        fractions = torch.from_numpy(picture.given.boxes / picture.extent).float().to(self.device)
        with mixed(self.device, self.dtype):
            pyramid = self._head.pyramid(self._head.reduction(maps[self._levels]), self.dtype)
            hints = hints_of(detections, pyramid.extent)
            logits, _ = self._head.refine(pyramid, fractions[None] * pyramid.extent, hints)
        return logits[0, :, :-1].softmax(dim=1).cpu().numpy().astype(float)


def added_classes(classes: Sequence[str], coco: Sequence[str]) -> list[int]:
    """The head learns every class of its data, but those that DETR has are left to DETR."""
    taken = {*coco, *(SAME.get(label, label) for label in coco)}
    return [row for row, label in enumerate(classes) if label not in taken]


def hints_of(detections: Tensor | None, extent: Tensor) -> Hints | None:
    if detections is None:
        return None
    rows = detections[..., 4].topk(min(HINTS, detections.shape[1])).indices
    best = detections.take_along_dim(rows[..., None], dim=1)
    return Hints(best[..., :4] * extent, best[..., 5].long(), best[..., 4])


def shift_logit(probabilities: Floats, lift: float) -> Floats:
    odds = np.exp(lift)
    return odds * probabilities / (odds * probabilities + 1 - probabilities)


def nms_with_voting(
    boxes: Floats, probabilities: NDArray[np.floating], least: float
) -> tuple[Floats, Ints, Floats]:
    """Boxes, classes and probabilities after class-wise NMS and box voting."""
    rows, classes = np.nonzero(~(probabilities < max(least, MIN_PROBABILITY)))  # NaN stays, to be reported
    order = np.argsort(-probabilities[rows, classes], kind="stable")
    rows, classes = rows[order], classes[order]
    scores, boxes = probabilities[rows, classes].astype(float), boxes[rows]
    kept = nms(boxes, classes, _SAME_BOX_IOU)
    voters = duplicates(boxes[kept], classes[kept], boxes, classes, _VOTING_IOU)
    votes = (voters | (np.flatnonzero(kept)[:, None] == np.arange(len(boxes)))) * scores**2
    return votes @ boxes / votes.sum(axis=1, keepdims=True), classes[kept], scores[kept]


def merge_detections(coco: Objects, added: Objects, aliases: Mapping[str, str]) -> Objects:
    """Both, the best first. Where DETR sees a `dining table`, the head's `table` is the same thing."""
    words = np.array([aliases.get(label, canonical(label)) for label in coco.labels], str)
    repeats = duplicates(added.boxes, np.array(added.labels, str), coco.boxes, words, _SAME_BOX_IOU)
    both = Objects.concatenate([coco, added[np.flatnonzero(~repeats.any(axis=1))]])
    return both[np.argsort(-both.scores, kind="stable")]
