"""Pictures that a store keeps itself, each at uploads/ID/NAME in its folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePath

from sgplatform.scene import ImageInfo

FOLDER = "uploads"


def relocated(image: ImageInfo, store_folder: Callable[[], Path | None]) -> ImageInfo:
    """With the path that an upload has now, in a store that was moved or copied."""

    def now(path: str) -> str:
        if FOLDER in path and (parts := PurePath(path).parts[-3:])[:2] == (FOLDER, image.digest):
            folder = store_folder()
            if folder and (own := folder.joinpath(*parts)).is_file():
                return str(own.resolve())
        return path

    paths = tuple(dict.fromkeys(map(now, image.paths)))
    return image if paths == image.paths else replace(image, paths=paths)


def delete(image_id: str, store_folder: Path) -> None:
    shutil.rmtree(store_folder / FOLDER / image_id, ignore_errors=True)
