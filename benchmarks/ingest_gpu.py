"""From JPEG file to SceneGraph on a GPU, beside a batched stock transformers DETR loop. Needs no database.

python benchmarks/ingest_gpu.py IMAGES [--count 20000] [--out scenes.jsonl] [--workers N] [--device cuda]

The photos are repeated up to the count, and decoded anew each time. The steady rate is taken over the middle
half of a run, and the overall one includes starting the workers. `sgp import jsonl` loads the scenes that it
writes.
"""

import argparse
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader
from transformers import DetrForObjectDetection, DetrImageProcessor

from sgplatform.backbones.detr import DETR
from sgplatform.formats import write_scenes
from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline
from sgplatform.scene import SceneGraph, geometry

BATCH = 16
PROCESSOR = DetrImageProcessor()


def prepared(files: list[Path]) -> tuple[dict[str, torch.Tensor], list[tuple[int, int]]]:
    pictures = [Image.open(file).convert("RGB") for file in files]
    return dict(PROCESSOR(images=pictures, return_tensors="pt")), [each.size[::-1] for each in pictures]


def stock(model: Any, files: Any, *, loaders: int, half: bool) -> Iterator[object]:
    loader = DataLoader(files, BATCH, collate_fn=prepared, num_workers=loaders, pin_memory=bool(loaders))
    for inputs, sizes in loader:
        with torch.inference_mode(), torch.autocast(model.device.type, torch.float16, enabled=half):
            outputs = model(**{name: each.to(model.device) for name, each in inputs.items()})
        yield from (
            each["boxes"].cpu() for each in PROCESSOR.post_process_object_detection(outputs, 0.7, sizes)
        )


def rates(work: Callable[[list[Path]], Iterator[object]], files: list[Path]) -> tuple[float, float]:
    """Images a second, steady and overall. Results come in batches, so the steady part is whole ones."""
    start = time.perf_counter()
    times = [time.perf_counter() for _ in work(files)]
    quarter = len(times) // (4 * BATCH) * BATCH
    steady = 2 * quarter / (times[3 * quarter] - times[quarter]) if quarter else math.nan
    return steady, len(times) / (times[-1] - start)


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
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--out", default="scenes.jsonl")
    parser.add_argument("--workers", type=int, help="by default, as `sgp ingest` chooses")
    parser.add_argument("--profile")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    photos = [Path(str(file)) for file in find_images(options.images).require_files()[: options.count]]
    pipeline = Pipeline(options.profile, device=options.device)
    workers = options.workers or pipeline.workers_for(options.count)
    on_gpu: dict[str, SceneGraph] = {}

    def ours(files: list[Path], workers: int, pipeline: Pipeline = pipeline) -> Iterator[object]:
        for scene in pipeline.scenes(files, workers=workers):
            yield on_gpu.setdefault(scene.id, scene)

    model = DetrForObjectDetection.from_pretrained(DETR).to(pipeline.device)
    rivals: dict[str, tuple[Callable[[list[Path]], Iterator[object]], int]] = {
        f"sgplatform, {workers} workers": (partial(ours, workers=workers), 1),
        "sgplatform, in one process": (partial(ours, workers=1), 5),
        "stock DETR alone, batches of 16": (partial(stock, model, loaders=0, half=False), 40),
    }
    if pipeline.device.type == "cuda":
        profile = replace(pipeline.profile, detector=replace(pipeline.profile.detector, cuda_graphs=True))
        replayed = partial(ours, pipeline=Pipeline(profile, device=options.device))
        rivals["the same, float16, 12 loaders"] = (partial(stock, model, loaders=12, half=True), 10)
        rivals["sgplatform, CUDA graphs, one process"] = (partial(replayed, workers=1), 5)
        rivals[f"the same, {workers} workers"] = (partial(replayed, workers=workers), 1)
        profile = replace(pipeline.profile, vectors=replace(pipeline.profile.vectors, enabled=False))
        plain = partial(ours, pipeline=Pipeline(profile, device=options.device), workers=workers)
        rivals[f"without vectors, {workers} workers"] = (plain, 1)
    print(f"{pipeline.device!s:<38}{'images':>8}{'steady/s':>10}{'overall/s':>10}")
    for title, (work, share) in rivals.items():
        files = list(islice(cycle(photos), math.ceil(options.count / share)))
        steady, overall = rates(work, files)
        print(f"{title:<38}{len(files):>8}{steady:>10.1f}{overall:>10.1f}", flush=True)
    write_scenes("jsonl", on_gpu.values(), options.out)
    print(f"{len(on_gpu)} scenes are in {options.out}")

    on_cpu = list(Pipeline(options.profile, device="cpu").scenes(photos[:32]))
    again = sum(found_again(scene, on_gpu[scene.id]) for scene in on_cpu)
    print(f"{again} of the CPU's {sum(len(scene.objects) for scene in on_cpu)} objects are found at IoU 0.9")


if __name__ == "__main__":
    main()
