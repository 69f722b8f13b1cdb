"""How often a rejected object returns when its photo is ingested again at another size and threshold.

Each object of the default profile's scenes is rejected alone. It has returned if the new scene keeps a box
that has its label and an IoU of 0.3 with it, or any label and 0.7, and that is not one of the other objects.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from sgplatform import Pipeline, SceneGraph
from sgplatform.corrections import Reject
from sgplatform.corrections.editor import Editor
from sgplatform.scene import geometry, pinning
from sgplatform.scene.corrections import things_of

SECOND_PROFILE = "[detector]\nshort_side = 576\nmin_score = 0.5\n"


def outcomes(first: SceneGraph, second: SceneGraph) -> list[tuple[bool, bool]]:
    """For each rejection: whether the object returned, and whether another one was lost with it."""
    overlap = geometry.iou(first.objects.boxes[:, None], second.objects.boxes[None])
    same_label = np.equal.outer(first.objects.labels, second.objects.labels)
    results = []
    for row in range(len(first.objects)):
        editor = Editor(first)
        editor.apply(Reject("object", row))
        left = set(things_of(pinning.corrected_predictions(second, editor.corrections()).objects))
        kept = np.array([thing in left for thing in things_of(second.objects)], bool)
        is_it = overlap[row] >= np.where(same_label[row], 0.3, 0.7)
        is_other = np.delete(same_label & (overlap >= 0.5), row, axis=0).any(axis=0)
        results.append(((kept & is_it & ~is_other).any(), (~kept & ~is_it & is_other).any()))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vrd", type=Path, help="folder of VRD's pixel_split.json")
    parser.add_argument("images", type=Path, help="folder of VRD's test images")
    parser.add_argument("--part", choices=("fit", "score"), default="score")
    parser.add_argument("--photos", type=int, default=35)
    arguments = parser.parse_args()
    names = json.loads((arguments.vrd / "pixel_split.json").read_text())[arguments.part][: arguments.photos]
    paths = [arguments.images / name for name in names]
    with tempfile.TemporaryDirectory() as folder:
        (profile := Path(folder, "second.toml")).write_text(SECOND_PROFILE)
        first, second = ({one.id: one for one in Pipeline(its).scenes(paths)} for its in (None, profile))
    results = [one for image in first for one in outcomes(first[image], second[image])]
    returned, lost = np.sum(results, axis=0)
    print(f"{len(results)} rejections: {returned} returned, and {lost} took another object along")


if __name__ == "__main__":
    main()
