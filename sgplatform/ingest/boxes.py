"""A user's own detections, in place of the detector's."""

from collections.abc import Sequence
from pathlib import Path

from sgplatform.errors import InputError
from sgplatform.formats import ImportReport, read_scenes
from sgplatform.formats.image_folder import ImageFolder
from sgplatform.images.paths import ImagePath
from sgplatform.names import HUMAN
from sgplatform.scene import Objects


def read_boxes(path: Path, files: Sequence[ImagePath], report: ImportReport) -> dict[str, Objects]:
    """A COCO file's objects for these files, by the hash of each file. All count as predicted."""
    source, found, names = f"boxes:{path.name}", {}, []
    local = [file for file in files if isinstance(file, Path)]
    if len(local) < len(files):
        raise InputError(f"{path}: boxes can be matched only to files on this machine, not to URLs")
    images = ImageFolder.of(local)
    for scene in read_scenes("coco", path, source=source, images=images, report=report):
        names.append(scene.image.name)
        if scene.image.digest and scene.image.paths and scene.predicted_by:
            sources = [source if its == HUMAN else its for its in scene.objects.sources]
            found[scene.image.digest] = scene.objects.replace(sources=sources, crowd=None)
    if names and not found:
        raise InputError(
            f"{path}: none of its images, such as {names[0]}, has the name and shape of a given file, "
            f"such as {files[0].name}"
        )
    return found
