"""Sandbox an untrusted Cypher query on Neo4j, so that it can only read the graph.

The plan of `EXPLAIN` is not enough: it leaves out the operators of a subquery inside an expression, such as
`CASE … COLLECT { LOAD CSV … }`. So the query is rewritten, token by token, with every word that is not
known to be safe in backticks. There a word can only be a name, so any other clause, also one that a later
Neo4j adds, is a syntax error. Only that text is run.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import neo4j
from neo4j.exceptions import CypherSyntaxError

from sgplatform.errors import StoreError
from sgplatform.store.safe_words import CLAUSES, FUNCTIONS, KEYWORDS

# Neo4j expands \u escapes before it reads tokens, so none may stand where it could end one.
_ESCAPE = r"\\[^u] | \\u(?!00(?:22|27|5[cC]))[0-9a-fA-F]{4}"
_TOKEN = re.compile(
    rf"""
      (?P<space> \s+ | //(?:(?!\\u)[^\r\n])*+(?![^\r\n]) | /\*(?:(?!\\u).)*?\*/ )
    | (?P<string> '(?:[^'\\] | {_ESCAPE})*+' | "(?:[^"\\] | {_ESCAPE})*+" )
    | (?P<name> (?:`[^`\\]*`)+ )
    | (?P<number> 0x[0-9a-fA-F_]+ | 0o[0-7_]+ | \.?[0-9][0-9_]*(?:\.[0-9][0-9_]*)?(?:[eE][+-]?[0-9]+)? )
    | (?P<word> \w+ )
    | (?P<symbol> <= | >= | <> | != | =~ | :: | \|\| | \.\. | /(?![/*]) | [-+*%^=<>!&|.,:;$(){{}}\[\]] )
    """,
    re.VERBOSE | re.DOTALL,
)


class Confined(NamedTuple):
    text: str
    columns: Sequence[str]
    """As the author spelled them: a column without an alias is named by its text."""


class _Token(NamedTuple):
    kind: str
    text: str


def confine(run: Callable[[str], neo4j.Result], text: str) -> Confined:
    """Rewrite `text` as a safe query. Raise unless every part of it is known to be read-only."""
    language, tokens = _split_language(list(_tokens(text)))
    # Options such as PROFILE can only stand first, and must not get to change what EXPLAIN does.
    if tokens and tokens[0].text.lower() not in {*CLAUSES, "{"}:
        raise _refusal(f"begin with {tokens[0].text}")
    explained = run(f"EXPLAIN {text}")  # reports a mistake in the author's own words and lines
    columns = explained.keys()
    if explained.consume().query_type != "r":
        raise _refusal("write or administer the database")
    for name in _called(tokens):
        if name.lower() not in FUNCTIONS:
            raise _refusal(f"call {name}")  # a plugin's function can run Cypher, or fetch a URL
    safe = " ".join([*language, *_quoting_unknown_words(tokens)])
    try:
        run(f"EXPLAIN {safe}").consume()
    except CypherSyntaxError as error:
        word = re.match(r"Invalid input '`(\w+)`'", error.message or "")
        raise _refusal(f"use {word[1] if word else 'a clause that is not known to be safe'}") from error
    return Confined(safe, columns)


def _tokens(text: str) -> Iterator[_Token]:
    position = 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise StoreError(
                f"the query cannot be read from {text[position : position + 30]!r} on: "
                "look for an open quote or comment, a stray character or a \\u escape"
            )
        if token.lastgroup != "space":
            yield _Token(str(token.lastgroup), token[0])
        position = token.end()


def _split_language(tokens: list[_Token]) -> tuple[list[str], list[_Token]]:
    """`CYPHER 5` or `CYPHER 25`, if the query begins so, and the rest."""
    start = [token.text.lower() for token in tokens[:2]]
    return (start, tokens[2:]) if start in (["cypher", "5"], ["cypher", "25"]) else ([], tokens)


def _called(tokens: Sequence[_Token]) -> Iterator[str]:
    """The whole dotted name before each bracket, unless it is a keyword."""
    name = ""
    for index, (kind, text) in enumerate(tokens):
        if text == "(" and name and name.lower() not in KEYWORDS and not _is_index_hint(tokens, index):
            yield name
        if kind in ("word", "name"):
            name = name + text if name.endswith(".") else text
        else:
            name = name + text if text == "." else ""


def _is_index_hint(tokens: Sequence[_Token], bracket: int) -> bool:
    """As in `USING INDEX o:Object(label)`."""
    match tokens[max(bracket - 4, 0) : bracket]:
        case [("word", keyword), ("word" | "name", _), (_, ":"), _]:
            return keyword.lower() in ("index", "seek")
    return False


def _quoting_unknown_words(tokens: Sequence[_Token]) -> Iterator[str]:
    for index, (kind, text) in enumerate(tokens):
        word = text.lower()
        if word == "call":  # of a subquery; before a name it would call a procedure
            known = [token.text for token in tokens[index + 1 : index + 2]] in (["{"], ["("])
        else:
            known = text.isascii() and (word in KEYWORDS or word in FUNCTIONS)
        yield f"`{text}`" if kind == "word" and not known else text


def _refusal(action: str) -> StoreError:
    return StoreError(f"the database refused: this query only reads the graph, and may not {action}")
