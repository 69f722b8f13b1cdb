"""A detector that costs nothing, so that the faults strike the rest of an ingest."""

import os
import time
from pathlib import Path

LABELS = ("person", "horse", "hat", "street", "car")


def from_corner(image):
    if folder := os.environ.get("DETECTOR_NOTES"):
        Path(folder, str(os.getpid())).touch()
    time.sleep(float(os.environ.get("DETECTOR_PAUSE", 0)))
    colour = image.getpixel((0, 0))
    boxes = [[4 + 6 * row, value % 9, 30 + 8 * row, 24 + value % 20] for row, value in enumerate(colour)]
    return boxes, [LABELS[value % len(LABELS)] for value in colour], [0.5 + value / 600 for value in colour]
