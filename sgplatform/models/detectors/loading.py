"""Chooses the detector that settings describe."""

import torch

from sgplatform.models.detectors.base import Detector
from sgplatform.models.detectors.detr import DetrDetector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.device import pick_device


def load_detector(settings: DetectorSettings, device: str | torch.device | None = None) -> Detector:
    return DetrDetector(settings, pick_device(device))
