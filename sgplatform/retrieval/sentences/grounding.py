"""Finds the stored names that a sentence's words stand for."""

from collections.abc import Iterable
from dataclasses import dataclass

from sgplatform.retrieval.sentences import lexicon
from sgplatform.retrieval.sentences.sentence import Clause, Thing
from sgplatform.retrieval.stored_names import Role, StoredNames
from sgplatform.text import synonyms
from sgplatform.text.word_forms import base_forms

Names = frozenset[str]
_LOOSE = ("with", "has", "of", "in", "at", "wear", "have")
"""They say little more than that two things go together."""
_HAVING = ("wear", "has", "hold", "carry", "with")


@dataclass(frozen=True)
class ThingNames:
    head: str
    labels: Names
    """An object with one of these is such a thing: `person` and `man` for "people"."""
    broader: Names
    """An object with one of these may be: `person` for "woman"."""
    attributes: tuple[Names, ...]
    """For each word before the head."""


@dataclass(frozen=True)
class ClauseNames:
    predicates: Names
    """They say what the clause says."""
    related: Names
    """They say part of it: `on` for "sitting on"."""
    attributes: Names
    """For a clause without a target, such as "is sitting"."""
    position: str | None
    is_loose: bool

    @property
    def is_strict(self) -> bool:
        """Whether the boxes alone decide. For "under" or "near", a stored relation may overrule them."""
        return self.position in ("@left", "@right", "@larger", "@smaller", "@far")


class Grounding:
    """With `by_meaning`, a noun that matches nothing else takes the label nearest in meaning."""

    def __init__(self, stored: StoredNames, *, by_meaning: bool = False) -> None:
        self._stored, self._by_meaning = stored, by_meaning

    def thing(self, thing: Thing) -> ThingNames:
        words = [word for word in thing.words if word != "and"]
        for first in range(len(words)):  # the longest name wins: `teddy bear` before `bear`
            head = " ".join(words[first:])
            forms = _forms(head)
            narrower = (name for form in forms for name in synonyms.narrower_names(form))
            labels = (
                self._spelled("object", head) | self._equal("object", forms) | self._exact("object", narrower)
            )
            wider = {name for form in forms for name in synonyms.broader_names(form)}
            broader = self._exact("object", wider)
            broader |= self._exact(
                "object", (coco for coco, word in synonyms.BROADER.items() if word in wider)
            )
            if labels or broader:
                break
        else:
            first, head, broader = len(words) - 1, " ".join(words[-1:]), frozenset()
            labels = self._nearest(head) if self._by_meaning and head else frozenset()
        attributes = (
            self._spelled("attribute", word) | self._equal("attribute", [word]) for word in words[:first]
        )
        return ThingNames(head, labels, broader - labels, tuple(attributes))

    def clause(self, clause: Clause) -> ClauseNames:
        predicate, forms = clause.predicate, _forms(clause.verb)
        is_loose = predicate in _LOOSE or not (clause.preposition or forms.isdisjoint(_LOOSE))
        same = self._spelled("predicate", predicate)
        wordings = [f"{form} {clause.preposition}".strip() for form in forms]
        parts = [*forms, *synonyms.equal_names(clause.preposition)]
        if predicate in ("with", "in") or "have" in forms:
            parts += _HAVING[: 1 if predicate == "in" else None]
        related = self._equal("predicate", wordings).union(
            *(self._spelled("predicate", one) for one in parts)
        )
        attributes = frozenset() if clause.target else self._spelled("attribute", clause.verb)
        position = lexicon.POSITIONS.get(clause.preposition)
        return ClauseNames(same, related - same, attributes, position, is_loose)

    def _spelled(self, role: Role, phrase: str) -> Names:
        """A stored spelling wins over other forms, so that "glasses" are no `glass`."""
        if phrase in self._stored.names[role] and phrase in ("glasses", "shorts", "building", "light"):
            return frozenset({phrase})
        found = self._stored.inflections(role, phrase)
        if role == "object":  # "skiing" is no `ski`, nor is "paint" a `painting`
            found = tuple(
                name for name in found if name.endswith("ing") == phrase.removesuffix("s").endswith("ing")
            )
        return frozenset(found) | self._exact(role, [phrase])

    def _exact(self, role: Role, names: Iterable[str]) -> Names:
        return self._stored.names[role].intersection(names)

    def _equal(self, role: Role, names: Iterable[str]) -> Names:
        return self._exact(role, (one for name in names for one in synonyms.equal_names(name) - {name}))

    def _nearest(self, noun: str) -> Names:
        from sgplatform.text.neighbours import nearest_names

        labels = sorted(self._stored.names["object"])
        return frozenset(nearest_names([noun], labels, synonyms.SYNONYM_COSINE).values())


def _forms(phrase: str) -> Names:
    """With the last word in each of its base forms."""
    before, space, last = phrase.rpartition(" ")
    return frozenset(before + space + form for form in base_forms(last))
