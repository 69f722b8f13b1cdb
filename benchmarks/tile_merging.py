"""Joining detections across tiles, beside SAHI and supervision. Needs `pip install sahi supervision`.

python benchmarks/tile_merging.py AUG.h5 [--count 100] [--size 1024]

No network runs. Each tile reports the parts of the annotated boxes that lie in it, and the whole picture
reports the large boxes, with corners off by up to 2% and random scores. An object is right if one box fits it
at IoU 0.8.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import supervision
from sahi.postprocess.combine import GreedyNMMPostprocess, NMSPostprocess
from sahi.prediction import ObjectPrediction
from scipy.optimize import linear_sum_assignment

from sgplatform.formats import read_scenes
from sgplatform.models.detectors.tile_merging import ViewDetections, merge, windows_of
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.scene import SceneGraph, geometry
from sgplatform.scene.geometry import Floats, Ints

Found = tuple[Floats, Ints]


def sighted(
    scene: SceneGraph, tiling: TilingSettings, random: np.random.Generator
) -> tuple[Found, ViewDetections]:
    size = tiling.working_size(scene.image.width, scene.image.height)
    truth = scene.objects.boxes * np.tile(np.divide(size, (scene.image.width, scene.image.height)), 2)
    classes, tiles = np.unique(scene.objects.labels, return_inverse=True)[1], tiling.tiles(*size)
    windows = windows_of(tiles)[:, None]
    boxes = truth + random.uniform(-0.02, 0.02, (len(windows), *truth.shape)) * np.tile(
        geometry.sizes(truth), 2
    )
    boxes = boxes.clip(np.tile(windows[..., :2], 2), np.tile(windows[..., 2:], 2))
    seen = geometry.sizes(boxes).min(axis=-1) > 2
    seen[-1] &= geometry.sizes(truth).max(axis=-1) >= tiling.overlap
    views, rows = np.nonzero(seen)
    return (truth, classes), ViewDetections(
        tiles, views, boxes[seen], classes[rows], random.uniform(0.5, 1, len(rows))
    )


def ours(least_whole: int, seen: ViewDetections) -> Found:
    found = merge(seen, least_whole)
    return np.array([each.box for each in found]), seen.classes[[each.best for each in found]]


def with_sahi(merger: Any, seen: ViewDetections) -> Found:
    rows = zip(seen.boxes.tolist(), seen.classes.tolist(), seen.scores.tolist(), strict=True)
    found = merger([ObjectPrediction(box, kind, str(kind), score=score) for box, kind, score in rows])
    return np.array([each.bbox.to_xyxy() for each in found]), np.array([each.category.id for each in found])


def with_supervision(method: str, seen: ViewDetections) -> Found:
    found = getattr(supervision.Detections(seen.boxes, None, seen.scores, seen.classes), method)(0.5)
    return found.xyxy, found.class_id


def right(truth: Found, found: Found) -> int:
    fits = (geometry.iou(truth[0][:, None], found[0]) >= 0.8) & (truth[1][:, None] == found[1])
    return int(fits[linear_sum_assignment(fits, maximize=True)].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--size", type=int, default=1024)
    options = parser.parse_args()
    tiling, random = TilingSettings(size=options.size), np.random.default_rng(0)
    scenes = (scene for scene in read_scenes("vg-h5", options.annotations) if scene.split == "train")
    cases = [sighted(scene, tiling, random) for scene in islice(scenes, options.count)]
    rivals: dict[str, Callable[[ViewDetections], Found]] = {
        "sgplatform": partial(ours, tiling.overlap),
        "SAHI, greedy merging (default)": partial(with_sahi, GreedyNMMPostprocess(0.5, "IOS", False)),
        "SAHI, NMS": partial(with_sahi, NMSPostprocess(0.5, "IOU", False)),
        "supervision, NMS (default)": partial(with_supervision, "with_nms"),
        "supervision, merging": partial(with_supervision, "with_nmm"),
    }
    total = sum(len(truth[0]) for truth, _ in cases)
    print(f"{f'{len(cases)} scenes, {total} objects':<34}{'lost':>7}{'extra':>7}{'ms/image':>10}")
    for title, rival in rivals.items():
        rival(cases[0][1])
        start, answers = time.process_time(), [rival(seen) for _, seen in cases]
        spent = (time.process_time() - start) / len(cases)
        hits = sum(right(truth, found) for (truth, _), found in zip(cases, answers, strict=True))
        extra = sum(len(boxes) for boxes, _ in answers) - hits
        print(f"{title:<34}{total - hits:>7}{extra:>7}{spent * 1e3:>10.1f}")


if __name__ == "__main__":
    main()
