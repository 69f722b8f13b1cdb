"""Splits a pattern into clauses, and decides which words of a clause are object, predicate and attribute."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from sgplatform.names import normalise
from sgplatform.retrieval.pattern import PatternError
from sgplatform.retrieval.positions import POSITIONS, as_predicates
from sgplatform.retrieval.stored_names import Role, StoredNames
from sgplatform.text.word_forms import FILLERS, NUMBER_WORDS

MAX_LENGTH = 500
"""Not counting what is in quotes, so that the longest names can be searched for."""
MAX_WITH_QUOTES = 50_000
MAX_CLAUSES = 8
MAX_NAME_WORDS = 6
"""Longer stored names need quotes."""

_TOKEN = re.compile(
    r"""(?P<comma>[,;])
    | (?: ["“](?P<quoted>(?:[^"”\\]|\\.)*)["”] | '(?P<single>[^']*)' | (?P<word>[^\s,;"“”\#'][^\s,;"“”\#]*) )
      (?:\#(?P<number>[0-9]{1,3}))? (?=[\s,;]|$)
    | (?P<stray>[^\s,;]+)""",
    re.VERBOSE,
)
_COUNT = re.compile(rf"([0-9]+|{'|'.join(NUMBER_WORDS)})\+?")


class Token(NamedTuple):
    text: str
    quoted: bool
    number: int | None
    start: int
    end: int

    def is_word(self, *words: str) -> bool:
        return self.text in words and not self.quoted and self.number is None


@dataclass(frozen=True)
class Phrase:
    """Neighbouring words that have one role."""

    role: Role | None
    """None for a count."""
    text: str
    names: tuple[str, ...] | None
    """None for `*`, and empty when the store has no such name."""
    number: int | None
    start: int
    end: int


class Cost(NamedTuple):
    """Of two parses the cheaper wins: known words first, then stored spellings, then longer names."""

    unknown_words: int = 0
    unknown_phrases: int = 0
    inflected: int = 0
    phrases: int = 0


Reading = tuple[Phrase, ...]

# A clause is: [count] attribute* object [predicate [count] attribute* object].
# Each state lists what may follow it.
_GRAMMAR: dict[str, tuple[tuple[Role | None, str], ...]] = {
    "start": ((None, "subject"), ("object", "has subject"), ("attribute", "subject")),
    "subject": (("object", "has subject"), ("attribute", "subject")),
    "has subject": (("predicate", "has predicate"),),
    "has predicate": ((None, "object"), ("object", "whole"), ("attribute", "object")),
    "object": (("object", "whole"), ("attribute", "object")),
    "whole": (),
}
_COMPLETE = ("has subject", "whole")


def split_clauses(text: str) -> list[list[Token]]:
    if len(text) > MAX_WITH_QUOTES or len(text) - sum(map(len, _quoted_names(text))) > MAX_LENGTH:
        problem = f"a pattern may have {MAX_LENGTH} characters, besides its names in quotes"
        raise PatternError(problem, text[:60] + "…", 60, 61)
    clauses: list[list[Token]] = [[]]
    for found in _TOKEN.finditer(text):
        if found["stray"]:
            problem = "'#' needs a name before it and a number after it, as in person#2"
            if re.search("""["“”]|^'""", found["stray"]):
                problem = "quotes must come in pairs, around a whole name"
            raise PatternError(problem, text, *found.span())
        if found["comma"]:
            if not clauses[-1]:
                raise PatternError("a clause is missing before this comma", text, *found.span())
            if len(clauses) == MAX_CLAUSES:
                raise PatternError(f"a pattern may have {MAX_CLAUSES} clauses", text, found.end(), len(text))
            clauses.append([])
            continue
        spelled = found["word"] or found["single"] or re.sub(r"\\(.)", r"\1", found["quoted"] or "")
        if not spelled.strip():
            raise PatternError("there is no name between these quotes", text, *found.span())
        number = int(found["number"]) if found["number"] else None
        clauses[-1].append(Token(normalise(spelled), not found["word"], number, *found.span()))
    if not clauses[-1]:
        raise PatternError("expected a clause, such as: person ride horse", text, len(text), len(text))
    return clauses


def _quoted_names(text: str) -> Iterator[str]:
    return (found["quoted"] or found["single"] or "" for found in _TOKEN.finditer(text))


def spans(tokens: Sequence[Token], first: int) -> Iterator[tuple[int, str]]:
    """The end and the text of each run of tokens from `first` that could be one name."""
    for end, token in enumerate(tokens[first : first + MAX_NAME_WORDS], first + 1):
        stands_alone = token.quoted or token.text == "*"
        if end == first + 1 or not stands_alone:
            yield end, " ".join(word.text for word in tokens[first:end])
        if stands_alone or token.number is not None:
            return


def best_parses(tokens: Sequence[Token], vocabulary: StoredNames) -> tuple[Cost, list[Reading]]:
    """The cheapest parses of a clause, two at most. There is none if no names could make it a clause."""

    @cache
    def rest(first: int, state: str) -> tuple[Cost, list[Reading]]:
        if first == len(tokens):
            return Cost(), [()] if state in _COMPLETE else []
        options: list[tuple[Cost, Reading]] = []
        if tokens[first].is_word(*FILLERS):
            cost, readings = rest(first + 1, state)
            options += [(cost._replace(phrases=cost.phrases + 1), reading) for reading in readings]
        for end, text in spans(tokens, first):
            for role, following in _GRAMMAR[state]:
                if step := _phrase(role, text, tokens[first:end], vocabulary):
                    cost, readings = rest(end, following)
                    total = Cost(*map(sum, zip(cost, step[0], strict=True)))
                    options += [(total, (step[1], *reading)) for reading in readings]
        least = min((cost for cost, _ in options), default=Cost())
        meanings = {
            tuple((phrase.role, phrase.names) for phrase in reading): reading
            for cost, reading in options
            if cost == least
        }
        return least, list(meanings.values())[:2]

    return rest(0, "start")


def _phrase(
    role: Role | None, text: str, tokens: Sequence[Token], vocabulary: StoredNames
) -> tuple[Cost, Phrase] | None:
    first, last = tokens[0], tokens[-1]
    if last.number is not None and role != "object":
        return None
    is_count = not first.quoted and _COUNT.fullmatch(first.text)
    names: tuple[str, ...] | None
    cost = Cost(phrases=1)
    if role is None:
        if not is_count or len(tokens) > 1:
            return None
        names = None
    elif text == "*" and not first.quoted:
        if role == "attribute":
            return None
        names = None
    elif text in POSITIONS and not first.quoted and role == "predicate":
        names = as_predicates(text)
    elif text in vocabulary.names[role]:
        names = (text,)
        # Where a dataset has an attribute "2" or a predicate "are", the word's usual job comes first.
        cost = Cost(phrases=2) if len(tokens) == 1 and (is_count or first.is_word(*FILLERS)) else cost
    elif first.is_word(*FILLERS) or last.is_word(*FILLERS):
        return None
    elif names := vocabulary.inflections(role, text):
        cost = Cost(inflected=1, phrases=1)
    elif is_count:
        return None
    else:
        cost = Cost(unknown_words=len(tokens), unknown_phrases=1, phrases=1)
    return cost, Phrase(role, text, names, last.number, first.start, last.end)
