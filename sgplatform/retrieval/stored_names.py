"""The names that a store holds, and the ones that a user's words stand for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from sgplatform.text.synonyms import person_synonyms
from sgplatform.text.word_forms import base_forms, content_words, same_words

Role = Literal["object", "predicate", "attribute"]
ROLES: tuple[Role, ...] = ("object", "predicate", "attribute")


class StoredNames:
    def __init__(self, names: Mapping[Role, Iterable[str]]) -> None:
        self.names = {role: frozenset(names.get(role, ())) for role in ROLES}

    @cached_property
    def _by_first_word(self) -> dict[tuple[Role, str], list[str]]:
        index = defaultdict(list)
        for role, names in self.names.items():
            for name in names:
                for word in content_words(name)[:1]:
                    for form in base_forms(word):
                        index[role, form].append(name)
        return index

    def inflections(self, role: Role, phrase: str) -> tuple[str, ...]:
        """The stored names that differ from the phrase only in word forms and articles."""
        if not (words := content_words(phrase)):
            return ()
        near = {name for form in base_forms(words[0]) for name in self._by_first_word.get((role, form), ())}
        return tuple(sorted(name for name in near if same_words(words, content_words(name))))

    def nearest(self, role: Role, phrase: str, count: int = 5, least_similarity: float = 0.0) -> list[str]:
        """The stored names that are spelled most like the phrase, hold its words, or also mean a person."""
        from difflib import SequenceMatcher

        matcher, words = SequenceMatcher(b=phrase), set(content_words(phrase))

        def closeness(name: str) -> float:
            if name in person_synonyms(phrase):
                return 1.0
            matcher.set_seq1(name)
            spelling = matcher.ratio() if matcher.quick_ratio() > 0.3 else 0.0
            return max(spelling, 0.5 + spelling / 4) if words.intersection(name.split()) else spelling

        ranked = sorted((-closeness(name), name) for name in self.names[role])
        return [name for distance, name in ranked[:count] if -distance >= least_similarity]
