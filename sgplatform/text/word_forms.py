"""English word forms, by rule: enough to see "riding" in "ride" and "people" in "person"."""

from collections.abc import Sequence
from functools import lru_cache

FILLERS = frozenset({"a", "an", "the", "is", "are"})
"""Words that may stand anywhere and mean nothing, unless they are part of a stored name."""

NUMBER_WORDS = {
    "one": 1,
    "two": 2,
    "three": 3,
    "four": 4,
    "five": 5,
    "six": 6,
    "seven": 7,
    "eight": 8,
    "nine": 9,
}

_IRREGULAR_FORMS = """
    person:people,persons man:men woman:women child:children foot:feet tooth:teeth mouse:mice goose:geese
    ox:oxen cactus:cacti knife:knives leaf:leaves shelf:shelves wolf:wolves calf:calves loaf:loaves
    scarf:scarves hoof:hooves have:has,had lie:lying tie:tying sit:sat hold:held wear:wore,worn
    ride:rode,ridden stand:stood eat:ate,eaten fly:flew,flown drive:drove,driven hang:hung sleep:slept
    feed:fed catch:caught throw:threw,thrown gray:grey take:took,taken lead:led teach:taught
    run:ran see:seen
"""
_IRREGULAR = {
    form: entry.split(":")[0] for entry in _IRREGULAR_FORMS.split() for form in entry.split(":")[1].split(",")
}
_ENDINGS = {
    "s": ("",),
    "es": ("",),
    "ies": ("y",),
    "men": ("man",),
    "ing": ("", "e"),
    "ed": ("", "e"),
    "ied": ("y",),
}


@lru_cache(maxsize=1 << 16)
def base_forms(word: str) -> frozenset[str]:
    """The word, and each word that it could be an inflection of. Some are no words, and match nothing."""
    forms = {word, _IRREGULAR.get(word, word)}
    for ending, replacements in _ENDINGS.items():
        root = word.removesuffix(ending)
        if root == word or len(root) < 2 or word.endswith("ss"):
            continue
        if ending == "es" and not root.endswith(("s", "x", "z", "ch", "sh", "o")):
            continue  # "planes" are no "plans"
        forms.update(root + replacement for replacement in replacements)
        if ending in ("ing", "ed", "es") and root[-1] == root[-2]:
            forms.add(root[:-1])
    return frozenset(forms)


def is_plural(noun: str) -> bool:
    regular = noun.endswith(("s", "men")) and not noun.endswith(("ss", "us", "is"))
    return regular or noun in ("people", "children", "feet", "teeth", "mice", "geese", "cattle")


def content_words(name: str) -> list[str]:
    """The words of a name that carry its meaning. `next_to` and `t-shirt` are two each."""
    return [word for word in name.replace("_", " ").replace("-", " ").split() if word not in FILLERS]


def same_words(these: Sequence[str], those: Sequence[str]) -> bool:
    """Whether the words differ in inflection alone."""
    return len(these) == len(those) and all(
        base_forms(this) & base_forms(that) for this, that in zip(these, those, strict=True)
    )
