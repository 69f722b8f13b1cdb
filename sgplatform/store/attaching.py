"""Decides which image a scene without pixels belongs to, among the records that a write has read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sgplatform.images import matching
from sgplatform.scene import SceneGraph, frames, layers
from sgplatform.store.record import ImageRecord, has_labels


class Listing(NamedTuple):
    """An image, and its entry in one dataset."""

    record: ImageRecord
    entry: SceneGraph

    def __str__(self) -> str:
        return self.record.image.uri or f"image {self.record.id[:8]}"


class Matcher:
    """`records` changes as the write goes on, so every hit of an index is checked against it."""

    def __init__(self, records: Mapping[str, ImageRecord], scenes: Iterable[SceneGraph]) -> None:
        self._records = records
        self._images: dict[str, matching.NameIndex[str]] = defaultdict(matching.NameIndex)
        self._names: dict[str, matching.NameIndex[str]] = defaultdict(matching.NameIndex)
        """Those that have no pixels yet, and so compete for a file."""
        for scene in scenes:
            if scene.image.digest is None:
                self._names[scene.dataset].add(scene.image.name, scene.image.name)

    def add(self, record: ImageRecord) -> None:
        for entry in record.entries:
            self._images[entry.dataset].add(record.id, entry.image.name, record.image.paths)
            if record.image.digest is None:
                self._names[entry.dataset].add(entry.image.name, entry.image.name)

    def fitting(self, scene: SceneGraph) -> list[Listing]:
        """The images that the scene's name fits best, whatever their shape. Never its own record."""
        name, labelled, fits = scene.image.name, has_labels(scene), []
        for image_id in self._images[scene.dataset].candidates(name):
            if image_id != scene.id and (record := self._records.get(image_id)):
                for entry in record.chosen(scene.dataset, None):
                    fit = matching.fit_picture(name, entry.image.name, record.image.paths)
                    # In annotations alone, a.jpg and a.png are two images. Predictions may spell loosely.
                    if fit and (record.image.digest or fit.same_name or (has_labels(entry) and not labelled)):
                        fits.append((fit, Listing(record, entry)))
        return list({one.record.id: one for one in matching.best(fits)}.values())

    def choose(self, scene: SceneGraph) -> tuple[Listing | None, list[Listing]]:
        """The scene's image, or else the images that it could be."""
        fitting = self.fitting(scene)
        shaped = [one for one in fitting if frames.has_compatible_shape(scene.image, one.record.image)] or [
            one for one in fitting if one.record.image.nominal_size or _is_named_by(one, scene)
        ]
        if len(shaped) == 1 and (_is_named_by(shaped[0], scene) or self._is_free(shaped[0], scene)):
            return shaped[0], []
        known = [one for one in shaped if same_labels(scene, one)]
        return (known[0], []) if len(known) == 1 else (None, shaped)

    def _is_free(self, listing: Listing, scene: SceneGraph) -> bool:
        """Whether, for one of the image's paths, no other name has as good a claim."""
        record, name = listing.record, scene.image.name
        labelled = [one.image.name for one in record.chosen(scene.dataset, None) if has_labels(one)]
        paths = [path for path in record.image.paths if matching.fit(name, path)]
        for path in paths or [listing.entry.image.name]:
            claims: matching.Claims[str] = matching.Claims()
            for rival in (name, *self._names[scene.dataset].candidates(path)):
                if fit := matching.fit(rival, path):
                    claims.add(path, rival, fit)
            taken = has_labels(scene) and any(matching.fit(other, path) for other in labelled)
            if claims.won(path, name) and not taken:
                return True
        return False


def _is_named_by(listing: Listing, scene: SceneGraph) -> bool:
    """Whether annotations gave the image this very name."""
    fit = matching.fit(scene.image.name, listing.entry.image.name)
    return bool(fit and fit.same_name and (has_labels(listing.entry) or not listing.record.image.digest))


def same_labels(scene: SceneGraph, listing: Listing) -> bool:
    """Whether the scene brings human labels, and the image has just those."""
    if not (has_labels(scene) and has_labels(listing.entry)):
        return False
    labels = layers.human_layer(frames.to_file_coordinates(scene, listing.record.image))
    return layers.equivalent_rows(labels, listing.entry)
