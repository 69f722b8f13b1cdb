"""Finds the file that annotations mean by an image's name."""

import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath

from sgplatform.errors import InputError
from sgplatform.images.reading import SUFFIXES


class ImageFolder:
    """The image files at any depth below a folder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise InputError(f"{root}: not a folder of images")
        self.root = root
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._by_number: dict[int, list[str]] = defaultdict(list)
        visited = set()
        for folder, subfolders, names in os.walk(root, followlinks=True):
            if (real := os.path.realpath(folder)) in visited:
                subfolders.clear()
                continue
            visited.add(real)
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            relative = Path(folder).relative_to(root)
            for file in (relative / name for name in sorted(names) if not name.startswith(".")):
                if file.suffix.lower() in SUFFIXES:
                    self._by_stem[file.stem.casefold()].append(file.as_posix())
                    if number := re.fullmatch(r"(?:COCO_\w+_)?(\d+)", file.stem):
                        self._by_number[int(number[1])].append(file.as_posix())

    def matches(self, name: str) -> list[Path]:
        """The best fits. Folders must agree as far as both go; suffix and letter case only break ties."""
        wanted = PurePosixPath(name.replace("\\", "/"))
        stem = wanted.stem if wanted.suffix.lower() in SUFFIXES else wanted.name
        fits: dict[tuple[int, bool, bool], list[Path]] = defaultdict(list)
        for file in map(PurePosixPath, self._by_stem.get(stem.casefold(), ())):
            folders = list(zip(wanted.parts[-2::-1], file.parts[-2::-1], strict=False))
            if all(ours.casefold() == theirs.casefold() for ours, theirs in folders):
                fits[len(folders), file.name == wanted.name, file == wanted].append(self.root / file)
        return fits[max(fits)] if fits else []

    def numbered(self, number: int) -> str | None:
        """The one file named after a COCO image id."""
        names = self._by_number.get(number, [])
        return names[0] if len(names) == 1 else None
