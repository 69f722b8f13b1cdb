"""From image files to scene graphs, without a store. Threads decode ahead of the models."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from sgplatform.errors import InputError, ModelError
from sgplatform.images.finding import Failure
from sgplatform.images.reading import probe
from sgplatform.ingest.profile import ProfileLike, load_profile
from sgplatform.ingest.streams import batched_by, in_threads
from sgplatform.models.attributes.head import KIND, AttributeHead
from sgplatform.models.detectors.base import Picture
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.device import pick_device
from sgplatform.models.embeddings import embed_labels
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.selection import relate
from sgplatform.priors.pruning import fit_pruner
from sgplatform.scene import Attributes, Objects, SceneGraph
from sgplatform.training.registry import find_model, load_model

if TYPE_CHECKING:
    from sgplatform.store import Store

_MOST_DECODERS = 12


class Pipeline:
    """Load it once, then call `scene` for one file or `scenes` for many."""

    def __init__(
        self,
        profile: ProfileLike = None,
        *,
        model: RelationModel | str | Path | None = None,
        device: str | torch.device | None = None,
        store: "Store | None" = None,
    ) -> None:
        """A store is only asked for its trained models and its defaults."""
        self.profile, self.device = load_profile(profile), pick_device(device)
        self.detector = load_detector(self.profile.detector, self.device)
        if not isinstance(model, RelationModel):
            model = load_model(store, model or self.profile.relations.model or None, device=self.device)
        self.model = model
        pruner = self.profile.relations.pruner
        self._pruner = fit_pruner(pruner, getattr(model, "statistics", None)) if pruner else None
        embed_labels(self.detector.labels)  # in one batch, not one at a time as they turn up
        self.head = self._load_head(store) if self.profile.attributes.enabled else None

    def version(self, given: Objects | None = None) -> str:
        """A scene's `predicted_by`: the models, then a hash of the settings that can change its rows."""
        settings = [
            {name: value for name, value in table.items() if name != "model"}
            for table in map(vars, vars(self.profile).values())
        ]
        return "+".join(
            [
                self.detector.version if given is None else f"boxes@{_hashed(given)}",
                *([self.head.version] if self.head else []),
                self.model.version,
                _hashed(settings),
            ]
        )

    def scene(self, path: str | Path, objects: Objects | None = None) -> SceneGraph:
        """Given objects, in pixels of the upright picture, it predicts only attributes and relations."""
        image = probe(Path(path))
        (scene,) = self.scenes([path], boxes=None if objects is None else {str(image.digest): objects})
        return scene

    def scenes(
        self,
        paths: Iterable[str | Path],
        *,
        boxes: Mapping[str, Objects] | None = None,
        on_failure: Callable[[Failure], None] | None = None,
    ) -> Iterator[SceneGraph]:
        """A scene for each file. On a GPU they come grouped by shape, not in the order given.

        `boxes` holds objects by the hash of the file. Without `on_failure`, a bad file raises `InputError`.
        """

        def read(path: Path) -> Picture | Failure:
            try:
                image = probe(path)
                if boxes is not None and image.digest not in boxes:
                    raise InputError("no boxes are given for it")
                return self.detector.read(image, None if boxes is None else boxes[str(image.digest)])
            except InputError as error:
                if on_failure is None:
                    raise
                return Failure.of(path, error)

        def pictures() -> Iterator[Picture]:
            for result in in_threads(read, map(Path, paths), workers=decoders, ahead=2 * size + decoders):
                if isinstance(result, Picture):
                    yield result
                elif on_failure:
                    on_failure(result)

        size = self.detector.batch_size
        decoders = min(os.cpu_count() or 1, _MOST_DECODERS, 2 * size)
        for batch in batched_by(lambda picture: picture.pixels.shape, pictures(), size):
            yield from self._predict(batch, only_given=boxes is not None)

    def _predict(self, batch: Sequence[Picture], *, only_given: bool) -> list[SceneGraph]:
        found = self.detector.detect(batch)
        described = [Attributes()] * len(batch)
        if self.head:
            described = self.head.describe(batch, found, self.profile.attributes)
        scenes = [
            SceneGraph(
                picture.image,
                its.objects,
                attributes=attributes,
                predicted_by=self.version(picture.given if only_given else None),
            )
            for picture, its, attributes in zip(batch, found, described, strict=True)
        ]
        if only_given:  # the detected objects have served to tell which of the given ones are people
            scenes = [
                each.keep_objects(np.arange(len(its.given))) for each, its in zip(scenes, batch, strict=True)
            ]
        features = [its.features[: len(each.objects)] for its, each in zip(found, scenes, strict=True)]
        pairs = [self._pruner.pairs(scene.objects) for scene in scenes] if self._pruner else None
        return relate(self.model, scenes, self.profile.relations, pairs=pairs, features=features)

    def _load_head(self, store: "Store | None") -> AttributeHead:
        found = find_model(store, self.profile.attributes.model or None, kind=KIND)
        head = AttributeHead(found.folder, found.name, self.device, self.detector.labels)
        if head.feature_version != self.detector.feature_version:
            raise ModelError(
                f"{head.version} was trained on the features of another detector; "
                "train one with `sgp train attributes`, or set enabled = false under [attributes]"
            )
        return head


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]
