"""From the text of a pattern to a `Pattern`, or to an error that points at the place."""

import logging
from collections.abc import Callable
from dataclasses import replace

from sgplatform.retrieval.clauses import Phrase, Reading, Token, best_parses, split_clauses
from sgplatform.retrieval.pattern import Attribute, Conjunction, Pattern, PatternError, Relation, Variable
from sgplatform.retrieval.positions import POSITIONS, position_in
from sgplatform.retrieval.stored_names import ROLES, Role, StoredNames
from sgplatform.text.word_forms import NUMBER_WORDS

MAX_VARIABLES = 8
MAX_ATTRIBUTES = 8
MAX_COUNT = 1000

_SHAPE = "a clause is an object, or an object, a predicate and an object; commas join clauses"
_MISPLACED = {
    **dict.fromkeys(
        ("not", "no", "without"), "'not' goes before a whole clause: person, not person wear hat"
    ),
    "and": "commas join clauses: person wear hat, person wear shirt",
    "or": "a pattern has no 'or'; search for each, use *, or use `sgp search`",
}


def parse(
    text: str, vocabulary: StoredNames, on_absent: Callable[[Role, str], None] | None = None
) -> Pattern:
    """With `on_absent`, a `not` clause may use names that are not stored, and it is told of each."""
    return _Parser(text, vocabulary, on_absent).pattern()


def warn_of_absent(role: Role, name: str) -> None:
    """It may be a typing error."""
    logging.getLogger(__name__).warning(
        "No stored %s is called %r, so its `not` clause always holds", role, name
    )


class _Parser:
    def __init__(
        self, text: str, vocabulary: StoredNames, on_absent: Callable[[Role, str], None] | None
    ) -> None:
        self._text, self._vocabulary, self._on_absent = text, vocabulary, on_absent
        self._variables: dict[str, Variable] = {}

    def _error(self, problem: str, first: Phrase | Token, last: Phrase | Token | None = None) -> PatternError:
        return PatternError(problem, self._text, first.start, (last or first).end)

    def pattern(self) -> Pattern:
        wanted, unwanted = [], []
        for tokens in split_clauses(self._text):
            if len(tokens) > 1 and tokens[0].is_word("and"):
                tokens = tokens[1:]
            if not tokens[0].is_word("not", "no"):
                wanted.append(self._read(tokens))
            elif tokens[1:]:
                unwanted.append(self._read(tokens[1:], negated=True))
            else:
                raise self._error(f"'{tokens[0].text}' needs a clause after it", tokens[0])
        attributes = [
            phrase for reading in wanted + unwanted for phrase in reading if phrase.role == "attribute"
        ]
        if len(attributes) > MAX_ATTRIBUTES:
            raise self._error(f"a pattern may have {MAX_ATTRIBUTES} attributes", attributes[MAX_ATTRIBUTES])
        for reading in wanted:
            self._declare(reading, negated=False)
        clauses, shared = tuple(map(self._clause, wanted)), self._variables
        exclusions = []
        for reading in unwanted:
            self._variables = dict(shared)  # a name that only `not` clauses use is local to each
            self._declare(reading, negated=True)
            exclusions.append(self._clause(reading))
        return Pattern(clauses, tuple(exclusions))

    def _read(self, tokens: list[Token], *, negated: bool = False) -> Reading:
        cost, readings = best_parses(tokens, self._vocabulary)
        if not readings:
            raise self._error(_SHAPE, tokens[0], tokens[-1])
        if len(readings) > 1 and not cost.unknown_words:
            choices = "  or  ".join(" ".join(map(_quoted, reading)) for reading in readings)
            raise self._error(
                f"this can be read in two ways, so use quotes: {choices}", tokens[0], tokens[-1]
            )
        return tuple(
            self._resolve_unknown(phrase.role, phrase, tokens, negated=negated)
            if phrase.role and phrase.names == ()
            else phrase
            for phrase in readings[0]
        )

    def _resolve_unknown(self, role: Role, phrase: Phrase, clause: list[Token], *, negated: bool) -> Phrase:
        """Raise the likeliest cause, unless the words are negated."""
        for token in clause:
            if phrase.start <= token.start < phrase.end and token.is_word(*_MISPLACED):
                raise self._error(_MISPLACED[token.text], token)
        words = phrase.text.split()
        roles = [[other for other in ROLES if self._vocabulary.inflections(other, word)] for word in words]
        if len(words) > 1 and all(roles) and any(role not in some for some in roles):
            raise self._error(_SHAPE, clause[0], clause[-1])
        if any(word.startswith("@") for word in words):
            raise self._error(f"a position is one word between two objects: {', '.join(POSITIONS)}", phrase)
        if negated and self._on_absent:
            self._on_absent(role, phrase.text)
            return replace(phrase, names=(phrase.text,))
        nearest = ", ".join(self._vocabulary.nearest(role, phrase.text)) or f"none, the store has no {role}s"
        problem = f"no stored {role} is called {phrase.text!r}. Nearest: {nearest}"
        if len(words) == 1 and roles[0]:
            problem += (
                f". It is stored as {'a' if roles[0][0] == 'predicate' else 'an'} {roles[0][0]}; {_SHAPE}"
            )
        raise self._error(f"{problem}. `sgp search` takes any words", phrase)

    def _name(self, phrase: Phrase) -> str:
        """Each bare `*` is an object of its own. `people`, `person` and `person#1` are one."""
        if phrase.names is None:
            return f"*#{phrase.number}" if phrase.number is not None else f"*@{phrase.start}"
        label = "/".join(phrase.names) or phrase.text
        return label if phrase.number in (None, 1) else f"{label}#{phrase.number}"

    def _declare(self, reading: Reading, *, negated: bool) -> None:
        count = None
        for phrase in reading:
            if phrase.role is None:
                count = phrase
            elif phrase.role == "object":
                name = self._name(phrase)
                if (
                    count
                    and negated
                    and (name in self._variables or any(p.role == "predicate" for p in reading))
                ):
                    raise self._error("after 'not', a count fits only a lone object with a new name", count)
                variable = self._variables.setdefault(name, Variable(name, phrase.names))
                if len(self._variables) > MAX_VARIABLES:
                    raise self._error(f"a pattern may name {MAX_VARIABLES} objects", phrase)
                if count:
                    self._variables[name] = self._with_count(variable, count, negated=negated)
                count = None

    def _with_count(self, variable: Variable, count: Phrase, *, negated: bool) -> Variable:
        number = NUMBER_WORDS.get(digits := count.text.rstrip("+")) or int(digits)
        if not 1 <= number <= MAX_COUNT:
            raise self._error(f"a count lies between 1 and {MAX_COUNT}; for none, use 'not'", count)
        counted = replace(variable, count=number, exactly=not count.text.endswith("+"))
        if variable.counted and variable != counted:
            raise self._error("this object already has another count", count)
        for other in self._variables.values():
            overlap = other.overlaps(counted)
            if other.counted and counted.counted and other is not variable and overlap and not negated:
                raise self._error("two counts cannot cover the same class", count)
        return counted

    def _clause(self, reading: Reading) -> Conjunction:
        variables: list[Variable] = []
        attributes, adjectives, predicates = [], [], None
        for phrase in reading:
            if phrase.role == "attribute":
                adjectives.append(phrase.names or ())
            elif phrase.role == "predicate":
                predicates = phrase.names
            elif phrase.role == "object":
                variables.append(self._variables[self._name(phrase)])
                attributes += [Attribute(variables[-1], names) for names in adjectives]
                adjectives = []
        if sum(variable.counted for variable in set(variables)) > 1:
            raise self._error("only one object of a clause may have a count", reading[0], reading[-1])
        relations = (Relation(variables[0], predicates, variables[1]),) if variables[1:] else ()
        if position_in(predicates) and variables[0] == variables[1]:
            raise self._error("a position needs two objects: cup @left cup#2", reading[0], reading[-1])
        return Conjunction.of([Conjunction(tuple(variables), relations, tuple(attributes))])


def _quoted(phrase: Phrase) -> str:
    text = phrase.text if phrase.names is None else f'"{phrase.text}"'
    return text if phrase.number is None else f"{text}#{phrase.number}"
