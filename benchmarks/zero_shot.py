"""OWL-ViT from file to boxes, here and through transformers' own processor and model, turn about.

python benchmarks/zero_shot.py IMAGE_FOLDER [--images N]

The classes are those of the bundled relation model. Agreement is the share of transformers' boxes that we
find too, with the same label and an IoU of 0.7.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForZeroShotObjectDetection, AutoProcessor

from sgplatform.hub.download import load_pretrained
from sgplatform.images.decoding import probe, read_upright
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.modelzoo.folder import read_card
from sgplatform.modelzoo.lookup import find_model
from sgplatform.scene import Objects, geometry

MODEL = "google/owlvit-base-patch32"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=10)
    options = parser.parse_args()
    files = sorted(options.folder.glob("*.jpg"))[: options.images]
    every = read_card(find_model(None).folder).vocabulary["labels"]
    model = None
    print(f"{'classes':>8}{'transformers, ms':>18}{'ours, ms':>10}{'speed-up':>10}{'agreement, %':>14}")
    for classes in (["building", "car", "person", "shirt", "tree"], every):
        detector = load_detector(DetectorSettings(MODEL, classes=classes), "cpu")
        model = model or load_pretrained(AutoModelForZeroShotObjectDetection, MODEL)
        processor, texts = (
            load_pretrained(AutoProcessor, MODEL),
            [[f"a photo of a {each}" for each in classes]],
        )
        seconds, agreed = [], []
        for file in [files[0], *files]:  # the first round warms both up
            start = time.perf_counter()
            picture = read_upright(file)
            outputs = model(**processor(images=picture, text=texts, return_tensors="pt"))
            (answer,) = processor.post_process_grounded_object_detection(
                outputs, detector.settings.min_score, [picture.size[::-1]]
            )
            middle = time.perf_counter()
            ours = detector.detect([detector.read(probe(file))])[0].objects
            seconds.append((middle - start, time.perf_counter() - middle))
            theirs = Objects(answer["boxes"], [classes[row] for row in answer["labels"]])
            same = np.array(theirs.labels, str)[:, None] == np.array(ours.labels, str)
            agreed.append((same & (geometry.iou(theirs.boxes[:, None], ours.boxes) >= 0.7)).any(axis=1))
        stock, mine = 1000 * np.median(seconds[1:], axis=0)
        share = 100 * np.concatenate(agreed[1:]).mean()
        print(f"{len(classes):>8}{stock:>18.0f}{mine:>10.0f}{stock / mine:>10.1f}{share:>14.1f}")


if __name__ == "__main__":
    main()
