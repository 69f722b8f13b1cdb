"""From image files to scene graphs, without a store. Threads decode ahead of the models."""

import hashlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from sgplatform.backbones.batching import Batches
from sgplatform.backbones.device import pick_device
from sgplatform.errors import InputError
from sgplatform.images.decoding import file_digest, read_image
from sgplatform.images.finding import Failure
from sgplatform.images.paths import ImagePath, image_path
from sgplatform.ingest import workers as processes
from sgplatform.ingest.profile import ProfileLike, load_profile
from sgplatform.ingest.streams import batched_by, in_threads
from sgplatform.models.attributes.head import KIND, AttributeHead
from sgplatform.models.detectors.base import Detector, Picture, scaled
from sgplatform.models.detectors.features import FeatureExtractor
from sgplatform.models.detectors.loading import DetectorLike, chosen_detector
from sgplatform.models.embedder import Embedder
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.loading import load_model
from sgplatform.models.relations.selection import relate
from sgplatform.modelzoo.lookup import find_model
from sgplatform.scene import Attributes, Objects, SceneGraph
from sgplatform.text.embeddings import embed_labels

if TYPE_CHECKING:
    from sgplatform.store import Store

_MOST_DECODERS = 12
_MOST_WORKERS, _FILES_PER_WORKER, _MEMORY_PER_WORKER = 6, 1000, 6 << 30
"""A worker's start-up pays off from this many files, and it needs this many bytes of GPU memory."""


def detector_of(
    profile: ProfileLike,
    device: str | torch.device | None = None,
    store: "Store | None" = None,
    detector: DetectorLike = None,
    classes: Sequence[str] = (),
) -> Detector:
    """The profile's detector or the user's own choice, tiled if the profile says so."""
    profile = load_profile(profile)
    chosen = chosen_detector(profile.detector, detector, classes, device, store)
    if not profile.tiling.enabled:
        return chosen
    from sgplatform.models.detectors.tiled import TiledDetector

    return TiledDetector(chosen, profile.tiling)


class Pipeline:
    """Load it once, then call `scene` for one file or `scenes` for many."""

    def __init__(
        self,
        profile: ProfileLike = None,
        *,
        detector: DetectorLike = None,
        classes: Sequence[str] = (),
        model: RelationModel | str | Path | None = None,
        device: str | torch.device | None = None,
        store: "Store | None" = None,
    ) -> None:
        """A store is only asked for its trained models and its defaults."""
        self.profile, self.device = load_profile(profile), pick_device(device)
        self.detector = detector_of(self.profile, self.device, store, detector, classes)
        if not isinstance(model, RelationModel):
            model = load_model(store, model or self.profile.relations.model or None, device=self.device)
        self.model = model
        self._pruner = None
        if pruner := self.profile.relations.pruner:
            from sgplatform.priors.pruning import fit_pruner

            self._pruner = fit_pruner(pruner, model.statistics)
        embed_labels(self.detector.labels)  # in one batch, not one at a time as they turn up
        self.head = None
        if self.profile.attributes.enabled:
            found = find_model(store, self.profile.attributes.model or None, kind=KIND)
            self.head = AttributeHead(found.folder, found.name, self.device, self.detector)
        needed = [model.backbone] if model.backbone else []
        if self.head and self.head.backbone:
            needed.append((self.head.backbone, self.head.feature_version))
        self._extractors = {
            version: FeatureExtractor(backbone, version, self.detector, self.device)
            for backbone, version in needed
            if version != self.detector.feature_version
        }
        self.embedder = None
        if self.profile.vectors.enabled:
            self.embedder = Embedder(self.profile.vectors, self.device, self.profile.detector.precision)
        self._batches = Batches(self.detector.batch_size)

    def version(self, given: Objects | None = None) -> str:
        """A scene's `predicted_by`: the models, then a hash of the settings that can change its rows."""
        boxes = self.detector.version if given is None else f"boxes@{_hashed(given)}"
        models = (each.version for each in (self.head, self.model, self.embedder) if each)
        return "+".join([boxes, *models, self._settings])

    @cached_property
    def _settings(self) -> str:
        tables = vars(self.profile) | {"detector": self.detector.settings}
        del tables["vectors"]  # the embedder's version covers them
        return _hashed(
            [
                {
                    name: value
                    for name, value in vars(table).items()
                    if name not in ("model", "max_megapixels", "cuda_graphs")
                }
                for table in tables.values()
            ]
            + sorted(self._extractors)
        )

    def scene(self, path: str | ImagePath, objects: Objects | None = None) -> SceneGraph:
        """Given objects, in pixels of the upright picture, it predicts only attributes and relations."""
        path = image_path(path)
        (scene,) = self.scenes([path], boxes=None if objects is None else {file_digest(path): objects})
        return scene

    def scenes(
        self,
        paths: Iterable[str | ImagePath],
        *,
        boxes: Mapping[str, Objects] | None = None,
        on_failure: Callable[[Failure], None] | None = None,
        workers: int | None = None,
    ) -> Iterator[SceneGraph]:
        """A scene for each file. On a GPU or with several workers, they do not come in the order given.

        `boxes` holds objects by the hash of the file. Without `on_failure`, a bad file raises `InputError`.
        `workers` processes share the device; the default is `workers_for` the paths, if they have a length.
        """
        if workers is None:
            workers = self.workers_for(len(paths) if isinstance(paths, Sized) else 0)
        if workers < 1:
            raise InputError(f"workers must be 1 or more, not {workers}")
        files, cores = map(image_path, paths), max(_cores() // workers, 1)
        work = partial(self._results, boxes=boxes, cores=cores)
        results = work(files) if workers == 1 else processes.in_processes(work, files, workers, cores)
        with closing(results):
            for result in results:
                if isinstance(result, SceneGraph):
                    yield result
                elif on_failure:
                    on_failure(result)
                else:
                    raise InputError(str(result))

    def workers_for(self, files: int) -> int:
        """One Python thread cannot keep a fast GPU busy. On a CPU, one process uses every core already."""
        workers = min(_MOST_WORKERS, _cores() // 2, files // _FILES_PER_WORKER)
        if self.device.type != "cuda" or workers < 2 or not processes.can_copy(self):
            return 1
        free, _ = torch.cuda.mem_get_info(self.device)
        return max(min(workers, free // _MEMORY_PER_WORKER), 1)

    def _results(
        self, paths: Iterable[ImagePath], boxes: Mapping[str, Objects] | None, cores: int
    ) -> Generator[SceneGraph | Failure, None, None]:
        def read(path: ImagePath) -> Picture | Failure:
            try:
                image, upright = read_image(path, self.detector.input_size, self.profile.images)
                if boxes is not None and image.digest not in boxes:
                    raise InputError("no boxes are given for it")
                pixels = scaled(upright, self.detector.input_size(image.width, image.height))
                return Picture(image, pixels, boxes[str(image.digest)] if boxes else Objects())
            except InputError as error:
                return Failure.of(path, error)

        size = self.detector.batch_size
        decoders = min(cores, _MOST_DECODERS, 2 * size)
        decoded = in_threads(read, paths, workers=decoders, ahead=size + decoders)
        predict = partial(self._predict, only_given=boxes is not None)
        for batch in batched_by(lambda each: isinstance(each, Picture) and each.pixels.shape, decoded, size):
            yield from (each for each in batch if isinstance(each, Failure))
            yield from self._batches.map(predict, [each for each in batch if isinstance(each, Picture)])

    def _predict(self, batch: Sequence[Picture], *, only_given: bool) -> list[SceneGraph]:
        found = self.detector.detect(batch)
        extracted = {version: extract(batch, found) for version, extract in self._extractors.items()}
        described = [Attributes()] * len(batch)
        if self.head:
            seen = extracted.get(self.head.feature_version, found)
            described = self.head.describe(batch, seen, self.profile.attributes)
        scenes = [
            SceneGraph(
                picture.image,
                its.objects,
                attributes=attributes[attributes.owners < len(its.objects)],
                predicted_by=self.version(picture.given if only_given else None),
            )
            for picture, its, attributes in zip(batch, found, described, strict=True)
        ]
        if only_given:  # the detected objects have served to tell which of the given ones are people
            scenes = [
                each.keep_objects(np.arange(len(its.given))) for each, its in zip(scenes, batch, strict=True)
            ]
        if self.embedder:
            embedded = self.embedder.embed(batch, [scene.objects for scene in scenes])
            scenes = [replace(scene, vectors=its) for scene, its in zip(scenes, embedded, strict=True)]
        seen = extracted.get(self.model.backbone[1], found) if self.model.backbone else found
        features = [its.features[: len(each.objects)] for its, each in zip(seen, scenes, strict=True)]
        pairs = [self._pruner.pairs(scene.objects) for scene in scenes] if self._pruner else None
        return relate(self.model, scenes, self.profile.relations, pairs=pairs, features=features)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]
