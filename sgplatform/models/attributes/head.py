"""A trained attribute head, and the rules for which attributes an object may get."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from sgplatform.backbones.loading import backbone_of
from sgplatform.errors import ModelError
from sgplatform.hub.download import loading
from sgplatform.models.attributes.colours import colour_features, colour_samples
from sgplatform.models.attributes.network import AttributeNetwork
from sgplatform.models.attributes.people import PERSON, POSES, UNCLEAR, are_people, label_kinds
from sgplatform.models.detectors.base import Detections, Detector, Picture
from sgplatform.modelzoo.folder import Trained, digest_of
from sgplatform.scene import Attributes, Objects
from sgplatform.scene.geometry import Floats, Ints, Mask
from sgplatform.text.neighbours import nearest_names
from sgplatform.text.synonyms import ATTRIBUTE_COSINE

KIND = "attributes"
_BOXES_AT_ONCE = 512


@dataclass(frozen=True)
class AttributeSettings:
    """The `[attributes]` table of a profile."""

    enabled: bool = True
    model: str = ""
    """Empty for the store's default, or else the bundled head."""
    min_score: float = 0.5
    describe_people: bool = False


class AttributeHead:
    """An object gets only attributes that were seen on its label in training, so no zebra is "parked"."""

    def __init__(
        self,
        folder: Path,
        name: str | None = None,
        device: torch.device | str = "cpu",
        detector: Detector | None = None,
    ) -> None:
        """`detector` is the one whose objects it will describe."""
        trained = Trained.read(folder)
        self.card = card = trained.card
        if card.kind != KIND:
            raise ModelError(f"{card.name} is a model of {card.kind}, not of attributes")
        self.version = f"{name or card.name}@{digest_of(folder, card)}"
        with loading(folder), torch.random.fork_rng(devices=[]):
            self.feature_version: str = card.settings["features"]
            self.backbone = backbone_of(card.settings)
            self.names, self._labels = card.vocabulary["attributes"], card.vocabulary["labels"]
            hidden, features = trained.weights["appearance.1.weight"].shape
            self._network = AttributeNetwork(features, len(self._labels), len(self.names), hidden).eval()
            self._network.load_state_dict(trained.weights)
        self._applies, self._device = self._network.applies.numpy(), device
        self._network.to(device)
        # An older card may name no backbone. Only the detector that it was trained on has its features then.
        shared = detector is not None and detector.feature_version == self.feature_version
        self._has_features = features > 0 and (shared or self.backbone is not None)
        if not self._has_features:  # colours say little about a pose or a material
            self._applies = self._applies & self._applies[0]
        self._is_pose = np.array([name in POSES for name in self.names])
        self._kinds: dict[str, tuple[int, int]] = {}

    def score(self, picture: Picture, found: Detections) -> Floats:
        """(N, A) for a picture with objects: the probability of each of `names`, under the default rules."""
        return self._scores([picture], [found], AttributeSettings())

    def describe(
        self, pictures: Sequence[Picture], found: Sequence[Detections], settings: AttributeSettings
    ) -> list[Attributes]:
        """The attributes of each picture's objects, whose features are of its `feature_version`."""
        counts = [len(its.objects) for its in found]
        if not any(counts):
            return [Attributes() for _ in found]
        described = []
        for scores in np.split(self._scores(pictures, found, settings).round(4), np.cumsum(counts)[:-1]):
            owners, columns = np.nonzero((scores >= settings.min_score) & (scores > 0))
            names = [self.names[column] for column in columns]
            described.append(Attributes(owners, names, scores[owners, columns], self.version))
        return described

    @torch.no_grad()
    def _scores(
        self, pictures: Sequence[Picture], found: Sequence[Detections], settings: AttributeSettings
    ) -> Floats:
        """For all objects in turn: the probability of each of `names`, and 0 where one does not apply."""
        rows, scores = self._predict(pictures, found)
        allowed = self._applies[rows]
        if not settings.describe_people:
            looks = np.split(scores[:, -1], np.cumsum([len(its.objects) for its in found])[:-1])
            is_person = np.concatenate(list(map(self._people, (its.objects for its in found), looks)))
            allowed &= self._is_pose | ~is_person[:, None]
        return scores[:, :-1] * allowed

    def _predict(self, pictures: Sequence[Picture], found: Sequence[Detections]) -> tuple[Ints, Floats]:
        """The row of each object's label, and the network's probabilities."""
        kinds = self._lookup([label for its in found for label in its.objects.labels])
        rows = np.array([row for row, _ in kinds])
        # Joined by numpy: beside a GPU, waking torch's CPU threads costs more than the work.
        features, samples, labels = (
            torch.from_numpy(np.concatenate(parts)).to(self._device)
            for parts in (
                [its.features for its in found],
                list(map(colour_samples, pictures, (its.objects.boxes for its in found))),
                [rows],
            )
        )
        if not self._has_features:  # as half of the examples were in training
            features = self._network.mean.expand(len(rows), -1)
        colours = torch.cat([colour_features(some) for some in samples.split(_BOXES_AT_ONCE)])
        return rows, self._network(features, colours, labels).sigmoid().cpu().numpy().astype(float)

    def _people(self, objects: Objects, person_scores: Floats) -> Mask:
        kind = self._label_kinds(objects)
        if not self._has_features:  # colours alone cannot tell a person
            return np.isin(kind, (PERSON, UNCLEAR))
        return are_people(kind, objects.boxes, person_scores)

    def _label_kinds(self, objects: Objects) -> Ints:
        return np.array([kind for _, kind in self._lookup(objects.labels)], np.int64)

    def _lookup(self, labels: Sequence[str]) -> list[tuple[int, int]]:
        """For each label: the row of its trained synonym, or 0; and whether it names a person."""
        if new := sorted(set(labels) - set(self._kinds)):
            nearest = nearest_names(new, self._labels, ATTRIBUTE_COSINE)
            rows = [self._labels.index(nearest[label]) + 1 if label in nearest else 0 for label in new]
            kinds = zip(rows, label_kinds(new, self._labels), strict=True)
            self._kinds.update(zip(new, kinds, strict=True))
        return [self._kinds[label] for label in labels]
