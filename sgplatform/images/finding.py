"""From the files, folders and globs that a user names to image files."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sgplatform.errors import InputError
from sgplatform.images.reading import SUFFIXES

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Failure:
    path: Path
    cause: str

    @classmethod
    def of(cls, path: Path, error: Exception) -> "Failure":
        return cls(path, str(error).removeprefix(f"{path}: ").removeprefix(f"{path.resolve()}: "))

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass
class Found:
    files: list[Path] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    """How many files of each other suffix the folders and globs held."""

    def require_files(self) -> list[Path]:
        if not self.files:
            raise InputError(str(self.failures[0]) if self.failures else "there are no images at these paths")
        return self.files


def find_images(paths: Paths) -> Found:
    """Each file once, in a stable order. A file named outright is taken whatever its suffix."""
    found = Found()
    seen: set[str] = set()

    def visit(path: Path, *, named: bool = False) -> None:
        if (real := os.path.realpath(path)) in seen:
            return
        try:
            if path.is_dir():
                seen.add(real)
                for child in sorted(path.iterdir()):
                    if not child.name.startswith("."):  # such as the "._photo.jpg" that macOS leaves
                        visit(child)
            elif not named and path.suffix.lower() not in SUFFIXES:
                found.ignored[path.suffix.lower()] += 1
            elif not path.is_file():
                found.failures.append(Failure(path, "not a file that can be read"))
            else:
                f"{path}{real}".encode()
                seen.add(real)
                found.files.append(path)
        except UnicodeEncodeError:
            shown = Path(os.fsencode(path).decode(errors="backslashreplace"))
            found.failures.append(Failure(shown, "the path is not valid UTF-8; rename it"))
        except OSError as error:
            found.failures.append(Failure(path, error.strerror or str(error)))

    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        if given and os.path.lexists(path):
            visit(path, named=True)
        elif given and (matches := glob.glob(str(path), recursive=True)):  # noqa: PTH207
            for match in sorted(matches):
                visit(Path(match))
        else:
            found.failures.append(Failure(path, "no such file or folder"))
    return found
