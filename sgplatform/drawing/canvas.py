"""A scene's picture with outlines, tags and arrows on top. Coordinates are pixels of the finished drawing."""

import colorsys
import importlib.util
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sgplatform.errors import InputError
from sgplatform.images.decoding import ImageSettings, file_of, read_upright
from sgplatform.scene import ImageInfo
from sgplatform.scene.geometry import Floats

Colour = tuple[int, int, int]
INK: Colour = (20, 20, 24)
PAPER: Colour = (255, 255, 255)
BLANK: Colour = (105, 108, 115)
OVERSAMPLING = 2
"""Pillow does not smooth lines, so they are drawn larger and scaled down."""


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, which matplotlib ships, covers far more scripts than Pillow's own font."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return ImageFont.truetype(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)


def colour_of(label: str) -> Colour:
    """A light colour that a label keeps from one drawing to the next."""
    red, green, blue = colorsys.hsv_to_rgb(zlib.crc32(label.encode()) % 360 / 360, 0.6, 1.0)
    return round(red * 255), round(green * 255), round(blue * 255)


def fitted_size(image: ImageInfo, long_side: int) -> tuple[int, int]:
    scale = long_side / max(image.width, image.height)
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def picture_of(image: ImageInfo, long_side: int | None = None) -> Image.Image | None:
    """The pixels, scaled down to `long_side`, if a file that was seen still holds them."""
    size = fitted_size(image, long_side) if long_side and long_side < max(image.width, image.height) else None
    # What a profile's higher limit let in can be drawn too.
    limit = max(ImageSettings.max_megapixels, image.width * image.height / 1e6 + 1)
    try:
        return read_upright(file_of(image), size, ImageSettings(limit))
    except InputError:
        return None


def save_picture(picture: Image.Image, path: Path) -> None:
    try:
        picture.save(path, quality=92)
    except ValueError as error:
        raise InputError(f"{path}: name the file .png, .jpg or .webp") from error


class Canvas:
    def __init__(self, image: ImageInfo, picture: Image.Image | None, long_side: int, text_size: int) -> None:
        self.scale = long_side / max(image.width, image.height)
        self.size = fitted_size(image, long_side)
        self.text_size = text_size
        self._base = (
            picture.convert("RGB").resize(self.size, Image.Resampling.BICUBIC, reducing_gap=2)
            if picture
            else Image.new("RGB", self.size, BLANK)
        )
        self._marks = Image.new("RGBA", (self.size[0] * OVERSAMPLING, self.size[1] * OVERSAMPLING))
        self._draw = ImageDraw.Draw(self._marks)
        self._font = font(text_size * OVERSAMPLING)

    def tag_size(self, text: str) -> Floats:
        return np.array(
            [self._font.getlength(text) / OVERSAMPLING + self.text_size * 0.7, self.text_size * 1.45]
        )

    def outline(self, box: Floats, colour: Colour, width: float) -> None:
        corners = box * OVERSAMPLING
        thickness = round(width * OVERSAMPLING)
        self._draw.rectangle((corners + np.array([-1, -1, 1, 1])).tolist(), outline=INK, width=thickness + 2)
        self._draw.rectangle(corners.tolist(), outline=colour, width=thickness)

    def corners(self, box: Floats, colour: Colour, arm: float) -> None:
        """Marks a large box without the long lines that would cross the small ones."""
        left, top, right, bottom = (box.clip(2, np.tile(self.size, 2) - 2) * OVERSAMPLING).tolist()
        across, down = np.minimum(arm, (box[2:] - box[:2]) / 2) * OVERSAMPLING
        for x, along in ((left, across), (right, -across)):
            for y, up in ((top, down), (bottom, -down)):
                for fill, width in ((INK, 6), (colour, 4)):
                    self._draw.line([(x + along, y), (x, y), (x, y + up)], fill, width, "curve")

    def tag(self, place: Floats, text: str, fill: Colour, ink: Colour) -> None:
        corners = place * OVERSAMPLING
        self._draw.rounded_rectangle(corners.tolist(), self.text_size * 0.6, fill, outline=INK, width=2)
        middle = (corners[:2] + corners[2:]) / 2
        self._draw.text(tuple(middle), text, fill=ink, font=self._font, anchor="mm")

    def arrow(self, points: Floats, colour: Colour) -> None:
        """Along a line of points, with its head at the last."""
        points = points * OVERSAMPLING
        along = points[-1] - points[-2]
        along *= self.text_size * OVERSAMPLING / max(float(np.hypot(*along)), 1e-6)
        across = 0.42 * np.array([-along[1], along[0]])
        head = [
            tuple(point) for point in (points[-1], points[-1] - along + across, points[-1] - along - across)
        ]
        for fill, width in ((INK, 9), (colour, 5)):
            self._draw.line(points.ravel().tolist(), fill=fill, width=width, joint="curve")
        self._draw.polygon(head, fill=colour, outline=INK, width=2)

    def finished(self) -> Image.Image:
        marks = self._marks.reduce(OVERSAMPLING)
        return Image.composite(marks.convert("RGB"), self._base, marks.getchannel("A"))
