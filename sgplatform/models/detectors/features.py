"""A backbone's features for the boxes of any detector."""

from collections.abc import Sequence

import numpy as np
import torch

from sgplatform.errors import ModelError
from sgplatform.models.detectors.backbone_detector import BackboneDetector
from sgplatform.models.detectors.base import Detections, Detector, Picture, scaled
from sgplatform.models.detectors.settings import DetectorSettings

_SHORT_SIDE, _LONG_SIDE = 448, 736
"""Less than a detector needs, since the boxes are known already."""


class FeatureExtractor:
    """One more pass for each picture, where the detector lacks the features that a model was trained on."""

    def __init__(self, backbone: str, version: str, detector: Detector, device: torch.device) -> None:
        settings = DetectorSettings(backbone, _SHORT_SIDE, _LONG_SIDE, detector.settings.precision)
        self._network = BackboneDetector(settings, device)
        if self._network.feature_version != version:
            raise ModelError(f"a model needs the features {version}, and {backbone} has other weights now")

    def __call__(self, pictures: Sequence[Picture], found: Sequence[Detections]) -> list[Detections]:
        """The same objects with the backbone's features, followed by any that the backbone detects itself."""
        return list(map(self._extract, pictures, found))

    def _extract(self, picture: Picture, found: Detections) -> Detections:
        if not len(found.objects):
            return Detections(found.objects, np.empty((0, self._network.feature_size), np.float32))
        size = self._network.input_size(picture.image.width, picture.image.height)
        return self._network.detect([Picture(picture.image, scaled(picture.pixels, size), found.objects)])[0]
