"""A sentence with its words looked up in one store."""

from collections.abc import Iterator
from functools import cached_property

from sgplatform.errors import InputError, ModelError
from sgplatform.retrieval.sentences import lexicon
from sgplatform.retrieval.sentences.candidates import Texts
from sgplatform.retrieval.sentences.grounding import Grounding
from sgplatform.retrieval.sentences.parser import parse_sentence
from sgplatform.retrieval.sentences.sentence import Clause, Thing
from sgplatform.retrieval.stored_names import StoredNames

LONGEST_TEXT = 2000


class Query:
    def __init__(self, text: str, stored: StoredNames, *, by_meaning: bool = False) -> None:
        if not text.strip():
            raise InputError("say what to search for, such as: a woman in a red dress")
        if len(text) > LONGEST_TEXT:
            raise InputError(f"the text has {len(text):,} characters, over the limit of {LONGEST_TEXT:,}")
        text = text.encode(errors="replace").decode()
        self.sentence = parse_sentence(text, stored.names["object"], stored.names["predicate"])
        grounding, roots = Grounding(stored, by_meaning=by_meaning), self.sentence.things
        self.things = {thing: grounding.thing(thing) for root in roots for thing in root.things()}
        self.affirmed = [one for root in roots if not root.negated for one in root.things(negated=False)]
        self.clauses = {clause: grounding.clause(clause) for clause, _ in self._owned_clauses()}
        self.parts = len(self.things) + sum(not clause.target for clause in self.clauses)

    @property
    def insists(self) -> bool:
        return any(thing.insists for thing in self.affirmed)

    @cached_property
    def known(self) -> list[bool]:
        """For each word that carries meaning, whether it stands for a stored name."""
        known = [
            bool(its.predicates or its.related or its.attributes or its.position)
            for its in self.clauses.values()
        ]
        for thing, names in self.things.items():
            known += [bool(names.labels or names.broader or not thing.words), *map(bool, names.attributes)]
            known += [False] * bool(names.broader and not names.labels)
        return known

    def _owned_clauses(self) -> Iterator[tuple[Clause, Thing]]:
        for thing in self.things:
            for clause in thing.clauses:
                yield from ((one, thing) for one in (clause, *clause.alternatives))

    def counts_loosely(self, thing: Thing) -> bool:
        """A description, as against a demand: "two men sitting on a bench in a park"."""
        names = self.things[thing]
        return self.parts > 2 or not names.labels or (self.parts > 1 and bool(names.attributes))

    def bare_text(self, thing: Thing) -> str:
        """What a box would fit as well if it had the label, but not what the words add to that."""
        names = self.things[thing]
        if names.broader:
            return Thing([min(names.broader)]).phrase
        return Thing([names.head], plural=thing.plural).phrase if names.labels and names.attributes else ""

    def clause_text(self, clause: Clause, owner: Thing) -> str:
        """Empty where the boxes say all."""
        is_geometry = self.clauses[clause].position or clause.preposition in lexicon.SIDES
        if is_geometry or (clause.negated and clause.target):
            return ""
        is_all = len(self.clauses) == len(self.sentence.things) == 1 and not (clause.negated or owner.negated)
        return self.sentence.text if is_all else clause.phrase(owner)

    @cached_property
    def all_texts(self) -> list[str]:
        things = [text for thing in self.things for text in (thing.text, self.bare_text(thing))]
        clauses = [self.clause_text(*both) for both in self._owned_clauses()]
        return list(filter(None, dict.fromkeys([self.sentence.text, *things, *clauses])))

    def texts(self, model: str, width: int) -> Texts:
        from sgplatform.text.siglip import siglip_text

        encoder, texts = siglip_text(model), self.all_texts or ["a photo"]
        if (vectors := encoder.encode(texts)).shape[1] != width:
            raise ModelError(f"some stored vectors have {width} numbers, and so are not of {model}")
        return Texts({text: n for n, text in enumerate(texts)}, vectors, encoder.scale, encoder.bias)
