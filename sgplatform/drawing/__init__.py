"""Scenes as pictures."""

from sgplatform.drawing.canvas import save_picture
from sgplatform.drawing.scene import draw_scene
from sgplatform.drawing.sheet import Tile, contact_sheet

__all__ = ["Tile", "contact_sheet", "draw_scene", "save_picture"]
