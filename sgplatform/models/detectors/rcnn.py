"""A trained Faster R-CNN or Cascade R-CNN as a detector."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch

from sgplatform.backbones.device import fast_dtype
from sgplatform.backbones.pooling import pool_boxes
from sgplatform.errors import ModelError
from sgplatform.hub.download import loading
from sgplatform.models.detectors.base import Detections, Detector, Picture
from sgplatform.models.detectors.rcnn_network import RcnnNetwork
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.modelzoo.folder import Trained, digest_of
from sgplatform.modelzoo.settings import settings_from
from sgplatform.scene import Objects

ARCHITECTURE = "rcnn"


def network_of(trained: Trained, where: str | Path) -> RcnnNetwork:
    card = trained.card
    with loading(where), torch.random.fork_rng(devices=[]):
        table = dict(card.settings)
        trunk = table.pop("trunk")
        network = RcnnNetwork(settings_from(RcnnSettings, table, str(where)), len(card.vocabulary["labels"]))
        network.load_state_dict(trained.weights)
    if network.trunk.frozen and network.trunk.digest != trunk:
        raise ModelError(f"{where} was trained on other weights of {network.trunk.name}")
    return network


class RcnnDetector(Detector):
    """A box's features are pooled from the trunk's maps."""

    def __init__(
        self,
        settings: DetectorSettings,
        device: torch.device,
        network: RcnnNetwork,
        labels: Sequence[str],
        version: str,
    ) -> None:
        self.settings, self.labels, self.version = settings, labels, version
        self._network, self._device = network.to(device).eval(), device
        self._dtype = fast_dtype(device, settings.precision)
        self.feature_version = f"rcnn-pooled@{version.rpartition('@')[2]}"
        self.feature_size = sum(network.trunk.channels)

    @classmethod
    def of_folder(cls, settings: DetectorSettings, device: torch.device, folder: Path, name: str) -> Self:
        trained = Trained.read(folder)
        version = f"{name}@{digest_of(folder, trained.card)}"
        return cls(settings, device, network_of(trained, folder), trained.card.vocabulary["labels"], version)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.settings.size_in_cells(width, height)

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        return list(map(self._detect, pictures))

    @torch.no_grad()
    def _detect(self, picture: Picture) -> Detections:
        maps = self._network.trunk(torch.tensor(picture.pixels[None], device=self._device), self._dtype)
        answer = self._network.find(maps, self._dtype, self.settings.min_score)
        corners, classes, scores = (column.cpu().numpy() for column in answer)
        found = self.best_objects(picture, corners, np.array(self.labels)[classes], scores)
        objects = Objects.concatenate([picture.given, found[:0] if picture.blank else found])
        fractions = torch.tensor(objects.boxes / picture.extent, dtype=torch.float32, device=self._device)
        return Detections(objects, pool_boxes(maps, fractions[None])[0].cpu().numpy())
