"""From the files, folders, globs and URLs that a user names to image files."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from sgplatform.errors import InputError
from sgplatform.images.matching import SUFFIXES
from sgplatform.images.paths import SCHEMES, ImagePath, Url, forget_downloads, image_path, refuse_credentials

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
LISTED_AHEAD = 50_000
"""Enough to give most runs a total and a time left. Beyond it, folders are read as the work goes on."""
_MISSING = "no such file or folder"


@dataclass(frozen=True)
class Failure:
    path: ImagePath
    cause: str

    @classmethod
    def of(cls, path: ImagePath, error: Exception) -> "Failure":
        return cls(path, str(error).removeprefix(f"{path}: ").removeprefix(f"{path.resolve()}: "))

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@dataclass
class Found:
    files: list[ImagePath] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    ignored: Counter[str] = field(default_factory=Counter)
    """How many files of each other suffix the folders and globs held."""
    rest: Iterator[ImagePath | Failure] | None = None
    """What is not listed yet."""

    def require_files(self) -> list[ImagePath]:
        if not self.files:
            raise InputError(str(self.failures[0]) if self.failures else "there are no images at these paths")
        return self.files


def find_images(paths: Paths, at_most: int | None = None) -> Found:
    """Each file once, in a stable order. A file named outright is taken whatever its suffix."""
    forget_downloads()
    found = Found()
    walk = _Walk(found.ignored)
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    everything = (one for given in named for one in walk.given(os.fspath(given)))
    for one in everything:
        if isinstance(one, Failure):
            found.failures.append(one)
        else:
            found.files.append(one)
        if len(found.files) == at_most:
            found.rest = everything
            break
    return found


class _Walk:
    def __init__(self, ignored: Counter[str]) -> None:
        self._ignored = ignored
        self._seen: set[str] = set()
        self._finished_folders: set[str] = set()
        """These stand for the images in them, so memory does not grow with the number of files."""

    def given(self, text: str) -> Iterator[ImagePath | Failure]:
        refuse_credentials(text)
        place = image_path(text.removeprefix("file://"))
        if isinstance(place, Url):
            yield from self._given_url(Url(text.rstrip("/")))
        elif text and os.path.lexists(path := place.expanduser()):
            yield from self._visit(path, named=True)
        elif text and (matches := glob.glob(str(path), recursive=True)):  # noqa: PTH207
            for match in sorted(matches):
                yield from self._visit(Path(match))
        elif re.match(r"(?!file:)\w+://", text):
            yield Failure(Url(text), f"a URL must begin with one of {', '.join(SCHEMES)}, and hold no '::'")
        else:
            yield Failure(place, _MISSING)

    def _visit(self, path: Path, *, named: bool = False) -> Iterator[ImagePath | Failure]:
        real = os.path.realpath(path)
        try:
            if path.is_dir():
                if self._is_new(real, is_folder=True):
                    names = sorted(os.listdir(path))  # noqa: PTH208
                    for name in filter(_is_visible, names):
                        yield from self._visit(path / name)
                    self._finish(real, names, os.sep)
            elif not (named or self._has_image_suffix(path)):
                return
            elif not path.is_file():
                yield Failure(path, "not a file that can be read")
            elif f"{path}{real}".encode() and self._is_new(real):
                yield path
        except UnicodeEncodeError:
            shown = Path(os.fsencode(path).decode(errors="backslashreplace"))
            yield Failure(shown, "the path is not valid UTF-8; rename it")
        except OSError as error:
            yield Failure(path, error.strerror or str(error))

    def _given_url(self, url: Url) -> Iterator[ImagePath | Failure]:
        try:
            with url.file_system() as (files, path):
                named = files.exists(path) or not glob.has_magic(path)
                matches = {path: files.info(path)} if named else files.glob(path, detail=True)
            if not matches:
                yield Failure(url, _MISSING)
            for match, about in sorted(matches.items()):
                place = Url(url.text.removesuffix(path) + match)
                yield from self._visit_url(place, about["type"], named=named)
        except (FileNotFoundError, InputError) as error:
            yield Failure.of(url, error) if isinstance(error, InputError) else Failure(url, _MISSING)

    def _visit_url(self, url: Url, kind: str, *, named: bool = False) -> Iterator[ImagePath | Failure]:
        if kind == "directory":
            if self._is_new(url.text, is_folder=True):
                with url.file_system() as (files, path):
                    listed = files.ls(path, detail=True)
                kinds = {one["name"].rpartition("/")[2]: one["type"] for one in listed}
                for name in filter(_is_visible, sorted(kinds)):
                    yield from self._visit_url(Url(f"{url}/{name}"), kinds[name])
                self._finish(url.text, kinds, "/")
        elif (named or self._has_image_suffix(url)) and self._is_new(url.text):
            yield url if image_path(url.text) == url else Failure(url, "the name holds '::'; rename it")

    def _has_image_suffix(self, path: ImagePath) -> bool:
        if (suffix := path.suffix.lower()) not in SUFFIXES:
            self._ignored[suffix] += 1
        return suffix in SUFFIXES

    def _is_new(self, real: str, *, is_folder: bool = False) -> bool:
        folder, name = os.path.split(real)
        taken_with_folder = not is_folder and folder in self._finished_folders and _is_image(name)
        if taken_with_folder or real in self._seen or real in self._finished_folders:
            return False
        self._seen.add(real)
        return True

    def _finish(self, folder: str, names: Iterable[str], separator: str) -> None:
        self._finished_folders.add(folder)
        self._seen.difference_update(f"{folder}{separator}{name}" for name in names if _is_image(name))


def _is_visible(name: str) -> bool:
    """Not the "._photo.jpg" that macOS leaves, nor the empty name that marks a folder in a bucket."""
    return bool(name) and not name.startswith(".")


def _is_image(name: str) -> bool:
    return _is_visible(name) and os.path.splitext(name)[1].lower() in SUFFIXES  # noqa: PTH122
