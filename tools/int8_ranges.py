"""Measures the ranges with which DETR's backbone runs in 8 bits, and writes them into models/.

python tools/int8_ranges.py DATA VRD_IMAGES AUG_IMAGES

It looks at the first 128 of VRD's `fit` photos and the first 24 of AUG's training images, and at no labels.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save

from sgplatform import read_scenes
from sgplatform.hub.checksums import write_checked
from sgplatform.hub.download import weights_digest
from sgplatform.models.detectors.detr import DetrDetector, ranges_file
from sgplatform.models.detectors.resnet_int8 import measure_ranges
from sgplatform.models.detectors.settings import DETR, DetectorSettings

data, vrd_images, aug_images = map(Path, sys.argv[1:])
fit = json.loads((data / "vrd" / "pixel_split.json").read_text())["fit"]
aug = read_scenes("vg-h5", data / "aug" / "AUG.h5", label_map="aug", images=aug_images)
vrd = read_scenes("vrd", data / "vrd" / "annotations_test.json", images=vrd_images)
images = [scene.image for scene in vrd if scene.image.name in fit][:128]
images += [scene.image for scene in aug if scene.split == "train"][:24]

detector = DetrDetector(DetectorSettings(DETR, 800, 1333, "half"), torch.device("cpu"))
pictures = (detector.network.normalised(torch.tensor(detector.read(each).pixels[None])) for each in images)
ranges = measure_ranges(detector.network.backbone, pictures)
write_checked(ranges_file(weights_digest(DETR)), save, ranges)
