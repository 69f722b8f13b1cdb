"""Finds the file that annotations mean by an image's name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Self

from sgplatform.errors import InputError
from sgplatform.images.finding import find_images
from sgplatform.images.reading import stem


class ImageFolder:
    """The image files at any depth below a folder, or just `files` of them."""

    def __init__(self, root: Path, files: Iterable[Path] | None = None) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: not a folder of images")
        self.root = root
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_number: dict[int, list[str]] = defaultdict(list)
        found = find_images(root).files if files is None else files
        for file in (file.relative_to(root) for file in found if isinstance(file, Path)):
            self._by_stem[_folded(file.stem)].append(file.as_posix())
            if number := re.fullmatch(r"(?:COCO_\w+_)?(\d+)", file.stem):
                self._by_number[int(number[1])].append(file.as_posix())

    @classmethod
    def of(cls, files: Iterable[Path]) -> Self:
        """Files from anywhere. They go by their paths below the folder that they all share."""
        found = sorted({file.absolute() for file in files})
        root = Path(os.path.commonpath([file.parent for file in found])) if found else Path()
        return cls(root, found)

    def matches(self, name: str) -> list[Path]:
        """The best fits. Folders must agree as far as both go; suffix and letter case only break ties."""
        wanted = PurePosixPath(name.replace("\\", "/"))
        fits: dict[tuple[int, bool, bool], list[Path]] = defaultdict(list)
        for file in map(PurePosixPath, self._by_stem.get(_folded(stem(wanted.name)), ())):
            folders = list(zip(wanted.parts[-2::-1], file.parts[-2::-1], strict=False))
            if all(_folded(ours) == _folded(theirs) for ours, theirs in folders):
                fits[len(folders), file.name == wanted.name, file == wanted].append(self.root / file)
        if not fits:
            return []
        # Given only val/, train/1.jpg must not pass for val/1.jpg.
        namesake = self.root.absolute().parent / wanted.parent.name / wanted.name
        best = fits[max(fits)]
        return [] if wanted.parent.name and not max(fits)[0] and _differs(namesake, best) else best

    def numbered(self, number: int) -> str | None:
        """The one file named after a COCO image id."""
        names = self._by_number.get(number, [])
        return names[0] if len(names) == 1 else None


def _folded(name: str) -> str:
    """macOS spells accents in file names in two parts."""
    return unicodedata.normalize("NFC", name.casefold())


def _differs(file: Path, others: list[Path]) -> bool:
    return file.is_file() and not any(map(file.samefile, others))
