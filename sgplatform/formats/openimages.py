"""Open Images visual relationships: a CSV row for each relation, with boxes as fractions of the image."""

from collections.abc import Iterator

from sgplatform.errors import InputError
from sgplatform.formats import files, records
from sgplatform.formats.read_context import ReadContext
from sgplatform.formats.record_builder import RecordBuilder

NOMINAL_SIDE = 1000
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_COLUMNS = ("imageid", *(f"{column}{end}" for end in "12" for column in ("labelname", *_SIDES)))
_CODE_PREFIXES = ("/m/", "/g/", "/oi/")


def read(reading: ReadContext) -> Iterator[RecordBuilder]:
    rows = files.csv_records(reading.path, _COLUMNS)
    names = _names(reading)
    with files.Groups() as groups:
        for line, row in rows:
            with reading.record(reading.place(f"line {line}")):
                predicate = row["relationlabel" if "relationlabel" in row else "relationshiplabel"].lower()
                subject = (row["labelname1"], *_box(row, "1"))
                target = (row["labelname2"], *(() if predicate == "is" else _box(row, "2")))
                groups.add(row["imageid"], (line, subject, predicate, target))
        # Its boxes were drawn on copies without EXIF, and so fit the raw pixels of a rotated original.
        size = {"width": NOMINAL_SIDE, "height": NOMINAL_SIDE, "nominal_size": True, "raw_boxes": True}
        for image_id in groups.remaining():
            with reading.record(place := reading.place(f"image {image_id}")):
                draft = RecordBuilder(reading, place, records.name_from_id(image_id), size)
                for line, subject, predicate, target in groups.pop(image_id):
                    draft.place = reading.place(f"line {line}")
                    for end in [subject] if predicate == "is" else [subject, target]:
                        if end not in draft:  # class and box identify an object
                            box = [side * NOMINAL_SIDE for side in end[1:]]
                            draft.add_object(end, _name(draft, names, end[0]), box)
                    if predicate == "is":
                        draft.add_attribute(subject, _name(draft, names, target[0]))
                    else:
                        draft.add_relation(subject, predicate.replace("_", " "), target)
                draft.place = place
                yield draft


def _box(row: dict[str, str], end: str) -> list[float]:
    # A fraction has no thousands, so a comma in one is a decimal mark.
    box = [float(row[side + end].replace(",", ".")) for side in _SIDES]
    if not all(-0.5 <= side <= 1.5 for side in box):
        raise InputError(f"the box {box} is not in fractions of the image")
    return box


def _name(draft: RecordBuilder, names: dict[str, str], code: str) -> str:
    if code.lower() not in names and code.lower().startswith(_CODE_PREFIXES):
        draft.note("noted", "class code that no description file names, kept as the name", code)
    return names.get(code.lower(), code)


def _names(reading: ReadContext) -> dict[str, str]:
    names: dict[str, str] = {}
    for path in files.beside(reading.path, "*description*.csv", "*classes*.csv"):
        for _, cells in files.csv_rows(path):
            codes = [cell for cell in cells if cell.lower().startswith(_CODE_PREFIXES)]
            words = [cell for cell in cells if cell and cell not in codes]
            if len(codes) == 1 and words:
                reading.uses(path)
                names.setdefault(codes[0].lower(), words[0].removeprefix("(made of)"))
    if not names:
        raise InputError(f"{reading.path}: needs its class-descriptions CSV file in the same folder")
    return names
