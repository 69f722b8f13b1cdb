"""All that the store knows of one image."""

from dataclasses import dataclass, replace

from sgplatform.scene import ImageInfo, SceneGraph, layers


@dataclass(frozen=True)
class ImageRecord:
    id: str
    image: ImageInfo
    entries: tuple[SceneGraph, ...] = ()
    """One for each dataset that lists the image, with that dataset's name for it, split and human labels.

    A dataset that lists the same bytes under two names has two.
    """
    predictions: SceneGraph | None = None
    """Shared by all entries."""

    def scene(self, entry: SceneGraph) -> SceneGraph:
        """The image as that entry's dataset sees it."""
        both = layers.stacked([entry, self.predictions]) if self.predictions else entry
        predicted_by = self.predictions.predicted_by if self.predictions else None
        if entry.image == self.image and both.predicted_by == predicted_by:
            return both
        return replace(both, image=replace(self.image, name=entry.image.name), predicted_by=predicted_by)

    def chosen(self, dataset: str | None, split: str | None) -> list[SceneGraph]:
        """The entries of a dataset and split. None stands for any."""
        return [one for one in self.entries if dataset in (None, one.dataset) and split in (None, one.split)]

    def with_entry(self, old: SceneGraph | None, new: SceneGraph | None) -> "ImageRecord":
        """Add, exchange or drop an entry. They stay sorted, so the order of writing leaves no trace."""
        entries = [entry for entry in self.entries if entry is not old] + ([new] if new else [])
        entries.sort(key=lambda entry: (entry.dataset, entry.image.name))
        image = self.image
        if entries and entries[0].image.name != image.name:
            image = replace(image, name=entries[0].image.name)
        return ImageRecord(self.id, image, tuple(entries), self.predictions)


def has_labels(entry: SceneGraph) -> bool:
    """Whether a person has said what is in the image, even that it is empty."""
    return entry.annotated or len(entry.objects) > 0
