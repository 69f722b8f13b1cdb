"""In a crowd, colours name the objects, and a legend beneath the picture names the colours."""

import colorsys
from collections import Counter
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw

from sgplatform.drawing.canvas import INK, PAPER, Colour, font

_GOLDEN = 0.618034
_MOST_LABELS = 80


def distinct_colours(labels: Sequence[str]) -> dict[str, Colour]:
    """The commonest labels get the hues that lie furthest apart, and then come paler ones."""
    colours = {}
    for rank, (label, _) in enumerate(Counter(labels).most_common()):
        red, green, blue = colorsys.hsv_to_rgb(
            (0.15 + rank * _GOLDEN) % 1, max(0.7 - rank // 8 * 0.2, 0.25), 1
        )
        colours[label] = round(red * 255), round(green * 255), round(blue * 255)
    return colours


def with_legend(
    drawing: Image.Image, labels: Sequence[str], colours: Mapping[str, Colour], text_size: int
) -> Image.Image:
    """Each label with its colour and its count."""
    letters, line = font(text_size), round(1.7 * text_size)
    entries: list[tuple[int, int, str, Colour]] = []
    left, top = text_size, drawing.height + text_size // 2
    for label, count in Counter(labels).most_common(_MOST_LABELS):
        text = " ".join(f"{label[:40]} {count}".split())
        width = round(letters.getlength(text)) + 3 * text_size
        if entries and left + width > drawing.width:
            left, top = text_size, top + line
        entries.append((left, top, text, colours[label]))
        left += width
    sheet = Image.new("RGB", (drawing.width, top + line), INK)
    sheet.paste(drawing)
    draw = ImageDraw.Draw(sheet)
    for left, top, text, colour in entries:
        draw.rectangle((left, top, left + text_size, top + text_size), colour)
        draw.text((left + 1.4 * text_size, top + text_size / 2), text, PAPER, letters, anchor="lm")
    return sheet
