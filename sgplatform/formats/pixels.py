"""Matches the scenes of an annotation file to image files, and rescales their boxes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from sgplatform.errors import InputError
from sgplatform.formats.image_folder import ImageFolder
from sgplatform.formats.report import Action
from sgplatform.images.decoding import probe
from sgplatform.images.matching import Claims
from sgplatform.scene import SceneGraph, frames
from sgplatform.spool import Spool

if TYPE_CHECKING:
    from sgplatform.formats.read_context import ReadContext

Placed = tuple[str, SceneGraph]
"""A scene, after its place in the annotation file."""
Note = Callable[[Action, str, str], None]


def with_pixels(scenes: Iterable[Placed], images: ImageFolder, reading: "ReadContext") -> Iterator[Placed]:
    """All names are read first, since a later one may fit a file better."""
    claims: Claims[tuple[str, str]] = Claims()
    matched: Spool[tuple[str, SceneGraph, list[str]]] = Spool()
    for place, scene in scenes:
        name, files = scene.image.name, [] if scene.image.digest else images.matches(scene.image.name)
        if len(files) == 1 and (fit := images.fit(name, files[0])):
            claims.add((scene.dataset, files[0]), name, fit)
        matched.append((place, scene, files))
    for place, scene, files in matched:
        note = partial(_note, reading, place)
        if scene.image.digest:
            files = [file] if (file := images.with_bytes_of(scene.image)) else []
            if not files:
                note("noted", "no image file has the bytes that the record names", scene.image.name)
        elif len(files) != 1:
            cause = "several files fit the image's name" if files else "no image file was found"
            note("noted", f"{cause}; kept without pixels", ", ".join(str(images.root / one) for one in files))
        elif not claims.won((scene.dataset, files[0]), scene.image.name):
            note("noted", "another name fits the image file as well; kept without pixels", files.pop())
        yield place, _on_file(scene, images, files[0], note) if len(files) == 1 else scene


def _note(reading: "ReadContext", place: str, action: Action, cause: str, detail: str) -> None:
    reading.report.add_finding(action, cause, f"{place}: {detail}" if detail else place)


def _on_file(scene: SceneGraph, images: ImageFolder, name: str, note: Note) -> SceneGraph:
    declared = scene.image
    try:
        file = probe(images.root / name)
    except InputError as error:
        note("left out", "unreadable image file; labels kept", str(error))
        return scene
    if not frames.has_compatible_shape(declared, file):
        detail = f"{file.uri} is {file.width}×{file.height}, not {declared.width}×{declared.height}"
        note("noted", "the image file has another shape; kept without pixels", detail)
        return scene
    if not declared.nominal_size and (file.width, file.height) != (declared.width, declared.height):
        detail = f"{declared.width}×{declared.height} to {file.width}×{file.height}"
        note("repaired", "boxes moved onto a scaled or rotated image file", detail)
    return frames.to_file_coordinates(scene, file)
