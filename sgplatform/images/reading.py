"""The one image reader."""

import hashlib
import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from sgplatform.errors import InputError
from sgplatform.scene.graph import ID_LENGTH, ImageInfo

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")
"""Pillow knows more, and starts other programs for some."""


def stem(name: str) -> str:
    """An image's name without its extension, which datasets often drop or give wrongly."""
    start, dot, suffix = name.rpartition(".")
    return (start if start and dot + suffix.lower() in SUFFIXES else name).replace("\\", "/")


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a JPEG, PNG, WebP, TIFF, BMP or GIF image") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    # Given a name, Pillow maps uncompressed files into memory, and that garbles a turned TIFF.
    with _naming_failures(path), path.open("rb") as file, Image.open(file, formats=_FORMATS) as picture:
        yield picture


def file_digest(path: Path) -> str:
    with _naming_failures(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:ID_LENGTH]


def probe(path: Path, digest: str | None = None) -> ImageInfo:
    """Identify a file from its bytes and header."""
    with _opened(path) as picture:
        orientation = _orientation(picture)
        width, height = picture.size[::-1] if _lies_on_its_side(picture) else picture.size
    paths = (str(path.resolve()),)
    return ImageInfo(path.name, width, height, digest or file_digest(path), paths, orientation)


def file_of(image: ImageInfo) -> Path:
    """The first of an image's paths that still holds it."""
    existing = [path for path in map(Path, image.paths) if path.is_file()]
    for path in existing:
        if image.digest in (None, file_digest(path)):
            return path
    if existing:
        raise InputError(
            f"{existing[0]} has changed since {image.name} was stored; ingest or import it again"
        )
    raise InputError(f"{image.name} has no image file" + (f" at {image.uri} any more" if image.paths else ""))


def read_upright(path: Path, size: tuple[int, int] | None = None) -> Image.Image:
    """The upright picture in RGB. Given a width and height, a large JPEG is decoded at reduced size."""
    with _opened(path) as picture:
        if size:
            picture.draft(None, size[::-1] if _lies_on_its_side(picture) else size)
        ImageOps.exif_transpose(picture, in_place=True)
        upright = _as_rgb(picture)
        return upright.resize(size, Image.Resampling.BILINEAR, reducing_gap=3) if size else upright


def _orientation(picture: Image.Image) -> int:
    orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def _lies_on_its_side(picture: Image.Image) -> bool:
    # Pillow gives the size of a TIFF as already turned.
    return _orientation(picture) >= 5 and picture.format != "TIFF"


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow's conversion clips deep grey at 255. Sensors often fill only 10 to 14 of the 16 bits.
        grey = np.nan_to_num(np.asarray(picture, np.float32)).clip(min=0)
        white = max(2 ** np.ceil(np.log2(max(grey.max(), 1))), 1 if picture.mode == "F" else 256)
        picture = Image.fromarray((grey * (256 / white)).clip(max=255).astype(np.uint8))
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        try:
            screen = ImageCms.createProfile("sRGB")
            picture = (
                ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
            )
        except ImageCms.PyCMSError:
            pass  # editors leave RGB profiles on converted pictures
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
