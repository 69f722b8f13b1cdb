"""Predictions and boxes from files, put beside the truth scenes that they answer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes
from sgplatform.images.reading import stem
from sgplatform.names import normalise
from sgplatform.scene import SceneGraph, frames
from sgplatform.scene.layers import predicted_layer, without_rows

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "coco"}


def read_predictions(
    path: str | Path, truths: Sequence[SceneGraph], vocabulary: str | Path | None = None
) -> list[SceneGraph]:
    """One scene for each truth, in its frame. One that the file lacks is empty, with no `predicted_by`.

    The file is JSON Lines, COCO results, or one of Lu et al.'s `.mat` files, whose names `vocabulary` holds.
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.suffix.lower() == ".mat":
        from sgplatform.evaluation.lu import read_mat

        scenes = list(read_mat(path, Path(vocabulary) if vocabulary else None))
    elif format := _FORMATS.get(path.suffix.lower()):
        scenes = list(read_scenes(format, path))
    else:
        raise InputError(f"{path}: expected a .jsonl, .json (COCO) or .mat file")
    layers = list(map(predicted_layer, scenes))
    if any(len(scene.objects) for scene in scenes) and not any(len(layer.objects) for layer in layers):
        raise InputError(f"{path} holds only human labels; predictions have a score or a source")
    found = _by_truth(layers, truths, path)
    if scenes and not found:
        theirs, ours = scenes[0].image.name, truths[0].image.name
        raise InputError(f"{path} has none of the images to score: it has {theirs}, and the split has {ours}")
    return [
        _in_frame(found[row], truth, path)
        if row in found
        else replace(without_rows(truth), predicted_by=None)
        for row, truth in enumerate(truths)
    ]


def _by_truth(
    scenes: Iterable[SceneGraph], truths: Sequence[SceneGraph], path: Path
) -> dict[int, SceneGraph]:
    """The closest kind of match counts: the file's hash, then the name, the name without suffix, the stem."""
    rows: dict[tuple[int, str], list[int]] = defaultdict(list)
    for row, truth in enumerate(truths):
        for key in _keys(truth):
            rows[key].append(row)
    claims: dict[int, list[tuple[int, SceneGraph]]] = defaultdict(list)
    for scene in scenes:
        if known := [key for key in _keys(scene) if key in rows]:
            key = known[0]
            if len(rows[key]) > 1:
                raise InputError(f"{path}: {scene.image.name} could be any of {len(rows[key])} images")
            claims[rows[key][0]].append((key[0], scene))
    found = {}
    for row, rivals in claims.items():
        closest = min(kind for kind, _ in rivals)
        found[row], *others = (scene for kind, scene in rivals if kind == closest)
        # An export lists an image once for each of its datasets.
        if any(
            (other.objects, other.relations) != (found[row].objects, found[row].relations) for other in others
        ):
            raise InputError(f"{path} has several different predictions for {truths[row].image.name}")
    return found


def bare_name(name: str) -> str:
    """Without what differs between copies of an image: its suffix, letter case and kind of slash."""
    return stem(str(PurePosixPath(normalise(name).replace("\\", "/"))))


def _keys(scene: SceneGraph) -> list[tuple[int, str]]:
    bare = bare_name(scene.image.name)
    keys = scene.image.digest, scene.image.name, bare, bare.rpartition("/")[2]
    return [(kind, key) for kind, key in enumerate(keys) if key]


def _in_frame(scene: SceneGraph, truth: SceneGraph, path: Path) -> SceneGraph:
    theirs, ours = scene.image, truth.image
    if not (ours.nominal_size or frames.could_be(theirs, ours)):
        sizes = f"{theirs.width}×{theirs.height}, but the labels are on {ours.width}×{ours.height}"
        raise InputError(f"{path}: {theirs.name} is {sizes}")
    if (theirs.width, theirs.height, ours.orientation) != (ours.width, ours.height, 1):
        scene = frames.onto_pixels(scene, ours)
    return replace(scene, image=ours, predicted_by=scene.predicted_by or f"file:{path.name}")
