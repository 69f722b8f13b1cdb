"""Many scenes on one page, with chosen objects outlined."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from sgplatform.drawing.canvas import INK, PAPER, Canvas, colour_of, font, picture_of
from sgplatform.drawing.placing import LabelPlacer
from sgplatform.errors import InputError
from sgplatform.scene import ImageInfo, Objects

MOST_TILES = 400
_SIDE, _GAP, _TEXT = 380, 10, 13


class Tile(NamedTuple):
    image: ImageInfo
    outlined: Objects
    caption: str


def contact_sheet(tiles: Sequence[Tile]) -> Image.Image:
    if len(tiles) > MOST_TILES:
        raise InputError(f"a contact sheet holds at most {MOST_TILES} images, not {len(tiles)}")
    pictures = [_thumbnail(tile) for tile in tiles]
    columns = max(math.ceil(math.sqrt(len(tiles))), 1)
    rows = [range(first, min(first + columns, len(tiles))) for first in range(0, len(tiles), columns)]
    heights = [max(pictures[index].height for index in row) + 2 * _TEXT + _GAP for row in rows]
    sheet = Image.new("RGB", (columns * (_SIDE + _GAP) + _GAP, sum(heights) + _GAP), PAPER)
    draw, top = ImageDraw.Draw(sheet), _GAP
    for row, height in zip(rows, heights, strict=True):
        for column, index in enumerate(row):
            left = _GAP + column * (_SIDE + _GAP)
            sheet.paste(pictures[index], (left, top))
            draw.text(
                (left, top + pictures[index].height + 4), _fitted(tiles[index].caption), INK, font(_TEXT)
            )
        top += height
    return sheet


def _thumbnail(tile: Tile) -> Image.Image:
    canvas = Canvas(tile.image, picture_of(tile.image, _SIDE), _SIDE, _TEXT)
    boxes = tile.outlined.boxes * canvas.scale
    for box, label in zip(boxes, tile.outlined.labels, strict=True):
        canvas.outline(box, colour_of(label), 2.5)
    placer = LabelPlacer(canvas.size, boxes)
    for box, label in zip(boxes, tile.outlined.labels, strict=True):
        if (place := placer.object_tag(box, canvas.tag_size(label), np.empty((0, 4)), room=1)) is not None:
            canvas.tag(place, label, colour_of(label), INK)
    return canvas.finished()


def _fitted(caption: str) -> str:
    caption = " ".join(caption.split())[:200]
    while font(_TEXT).getlength(caption) > _SIDE:
        caption = f"{caption[:-2]}…"
    return caption
