"""The whole aerial ingest, file to commit, beside SAHI's detection alone. Needs `pip install sahi`.

python benchmarks/aerial.py IMAGES [--count 4] [--profile aerial]

Each block has one set of weights, and every rival's network sees the same tiles and whole picture at the same
sizes. SAHI has no working scale, so it runs twice: from the file, with slices that cover our tiles and are
scaled down for the network; and from our reduced decoding, whose time counts. Rivals take turns, with models
loaded.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from sahi.models.base import DetectionModel
from sahi.models.huggingface import HuggingfaceDetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction
from transformers import AutoImageProcessor, DetrForObjectDetection

from sgplatform.backbones.detr import DETR
from sgplatform.images.decoding import probe, read_upright
from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline, Profile, ingest_images, load_profile
from sgplatform.ingest.pipeline import detector_of
from sgplatform.models.detectors.base import Detector, Picture
from sgplatform.scene import ImageInfo, geometry
from sgplatform.store import Store, open_store

Size = tuple[int, int]


class StockDetr(HuggingfaceDetectionModel):
    """SAHI's own adapter on transformers, in float32. Only the processor's size is set for each view."""

    size_for: Callable[[Size], Size]

    def perform_inference(self, image: Any) -> None:
        width, height = self.size_for((image[0] if isinstance(image, list) else image).shape[1::-1])
        self.processor.size = type(self.processor.size)(height=height, width=width)
        super().perform_inference(image)


class OurNetwork(DetectionModel):
    """Our detector, with all of its optimisations, under SAHI's slicing and merging."""

    size_for: Callable[[Size], Size]

    def set_model(self, model: Detector) -> None:
        self.model = model

    def perform_inference(self, image: Any) -> None:
        size = image.shape[1::-1]
        if self.size_for(size) != size:
            image = np.asarray(Image.fromarray(image).resize(self.size_for(size), Image.Resampling.BILINEAR))
        self._original_predictions = self.model.detect([Picture(ImageInfo("view", *size), image)])[0].objects

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any, full_shape_list: Any
    ) -> None:
        found, labels = self._original_predictions, self.model.labels
        place = {"shift_amount": np.ravel(shift_amount_list).tolist()}
        place["full_shape"] = np.ravel(full_shape_list).tolist()
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(box, labels.index(label), label, score=score, **place)
                for box, label, score in zip(found.boxes.tolist(), found.labels, found.scores, strict=True)
            ]
        ]


def with_sahi(model: Any, profile: Profile, file: Path, *, reduced: bool) -> int:
    image = probe(file, "unhashed")
    working = profile.tiling.working_size(image.width, image.height)
    tiles = profile.tiling.tiles(*working)
    tile, full = geometry.sizes(tiles[0]).astype(int), working if reduced else (image.width, image.height)
    model.size_for = lambda size: (
        profile.tiling.whole_size(*working) if size == full else tuple(tile.tolist())
    )
    width, height = np.ceil(tile * full / working).astype(int).tolist()
    shares = [
        1 - (np.diff(np.unique(tiles[:, axis])).max(initial=0) or tile[axis]) / tile[axis] for axis in (0, 1)
    ]
    slices: list[int] = []
    result = get_sliced_prediction(
        np.array(read_upright(file, working)) if reduced else str(file),
        model,
        height,
        width,
        shares[1],
        shares[0],
        verbose=0,
        progress_callback=lambda _, count: slices.append(count),
    )
    assert slices[0] == len(tiles), "SAHI cut other tiles"
    return len(result.object_prediction_list)


def with_ours(store: Store, pipeline: Pipeline, files: list[Path]) -> int:
    report = ingest_images(store, files, profile=pipeline)
    assert report.ingested == len(files), report
    return report.objects


def compare(store: Store, profile: Profile, detector: str | None, files: list[Path]) -> None:
    pipeline = Pipeline(profile, detector=detector, device="cpu")
    untiled = replace(profile, tiling=replace(profile.tiling, enabled=False))
    least = {"confidence_threshold": pipeline.detector.settings.min_score, "device": "cpu"}
    if detector == DETR:
        network, processor = (
            DetrForObjectDetection.from_pretrained(DETR),
            AutoImageProcessor.from_pretrained(DETR),
        )
        name, model = "stock transformers", StockDetr(model=network, processor=processor, **least)
    else:
        name, model = "our network", OurNetwork(model=detector_of(untiled, "cpu"), **least)
    rivals: dict[str, Callable[[list[Path]], int]] = {
        "sgp ingest": partial(with_ours, store, pipeline),
        f"SAHI on {name}, from the file": lambda some: sum(
            with_sahi(model, profile, file, reduced=False) for file in some
        ),
        f"SAHI on {name}, our decoding": lambda some: sum(
            with_sahi(model, profile, file, reduced=True) for file in some
        ),
    }
    seconds, objects, count = dict.fromkeys(rivals, 0.0), dict.fromkeys(rivals, 0), len(files) - 1
    for turn, some in enumerate(filter(None, (files[:1], files[1::2], files[2::2]))):
        for title, rival in rivals.items():
            start, found = time.perf_counter(), rival(some)
            if turn:
                seconds[title] += time.perf_counter() - start
                objects[title] += found
    print(f"\n{pipeline.detector.version:<46}{'s/image':>9}{'objects':>9}{'ours is':>9}")
    for title, spent in seconds.items():
        ratio = spent / seconds["sgp ingest"]
        print(f"{title:<46}{spent / count:>9.2f}{objects[title] / count:>9.0f}{ratio:>8.1f}×", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--count", type=int, default=4, help="too few images are repeated")
    parser.add_argument("--profile", default="aerial")
    options = parser.parse_args()
    originals, profile = find_images(options.images).require_files(), load_profile(options.profile)
    print(f"{options.count} images, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        files = [Path(scratch, f"{number}.jpg") for number in range(options.count + 1)]
        for number, file in enumerate(files):  # a byte more, or ingest would skip it as a copy
            with originals[number % len(originals)].open("rb") as original:
                file.write_bytes(original.read() + bytes(number))
        for detector in (DETR, None):
            with open_store(Path(scratch, "stock" if detector else "own")) as store:
                compare(store, profile, detector, files)


if __name__ == "__main__":
    main()
