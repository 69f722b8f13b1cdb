"""COCO's detection metrics, by faster-coco-eval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from sgplatform.errors import InputError
from sgplatform.scene import Objects, SceneGraph, geometry

MAX_BOXES = 1000
"""Of one class on one image. COCO's 100 would cut off an aerial scene."""


def mean_average_precision(truths: Sequence[SceneGraph], found: Sequence[SceneGraph]) -> dict[str, float]:
    """In percent, averaged over the classes of `truths`. `found` has a scene for each of them, in order.

    `mAP` is over IoU 0.5 to 0.95; `AP50` and `recall` are at 0.5. The federated figures score a class only on
    the images where it is annotated (as in LVIS), since scene graph datasets box only related objects.
    A crowd box need not be found, and detections inside it do not count.
    """
    if len(truths) != len(found):
        raise InputError(f"there are {len(truths)} true scenes and {len(found)} with detections")
    true, detected = [scene.objects for scene in truths], [scene.objects for scene in found]
    annotated = [its[np.isin(its.labels, truth.labels)] for its, truth in zip(detected, true, strict=True)]
    every, federated = _figures(true, detected), _figures(true, annotated)
    return every | {f"federated {name}": federated[name] for name in ("mAP", "AP50")}


def _figures(true: Sequence[Objects], detected: Sequence[Objects]) -> dict[str, float]:
    classes = sorted({label for objects in true for label in objects[~objects.crowd].labels})
    if not classes:
        return dict.fromkeys(("mAP", "AP50", "recall"), 0.0)
    numbers = {label: number for number, label in enumerate(classes, start=1)}
    evaluator = COCOeval_faster(_coco(true, numbers), _coco(detected, numbers), "bbox", print_function=_quiet)
    evaluator.params.maxDets = [MAX_BOXES]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, np.inf]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    precision, recall = evaluator.eval["precision"], evaluator.eval["recall"]  # by IoU first
    figures = {"mAP": precision, "AP50": precision[0], "recall": recall[0]}
    return {name: round(100 * float(values.mean()), 2) for name, values in figures.items()}


def _coco(images: Sequence[Objects], numbers: dict[str, int]) -> Any:
    rows = [
        {
            "image_id": image,
            "category_id": numbers[label],
            "bbox": box,
            "area": box[2] * box[3],
            "score": score,
            "iscrowd": int(crowd),
        }
        for image, objects in enumerate(images)
        for label, box, score, crowd in zip(
            objects.labels,
            np.hstack([objects.boxes[:, :2], geometry.sizes(objects.boxes)]).tolist(),
            objects.scores.tolist(),
            objects.crowd.tolist(),
            strict=True,
        )
        if label in numbers
    ]
    return COCO(
        {
            "images": [{"id": image} for image in range(len(images))],
            "categories": [{"id": number, "name": label} for label, number in numbers.items()],
            "annotations": [row | {"id": number} for number, row in enumerate(rows, start=1)],
        },
        print_function=_quiet,
    )


def _quiet(*_: object) -> None:
    pass
