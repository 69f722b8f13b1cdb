"""What Scene-Graph-Benchmark's loader assumes of a VG-SGG file.

It knows the splits 0 and 2, takes the first rows of 0 for `val`, and opens `{image_id}.jpg` unturned.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from sgplatform.formats.records import Record
from sgplatform.scene import SceneGraph
from sgplatform.spool import Spool

SKIPPED_IDS = {"1592", "1722", "4616", "4617"}
"""Visual Genome lists these corrupt images. VG150 has no rows for them, and the loader passes over them."""
_NOTES = {
    "not jpg": "Files not named .jpg: {:,}. Scene-Graph-Benchmark opens only IMAGE_ID.jpg, so convert them.",
    "turned": "Files with an EXIF rotation: {:,}. Scene-Graph-Benchmark needs them saved upright.",
    "other test": "Images held out, but not as val or test: {:,}. Other loaders will see them as test.",
}


def split_number(scene: SceneGraph) -> int:
    return 2 if scene.held_out and scene.split != "val" else 0


def image_id(image: Record) -> int | str:
    """The one that leads the loader to the file, if any does."""
    name, number = image["file_name"], image["image_id"]
    stem = name.removesuffix(".jpg") if name.endswith(".jpg") else str(number)
    return f"./{stem}" if stem in SKIPPED_IDS else number if stem == str(number) else stem


class ValidationFirst:
    """The scenes with those of `val` first."""

    def __init__(self, scenes: Iterable[SceneGraph]) -> None:
        self._scenes, self._counts = scenes, Counter[str]()

    def __iter__(self) -> Iterator[SceneGraph]:
        later: Spool[SceneGraph] = Spool()
        for scene in self._scenes:
            self._counts["not jpg"] += bool(scene.image.paths) and not scene.image.name.endswith(".jpg")
            self._counts["turned"] += scene.image.orientation != 1
            self._counts["other test"] += scene.held_out and scene.split not in ("val", "test")
            if scene.split == "val":
                self._counts["val with boxes"] += len(scene.objects) > 0
                self._counts["val with relations"] += len(scene.relations) > 0
                yield scene
            else:
                later.append(scene)
        yield from later

    def notes(self) -> list[str]:
        related, boxed = self._counts["val with relations"], self._counts["val with boxes"]
        val = f"Scene-Graph-Benchmark takes its val from the start of train: give it num_val_im={related}"
        if boxed != related:
            val += f", or {boxed} without filter_empty_rels"
        notes = [note.format(self._counts[name]) for name, note in _NOTES.items() if self._counts[name]]
        return [f"{val}.", *notes] if boxed else notes
