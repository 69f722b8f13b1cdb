"""Writes a search as one Cypher statement with the same rows, for `explain`.

A variable binds a thing (`Object.thing`), so a human object and its predicted twin are one, and each fact
counts with its best score. Every step starts at the image, which leaves neither planner a bad choice.
"""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from sgplatform.names import triple_key
from sgplatform.retrieval.pattern import (
    SCORE_SCALE,
    Attribute,
    Conjunction,
    Names,
    Pattern,
    Relation,
    Variable,
)
from sgplatform.retrieval.positions import cypher_for
from sgplatform.retrieval.scope import Scope

IMAGE_BY_ID = r"WITH 'Image\t' + id AS key MATCH (image:Sgp {key: key})"
_EXPLANATION = """\
// The rows of sgp find, which reads only the most promising images and matches them itself.
// This statement lists the bindings of every image that could match, so it can take far longer.
"""


def compile_search(pattern: Pattern, scope: Scope, limit: int | None, min_score: float) -> str:
    compiler = _Compiler(pattern, scope)
    text = "\n".join(compiler.lines(limit, min_score))
    return _EXPLANATION + re.sub(r"\$(\w+)", lambda name: _literal(compiler.parameters[name[1]]), text)


def _literal(value: Any) -> str:
    # Neo4j expands \u escapes before it reads strings, so a name's own backslash is kept away from its "u".
    return json.dumps(value, ensure_ascii=False).replace("\\\\u", '\\\\" + "u')


def where(conditions: Sequence[str]) -> str:
    return f"\n  WHERE {' AND '.join(conditions)}" if conditions else ""


def in_scope(scope: Scope) -> str:
    """Cypher that keeps `image` if it is in the dataset and split."""
    if membership := scope.membership_conditions():
        return (
            f"WITH image MATCH (image)-[member:IN_DATASET]->(dataset){where(membership)}\nWITH DISTINCT image"
        )
    return "WITH image"


def _leaves(pattern: Pattern) -> list[Variable]:
    """The leaves of the pattern graph, which can be bound greedily after the other variables."""
    required = pattern.required
    unwanted = [variable for clause in pattern.exclusions for variable in clause.variables]
    # For an exact count and for a name of a `not` clause's own, it can be better to take a worse thing.
    non_monotone = [
        one for one in (*required.variables, *unwanted) if one.exactly or one not in required.variables
    ]
    leaves: list[Variable] = []
    for variable in reversed(required.variables):
        ends = [{fact.subject, fact.object} for fact in required.relations]
        partners = {one for pair in ends if variable in pair for one in pair} - {variable}
        if (
            len(partners) <= 1
            and not any(one.counted or one in leaves for one in (variable, *partners))
            and variable not in unwanted
            and not any(map(variable.overlaps, non_monotone))
        ):
            leaves.insert(0, variable)
    return leaves


class _Compiler:
    def __init__(self, pattern: Pattern, scope: Scope) -> None:
        self.parameters: dict[str, Any] = dict(scope.parameters)
        self._pattern, self._required, self._scope = pattern, pattern.required, scope
        self._things = {variable: f"thing{n}" for n, variable in enumerate(self._required.variables)}
        self._bound: dict[Variable, str] = {}
        """The Cypher for each variable that is bound to one thing."""
        self._groups: list[str] = []
        """The lists of things that counted variables took."""
        self._postponed = [*_leaves(pattern), *(one for one in self._required.variables if one.counted)]
        """Variables that take their best things once the others are bound."""
        self._steps = 0

    def lines(self, limit: int | None, min_score: float) -> Iterable[str]:
        yield self._start()
        yield f"{in_scope(self._scope)}, 1.0 AS score"
        yield from self._bind(None, "score")
        for variable in self._postponed:
            yield from self._take_best(variable)
        things = list(self._things.values())
        lists = [thing if variable.counted else f"[{thing}]" for variable, thing in self._things.items()]
        singles = "".join(f", {thing}" for thing in self._bound.values())
        scale = f"{SCORE_SCALE:.1f}"
        yield f"WITH {', '.join(['image', *things])}, floor(score * {scale} + 0.5) / {scale} AS score"
        yield f"  WHERE score >= {self._parameter('least', min_score)}"
        yield f"WITH {', '.join(['image', 'score', *things])} ORDER BY score DESC{singles}"
        yield f"WITH image, max(score) AS score, collect([{', '.join(lists)}]) AS bindings"
        most = f" LIMIT {self._parameter('limit', limit)}" if limit else ""
        yield f"WITH image, score, bindings[0] AS things ORDER BY score DESC, image.id{most}"
        shown = ["any(group IN things WHERE o.thing IN group)", *self._scope.layer_conditions("o")]
        yield f"RETURN image.id AS image, {self._scope.image_name} AS name, score, things,"
        yield f"  [(image)-[:CONTAINS]->(o) WHERE {' AND '.join(shown)} |"
        yield "    {id: o.id, thing: o.thing, label: o.label, score: o.score, source: o.source,"
        yield "     box: [o.x1, o.y1, o.x2, o.y2]}] AS objects"

    def _start(self) -> str:
        image = f"WITH DISTINCT seed.image AS id\n{IMAGE_BY_ID}"
        for subject, predicates, target in self._required.stored_relations:
            if subject.labels and predicates and target.labels:
                triples = [triple_key(*one) for one in product(subject.labels, predicates, target.labels)]
                seeds = self._parameter("triples", triples)
                return f"MATCH ()-[seed:RELATES]->() WHERE seed.triple IN {seeds}\n{image}"
        for variable in self._required.variables:
            if variable.labels:
                seeds = self._parameter("labels", variable.labels)
                return f"MATCH (seed:Object) WHERE seed.label IN {seeds}\n{image}"
        return "MATCH (image:Image:Sgp)"

    def _bind(self, postponed: Variable | None, score: str) -> Iterable[str]:
        """Bind and score the facts about one postponed variable, or with None those about none."""

        def is_due(variables: Iterable[Variable]) -> bool:
            return (
                next((variable for variable in variables if variable in self._postponed), None) == postponed
            )

        facts: list[Relation | Attribute | Variable] = []
        relations = [fact for fact in self._required.relations if is_due([fact.subject, fact.object])]
        reached = set(self._bound)
        while relations:  # a relation at a bound variable first, or the rows multiply
            nearest = max(relations, key=lambda fact: len(reached & {fact.subject, fact.object}))
            reached |= {nearest.subject, nearest.object}
            relations.remove(nearest)
            facts.append(nearest)
        facts += [fact for fact in self._required.attributes if is_due([fact.owner])]
        facts += [variable for variable in self._required.variables if is_due([variable])]
        for step in facts:
            before = dict(self._bound)
            match, factor = self._match(step, self._bound, self._required)
            fresh = [f"{thing} AS {self._things[v]}" for v, thing in self._bound.items() if v not in before]
            self._bound = {variable: self._things[variable] for variable in self._bound}
            kept = ["image", *before.values(), *self._groups, *(["score"] if postponed else []), *fresh]
            yield f"{match}\nWITH {', '.join(kept)}, max({score} * {factor}) AS {score}"
        if absent := [
            self._absent(clause) for clause in self._pattern.exclusions if is_due(clause.variables)
        ]:
            kept = ["image", *self._bound.values(), *self._groups, *dict.fromkeys(["score", score])]
            yield f"WITH {', '.join(kept)}{where(absent)}"

    def _take_best(self, variable: Variable) -> Iterable[str]:
        """Of the things that could stand for the variable, keep those that a best binding may use."""
        thing = self._things[variable]
        kept = ", ".join(["image", *self._bound.values(), *self._groups])
        yield f"WITH {kept}, score, 1.0 AS share"
        yield from self._bind(variable, "share")
        yield f"WITH {kept}, score, share, {thing} ORDER BY share DESC, {thing}"
        yield f"WITH {kept}, score, collect({thing}) AS members, collect(share) AS shares"
        if variable.counted:
            del self._bound[variable]
            self._groups.append(thing)
            count = self._parameter("count", variable.count)
            yield f"  WHERE size(members) {'=' if variable.exactly else '>='} {count}"
            yield f"WITH {kept}, members[0..{count}] AS {thing},"
            yield f"  reduce(product = score, factor IN shares[0..{count}] | product * factor) AS score"
        else:
            # It gives way only to a later variable, and to one with the same facts it need not.
            rivals = sum(
                other.count
                for other in self._postponed[self._postponed.index(variable) + 1 :]
                if other.overlaps(variable) and not self._pattern.interchangeable(variable, other)
            )
            yield f"UNWIND range(0, size(members[0..{rivals + 1}]) - 1) AS place"
            yield f"WITH {kept}, members[place] AS {thing}, score * shares[place] AS score"

    def _absent(self, clause: Conjunction) -> str:
        # A clause speaks of at most one counted variable, and of it one member at a time.
        bound = dict(self._bound)
        local = [variable for variable in clause.variables if variable not in bound]
        facts: list[Relation | Attribute | Variable] = [*clause.relations, *clause.attributes] or [*local]
        if not facts:
            return "false"
        matches = " ".join(self._match(fact, bound, clause)[0] for fact in facts).replace("\n ", "")
        if counted := next((variable for variable in local if variable.counted), None):
            comparison = f"{'<>' if counted.exactly else '<'} {self._parameter('count', counted.count)}"
            return f"COUNT {{ {matches} RETURN DISTINCT {bound[counted]} }} {comparison}"
        return f"NOT EXISTS {{ {matches} }}"

    def _match(
        self, fact: Relation | Attribute | Variable, bound: dict[Variable, str], among: Conjunction
    ) -> tuple[str, str]:
        """The MATCH for one fact, and the Cypher for its score. Binds the fact's variables in `bound`."""
        self._steps += 1
        node, row, end = (f"{letter}{self._steps}" for letter in "arb")
        if isinstance(fact, Relation) and fact.position:
            matches = []
            for one, variable in ((node, fact.subject), (end, fact.object)):
                conditions = self._thing(one, variable, bound) + self._scope.layer_conditions(one)
                conditions += self._scope.version_conditions(one)
                conditions += [cypher_for(fact.position, node, end)] * (one == end)
                matches.append(f"MATCH (image)-[:CONTAINS]->({one}){where(conditions)}")
            return "\n".join(matches), "1.0"
        if isinstance(fact, Relation):
            path = f"-[{row}:RELATES]->({end})"
            conditions = self._thing(node, fact.subject, bound)
            conditions += self._one_of(f"{row}.predicate", "predicates", fact.predicates)
            conditions += self._thing(end, fact.object, bound) + self._scope.version_conditions(row)
        elif isinstance(fact, Attribute):
            path = f"-[{row}:HAS_ATTRIBUTE]->({end})"
            conditions = self._thing(node, fact.owner, bound) + self._scope.version_conditions(row)
            conditions += self._one_of(f"{end}.name", "attributes", fact.names)
        else:
            path, row = "", node
            conditions = self._thing(node, fact, bound)
            # One model's relations may join another's boxes, so only a lone object must be the model's own.
            if among.is_bare(fact):
                conditions += self._scope.version_conditions(node)
        conditions += self._scope.layer_conditions(node)
        return f"MATCH (image)-[:CONTAINS]->({node}){path}{where(conditions)}", f"{row}.score"

    def _thing(self, node: str, variable: Variable, bound: dict[Variable, str]) -> list[str]:
        if variable in bound:
            return [f"{node}.thing = {bound[variable]}"]
        conditions = self._one_of(f"{node}.label", "labels", variable.labels)
        for other, thing in bound.items():
            if variable.overlaps(other):
                conditions.append(f"{node}.thing <> {thing}")
        bound[variable] = f"{node}.thing"
        return conditions

    def _one_of(self, expression: str, kind: str, names: Names) -> list[str]:
        return [f"{expression} IN {self._parameter(kind, list(names))}"] if names else []

    def _parameter(self, kind: str, value: Any) -> str:
        name = f"{kind}{len(self.parameters)}"
        self.parameters[name] = value
        return f"${name}"
