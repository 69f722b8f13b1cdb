"""Decodes image files, upright and in RGB."""

import hashlib
import io
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageCms,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    UnidentifiedImageError,
    WebPImagePlugin,
)

from sgplatform.errors import InputError
from sgplatform.images.exif import orientation_of, place_and_time
from sgplatform.images.paths import ImagePath, image_path
from sgplatform.scene.graph import ID_LENGTH, ImageInfo

_FORMATS = (
    JpegImagePlugin.JpegImageFile,
    PngImagePlugin.PngImageFile,
    GifImagePlugin.GifImageFile,
    BmpImagePlugin.BmpImageFile,
    WebPImagePlugin.WebPImageFile,
    TiffImagePlugin.TiffImageFile,
)
"""Pillow knows more, and starts other programs for some."""
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_HUGE, _ONE_HUGE_AT_A_TIME = 64e6, threading.Lock()
_PILLOWS_LIMIT_LOCK = threading.Lock()
_DRAFT_SLACK = 0.98
"""A quarter of 6,000 pixels will do for 1,504."""


@dataclass(frozen=True)
class ImageSettings:
    """The `[images]` table of a profile."""

    max_megapixels: float = 256.0
    place_and_time: bool = False
    """Keep the GPS position and the capture time from EXIF."""


_DEFAULTS = ImageSettings()


@contextmanager
def _naming_failures(path: ImagePath) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not a JPEG, PNG, WebP, TIFF, BMP or GIF image") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or str(error).removeprefix(f"{path}: ")
        raise InputError(f"{path}: {cause}") from error


@contextmanager
def _file(path: ImagePath) -> Iterator[Any]:
    # Given a name, Pillow maps uncompressed files into memory, and that garbles a turned TIFF.
    with _naming_failures(path), path.open("rb") as file:
        yield file


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Pillow checks its limit on pixels as it reads a header, and has just one for the whole program."""
    with _PILLOWS_LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _identified(file: IO[bytes]) -> Image.Image:
    """As `Image.open`, for our formats alone. The caller checks the size."""
    prefix = file.read(16)
    for kind in _FORMATS:
        opener, accepts = Image.OPEN[str(kind.format)]
        if accepts and accepts(prefix) is True:
            file.seek(0)
            with suppress(SyntaxError, IndexError, TypeError, struct.error), _without_pillows_limit():
                return opener(file, "")
    raise UnidentifiedImageError


@contextmanager
def _opened(path: ImagePath, settings: ImageSettings) -> Iterator[Image.Image]:
    with _file(path) as file, _identified(file) as picture:
        width, height = picture.size
        if width * height > settings.max_megapixels * 1e6:
            raise InputError(
                f"{width}×{height} is {width * height / 1e6:.0f} megapixels, over the limit of "
                f"{settings.max_megapixels:g}; raise max_megapixels under [images] in a profile"
            )
        with _ONE_HUGE_AT_A_TIME if width * height > _HUGE else nullcontext():
            if picture.format == "PNG" and "exif" not in picture.info:
                picture.load()  # its EXIF may follow the pixels, whose faults must not pass for odd EXIF
            yield picture


def file_digest(path: ImagePath) -> str:
    """Cached for as long as the file is unmodified."""
    if isinstance(path, Path):
        with _naming_failures(path):
            stat = path.stat()
        # Some file systems would give a second edit within 2 seconds the times of the first.
        if time.time() - max(stat.st_ctime, stat.st_mtime) > 2:
            state = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
            return _remembered_digest(path, state)
    return _digest(path)


def _digest(path: ImagePath) -> str:
    with _file(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:ID_LENGTH]


@lru_cache(8192)
def _remembered_digest(path: Path, state: tuple[int, ...]) -> str:
    return _digest(path)


def probe(path: ImagePath, digest: str | None = None, settings: ImageSettings = _DEFAULTS) -> ImageInfo:
    """Identify a file from its bytes and header."""
    with _opened(path, settings) as picture:
        return _described(path, picture, digest or file_digest(path), settings)


def read_image(
    path: ImagePath, size_for: Callable[[int, int], tuple[int, int]], settings: ImageSettings = _DEFAULTS
) -> tuple[ImageInfo, Image.Image]:
    """`probe` and a rough `read_upright` in one. `size_for` is given the upright width and height."""
    with _opened(path, settings) as picture:
        image = _described(path, picture, file_digest(path), settings)
        return image, _upright(picture, size_for(image.width, image.height), roughly=True)


def _described(path: ImagePath, picture: Image.Image, digest: str, settings: ImageSettings) -> ImageInfo:
    width, height = picture.size[::-1] if _turn_of(picture) >= 5 else picture.size
    extra = place_and_time(picture) if settings.place_and_time else {}
    paths = (str(path.resolve()),)
    return ImageInfo(path.name, width, height, digest, paths, orientation_of(picture), **extra)


def file_of(image: ImageInfo) -> ImagePath:
    """The first of an image's paths that still holds it."""
    existing = [path for path in map(image_path, image.paths) if path.is_file()]
    for path in existing:
        if image.digest in (None, file_digest(path)):
            return path
    if existing:
        raise InputError(
            f"{existing[0]} has changed since {image.name} was stored; ingest or import it again"
        )
    raise InputError(f"{image.name} has no image file" + (f" at {image.uri} any more" if image.paths else ""))


def read_upright(
    path: ImagePath,
    size: tuple[int, int] | None = None,
    settings: ImageSettings = _DEFAULTS,
    *,
    roughly: bool = False,
) -> Image.Image:
    """The upright picture in RGB. Given a width and height, a large JPEG is decoded at reduced size.

    `roughly` leaves a picture of up to twice that size to a caller that can scale it faster.
    """
    with _opened(path, settings) as picture:
        return _upright(picture, size, roughly=roughly)


def _upright(picture: Image.Image, size: tuple[int, int] | None, *, roughly: bool) -> Image.Image:
    turn = _turn_of(picture)
    if size:
        width, height = (max(int(side * _DRAFT_SLACK), 1) for side in size)
        picture.draft(None, (height, width) if turn >= 5 else (width, height))
    if isinstance(picture, TiffImagePlugin.TiffImageFile):
        # It would check Pillow's limit before it made this room for its pixels.
        stored = (picture.tag_v2[TiffImagePlugin.IMAGEWIDTH], picture.tag_v2[TiffImagePlugin.IMAGELENGTH])
        picture.im = Image.new(picture.mode, stored, None).im
    picture.load()
    upright = _as_rgb(picture)
    if turn in _UPRIGHT:
        upright = upright.transpose(_UPRIGHT[turn])
    near = size and roughly and upright.width <= 2 * size[0] and upright.height <= 2 * size[1]
    if size and size != upright.size and not near:
        return upright.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)
    return upright


def _turn_of(picture: Image.Image) -> int:
    """The orientation that is left to apply. Pillow turns a TIFF itself, and gives its size as turned."""
    return 1 if picture.format == "TIFF" else orientation_of(picture)


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        # Pillow's conversion clips deep grey at 255. Sensors often fill only 10 to 14 of the 16 bits.
        grey = np.nan_to_num(np.array(picture, np.float32), copy=False)
        white = max(2 ** np.ceil(np.log2(max(grey.max(), 1))), 1 if picture.mode == "F" else 256)
        grey *= 256 / white
        picture = Image.fromarray(grey.clip(0, 255, out=grey).astype(np.uint8))
    elif picture.mode == "CMYK" and (profile := picture.info.get("icc_profile")):
        try:
            screen = ImageCms.createProfile("sRGB")
            picture = (
                ImageCms.profileToProfile(picture, io.BytesIO(profile), screen, outputMode="RGB") or picture
            )
        except ImageCms.PyCMSError:
            pass  # editors leave RGB profiles on converted pictures
    elif picture.has_transparency_data:
        layer = picture if picture.mode == "RGBA" else picture.convert("RGBA")
        picture = Image.new("RGB", layer.size, "white")
        picture.paste(layer, mask=layer)
    return picture if picture.mode == "RGB" else picture.convert("RGB")
