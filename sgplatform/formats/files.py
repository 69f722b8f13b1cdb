"""Streams JSON and CSV files, and finds the files that belong to one."""

import codecs
import csv
import marshal
import os
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator
from pathlib import Path
from typing import Any, Self

import ijson

from sgplatform.errors import InputError
from sgplatform.file_io import ENCODING, naming_failures
from sgplatform.formats.nesting import DepthLimitedJson


def json_opening(path: Path) -> str:
    """`[` for a list and `{` for an object."""
    with naming_failures(path), path.open(encoding=ENCODING) as file:
        return file.read(4096).lstrip()[:1]


def json_items(path: Path, key: str | None = None) -> Iterator[Any]:
    """The items of the list that the file is, or that it holds under `key`."""
    return _stream(path, ijson.items, f"{key}.item" if key else "item", "{" if key else "[")


def json_members(path: Path) -> Iterator[tuple[str, Any]]:
    """The keys and values of the object that the file is."""
    return _stream(path, ijson.kvitems, "", "{")


def has_json_key(path: Path, key: str) -> bool:
    """Whether the object that the file is has this key, whatever it holds."""
    events = _stream(path, lambda file, _, **options: ijson.parse(file, **options), "", "{")
    return ("", "map_key", key) in events


def mentions(path: Path, text: bytes) -> bool:
    """A substring search, which can spare parsing the file."""
    with naming_failures(path), path.open("rb") as file:
        end = b""
        while chunk := file.read(1 << 20):
            if text in end + chunk:
                return True
            end = chunk[-len(text) :]
    return False


def _stream(path: Path, parse: Any, prefix: str, opening: str) -> Iterator[Any]:
    if (found := json_opening(path)) != opening:
        expected = "a JSON list" if opening == "[" else "a JSON object"
        cause = f"it starts with {found!r}; is the format right?" if found else "it is empty"
        raise InputError(f"{path}: expected {expected}, but {cause}")
    done = 0
    with naming_failures(path), path.open("rb") as file:
        file.seek(-len(file.read(3).removeprefix(codecs.BOM_UTF8)), os.SEEK_CUR)  # ijson takes bytes
        try:
            for item in parse(DepthLimitedJson(file, path), prefix, use_float=True):
                done += 1
                yield item
        except ijson.JSONError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{path}: broken JSON after record {done}: {cause}") from error


def csv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not empty."""
    with naming_failures(path), path.open(encoding=ENCODING, newline="") as file:
        lines = file.readlines(4096)
        # Decimal commas can outnumber semicolons, but they never come in every line as a separator does.
        separator = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
        file.seek(0)
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield reader.line_num, cells


def csv_records(path: Path, columns: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header that holds `columns`. Column names become lower-case letters and digits."""
    rows = csv_rows(path)
    missing = list(columns)
    for line, cells in rows:
        header = ["".join(filter(str.isalnum, cell.lower())) for cell in cells]
        missing = min(missing, [column for column in columns if column not in header], key=len)
        if not missing or line > 20:
            break
    if missing:
        raise InputError(f"{path}: no header with the columns {', '.join(missing)}; is the format right?")
    if repeated := [column for column in columns if header.count(column) > 1]:
        raise InputError(f"{path}: the header has the column {repeated[0]} twice")
    return ((line, dict(zip(header, row, strict=False))) for line, row in rows if row != cells)


def beside(path: Path, *patterns: str) -> list[Path]:
    """The other files of the folder that match a lower-case pattern, those named most like `path` first."""
    found = [
        other
        for other in sorted(path.parent.iterdir())
        if any(map(Path(other.name.lower()).match, patterns))
        and other.name != path.name
        and not other.name.startswith(".")
        and other.is_file()
    ]
    return sorted(found, key=lambda other: -len(os.path.commonprefix([other.name, path.name])))  # noqa: RUF071


def companion(path: Path, role: str) -> Path:
    """A file that an export writes next to `path`. Its name cannot be that of a dataset's own file."""
    return path.with_name(f"{path.stem}-{role}.json")


class Groups:
    """Plain records grouped by key in a temporary file, so that joining large files takes little memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._places: dict[Hashable, array[int]] = defaultdict(lambda: array("q"))
        self._end = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, key: Hashable, record: Any) -> None:
        """All adding comes before the first `pop`."""
        data = marshal.dumps(record)
        self._places[key].extend((self._end, len(data)))
        self._end += self._file.write(data)

    def remaining(self) -> list[Any]:
        return list(self._places)

    def pop(self, key: Hashable) -> list[Any]:
        places, records = self._places.pop(key, ()), []
        for start, length in zip(places[::2], places[1::2], strict=True):
            self._file.seek(start)
            records.append(marshal.loads(self._file.read(length)))
        return records
