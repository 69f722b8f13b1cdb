"""The one rule for which picture a name or a path means, where bytes cannot tell.

A name fits a picture if the stems agree, and the folders as far as both go. Letter case, the suffix, the kind
of slash and the Unicode form of accents only rank the pictures that fit. If several rank first, the name is
ambiguous, and callers attach nothing.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T", bound=Hashable)
U = TypeVar("U")

SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"})


class Fit(NamedTuple):
    """How well two names agree. The greater fit is the better."""

    folders: int
    """How many folders both name."""
    same_file_name: bool
    same_folders: bool
    same_name: bool


def stem(name: str) -> str:
    """A name without its suffix, which datasets often drop or give wrongly."""
    start, dot, suffix = name.rpartition(".")
    return start if start and dot + suffix.lower() in SUFFIXES else name


@lru_cache(maxsize=1 << 15)
def _parts(name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The file name and then each folder outwards: as spelt, and as compared."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    spelt = tuple(part for part in reversed(parts) if part not in ("", ".")) or (name,)
    return spelt, tuple(
        unicodedata.normalize("NFC", part.casefold()) for part in (stem(spelt[0]), *spelt[1:])
    )


def name_key(name: str) -> str:
    """`img_1/cam/` for `Cam/IMG_1.jpg`. Two names fit if the key of one begins with that of the other."""
    return "/".join(_parts(name)[1]) + "/"


def shorter_keys(name: str) -> list[str]:
    """The keys of the names that this one ends in, its own included."""
    parts = _parts(name)[1]
    return ["/".join(parts[:length]) + "/" for length in range(1, len(parts) + 1)]


def fit(name: str, other: str) -> Fit | None:
    (spelt, compared), (its_spelt, its_compared) = _parts(name), _parts(other)
    shared = min(len(spelt), len(its_spelt))
    if compared[:shared] != its_compared[:shared]:
        return None
    return Fit(
        shared - 1, spelt[0] == its_spelt[0], spelt[1:shared] == its_spelt[1:shared], spelt == its_spelt
    )


def fit_picture(name: str, its_name: str, paths: Sequence[str] = ()) -> Fit | None:
    """With a picture's name or one of its paths. Where it has paths, no folder of `name` goes unchecked."""
    by_name = fit(name, its_name)
    if by_name and paths and by_name.folders < len(_parts(name)[0]) - 1:
        by_name = None
    return max(filter(None, [by_name, *(fit(name, path) for path in paths)]), default=None)


def best(fits: Iterable[tuple[Fit | None, U]]) -> list[U]:
    """Those that rank first."""
    fitting = [(its, item) for its, item in fits if its]
    first = max((its for its, _ in fitting), default=None)
    return [item for its, item in fitting if its == first]


class NameIndex(Generic[T]):
    """Finds the pictures that a name may fit, without visiting their namesakes in other folders."""

    def __init__(self) -> None:
        self._ending_in: dict[str, list[T]] = defaultdict(list)
        self._named: dict[str, list[T]] = defaultdict(list)

    def add(self, item: T, name: str, paths: Sequence[str] = ()) -> None:
        for key in {key for known in (name, *paths) for key in shorter_keys(known)}:
            self._ending_in[key].append(item)
        for known in paths or [name]:
            self._named[name_key(known)].append(item)

    def candidates(self, name: str) -> Iterator[T]:
        """Each once, in the order added. `fit_picture` says how well it fits."""
        *shorter, whole = shorter_keys(name)
        found = [self._ending_in.get(whole, ()), *(self._named.get(key, ()) for key in shorter)]
        return iter(dict.fromkeys(item for items in found for item in items))


class Claims(Generic[T]):
    """Where several names mean one picture, it goes to the one that fits best, or on a tie to none."""

    def __init__(self) -> None:
        self._best: dict[T, tuple[Fit, tuple[str, ...] | None]] = {}

    def add(self, picture: T, name: str, how_well: Fit) -> None:
        so_far, spelt = self._best.get(picture), _parts(name)[0]
        if so_far is None or how_well > so_far[0]:
            self._best[picture] = how_well, spelt
        elif how_well == so_far[0] and spelt != so_far[1]:
            self._best[picture] = how_well, None

    def won(self, picture: T, name: str) -> bool:
        return self._best[picture][1] == _parts(name)[0]
