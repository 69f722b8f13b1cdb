"""The one spelling of labels, predicates, attributes and splits."""

import unicodedata
from functools import lru_cache

from sgplatform.errors import InputError

HUMAN = "human"
"""The `source` of annotations and corrections. Any other source is a prediction."""

DEFAULT_DATASET = "default"
HELD_OUT_SPLITS = ("val", "test")
SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
    "testdev": "test",
    "test-dev": "test",
}


@lru_cache(maxsize=1 << 17)
def normalise(name: str) -> str:
    """Trim, case-fold and collapse white space."""
    clean = " ".join(unicodedata.normalize("NFC", name.casefold()).split())
    if not clean:
        raise InputError("a name is empty")
    return clean


def normalise_split(split: str) -> str:
    """`Validation` and `val2017` are `val`; a name of the user's own is kept."""
    name = normalise(split)
    return SPLIT_SPELLINGS.get(name.rstrip("0123456789_- "), name)


def triple_key(subject: str, predicate: str, object: str) -> str:
    """`RELATES.triple`. No normalised name holds a tab, so keys cannot collide."""
    return f"{subject}\t{predicate}\t{object}"
