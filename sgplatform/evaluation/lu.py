"""Reads the MATLAB files of Lu et al.: relationship results, and R-CNN boxes."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from scipy.io import loadmat

from sgplatform.errors import InputError
from sgplatform.formats import files
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from sgplatform.scene.geometry import Floats

RESULTS = ("rlp_labels_ours", "rlp_confs_ours", "sub_bboxes_ours", "obj_bboxes_ours")
DETECTIONS = ("detection_labels", "detection_confs", "detection_bboxes")


def read_mat(path: Path, vocabulary: Path | None = None) -> Iterator[SceneGraph]:
    """One scene for each cell, in the order of `imagePath.mat`.

    That file and VRD's `objects.json`, `predicates.json` and image sizes are looked for in `vocabulary`,
    beside `path`, and in `../data`.
    """
    cells = _variables(path)
    keys = next((keys for keys in (RESULTS, DETECTIONS) if set(keys) <= set(cells)), None)
    if keys is None:
        raise InputError(f"{path}: expected the variables {', '.join(RESULTS)}, or {', '.join(DETECTIONS)}")
    folders = [*([vocabulary] if vocabulary else []), path.parent, path.absolute().parent.parent / "data"]

    def needed(name: str) -> Path:
        if found := next((folder / name for folder in folders if (folder / name).is_file()), None):
            return found
        raise InputError(
            f"{path}: needs {name}; put it in the same folder, or give its folder with --vocabulary"
        )

    order = _variables(needed("imagePath.mat")).get("imagePath", np.empty(0))
    names = [str(cell.item()) for cell in order.ravel()]
    if any(cells[key].dtype != object or cells[key].size != len(names) for key in keys):
        raise InputError(f"{path}: expected one cell for each of the {len(names)} images of imagePath.mat")
    labels, predicates = (
        list(files.json_items(needed(name))) for name in ("objects.json", "predicates.json")
    )
    sizes = {
        PurePosixPath(name).stem: size
        for file in files.beside(needed("objects.json"), "*image_metadata.json")
        for name, size in files.json_members(file)
    }
    source = f"file:{path.name}"
    for name, *columns in zip(names, *(cells[key].ravel() for key in keys), strict=True):
        size = sizes.get(PurePosixPath(name).stem)
        try:
            image = (
                ImageInfo(name, size["width"], size["height"], raw_boxes=True)
                if size
                else ImageInfo(name, 1, 1, nominal_size=True, pixel_boxes=True, raw_boxes=True)
            )
            if keys == RESULTS:
                yield SceneGraph(image, *_triples(columns, labels, predicates, source), predicted_by=source)
            else:
                classes, scores, boxes = columns
                objects = Objects(_boxes(boxes), _named(classes, labels), scores.ravel(), source)
                yield SceneGraph(image, objects, predicted_by=source)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path}, image {name}: {error}") from error


def _variables(path: Path) -> dict[str, Any]:
    try:
        return loadmat(path, appendmat=False)
    except Exception as error:  # SciPy raises a different type for each kind of damage
        raise InputError(f"{path}: not a readable MATLAB file of version 7.2 or older: {error}") from error


def _triples(
    columns: Sequence[Any], labels: Sequence[str], predicates: Sequence[str], source: str
) -> tuple[Objects, Relations]:
    """Class and box identify an object. Confidences have any range, so only their order is kept."""
    triples, confidences = columns[0].reshape(-1, 3), columns[1].ravel().astype(float)
    if np.isnan(confidences).any():
        raise InputError("a confidence is NaN")
    ends = [np.column_stack([triples[:, 2 * side], _boxes(columns[2 + side])]) for side in (0, 1)]
    instances, rows = np.unique(np.concatenate(ends), axis=0, return_inverse=True)
    places = np.unique(confidences, return_inverse=True)[1] + 1
    return (
        Objects(instances[:, 1:], _named(instances[:, 0], labels), sources=source),
        Relations(
            rows.reshape(2, -1).T, _named(triples[:, 1], predicates), places / places.max(initial=1), source
        ),
    )


def _boxes(cell: Any) -> Floats:
    """From 1-based and inclusive."""
    return cell.reshape(-1, 4).astype(float) - [1, 1, 0, 0]


def _named(numbers: Any, names: Sequence[str]) -> list[str]:
    if numbers.size and not 1 <= numbers.min() <= numbers.max() <= len(names):
        raise InputError(f"a class or predicate is not numbered from 1 to {len(names)}")
    return [names[number - 1] for number in numbers.ravel().astype(int).tolist()]
