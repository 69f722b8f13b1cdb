"""The one image reader."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from sgplatform.errors import InputError
from sgplatform.scene.graph import ID_LENGTH, ImageInfo

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image in a known format") from error
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def file_digest(path: Path) -> str:
    with _naming_failures(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:ID_LENGTH]


def probe(path: Path, digest: str | None = None) -> ImageInfo:
    """Identify a file from its bytes and header, without decoding it."""
    with _naming_failures(path), Image.open(path) as picture:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
        orientation = orientation if orientation in range(1, 9) else 1
        width, height = picture.size[::-1] if orientation >= 5 else picture.size
    paths = (str(path.resolve()),)
    return ImageInfo(path.name, width, height, digest or file_digest(path), paths, orientation)


def read_upright(path: Path) -> Image.Image:
    """The upright picture in RGB."""
    with _naming_failures(path), Image.open(path) as picture:
        return ImageOps.exif_transpose(picture).convert("RGB")
