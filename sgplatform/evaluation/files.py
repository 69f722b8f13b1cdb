"""Read predictions or boxes from a file, and align them with the ground-truth scenes."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes
from sgplatform.images import matching
from sgplatform.scene import SceneGraph, frames
from sgplatform.scene.layers import model_output, without_rows

_FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "coco"}
_SAME_BYTES = matching.Fit(sys.maxsize, True, True, True)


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
    layers = [layer for layer in map(model_output, scenes) if layer]
    if len(layers) < len(scenes):
        raise InputError(
            f"{path}: people have corrected the predictions of {len(scenes) - len(layers):,} images; "
            "a jsonl export also holds the model's own"
        )
    if any(len(scene.objects) for scene in scenes) and not any(len(layer.objects) for layer in layers):
        raise InputError(f"{path} holds only human labels; predictions have a score or a source")
    found = _by_truth(layers, truths, path)
    if scenes and not found:
        theirs, ours = scenes[0].image, truths[0].image
        other_bytes = ", with other bytes" * bool(theirs.digest and ours.digest)
        raise InputError(
            f"{path} has none of the images to score: it has {theirs.name}, "
            f"and the split has {ours.name}{other_bytes}"
        )
    return [
        _in_frame(found[row], truth, path)
        if row in found
        else replace(without_rows(truth), predicted_by=None)
        for row, truth in enumerate(truths)
    ]


def _by_truth(
    scenes: Iterable[SceneGraph], truths: Sequence[SceneGraph], path: Path
) -> dict[int, SceneGraph]:
    """Match images by content hash where both sides have one, else by the best-fitting name."""
    by_id: dict[str, list[int]] = defaultdict(list)
    by_name: matching.NameIndex[int] = matching.NameIndex()
    for row, truth in enumerate(truths):
        by_id[truth.id].append(row)
        by_name.add(row, truth.image.name, truth.image.paths)
    matches: dict[int, list[tuple[matching.Fit, SceneGraph]]] = defaultdict(list)
    for scene in scenes:
        name, digest = scene.image.name, scene.image.digest
        fits = dict.fromkeys(by_id.get(digest or "", ()), _SAME_BYTES) or {
            row: fit
            for row in by_name.candidates(name)
            if not (digest and truths[row].image.digest)
            and (fit := matching.fit_picture(name, truths[row].image.name, truths[row].image.paths))
        }
        rows = matching.best((fit, row) for row, fit in fits.items())
        if len(ids := {truths[row].id for row in rows}) > 1:
            raise InputError(f"{path}: {name} could be any of {len(ids)} images")
        for row in rows:
            matches[row].append((fits[row], scene))
    found = {}
    for row, candidates in matches.items():
        found[row], *others = matching.best(candidates)
        # An export lists an image once for each of its datasets.
        if any(
            (other.objects, other.relations) != (found[row].objects, found[row].relations) for other in others
        ):
            raise InputError(f"{path} has several different predictions for {truths[row].image.name}")
    return found


def _in_frame(scene: SceneGraph, truth: SceneGraph, path: Path) -> SceneGraph:
    theirs, ours = scene.image, truth.image
    if not (ours.nominal_size or frames.has_compatible_shape(theirs, ours)):
        sizes = f"{theirs.width}×{theirs.height}, but the labels are on {ours.width}×{ours.height}"
        raise InputError(f"{path}: {theirs.name} is {sizes}")
    if (theirs.width, theirs.height, ours.orientation) != (ours.width, ours.height, 1):
        scene = frames.to_file_coordinates(scene, ours)
    return replace(scene, image=ours, predicted_by=scene.predicted_by or f"file:{path.name}")
