"""A pretrained DETR with a ResNet backbone."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor

from sgplatform.backbones.cuda_graphs import Replayed
from sgplatform.backbones.device import fast_dtype
from sgplatform.errors import ModelError
from sgplatform.hub.checksums import checked
from sgplatform.hub.download import WEIGHTS, loading, model_folder, weights_digest
from sgplatform.locations import bundled
from sgplatform.models.detectors.base import Detections, Detector, Picture, distinct
from sgplatform.models.detectors.detr_network import DetrNetwork
from sgplatform.models.detectors.pooling import pool_boxes
from sgplatform.models.detectors.resnet import HAS_ONEDNN
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.names import normalise
from sgplatform.scene import Objects

_GPU_BATCH = 16
_MADE_ON_USE = ("network", "_encode", "_decode")


def ranges_file(digest: str) -> Path:
    """Only weights whose ranges have been measured run in 8 bits."""
    return bundled("models") / f"int8-{digest}.safetensors"


class DetrDetector(Detector):
    """A box's features are pooled from the backbone (256, 512 and 1,024 channels) and the encoder (256)."""

    def __init__(self, settings: DetectorSettings, device: torch.device) -> None:
        self.settings, self.device = settings.filled(), device
        self._name, self._folder = settings.model, model_folder(settings.model)
        with loading(settings.model):
            self._config = json.loads((self._folder / "config.json").read_bytes())
            if self._config["model_type"] != "detr" or self._config.get("dilation"):
                raise ModelError(f"{settings.model} is not a DETR with an undilated ResNet backbone")
            names = self._config["id2label"]
            self.labels = [normalise(names[str(index)]) for index in range(len(names))]
        self._names = np.array(self.labels)
        digest = weights_digest(settings.model)
        self.version = f"{Path(settings.model).resolve().name}@{digest}"
        self.feature_version = f"detr-pooled@{digest}"
        self.feature_size = 256 + 512 + 1024 + self._config["d_model"]
        self.dtype = fast_dtype(device, settings.precision)
        self._ranges = ranges_file(digest)
        wants_int8 = settings.precision == "auto" and device.type == "cpu"
        self.in_int8 = wants_int8 and HAS_ONEDNN and self._ranges.exists()
        self.batch_size = _GPU_BATCH if device.type == "cuda" else 1

    def __getstate__(self) -> dict[str, Any]:
        """Packed kernels cannot be copied, so a worker loads the network itself."""
        return {name: value for name, value in vars(self).items() if name not in _MADE_ON_USE}

    @cached_property
    def _encode(self) -> Replayed:
        return Replayed(self.network.encode, self.settings.cuda_graphs)

    @cached_property
    def _decode(self) -> Replayed:
        return Replayed(self.network.decode, self.settings.cuda_graphs)

    @cached_property
    def network(self) -> DetrNetwork:
        with loading(self._name):
            weights = load_file(self._folder / WEIGHTS)
            ranges = load_file(checked(self._ranges)) if self.in_int8 else None
            return DetrNetwork(self._config, weights, self.device, self.dtype, ranges)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.settings.size_in_cells(width, height)

    @torch.no_grad()
    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        maps = self.maps(pictures)
        objects = [
            Objects.concatenate([picture.given, Objects() if picture.blank else its])
            for picture, its in zip(pictures, self._find(pictures, maps), strict=True)
        ]
        padded = np.zeros((len(pictures), max(map(len, objects)), 4), np.float32)
        for rows, picture, its in zip(padded, pictures, objects, strict=True):
            rows[: len(its)] = its.boxes / picture.extent
        features = pool_boxes([*maps[:3], maps[-1]], torch.from_numpy(padded).to(self.device)).cpu().numpy()
        return [Detections(its, rows[: len(its)]) for its, rows in zip(objects, features, strict=True)]

    def maps(self, pictures: Sequence[Picture]) -> list[Tensor]:
        """The backbone's maps of strides 4, 8, 16 and 32, then the encoder's."""
        shape = (len(pictures), *pictures[0].pixels.shape)
        batch = torch.empty(shape, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        np.stack([picture.pixels for picture in pictures], out=batch.numpy())
        levels = self.network.backbone(self.network.normalised(batch.to(self.device, non_blocking=True)))
        return [*levels, self._encode(levels[-1])]

    def slots(self, maps: Sequence[Tensor]) -> Tensor:
        return self._decode(maps[-1])

    def _find(self, pictures: Sequence[Picture], maps: Sequence[Tensor]) -> list[Objects]:
        return list(map(self._objects_of, pictures, self.slots(maps).cpu().numpy()))

    def _objects_of(self, picture: Picture, slots: NDArray[np.float32]) -> Objects:
        found = self.best_objects(picture, slots[:, :4], self._names[slots[:, 5].astype(int)], slots[:, 4])
        return found[distinct(found)]
