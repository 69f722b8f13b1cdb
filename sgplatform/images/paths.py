"""Where an image file lies: on this machine, or at a URL in an object store."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, Self

from sgplatform.credentials import without_credentials
from sgplatform.errors import InputError

SCHEMES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "adl", "hdfs", "hf", "memory")
"""Paths also arrive in imported files, so fsspec's other schemes, which reach anything, are left out."""
_KEEP_SECONDS = 20


@dataclass(frozen=True)
class Url:
    """The part of `Path` that reading needs. Credentials come from the environment, as fsspec finds them."""

    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def name(self) -> str:
        return PurePosixPath(self.text).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.text).suffix

    def resolve(self) -> Self:
        return self

    def open(self, mode: Literal["rb"] = "rb") -> IO[bytes]:
        return io.BytesIO(_fetched(self, time.monotonic() // _KEEP_SECONDS))

    def is_file(self) -> bool:
        try:
            self.open()
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def file_system(self) -> Iterator[tuple[Any, str]]:
        """The fsspec file system and the path in it. Each has errors of its own, which become ours."""
        import fsspec

        try:
            yield fsspec.url_to_fs(self.text, use_listings_cache=False)
        except FileNotFoundError as error:
            raise FileNotFoundError(2, "no such file or folder", self.text) from error
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(f"{self}: {cause}") from error


ImagePath = Path | Url


def image_path(given: str | PathLike[str] | Url) -> ImagePath:
    """Use it in place of `Path(…)` on what a user gives, and on `ImageInfo.paths`."""
    if isinstance(given, str) and given.partition("://")[0] in SCHEMES and "://" in given:
        return Path(given) if "::" in given else Url(given)  # fsspec chains file systems with "::"
    return given if isinstance(given, Url) else Path(given)


def refuse_credentials(given: str) -> None:
    if without_credentials(given) != given:
        raise InputError("put credentials in the environment, not in a URL")


def may_exist(path: str) -> bool:
    """Asks no other machine, so it can be called inside a transaction."""
    place = image_path(path)
    return isinstance(place, Url) or place.exists()


@lru_cache(maxsize=16)
def _fetched(url: Url, _period: float) -> bytes:
    """Header, hash and pixels are read one after another, and share a download."""
    with url.file_system() as (files, path):
        return files.cat_file(path)


forget_downloads = _fetched.cache_clear
