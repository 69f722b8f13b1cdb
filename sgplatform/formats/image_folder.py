"""Finds the file that annotations mean by an image's name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Self

from sgplatform.errors import InputError
from sgplatform.images import matching
from sgplatform.images.decoding import file_digest
from sgplatform.images.finding import find_images
from sgplatform.scene import ImageInfo


class ImageFolder:
    """The image files at any depth below a folder, or just `files` of them."""

    def __init__(self, root: Path, files: Iterable[Path] | None = None) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: not a folder of images")
        self.root, self._absolute = root, root.absolute().as_posix()
        self._only = None if files is None else {file.relative_to(root).as_posix() for file in files}

    @classmethod
    def of(cls, files: Iterable[Path]) -> Self:
        """Files from anywhere. They go by their paths below the folder that they all share."""
        found = {file.absolute() for file in files}
        root = Path(os.path.commonpath([file.parent for file in found])) if found else Path()
        return cls(root, found)

    def matches(self, name: str) -> list[str]:
        """The best fits, relative to the root."""
        if self._holds(name):
            return [PurePosixPath(name).as_posix()]
        files = matching.best((self.fit(name, file), file) for file in self._index.candidates(name))
        wanted = PurePosixPath(name.replace("\\", "/"))
        if files and wanted.parent.name and not (self.fit(name, files[0]) or [0])[0]:
            # Given only val/, train/1.jpg must not pass for val/1.jpg.
            namesake = Path(self._absolute).parent / wanted.parent.name / wanted.name
            if os.path.isfile(namesake) and not any(namesake.samefile(self.root / file) for file in files):  # noqa: PTH113
                return []
        return files

    def fit(self, name: str, file: str) -> matching.Fit | None:
        """The folders above the root count for a file where they agree, and never against it."""
        fits = matching.fit(name, file), matching.fit(name, f"{self._absolute}/{file}")
        return max(filter(None, fits), default=None)

    def with_bytes_of(self, image: ImageInfo) -> str | None:
        """The file that is this very image, of those under any name that it has had."""
        names = [image.name, *image.paths]
        for files in (
            filter(self._holds, names),
            (file for name in names for file in self._named_like(name)),
        ):
            for file in files:
                with suppress(InputError):
                    if file_digest(self.root / file) == image.digest:
                        return file
        return None

    def has_both(self, name: str, other: str) -> bool:
        """Whether these are two files. On Linux they can be, though only the form of an accent differs."""
        return self._holds(name) and self._holds(other) and not (self.root / name).samefile(self.root / other)

    def numbered(self, number: int) -> str | None:
        """The one file named after a COCO image id."""
        names = self._by_number.get(number, [])
        return names[0] if len(names) == 1 else None

    def _holds(self, name: str) -> bool:
        """Spares listing the folder, which may be a whole disk."""
        if self._only is not None:
            return name in self._only
        inside = not Path(name).anchor and ".." not in Path(name).parts
        return inside and os.path.isfile(self.root / name)  # noqa: PTH113 (which takes any text)

    def _named_like(self, name: str) -> list[str]:
        return sorted(self._index.candidates(name), key=lambda file: self.fit(name, file) or (), reverse=True)

    @cached_property
    def _files(self) -> list[str]:
        if self._only is not None:
            return sorted(self._only)
        found = find_images(self.root).files
        return [file.relative_to(self.root).as_posix() for file in found if isinstance(file, Path)]

    @cached_property
    def _index(self) -> matching.NameIndex[str]:
        index: matching.NameIndex[str] = matching.NameIndex()
        for file in self._files:
            index.add(file, file)
        return index

    @cached_property
    def _by_number(self) -> dict[int, list[str]]:
        by_number = defaultdict(list)
        for file in self._files:
            if number := re.fullmatch(r"(?:COCO_\w+_)?(\d+)", PurePosixPath(file).stem):
                by_number[int(number[1])].append(file)
        return by_number
