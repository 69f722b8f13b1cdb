"""Parses a description of a picture by rule. It never fails: what it cannot read is left to the vectors."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import replace

from sgplatform.retrieval.sentences import lexicon as words
from sgplatform.retrieval.sentences.phrases import Kind, Phrase, phrases_of
from sgplatform.retrieval.sentences.sentence import Clause, Sentence, Thing

MOST_THINGS = 12
_TOKEN = re.compile(r"\d+\+|[^\W_]+(?:[-'’][^\W_]+)*|[,;.:&+]")
_CONTRACTIONS = {r"\bcan't\b": "not", r"n['’]t\b": " not", r"\b(who|that|there|he|she|it)['’]s\b": r"\1 is"}
_POSSESSING = ("with", "wearing", "wears", "wear", "has", "have", "having", "holding", "holds", "carrying")


def parse_sentence(text: str, objects: Collection[str] = (), predicates: Collection[str] = ()) -> Sentence:
    """`objects` and `predicates` are stored names. They settle where a name such as `stop sign` ends."""
    text = expanded = " ".join(unicodedata.normalize("NFC", text.lower()).split())
    if text in objects:
        return Sentence(text, [Thing([text])])
    for short, long in _CONTRACTIONS.items():
        expanded = re.sub(short, long, expanded)
    tokens = _TOKEN.findall(expanded)
    if _is_foreign(tokens, objects):
        return Sentence(text, [])
    parser = _Parser(phrases_of(tokens, objects, predicates))
    if not 0 < len({one for thing in parser.things for one in thing.things()}) <= MOST_THINGS:
        return Sentence(text, [])
    return Sentence(parser.affirmed() if parser.leaves_out else text, parser.things)


def _is_foreign(tokens: list[str], objects: Collection[str]) -> bool:
    foreign = sum(token in words.FOREIGN or not (token.isascii() or token in objects) for token in tokens)
    english = words.DETERMINERS, words.PREPOSITIONS, words.AND, words.AUXILIARIES, words.ADJECTIVES, objects
    return foreign > sum(
        any(token in some for some in english) for token in tokens if token not in ("a", "in")
    )


class _Parser:
    """Attaches each phrase to a thing before it."""

    def __init__(self, phrases: list[Phrase]) -> None:
        self.things: list[Thing] = []
        self._phrases, self._left_out = phrases, set[int]()
        self._subjects: list[Thing] = []
        self._owners: list[Thing] = []
        """Those that got the last clause."""
        self._last: Thing | None = None
        self._clause: Clause | None = None
        self._joint, self._negated, self._relative, self._finite = "", False, False, False
        self._in_negation = False
        for self._at, phrase in enumerate(phrases):
            self._take(phrase)
            if self._in_negation or self._negated or phrase.kind is Kind.REQUEST:
                self._left_out.add(self._at)

    @property
    def leaves_out(self) -> bool:
        return bool(self._left_out)

    def affirmed(self) -> str:
        kept = [phrase for at, phrase in enumerate(self._phrases) if at not in self._left_out]
        while kept and kept[-1].kind not in (Kind.THING, Kind.VERB, Kind.SIDE):
            kept.pop()
        return " ".join(phrase.text for phrase in kept)

    def _next(self, ahead: int = 1) -> Kind | None:
        return self._phrases[at].kind if (at := self._at + ahead) < len(self._phrases) else None

    def _take(self, phrase: Phrase) -> None:
        match phrase.kind:
            case Kind.JOINT:
                # ", and" is "and", but "but" and "or" say more than a comma or "and" beside them.
                self._joint = self._joint if self._joint in ("but", "or") else phrase.meaning
                self._in_negation &= phrase.meaning == "or"
            case Kind.NEGATION:
                self._negated = True
                if phrase.meaning == "without" and self._last and self._next() is Kind.THING:
                    self._attach(Clause(preposition="with"), finite=False)
                elif phrase.meaning == "nor":
                    self._joint = "and"
                elif self._next() is Kind.THING and not (self._joint or self._finite or self._awaits_target):
                    self._joint = "but"
            case Kind.RELATIVE:
                self._relative = True
            case Kind.AUXILIARY:
                self._finite = True
            case Kind.VERB:
                self._attach(
                    Clause(phrase.text), finite=self._finite or not phrase.text.endswith(("ing", "ed"))
                )
            case Kind.PREPOSITION:
                self._preposition(phrase.text)
            case Kind.SIDE:
                self._attach(Clause(preposition=phrase.text), finite=self._finite)
                self._clause = None
            case Kind.PRONOUN:
                self._clause = None
            case Kind.THING if phrase.thing:
                self._thing(phrase.thing, is_adjective=phrase.meaning == "adjective")

    @property
    def _awaits_target(self) -> bool:
        return bool(self._clause and not (self._clause.target or self._joint))

    def _preposition(self, preposition: str) -> None:
        clause = self._clause
        if not (clause and self._awaits_target) or self._negated:
            self._attach(Clause(preposition=preposition), finite=self._finite)
        elif preposition == "by" and clause.verb and words.is_participle(clause.verb):
            clause.passive = True
        elif preposition in words.POSITIONS and clause.preposition:
            self._attach(Clause(preposition=preposition), finite=False)
        else:
            clause.preposition = f"{clause.preposition} {preposition}".strip()

    def _attach(self, clause: Clause, *, finite: bool) -> None:
        if not self._subjects:  # "sitting on a bench"
            self._start(Thing([]))
        before, last = self._clause, self._last
        assert last
        if clause.verb and before and before.preposition == "to" and self._awaits_target:
            before.verb, before.preposition = clause.verb, ""  # "jumps to catch"
            return
        nearest_fits = words.is_animate(last.words) or (
            clause.preposition == "with" and not words.is_animate(self._subjects[0].words)
        )
        if self._joint in ("and", "or", "but") and self._owners:
            owners = self._owners
        elif self._relative or clause.preposition == "of":
            owners = [last]
        elif nearest_fits and not (finite or self._joint) and last not in self._subjects:
            owners = [last] if clause.verb or clause.preposition in ("in", "with") else self._owners
        else:
            owners = self._subjects if finite or self._joint or not self._owners else self._owners
        clause.insists = bool(clause.verb) and (self._relative or self._joint == "and")
        either = before and self._joint == "or" and not before.negated
        clause.negated = self._negated or bool(before and self._joint == "or" and before.negated)
        if either:
            owners[0].clauses[-1].alternatives.append(clause)
        for owner in () if either else owners:
            owner.clauses.append(clause)
        self._in_negation = clause.negated or any(owner.negated for owner in owners)
        self._owners, self._clause = owners, clause
        self._joint, self._negated, self._relative, self._finite = "", False, False, False

    def _thing(self, thing: Thing, *, is_adjective: bool) -> None:
        self._negated |= thing.negated
        thing.negated, clause, last, joint = False, self._clause, self._last, self._joint
        if is_adjective and last and (self._finite or (self._negated and not self._awaits_target)):
            self._attach(Clause(thing.name), finite=True)  # "the car is red"
            return
        if clause and self._awaits_target:
            clause.target = thing
            clause.negated |= self._negated
            self._in_negation |= clause.negated
        elif joint == "or" and last and not self._negated and not last.clauses:
            last.alternatives.append(thing)
            thing = last
        elif clause and clause.target and self._continues(clause, thing):
            negated = self._negated or (clause.negated and joint != "but")
            self._negated, self._joint = negated, "and"
            self._attach(again := replace(clause, target=thing, alternatives=[]), finite=False)
            again.insists = False
        else:
            self._start(thing)
        self._last, self._joint, self._negated, self._finite = thing, "", False, False

    def _continues(self, clause: Clause, thing: Thing) -> bool:
        """Whether the thing is one more target of the clause, as in "wearing a hat and a scarf"."""
        assert clause.target
        if self._joint not in ("and", "but", ","):
            return False
        possessed = clause.predicate in _POSSESSING or words.is_form_of(thing.name.split()[-1], words.CLOTHES)
        if self._joint != "and" or self._negated:
            return possessed and not words.is_animate(thing.words)
        if words.is_animate(thing.words):
            return words.is_animate(clause.target.words) and self._next() is None
        return possessed or self._next() is None

    def _start(self, thing: Thing) -> None:
        thing.negated = self._in_negation = self._negated and bool(
            thing.words or self._next() is not Kind.VERB
        )
        joins = self._joint == "and" and not self._owners and not thing.negated
        self._subjects = [*(one for one in self._subjects if joins and not one.negated), thing]
        self._owners, self._clause, self._last = [], None, thing
        self.things.append(thing)
