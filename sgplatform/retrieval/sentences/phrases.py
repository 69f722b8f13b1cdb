"""Groups a sentence's words into noun phrases, verbs, prepositions and the words that join them."""

from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import NamedTuple

from sgplatform.retrieval.sentences import lexicon as words
from sgplatform.retrieval.sentences.sentence import Count, Thing
from sgplatform.text.word_forms import base_forms, is_plural

MOST_COUNTED = 1000
_LONGEST_PHRASE = 7


class Kind(Enum):
    THING = auto()
    VERB = auto()
    PREPOSITION = auto()
    SIDE = auto()
    AUXILIARY = auto()
    RELATIVE = auto()
    NEGATION = auto()
    JOINT = auto()
    PRONOUN = auto()
    ADVERB = auto()
    REQUEST = auto()


class Phrase(NamedTuple):
    kind: Kind
    text: str
    meaning: str = ""
    thing: Thing | None = None


_FUNCTION_WORDS: tuple[tuple[Kind, Collection[str]], ...] = (
    (Kind.PREPOSITION, words.PREPOSITIONS),
    (Kind.SIDE, words.SIDES),
    (Kind.AUXILIARY, words.AUXILIARIES),
    (Kind.RELATIVE, words.RELATIVES),
    (Kind.NEGATION, words.NEGATIONS),
    (Kind.JOINT, words.AND | words.NEW_STATEMENT | {"or", "but"}),
    (Kind.PRONOUN, words.PRONOUNS),
    (Kind.ADVERB, words.ADVERBS),
)


def phrases_of(tokens: list[str], objects: Collection[str], predicates: Collection[str]) -> list[Phrase]:
    return list(_Chunker(tokens, objects, predicates).phrases())


class _Chunker:
    def __init__(self, tokens: list[str], objects: Collection[str], predicates: Collection[str]) -> None:
        self._tokens, self._objects, self._predicates, self._at = tokens, objects, predicates, 0

    def phrases(self) -> Iterator[Phrase]:
        if request := self._request():
            yield Phrase(Kind.REQUEST, request)
        before: list[Kind] = []
        while self._at < len(self._tokens):
            phrase = self._function_word() if not self._starts_with_count() else None
            phrase = phrase or self._verb(before) or self._noun_phrase()
            before += [phrase.kind] * (phrase.kind is not Kind.ADVERB)
            yield phrase

    def _word(self, ahead: int = 0) -> str:
        return self._tokens[at] if (at := self._at + ahead) < len(self._tokens) else ""

    def _peek(self, phrases: Collection[str], ahead: int = 0) -> str:
        """The longest of these that comes next."""
        start = self._at + ahead
        ends = range(min(start + _LONGEST_PHRASE, len(self._tokens)), start, -1)
        return next((text for end in ends if (text := " ".join(self._tokens[start:end])) in phrases), "")

    def _skip(self, phrases: Collection[str]) -> str:
        self._at += len((text := self._peek(phrases)).split())
        return text

    def _request(self) -> str:
        """Such as "show me all photos of"."""
        if self._word(1) and not self._compound():
            self._skip(words.REQUESTS)
        for ahead in range(3):
            if words.is_form_of(self._word(ahead), words.PICTURES) and self._word(ahead + 2):
                linked = self._word(ahead + 1) in ("of", "with", "showing", "containing", "where")
                if linked or self._word(ahead + 1) == "without":
                    self._at += ahead + 1 + linked
                break
            if self._word(ahead) not in words.DETERMINERS | {"all"}:
                break
        return " ".join(self._tokens[: self._at])

    def _function_word(self) -> Phrase | None:
        found = [(self._peek(some), kind) for kind, some in _FUNCTION_WORDS]
        text, kind = max(found, key=lambda one: len(one[0]))
        if len(text) <= len(self._compound()) or self._peek(words.NOTHING):
            return None
        self._at += len(text.split())
        meaning = "and" if text in words.AND else "." if text in words.NEW_STATEMENT - {","} else text
        return Phrase(kind, text, meaning)

    def _compound(self) -> str:
        """A name of several words that comes next, perhaps in the plural."""
        for end in range(min(self._at + 4, len(self._tokens)), self._at + 1, -1):
            *first, last = self._tokens[self._at : end]
            names = (" ".join([*first, form]) for form in base_forms(last))
            # Datasets have "objects" such as `the man` and `on table`, which must not end the parsing.
            if not (self._is_closed(first[0]) or self._is_closed(last)) and any(
                name in words.NOUNS_IN_ING or (name in self._objects and not self._has_verb(first[1:]))
                for name in names
            ):
                return " ".join([*first, last])
        return ""

    @staticmethod
    def _has_verb(inner: list[str]) -> bool:
        return any(word != "of" and (word in words.PREPOSITIONS or word.endswith("ing")) for word in inner)

    @staticmethod
    def _is_closed(word: str) -> bool:
        return (
            word in words.DETERMINERS
            or word in words.NUMBERS
            or any(word in some for _, some in _FUNCTION_WORDS)
        )

    def _starts_noun_phrase(self, ahead: int) -> bool:
        word = self._word(ahead)
        starters = words.DETERMINERS, words.NUMBERS, words.SOMETHING, words.SOMEONE
        return word.rstrip("+").isdecimal() or any(word in some for some in starters)

    def _verb(self, before: list[Kind]) -> Phrase | None:
        word, last = self._word(), before[-1] if before else None
        if self._compound() or self._starts_noun_phrase(0) or word in words.NOUNS_IN_ING:
            return None
        inflected = word.endswith("ing") or words.is_participle(word)
        stands_alone = not self._word(1) or self._is_closed(self._word(1)) or self._starts_noun_phrase(1)
        if last in (Kind.THING, Kind.RELATIVE, Kind.PRONOUN):
            is_verb = inflected or self._is_verb(word) or self._starts_noun_phrase(1)
        elif last is Kind.AUXILIARY or (
            last is Kind.NEGATION and self._tokens[self._at - 1] in ("not", "never")
        ):
            is_verb = inflected or self._is_verb(word)
        elif last is Kind.JOINT:
            coordinated = Kind.VERB in before and self._tokens[self._at - 1] not in words.NEW_STATEMENT
            is_verb = self._is_plain_verb(word) and (stands_alone or coordinated or self._takes_object(word))
            is_verb |= word.endswith("ing") and self._tokens[self._at - 1] in ("while", "whilst", "when")
            is_verb |= (inflected and stands_alone) or (coordinated and self._starts_noun_phrase(1))
        elif last is Kind.PREPOSITION:
            is_verb = self._tokens[self._at - 1] == "to" and word in words.VERBS
        else:  # at the start, or after a verb: "riding a horse", but "running dog"
            is_verb = inflected and (
                (stands_alone and bool(last or self._word(1))) or self._takes_object(word)
            )
        self._at += is_verb
        return Phrase(Kind.VERB, word) if is_verb else None

    @staticmethod
    def _takes_object(word: str) -> bool:
        return words.is_form_of(word, words.TRANSITIVE)

    def _is_plain_verb(self, word: str) -> bool:
        stored = any(form in self._predicates for form in base_forms(word))
        return words.is_form_of(word, words.VERBS) or (
            stored and not words.is_form_of(word, words.NOUNS_OR_VERBS) and word not in self._objects
        )

    def _is_verb(self, word: str) -> bool:
        return self._is_plain_verb(word) or words.is_form_of(word, words.NOUNS_OR_VERBS)

    def _ends_noun_phrase(self, so_far: list[str]) -> bool:
        word, following = self._word(), self._word(1)
        if self._compound():
            return False
        if not word or self._is_closed(word) or self._starts_noun_phrase(0) or self._peek(words.POSITIONS):
            return True
        if not so_far or word in words.NOUNS_IN_ING or word in words.ADJECTIVES:
            return False
        if so_far[-1] in words.ADJECTIVES and so_far[-1] not in self._objects:
            # "a man in red holding a cup", but "a young smiling girl"
            return self._starts_noun_phrase(1) or (word.endswith("ing") and self._is_closed(following))
        if word.endswith("ing") or self._starts_noun_phrase(1):
            return True
        if words.is_participle(word):
            return not following or self._is_closed(following) or self._takes_object(word)
        if words.is_animate(so_far) and self._is_verb(word):
            return bool(following) or word.endswith("s") or self._is_plain_verb(word)
        return self._is_plain_verb(word) and bool(following or word.endswith("s"))

    def _number(self, ahead: int = 0) -> tuple[int, int] | None:
        """Its value, and how many words it has."""
        if text := self._peek(words.NUMBERS, ahead):
            return None if self._peek(words.PRONOUNS, ahead) else (words.NUMBERS[text], len(text.split()))
        digits = self._word(ahead).rstrip("+")
        return (
            (int(digits), 1)
            if digits.isdecimal() and len(digits) < 5 and int(digits) <= MOST_COUNTED
            else None
        )

    def _starts_with_count(self) -> bool:
        text = self._peek({*words.LEAST_MORE, *words.MOST_LESS, *words.EXACTLY} - {"over", "up to"})
        return bool(text and self._number(len(text.split())))

    def _count(self) -> Count | None:
        if self._skip(words.SEVERAL):
            return Count(3)
        bound = (
            self._skip({*words.LEAST_MORE, *words.MOST_LESS, *words.EXACTLY})
            if self._starts_with_count()
            else ""
        )
        if not (found := self._number()):
            return None
        (number, length), open_ended = found, self._word().endswith("+")
        self._at += length
        if open_ended or bound in words.LEAST_MORE or self._skip({"or more"}):
            return Count(number + words.LEAST_MORE.get(bound, 0))
        if bound in words.MOST_LESS or self._skip({"or fewer", "or less"}):
            return Count(0, max(number - words.MOST_LESS.get(bound, 0), 0))
        if self._word() in ("or", "to") and (upper := self._number(1)):
            self._at += 1 + upper[1]
            return Count(*sorted((number, upper[0])))
        return Count(number, number)

    def _noun_phrase(self) -> Phrase:
        start = self._at
        if (nothing := self._skip(words.NOTHING)) or self._skip(words.SOMETHING):
            thing = Thing(words.NOTHING.get(nothing, "").split(), negated=bool(nothing))
            if self._word() in words.ADJECTIVES:
                thing.words, self._at = [self._word(), "object"], self._at + 1
            return Phrase(Kind.THING, " ".join(self._tokens[start : self._at]), thing=thing)
        if self._skip(words.SOMEONE):
            return Phrase(Kind.THING, self._tokens[start], thing=Thing(["person"]))
        count = self._count()
        while self._skip(words.DETERMINERS):
            count = count or self._count()
        choices = self._modifiers_and_nouns()
        self._at = max(self._at, start + 1)
        text = " ".join(self._tokens[start : self._at])
        if not (last := choices[-1]):
            return Phrase(Kind.PRONOUN, text)
        negated = count == Count(0, 0)
        first, *others = (
            Thing(its, None if negated else count, is_plural(last[-1]))
            for its in (*([*some, last[-1]] for some in choices[:-1]), last)
        )
        first.alternatives, first.negated = others, negated
        return Phrase(
            Kind.THING, text, "adjective" * (text == first.name and last[-1] in words.ADJECTIVES), first
        )

    def _modifiers_and_nouns(self) -> list[list[str]]:
        """Several lists for "red or blue car", of which the last has the noun."""
        choices: list[list[str]] = [[]]
        while True:
            so_far, word = choices[-1], self._word()
            joins_adjectives = so_far and so_far[-1] in words.ADJECTIVES and self._word(1) in words.ADJECTIVES
            if joins_adjectives and word in ("and", "&", ",", "or"):
                choices += [[]] * (word == "or")
                so_far += ["and"] * (word in ("and", "&"))
                self._at += 1
            elif word == "of" and so_far and words.is_form_of(so_far[-1], words.PORTIONS):
                self._at += 1
                self._skip(words.DETERMINERS)
                so_far.append(word)
            elif word in words.ADVERBS and self._word(1) in words.ADJECTIVES:
                self._at += 1
            elif self._ends_noun_phrase(so_far):
                return choices
            else:
                so_far += (more := (self._compound() or word).split())
                self._at += len(more)
