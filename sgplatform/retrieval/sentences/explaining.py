"""Says in words how a sentence was understood."""

from collections.abc import Iterator

from sgplatform.retrieval.sentences import lexicon
from sgplatform.retrieval.sentences.grounding import Names
from sgplatform.retrieval.sentences.query import Query
from sgplatform.retrieval.sentences.sentence import Clause, Thing
from sgplatform.text.word_forms import content_words, same_words

_MOST_NAMES = 6


def explanation(query: Query, *, has_vectors: bool) -> str:
    """A line for each thing and clause, indented below what it is said of."""
    lines = [line for thing in query.sentence.things for line in _thing_lines(query, thing, has_vectors)]
    if not has_vectors:
        lines.append("These scenes have no vectors, so only stored names count.")
    elif query.sentence.text:
        lines.append(f'The whole picture is compared with: "{query.sentence.text}"')
    return "\n".join(["The text was not parsed."] * (not query.sentence.things) + lines)


def substitutions(query: Query) -> list[str]:
    """Each word that stands for stored names other than its own forms, as in "kid: person"."""
    things = [(its.head, its.labels | its.broader) for its in query.things.values()]
    clauses = [(clause.predicate, its.predicates | its.related) for clause, its in query.clauses.items()]
    return [
        f"{words}: {_listed(names)}"
        for words, names in dict(things + [one for one in clauses if one[0] not in lexicon.POSITIONS]).items()
        if any(not same_words(content_words(words), content_words(name)) for name in names)
    ]


def _listed(names: Names) -> str:
    return ", ".join(sorted(names)[:_MOST_NAMES]) + (", …" if len(names) > _MOST_NAMES else "")


def _thing_lines(query: Query, thing: Thing, has_vectors: bool) -> Iterator[str]:
    for one in (thing, *thing.alternatives):
        names, prefix = query.things[one], "or " if one is not thing else "no " * thing.negated
        labels, attributes = names.labels | names.broader, frozenset().union(*names.attributes)
        how = [f"labelled {_listed(labels)}" if labels else "no stored label" if one.words else "any object"]
        how += [f"attribute {_listed(attributes)}"] * bool(attributes)
        how += [f'looks like "{one.phrase}"'] * (has_vectors and bool(one.words))
        yield f"{prefix}{f'{one.count} ' if one.count else ''}{one.name}  ({'; '.join(how)})"
    for first in thing.clauses:
        for clause in (first, *first.alternatives):
            prefix = "or " if clause is not first else "not " * first.negated
            compared = _how(query, clause, thing, has_vectors)
            yield f"  {prefix}{clause.predicate}{' by' * clause.passive}  ({compared})"
            if clause.target:
                yield from (f"    {line}" for line in _thing_lines(query, clause.target, has_vectors))


def _how(query: Query, clause: Clause, owner: Thing, has_vectors: bool) -> str:
    names, text = query.clauses[clause], query.clause_text(clause, owner)
    how = [f"position {names.position}"] if names.position and clause.target else []
    how += ["place in the picture"] * (clause.preposition in lexicon.SIDES)
    if clause.target and (predicates := names.predicates | names.related) and not names.is_strict:
        how.append(f"predicate {_listed(predicates)}")
    how += [f"attribute {_listed(names.attributes)}"] * bool(names.attributes)
    how += ["how the boxes lie"] * bool(clause.target and not names.position)
    how += [f'looks like "{text}"'] * bool(has_vectors and text)
    return "; ".join(how) or "nothing stored"
