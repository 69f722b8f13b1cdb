"""The names of the formats. `sgp --help` reads them, so nothing heavy is imported here."""

from sgplatform.errors import InputError

IMPORT_FORMATS = ("vrd", "vg", "vg-h5", "gqa", "openimages", "coco", "jsonl")
EXPORT_FORMATS = ("jsonl", "vg", "vg-h5", "coco", "parquet", "graphml", "pyg")
NUMBERED_FORMATS = ("vg-h5", "coco", "pyg")
"""These write numbers for names."""
FOREIGN_FORMATS = ("vg", "vg-h5", "coco")
"""These hold one dataset, and other tools find its images by their names."""
LAYERS = ("all", "best", "human", "predicted", "merged")


def module_of(format: str, known: tuple[str, ...]) -> str:
    """Each format is the module of its name, with a function `read` or `write`."""
    if format not in known:
        raise InputError(f"unknown format {format!r}: choose from {', '.join(known)}")
    return f"sgplatform.formats.{format.replace('-', '_')}"
