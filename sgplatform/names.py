"""The one spelling of labels, predicates, attributes and splits."""

import re
import unicodedata
from functools import lru_cache

from sgplatform.errors import InputError

HUMAN = "human"
"""The `source` of annotations and corrections. Any other source is a prediction."""

CORRECTED_MARK = "+corrected"
"""Ends the `predicted_by` of predictions that arrived corrected, without the model's own."""

DEFAULT_DATASET = "default"
LONGEST_NAME = 500
"""In characters. Three names share an index key, which Neo4j limits to 8 kB."""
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
_HELD_OUT_WORD = re.compile(
    r"(?<![a-z])(mini)?(val|valid|validate|validation|dev|test[a-z]?|testing|testdev|eval|evaluate|evaluation"
    r"|(hold|held)[ _-]?(out|back)|unseen)(set|split|data)?(?![a-z])"
)
_TRAIN_AND_VAL = re.compile(r"train(ing)?([\W_]|and|plus)*val(id|idation)?(?![a-z])")


@lru_cache(maxsize=1 << 17)
def normalise(name: str) -> str:
    """Trim, case-fold and collapse white space."""
    clean = " ".join(unicodedata.normalize("NFC", name.casefold()).split())
    if not clean:
        raise InputError("a name is empty")
    return clean


def check_name(name: str, limit: int = LONGEST_NAME) -> None:
    if len(name) > limit:
        raise InputError(f"{name[:30]!r}… has {len(name):,} characters, over the limit of {limit:,}")


def normalise_split(split: str) -> str:
    """`Validation` and `val2017` are `val`; a name of the user's own is kept."""
    name = normalise(split)
    return SPLIT_SPELLINGS.get(name.rstrip("0123456789_- "), name)


def held_out_word(text: str) -> str | None:
    """The word of a lower-case name that keeps it from training, such as `holdout`. `train+val` has none."""
    word = _HELD_OUT_WORD.search(_TRAIN_AND_VAL.sub("", text))
    return word and word[0]


@lru_cache(maxsize=256)
def is_held_out(split: str | None) -> bool:
    """Whether a normalised split is for measuring, and so stays out of priors and training."""
    return bool(split and held_out_word(split))


def triple_key(subject: str, predicate: str, object: str) -> str:
    """`RELATES.triple`. No normalised name holds a tab, so keys cannot collide."""
    return f"{subject}\t{predicate}\t{object}"
