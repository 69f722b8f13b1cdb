"""Runs a detector on a split's images, for the tasks that need boxes and for its own average precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sgplatform.errors import InputError
from sgplatform.evaluation import sources
from sgplatform.evaluation.average_precision import mean_average_precision
from sgplatform.ingest.pipeline import detector_of
from sgplatform.ingest.profile import ProfileLike, load_profile
from sgplatform.models.detectors.cached import LEAST_SCORE, CachedDetector
from sgplatform.models.detectors.loading import DetectorLike
from sgplatform.progress import tracked
from sgplatform.scene import SceneGraph
from sgplatform.scene.layers import human_layer

if TYPE_CHECKING:
    from sgplatform.store import Store

MAX_BOXES = 300


class SplitDetector:
    """A profile's detector, or a replacement, with a low score threshold because recall is rank-based."""

    def __init__(
        self,
        store: "Store | None",
        profile: ProfileLike = None,
        detector: DetectorLike = None,
        classes: Sequence[str] = (),
        device: str | None = None,
    ) -> None:
        profile = load_profile(profile)
        self._rename: Mapping[str, str] = profile.detector.rename
        settings = replace(profile.detector, min_score=LEAST_SCORE, rename={})
        profile = replace(profile, detector=replace(settings, model="") if detector else settings)
        self._cached = CachedDetector(detector_of(profile, device, store, detector, classes))
        self.version = self._cached.detector.version
        self.seen = sources.training_images_of(store, [self.version], named=detector or settings.model)

    def __call__(self, truths: Sequence[SceneGraph], *, progress: bool = False) -> list[SceneGraph]:
        found = map(self._cached.detections, tracked(truths, "Detecting", "images", show=progress))
        best = [replace(scene, objects=scene.objects[:MAX_BOXES]) for scene in found]
        return sources.map_labels_to_truth(truths, best, self._rename)


def evaluate_detector(
    store: "Store",
    dataset: str,
    split: str = "test",
    *,
    detector: DetectorLike = None,
    profile: ProfileLike = None,
    classes: Sequence[str] = (),
    allow_seen: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """COCO's average precision against a split's human boxes, in percent. The run is recorded."""
    with store.catalog.run("eval", {"dataset": dataset, "split": split, "task": "detection"}) as run:
        scenes = map(human_layer, sources.split_scenes(store, dataset, split))
        truths = [scene for scene in scenes if len(scene.objects) and not scene.partly_labelled]
        if not truths:
            raise InputError(f"the {split} split of {dataset} has no human boxes to score against")
        sources.require_files(truths)
        box_detector = SplitDetector(store, profile, detector, classes, device)
        trained_on = sources.count_leaked(box_detector.version, box_detector.seen, truths, allow=allow_seen)
        figures = mean_average_precision(truths, box_detector(truths, progress=progress))
        about = {"model": box_detector.version, "dataset": truths[0].dataset, "split": truths[0].split}
        result = about | {"task": "detection", **figures, "images": len(truths), "trained_on": trained_on}
        run.model = box_detector.version
        run.results.update(result)
    return result
