"""A detector under other labels, or with only some of its own."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from sgplatform.errors import InputError
from sgplatform.models.detectors.base import Detections, Detector, Picture, distinct
from sgplatform.scene import ImageInfo, Objects


class Relabelled(Detector):
    """`only` names labels before or after renaming. Given objects stay as they are."""

    def __init__(self, detector: Detector, rename: Mapping[str, str], only: Sequence[str] = ()) -> None:
        self.detector, self._rename, self._only = detector, rename, set(only)
        names = {*detector.labels, *map(self._renamed, detector.labels)}
        if names and (unknown := sorted(self._only - names)):
            raise InputError(
                f"{detector.version} has no class {', '.join(map(repr, unknown))}. A zero-shot detector "
                "takes any names, as with --detector google/owlvit-base-patch32"
            )
        self.labels = list(dict.fromkeys(map(self._renamed, filter(self._is_wanted, detector.labels))))
        choice = hashlib.sha256(repr(sorted(only)).encode()).hexdigest()[:8]
        self.version = f"{detector.version}/{choice}" if only else detector.version
        self.feature_version, self.feature_size = detector.feature_version, detector.feature_size
        self.batch_size, self.settings = detector.batch_size, replace(detector.settings, rename=rename)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        return self.detector.input_size(width, height)

    def read(self, image: ImageInfo, given: Objects | None = None) -> Picture:
        return self.detector.read(image, given)

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        return list(map(self._relabelled, pictures, self.detector.detect(pictures)))

    def _relabelled(self, picture: Picture, result: Detections) -> Detections:
        start = len(picture.given)
        found = result.objects[start:]
        rows = np.flatnonzero([self._is_wanted(label) for label in found.labels])
        found = found.replace(labels=map(self._renamed, found.labels), sources=self.version)
        # A "man" and a "woman" on one box are one "person".
        rows = rows[distinct(found[rows]) | ~np.isin(found[rows].labels, list(self._rename.values()))]
        features = result.features[np.r_[:start, start + rows]]
        return Detections(Objects.concatenate([picture.given, found[rows]]), features)

    def _renamed(self, label: str) -> str:
        return self._rename.get(label, label)

    def _is_wanted(self, label: str) -> bool:
        return not self._only or label in self._only or self._renamed(label) in self._only
