"""Reads, of given images, the objects, relations and attributes that a pattern could use."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sgplatform.names import HUMAN
from sgplatform.retrieval.compiler import IMAGE_BY_ID, in_scope, where
from sgplatform.retrieval.pattern import Conjunction, Names, Pattern
from sgplatform.retrieval.reader import Reader
from sgplatform.retrieval.scope import Scope


class StoredObject(NamedTuple):
    thing: str
    label: str
    score: float
    source: str
    id: str
    box: list[float]


class Scene(NamedTuple):
    """An image's rows. A thing's number is its place in `things`."""

    image: str
    name: str
    things: list[StoredObject]
    relations: list[tuple[int, int, str, float]]
    attributes: list[tuple[int, str, float]]
    objects: Sequence[tuple[int, StoredObject]] = ()
    """With each one's thing. A thing that several layers describe has several boxes."""


class Fetcher:
    def __init__(self, pattern: Pattern, scope: Scope, reader: Reader) -> None:
        self._reader, self._parameters = reader, dict[str, Any](scope.parameters)
        wanted = Conjunction.of([pattern.required, *pattern.exclusions])
        self._has_positions = any(fact.position for fact in wanted.relations)
        self._lone_labels = {
            label
            for part in (pattern.required, *pattern.exclusions)
            for variable in part.variables
            if not any(variable in fact for fact in part.stored_relations)
            for label in variable.labels or [None]
        }
        """Of the variables that need no relation. None stands for any label."""

        def rows(path: str, values: str, conditions: list[str]) -> str:
            conditions = [*conditions, *scope.layer_conditions("o")]
            return f"[(image)-[:CONTAINS]->(o){path}{where(conditions)} | [o.thing, {values}]]"

        objects = rows(
            "",
            "o.label, o.score, o.source, o.id, [o.x1, o.y1, o.x2, o.y2]",
            self._one_of("o.label", "labels", (variable.labels for variable in wanted.variables)),
        )
        relations = attributes = "[]"
        if wanted.stored_relations:
            subjects, predicates, targets = zip(*wanted.stored_relations, strict=True)
            relations = rows(
                "-[r:RELATES]->(t)",
                "t.thing, r.predicate, r.score",
                self._one_of("o.label", "subjects", (variable.labels for variable in subjects))
                + self._one_of("r.predicate", "predicates", predicates)
                + self._one_of("t.label", "targets", (variable.labels for variable in targets))
                + scope.version_conditions("r"),
            )
        if wanted.attributes:
            owners, names = zip(*wanted.attributes, strict=True)
            attributes = rows(
                "-[h:HAS_ATTRIBUTE]->(a)",
                "a.name, h.score",
                self._one_of("o.label", "owners", (variable.labels for variable in owners))
                + self._one_of("a.name", "attributes", names)
                + scope.version_conditions("h"),
            )
        self._statement = (
            f"UNWIND $images AS id {IMAGE_BY_ID} {in_scope(scope)} "
            f"RETURN collect([image.id, {scope.image_name}, {objects}, {relations}, {attributes}])"
        )

    def _one_of(self, expression: str, parameter: str, choices: Iterable[Names]) -> list[str]:
        names: set[str] = set()
        for some in choices:
            if some is None:
                return []
            names.update(some)
        self._parameters[parameter] = sorted(names)
        return [f"{expression} IN ${parameter}"]

    def scenes(self, images: list[str]) -> list[Scene]:
        found = self._reader.value(self._statement, {**self._parameters, "images": images})
        return [self._scene(*one) for one in found]

    def _scene(
        self, image: str, name: str, objects: list[Any], relations: list[Any], attributes: list[Any]
    ) -> Scene:
        if None not in self._lone_labels:  # the arrays grow with the square of the number of things
            related = {thing for row in relations for thing in row[:2]}
            objects = [one for one in objects if one[0] in related or one[1] in self._lone_labels]
        # Of a thing's twins, the surer one describes it.
        ranked = sorted(objects, key=lambda one: (one[0], one[2], one[3] == HUMAN, one[4]))
        twins = {one[0]: one for one in ranked}
        number = {thing: n for n, thing in enumerate(twins)}
        # A commit in the middle of the statement can leave facts without their objects.
        return Scene(
            image,
            name,
            list(map(StoredObject._make, twins.values())),
            [(number[s], number[o], p, score) for s, o, p, score in relations if s in number and o in number],
            [(number[owner], word, score) for owner, word, score in attributes if owner in number],
            [(number[one[0]], StoredObject._make(one)) for one in objects] if self._has_positions else [],
        )
