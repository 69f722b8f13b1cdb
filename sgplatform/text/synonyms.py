"""The words that scene graph datasets use for COCO's classes."""

SAME = {"bicycle": "bike", "cell phone": "phone", "couch": "sofa", "fire hydrant": "hydrant"}
BROADER = {
    "backpack": "bag",
    "dining table": "table",
    "handbag": "bag",
    "potted plant": "plant",
    "sports ball": "ball",
    "teddy bear": "bear",
    "tv": "monitor",
}
_WORDS = SAME | BROADER


def canonical(label: str) -> str:
    """The everyday word for one of COCO's names. Any other label stays as it is."""
    return _WORDS.get(label, label)
