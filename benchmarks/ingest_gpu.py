"""From JPEG file to SceneGraph on a GPU, beside a batched stock transformers DETR loop. Needs no database.

python benchmarks/ingest_gpu.py IMAGES [--count 2000] [--profile FILE] [--device cuda]

The photos are repeated up to the count, and decoded anew each time. Each rival is warmed up on all sizes.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import DetrForObjectDetection, DetrImageProcessor

from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline
from sgplatform.scene import SceneGraph, geometry

BATCH = 16
PROCESSOR = DetrImageProcessor()


def prepared(files: list[Path]) -> tuple[dict[str, torch.Tensor], list[tuple[int, int]]]:
    pictures = [Image.open(file).convert("RGB") for file in files]
    return dict(PROCESSOR(images=pictures, return_tensors="pt")), [each.size[::-1] for each in pictures]


@torch.inference_mode()
def stock(model: Any, files: Any, *, workers: int, half: bool) -> None:
    loader = DataLoader(files, BATCH, collate_fn=prepared, num_workers=workers, pin_memory=bool(workers))
    for inputs, sizes in loader:
        with torch.autocast(model.device.type, torch.float16, enabled=half):
            outputs = model(**{name: each.to(model.device) for name, each in inputs.items()})
        for found in PROCESSOR.post_process_object_detection(outputs, 0.7, sizes):
            found["boxes"].cpu()


def rate(work: Callable[[list[Path]], object], photos: list[Path], count: int) -> float:
    files = list(islice(cycle(photos), count))
    work(files[: 8 * len(photos)])
    start = time.perf_counter()
    work(files)
    return count / (time.perf_counter() - start)


def found_again(scene: SceneGraph, other: SceneGraph) -> int:
    """How many of a scene's objects the other has, with the same label and an IoU of 0.9 or more."""
    close = geometry.iou(scene.objects.boxes[:, None], other.objects.boxes[None]) >= 0.9
    return sum(
        any(near and label == theirs for near, theirs in zip(row, other.objects.labels, strict=True))
        for row, label in zip(close, scene.objects.labels, strict=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--profile")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    photos, count = find_images(options.images).require_files()[: options.count], options.count
    pipeline = Pipeline(options.profile, device=options.device)
    model = DetrForObjectDetection.from_pretrained(pipeline.profile.detector.model).to(pipeline.device)
    rivals: dict[str, tuple[Callable[[list[Path]], object], int]] = {
        "stock DETR alone, batches of 16": (
            partial(stock, model, workers=0, half=False),
            max(count // 10, 1),
        ),
        "the same, float16, 12 loaders": (partial(stock, model, workers=12, half=True), count),
        "sgplatform, file to SceneGraph": (lambda files: list(pipeline.scenes(files)), count),
    }
    print(f"{pipeline.device!s:<34}{'images':>8}{'images/s':>10}")
    for title, (work, its_count) in rivals.items():
        print(f"{title:<34}{its_count:>8}{rate(work, photos, its_count):>10.1f}", flush=True)

    on_gpu = {scene.id: scene for scene in pipeline.scenes(photos[:32])}
    on_cpu = list(Pipeline(options.profile, device="cpu").scenes(photos[:32]))
    again = sum(found_again(scene, on_gpu[scene.id]) for scene in on_cpu)
    print(f"{again} of the CPU's {sum(len(scene.objects) for scene in on_cpu)} objects are found at IoU 0.9")


if __name__ == "__main__":
    main()
