"""Reads text files with errors that name them, and replaces files only once they are whole."""

import csv
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sgplatform.errors import InputError

ENCODING = "utf-8-sig"


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; check the format, or save the file as UTF-8") from error
    except (OSError, csv.Error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def text_lines(path: Path) -> Iterator[str]:
    with naming_failures(path), path.open(encoding=ENCODING) as file:
        yield from file


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a stand-in for `path`. It and the files written next to it move into place on success."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(prefix=".sgp-export-", dir=path.parent))
    try:
        yield staging / path.name
        moves = {file: path.with_name(file.name) for file in staging.iterdir()}
        for file, target in moves.items():
            if target.is_dir():
                raise InputError(f"{target}: is a folder; name a file to write")
            if target.exists():
                shutil.copymode(target, file)
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        for file, target in moves.items():
            file.replace(target)
    finally:
        shutil.rmtree(staging)
