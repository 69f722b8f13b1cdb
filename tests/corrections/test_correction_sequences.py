"""Random corrections, undos, ingests and imports, against a reference that needs no box matching."""

import copy
from dataclasses import dataclass, field, replace

from hypothesis import given, settings
from hypothesis import strategies as st

from sgplatform import corrections as c
from sgplatform.corrections.editor import Editor
from sgplatform.errors import InputError
from sgplatform.formats import export_dataset, import_dataset
from sgplatform.retrieval.search import find
from sgplatform.scene import ImageInfo, SceneBuilder, layers, pinning
from sgplatform.scene.corrections import things_of
from sgplatform.store.record import Corrected, ImageRecord
from tests import strategies
from tests.conftest import empty
from tests.store.test_sequences import assert_statistics, reference_statistics

LABELS = ("person", "person", "horse", "hat")
"""What stands in each of four places. Every box in a place overlaps the others there, and no more."""
NAMES = {"object": ("cow", "für"), "relation": ("on", "next to"), "attribute": ("red", "wooden")}
KINDS = {1: "attribute", 2: "relation"}
IMAGE = ImageInfo("a.jpg", 400, 100, "a" * 32)

places, shifts = st.integers(0, 3), st.integers(0, 5)
claims = st.tuples(st.sampled_from(NAMES["attribute"]), st.tuples(places)) | st.tuples(
    st.sampled_from(NAMES["relation"]), st.permutations(range(4)).map(lambda order: tuple(order[:2]))
)
found = st.tuples(st.dictionaries(places, shifts, min_size=2), st.sets(claims, min_size=3, max_size=9))
edits = st.tuples(
    st.sampled_from(["accept", "reject", "rename", "add", "move"]),
    st.sampled_from(["object", "relation", "relation", "attribute"]),
    st.integers(0, 23),
)
others = st.tuples(st.sampled_from(["ingest", "ingest", "import", "undo", "undo", "export"]), found)
sequences = st.lists(st.integers(0, 2).flatmap(lambda n: edits if n else others), min_size=5, max_size=14)


def box(place, shift):
    return (100.0 * place + shift, 10.0, 100.0 * place + 90, 90.0 - shift)


def scene_of(layer, source):
    builder = SceneBuilder(source)
    rows = {place: builder.add_object(LABELS[place], box(place, shift)) for place, shift in layer[0].items()}
    for name, ends in sorted(layer[1]):
        if set(ends) <= set(rows):
            add = builder.add_attribute if len(ends) == 1 else builder.add_relation
            add(rows[ends[0]], name, *(rows[end] for end in ends[1:]))
    human = source == "human"
    return builder.build(IMAGE, dataset="d", annotated=human, predicted_by=None if human else source)


def facts(scene):
    """Objects by place, and claims on places."""
    place = [int(corners[0] // 100) for corners in scene.objects.boxes]
    assert len(set(place)) == len(place)
    relations = zip(scene.relations.predicates, scene.relations.pairs, strict=True)
    attributes = zip(scene.attributes.names, scene.attributes.owners[:, None], strict=True)
    rows = [(name, tuple(place[end] for end in ends)) for name, ends in (*relations, *attributes)]
    return dict(zip(place, things_of(scene.objects), strict=True)), rows


@dataclass
class Said:
    objects: dict = field(default_factory=dict)
    """By place: a label and box, or None for rejected."""
    claims: dict = field(default_factory=dict)

    def shown(self, layer, human):
        objects = {place: (LABELS[place], box(place, shift)) for place, shift in layer[0].items()}
        rows = {claim for claim in layer[1] if set(claim[1]) <= set(objects)}
        objects |= {place: thing for place, thing in self.objects.items() if human or place in objects}
        objects = {place: thing for place, thing in objects.items() if thing}
        rows |= {claim for claim, true in self.claims.items() if true and human}
        return objects, {one for one in rows if self.claims.get(one, True) and set(one[1]) <= set(objects)}

    def edit(self, scene, action, kind, number):
        """Do it here, and return the same edit for the store."""
        objects, rows = facts(scene)
        order, name = list(objects), NAMES[kind][number % 2]

        def accept(claim):
            self.claims[claim] = True
            self.objects |= {end: objects[end] for end in claim[1]}

        if action == "add" and kind == "object":
            if (place := number % 4) in objects or place in self.objects:
                return None
            self.objects[place] = LABELS[place], box(place, 1)
            return c.AddObject(*self.objects[place])
        if len(order) < 2:
            return None
        row = number % len(order)
        place = order[row]
        if action == "move":
            self.objects[place] = objects[place].label, box(place, number % 6)
            return c.Move(row, self.objects[place][1])
        if action == "add":
            accept((name, (place,) if kind == "attribute" else (place, order[row - 1])))
            return (
                c.AddAttribute(row, name)
                if kind == "attribute"
                else c.AddRelation(row, name, (row - 1) % len(order))
            )
        if kind == "object":
            new = {"accept": objects[place], "reject": None, "rename": (name, objects[place].box)}[action]
            self.objects[place] = new
            self.claims = {
                one: its for one, its in self.claims.items() if new or not its or place not in one[1]
            }
        elif rows := [one for one in rows if KINDS[len(one[1])] == kind]:
            claim = rows[row := number % len(rows)]
            self.claims[claim] = False
            if action != "reject":
                accept((name, claim[1]) if action == "rename" else claim)
        else:
            return None
        return c.Rename(kind, row, name) if action == "rename" else getattr(c, action.title())(kind, row)


@settings(max_examples=10)
@given(found, sequences)
def test_the_store_follows_any_sequence(store, tmp_path, first, sequence):
    empty(store)
    said, history, predicted, annotated = Said(), [], first, ({}, set())
    store.write([scene_of(first, "m")])
    for action, *arguments in sequence:
        review = c.open_review(store, IMAGE.digest)
        if action == "ingest":
            store.write([scene_of(predicted := arguments[0], "m")])
        elif action == "import":
            store.write([scene_of(annotated := arguments[0], "human")])
        elif action == "export":
            export_dataset(store, "jsonl", tmp_path / "d.jsonl")
            assert import_dataset(store, "jsonl", tmp_path / "d.jsonl").unchanged == 1
        elif action == "undo":
            if history:
                said = history.pop()
                c.undo(store, IMAGE.digest, revision=review.revision)
        else:
            before = copy.deepcopy(said)
            if edit := said.edit(review.scene, action, *arguments):
                after = c.correct(store, IMAGE.digest, [edit], revision=review.revision)
                history += [before] * (after.undo_steps - review.undo_steps)
        (scene,) = store.scenes()
        for layer, written, human in (
            (layers.human_layer, annotated, True),
            (layers.predicted_layer, predicted, False),
        ):
            objects, rows = facts(layer(scene))
            assert (objects, set(rows)) == said.shown(written, human)
    assert store.check() == []
    assert_statistics(store.statistics("d"), reference_statistics([scene]))
    for predicate in {name for _, name, _ in scene.triples()} | {"on"}:
        if ("person", predicate, "horse") in scene.triples():
            assert len(list(find(store, f'person "{predicate}" horse'))) == 1

    export_dataset(store, "jsonl", tmp_path / "d.jsonl")
    store.remove(dataset="d")
    assert not list(store.cypher("MATCH (n:Sgp) WHERE NOT n:SgpStore RETURN n"))
    import_dataset(store, "jsonl", tmp_path / "d.jsonl")
    assert list(store.scenes()) == [scene]


def rows_of(scene):
    things = things_of(scene.objects)
    relations = zip(scene.relations.predicates, scene.relations.pairs, strict=True)
    return {(things[s], name, things[o]) for name, (s, o) in relations}


@settings(max_examples=200)
@given(
    st.sampled_from([("m",), ("human", "m")]).flatmap(strategies.scenes),
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 59), strategies.boxes()), min_size=3, max_size=8),
)
def test_an_edit_among_overlapping_boxes_changes_only_what_it_names(scene, steps):
    record = ImageRecord("a", scene.image, (layers.human_layer(scene),), layers.predicted_layer(scene))
    for choice, number, corners in steps:
        (old,) = record.scenes(None)
        view = layers.merged(old)
        if not len(view.objects):
            return
        row, things, label = (
            number % len(view.objects),
            things_of(view.objects),
            strategies.LABELS[number % 4],
        )
        relation = number % max(len(view.relations), 1)
        edit = [
            c.Accept("object", row),
            c.Reject("object", row),
            c.Rename("object", row, label),
            c.Move(row, corners),
            c.AddObject(label, corners),
            c.Accept("relation", relation),
            c.Reject("relation", relation),
        ][choice]
        editor = Editor(old)
        try:
            editor.apply(edit)
        except InputError:
            continue
        record = record.with_corrections("d", Corrected(corrections := editor.corrections()))
        (new,) = record.scenes(None)
        human, everything = layers.human_layer(new), set(things_of(new.objects))
        wanted = {0: things[row], 2: (label, things[row].box), 3: (things[row].label, tuple(corners))}
        wanted[4] = label, tuple(corners)
        if choice in wanted:
            assert wanted[choice] in things_of(human.objects)
        if choice == 1:
            assert things[row] not in everything
        if choice == 5:
            assert rows_of(replace(view, relations=view.relations[[relation]])) <= rows_of(human)
        if choice == 6:
            gone = rows_of(replace(view, relations=view.relations[[relation]]))
            assert rows_of(layers.merged(new)) == rows_of(view) - gone
        assert set(things) - {things[row]} <= everything <= {*things_of(old.objects), wanted.get(choice)}
        assert layers.same_rows(pinning.corrected_labels(human, corrections), human)
