"""Four sample photos, for the demo and for int8 calibration."""

from importlib.resources import files
from pathlib import Path

_NAMES = ("coffee.png", "astronaut.png", "chelsea.png", "camera.png")


def sample_photos() -> list[Path]:
    """scikit-image ships these. All are CC0 or in the public domain."""
    return [Path(str(files("skimage") / "data" / name)) for name in _NAMES]
