"""A trained attribute head, and the rules for which of its answers an object gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from sgplatform.errors import ModelError
from sgplatform.models.attributes.colours import colour_features
from sgplatform.models.attributes.network import AttributeNetwork
from sgplatform.models.attributes.people import BODY_PARTS, PEOPLE, POSES, names_a_person
from sgplatform.models.detectors.base import Detections, Picture
from sgplatform.models.embeddings import embed_labels
from sgplatform.models.folder import Trained, digest_of
from sgplatform.models.hub import loading
from sgplatform.scene import Attributes
from sgplatform.scene.geometry import Floats

KIND = "attributes"
_LIKE_A_PERSON = 0.3
_SAME_MEANING = 0.65
"""The cosine from which a label borrows what was learned of another, such as "couch" of "sofa"."""


@dataclass(frozen=True)
class AttributeSettings:
    """The `[attributes]` table of a profile."""

    enabled: bool = True
    model: str = ""
    """Empty for the store's default, or else the bundled head."""
    min_score: float = 0.4
    describe_people: bool = False


class AttributeHead:
    """An object gets only attributes that were seen on its kind, so no zebra is "parked"."""

    def __init__(self, folder: Path, name: str | None = None) -> None:
        trained = Trained.read(folder)
        self.card = card = trained.card
        if card.kind != KIND:
            raise ModelError(f"{card.name} is a model of {card.kind}, not of attributes")
        self.version = f"{name or card.name}@{digest_of(folder, card)}"
        with loading(folder), torch.random.fork_rng(devices=[]):
            self.feature_version: str = card.settings["features"]
            self.names, self._labels = card.vocabulary["attributes"], card.vocabulary["labels"]
            hidden, features = trained.weights["appearance.1.weight"].shape
            self._network = AttributeNetwork(features, len(self._labels), len(self.names), hidden).eval()
            self._network.load_state_dict(trained.weights)
        self._is_pose = np.array([name in POSES for name in self.names])
        self._kinds: dict[str, tuple[int, bool]] = {}

    @torch.no_grad()
    def score(self, picture: Picture, found: Detections, *, describe_people: bool = False) -> Floats:
        """(N, A): the probability of each of `names`, and 0 where one does not apply."""
        if not len(found.objects):
            return np.zeros((0, len(self.names)))
        rows, is_person = map(np.array, zip(*self._kinds_of(found.objects.labels), strict=True))
        colours = colour_features(picture, found.objects.boxes)
        scores = self._network(found.features, colours, torch.from_numpy(rows)).sigmoid().double().numpy()
        # A label such as "class 0" says nothing, so there the pixels decide.
        is_person |= (rows == 0) & (scores[:, -1] >= _LIKE_A_PERSON)
        withheld = is_person[:, None] & ~self._is_pose & (not describe_people)
        return scores[:, :-1] * (self._network.applies.numpy()[rows] & ~withheld)

    def describe(self, picture: Picture, found: Detections, settings: AttributeSettings) -> Attributes:
        scores = self.score(picture, found, describe_people=settings.describe_people).round(4)
        owners, columns = np.nonzero((scores >= settings.min_score) & (scores > 0))
        return Attributes(
            owners, [self.names[column] for column in columns], scores[owners, columns], self.version
        )

    def _kinds_of(self, labels: Sequence[str]) -> list[tuple[int, bool]]:
        """For each label: the row of a trained one that means the same, or 0; and whether it is a person."""
        if new := sorted(set(labels) - set(self._kinds)):
            known = [*self._labels, *PEOPLE, *BODY_PARTS]
            vectors = embed_labels([*new, *known])
            for label, cosines in zip(new, vectors[: len(new)] @ vectors[len(new) :].T, strict=True):
                trained = cosines[: len(self._labels)]
                row = int(trained.argmax()) + 1 if trained.max() >= _SAME_MEANING else 0
                like_person = cosines.max() >= _SAME_MEANING and names_a_person(known[cosines.argmax()])
                self._kinds[label] = row, names_a_person(label) or like_person
        return [self._kinds[label] for label in labels]
