"""Corrections in the store: what they change at once, and what they outlive."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from PIL import Image

from sgplatform import corrections as c
from sgplatform.errors import ConflictError, InputError, StoreError
from sgplatform.formats import export_dataset, import_dataset
from sgplatform.images.decoding import probe
from sgplatform.retrieval.library import run_query
from sgplatform.retrieval.search import find
from sgplatform.retrieval.similar_scenes import similar
from sgplatform.scene import ImageInfo, SceneBuilder, layers
from sgplatform.store import open_store

IMAGE = ImageInfo("a.jpg", 200, 100, "a" * 32)


def rider(image=IMAGE, source="m", shift=0, animal="horse", score=0.8, **fields):
    builder, human = SceneBuilder(source), source == "human"
    score = 1 if human else score
    person = builder.add_object("person", (20 + shift, 0, 60 + shift, 60), score)
    horse = builder.add_object(animal, (10 + shift, 30, 110 + shift, 100), score)
    builder.add_relation(person, "ride", horse, score)
    builder.add_attribute(horse, "brown", score)
    return builder.build(image, annotated=human, predicted_by=None if human else source, **fields)


def edit(store, *edits, image="a.jpg", dataset=None):
    revision = c.open_review(store, image, dataset).revision
    return c.correct(store, image, edits, revision=revision, dataset=dataset)


def names(store, pattern):
    return [row.name for row in find(store, pattern)]


def test_a_rejection_is_stored_apart_and_shows_nowhere(store, tmp_path):
    other = rider(ImageInfo("b.jpg", 200, 100, "b" * 32))
    store.write([rider(), other])
    review = edit(store, c.Reject("relation", 0), c.Reject("attribute", 0))
    assert [(one.kind, one.name) for one in review.rejections] == [
        ("attribute", "brown"),
        ("relation", "ride"),
    ]
    store.write([rider(source="other detector", shift=3, animal="pony")])

    assert names(store, "person ride *") == names(store, "brown *") == ["b.jpg"]
    assert next(iter(similar(store, "b.jpg"))).score < 0.5
    assert [(row["relations"], row["attributes"]) for row in store.stats()] == [(1, 1)]
    assert not list(run_query(store, "scene", {"image": "a.jpg"}))
    assert [row["name"] for row in run_query(store, "rejections", {"kind": "relation"})] == ["ride"]
    for format in ("jsonl", "coco", "vg", "graphml"):
        report = export_dataset(store, format, tmp_path / f"out.{format}")
        assert (report.relations, report.attributes) == (1, 1)

    store.cypher("MATCH (r:Rejection {kind: 'relation'}) DETACH DELETE r", write=True)
    assert [row["what"] for row in store.check(repair=True)] == ["corrections count"]
    assert store.check() == []
    assert edit(store, c.Withdraw("rejection", 1)).scene.triples() == [("person", "ride", "pony")]


def test_predictions_follow_a_renamed_and_moved_object(store):
    store.write([rider()])
    edit(store, c.Rename("object", 1, "Donkey"), c.Move(1, (120, 0, 300, 50)))
    store.write([rider(shift=4)])
    scene = c.open_review(store, "a.jpg").scene
    assert scene.triples() == [("person", "ride", "donkey")] and not scene.relations.is_human.any()
    assert scene.objects[scene.objects.is_human].boxes.tolist() == [[120, 0, 200, 50]]
    assert scene.partly_labelled and scene.rejected_objects.labels == ("horse",)
    assert names(store, "brown donkey") == ["a.jpg"]

    edit(store, c.Accept("relation", 0))
    assert store.statistics("default")["person", "donkey"].zoom_in.count == 1
    store.remove(dataset="default", predictions_only=True)
    assert store.scene("a.jpg").triples() == [("person", "ride", "donkey")]
    assert edit(store, c.Withdraw("relation", 0)).scene.triples() == []
    assert store.statistics("default") == {} and store.check() == []


def test_corrections_belong_to_their_dataset(store):
    store.write([rider(), rider(source="human", dataset="truth")])
    edit(store, c.Rename("relation", 0, "feed"), dataset="default")
    assert store.scene("a.jpg", "default").triples() == [("person", "feed", "horse")]
    assert store.scene("a.jpg", "truth").triples() == [("person", "ride", "horse")]
    assert [row["dataset"] for row in c.review_queue(store)] == ["truth"]
    store.remove(dataset="default")
    assert store.scene("a.jpg") == layers.stacked(
        [replace(rider(source="human", dataset="truth"), predicted_by="m"), rider()]
    )


def test_corrections_follow_the_file(store, tmp_path):
    path, moved = tmp_path / "a.png", tmp_path / "moved.png"
    Image.new("RGB", (400, 200)).save(path)
    store.write([rider(ImageInfo("a.png", 200, 100))])
    edit(store, c.Rename("relation", 0, "feed"), image="a.png")

    def ingest(file, **options):
        scene = rider(probe(file), **options)
        store.write([replace(scene, objects=scene.objects.replace(boxes=2 * scene.objects.boxes))])
        return sorted(
            (bool(scene.image.paths), scene.triples()[0][1], len(scene.triples())) for scene in store.scenes()
        )

    assert ingest(path) == [(True, "feed", 1)]
    assert ingest(path.rename(moved)) == [(True, "feed", 1)]
    moved.write_bytes(moved.read_bytes() + b"a new tag")
    assert ingest(moved) == [(True, "feed", 1)]
    Image.new("RGB", (400, 200), "red").save(moved)
    assert ingest(moved, shift=5) == [(False, "feed", 1), (True, "ride", 1)]
    assert store.check() == []


def test_an_older_export_loses_no_later_correction(embedded_store, tmp_path):
    store, path = embedded_store, tmp_path / "old.jsonl"
    store.write([rider()])
    edit(store, c.Accept("relation", 0))
    export_dataset(store, "jsonl", path)
    edit(store, c.Rename("relation", 0, "feed"), c.Reject("attribute", 0))
    before = store.scene("a.jpg")
    import_dataset(store, "jsonl", path)
    assert store.scene("a.jpg") == before

    import_dataset(store, "jsonl", path, dataset="copy", label_map={"labels": {"horse": "pony"}})
    assert layers.human_layer(store.scene("a.jpg", "copy")).triples() == [("person", "ride", "pony")]
    record = json.loads(path.read_text())
    record["corrections"]["claims"][0]["pins"] = [0, 7]
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"old\.jsonl.*one or two of the pins"):
        import_dataset(store, "jsonl", path)


RIVAL = """
import sys
from sgplatform import corrections as c, open_store
from sgplatform.errors import ConflictError
with open_store(sys.argv[1]) as store:
    revision = c.open_review(store, "a.jpg").revision
    print("ready", flush=True)
    input()
    try:
        c.correct(store, "a.jpg", [c.Rename("attribute", 0, sys.argv[2])], revision=revision)
        print(sys.argv[2])
    except ConflictError:
        print("conflict")
"""


def test_of_two_processes_one_wins_and_one_is_told(store):
    store.write([rider()])
    stale = c.open_review(store, "a.jpg").revision
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rivals = [
        subprocess.Popen([sys.executable, "-c", RIVAL, store.location, name], **pipes)
        for name in ("red", "tan")
    ]
    assert [rival.stdout.readline() for rival in rivals] == ["ready\n"] * 2
    for rival in rivals:
        print(file=rival.stdin, flush=True)
    conflict, winner = sorted(rival.communicate()[0].strip() for rival in rivals)
    assert conflict == "conflict" and store.scene("a.jpg").attributes.names == (winner,)
    with pytest.raises(ConflictError, match=r"a\.jpg has changed"):
        c.undo(store, "a.jpg", revision=stale)
    stale = c.open_review(store, "a.jpg").revision
    store.write([rider(shift=1)])
    with pytest.raises(ConflictError):
        c.correct(store, "a.jpg", [c.MarkReviewed()], revision=stale)


def test_a_bad_edit_saves_none_of_its_call(embedded_store):
    embedded_store.write([rider()])
    for bad, message in [
        (c.Accept("relation", -1), "no relation -1"),
        (c.Accept("box", 0), "not object, relation or attribute"),
        (c.AddRelation(2, "on", 3), "no object 3"),
        (c.AddRelation(0, "on", 0), "two different objects"),
        (c.AddAttribute(0, " "), "empty"),
        (c.AddAttribute(1, "red"), "rejected by an earlier edit"),
        (c.AddObject("hat", (5, 5, 1, 9)), "inverted"),
        (c.Move(0, (300, 0, 400, 9)), "outside the 200×100"),
        (c.Withdraw("attribute", 0), "no correction"),
        ("accept", "not an edit"),
    ]:
        with pytest.raises(InputError, match=message):
            edit(embedded_store, c.AddObject("hat", (0, 0, 9, 9)), c.Reject("object", 1), bad)
    assert embedded_store.scene("a.jpg") == rider()
    with pytest.raises(InputError, match="nothing to undo"):
        c.undo(embedded_store, "a.jpg", revision=c.open_review(embedded_store, "a.jpg").revision)


def queued_scenes():
    scores = [0.9, 0.2, 0.501, 0.5, 1.0]
    images = [ImageInfo(f"{n}.jpg", 200, 100) for n in range(6)]
    splits = [None, "test", None, None, None]
    return [
        *(
            rider(one, score=its, split=split)
            for one, its, split in zip(images, scores, splits, strict=False)
        ),
        rider(images[5], "human"),
    ]


def test_the_queue_puts_the_least_sure_first(store, monkeypatch):
    def queue(**options):
        return [int(row["name"][0]) for row in c.review_queue(store, **options)]

    store.write(queued_scenes())
    assert queue() == [1, 3, 2, 0, 4]
    assert (queue(offset=1, limit=2), queue(split="test", dataset="Default")) == ([3, 2], [1])
    monkeypatch.setattr("sgplatform.store.queue._SPARE_ROWS", 0)  # as on a store too large to sort
    assert (queue(limit=1), queue(limit=2), queue(limit=3)) == ([1], [1, 3], [1, 3, 2])
    assert c.review_queue(store)[0]["doubt"] == 0.8
    edit(store, c.Reject("object", 0), image="1.jpg")
    review = edit(store, c.MarkReviewed(), image="3.jpg")
    store.write(queued_scenes()[1:2])
    assert queue() == [2, 0, 4]
    c.undo(store, "3.jpg", revision=review.revision)
    assert queue() == [3, 2, 0, 4]


def test_a_store_of_format_1_is_upgraded_by_its_first_write(store):
    def version():
        return next(store.cypher("MATCH (s:SgpStore) RETURN s.format_version AS version"))["version"]

    store.write(queued_scenes())
    scenes, queue = list(store.scenes()), c.review_queue(store)
    for text in (
        "MATCH ()-[m:IN_DATASET]->() REMOVE m.doubt, m.queue",
        "DROP INDEX sgp_queue",
        "MATCH (s:SgpStore) SET s.format_version = 1 REMOVE s.queue_ready",
    ):
        store.cypher(text, write=True)
    with open_store(store.location) as old:
        assert list(old.scenes()) == scenes and version() == 1
        edit(old, c.Accept("relation", 0), image="1.jpg")
        assert version() == 3 and old.check() == []
        assert c.review_queue(old) == queue[1:]
        assert old.check() == []


def test_a_store_that_was_upgraded_meanwhile_is_not_written(store):
    store.write([rider()])
    store.cypher("MATCH (s:SgpStore) SET s.format_version = s.format_version + 1", write=True)
    try:
        with pytest.raises(StoreError, match="upgrade sgplatform"):
            edit(store, c.Reject("object", 0))
        assert store.scene("a.jpg") == rider()
    finally:
        store.cypher("MATCH (s:SgpStore) SET s.format_version = s.format_version - 1", write=True)


def found(*things, source="m"):
    builder = SceneBuilder(source)
    for label, box in things:
        builder.add_object(label, box, 1 if source == "human" else 0.9)
    human = source == "human"
    return builder.build(IMAGE, annotated=human, predicted_by=None if human else source)


def test_a_box_drawn_over_a_found_one_is_a_second_object(store):
    store.write([rider()])
    edit(store, c.AddObject("horse", (14, 32, 114, 100)))
    store.write([rider(source="again")])
    scene = c.open_review(store, "a.jpg").scene
    assert sorted(scene.objects.labels) == ["horse", "horse", "person"]
    assert scene.objects.boxes[scene.relations.pairs[0, 1]].tolist() == [10, 30, 110, 100]
    assert names(store, "2 horse") == ["a.jpg"]


@pytest.mark.parametrize(
    ("rejected", "again", "returns"),
    [
        (("cup", (50, 50, 60, 60)), ("cup", (54, 54, 64, 64)), False),
        (("cup", (50, 50, 60, 60)), ("cup", (62, 50, 72, 60)), True),
        (("sofa", (0, 0, 100, 90)), ("couch", (10, 10, 70, 60)), False),
        (("sofa", (0, 0, 100, 90)), ("bench", (5, 0, 100, 80)), False),
        (("sofa", (0, 0, 100, 90)), ("cat", (10, 10, 70, 60)), True),
    ],
)
def test_a_rejected_object_stays_away_in_another_guise(embedded_store, rejected, again, returns):
    embedded_store.write([found(rejected)])
    edit(embedded_store, c.Reject("object", 0))
    embedded_store.write([found(again, source="other")])
    assert len(embedded_store.scene("a.jpg").objects) == returns
    assert len(c.review_queue(embedded_store)) == returns
    embedded_store.write([found(again, source="human")])
    assert embedded_store.scene("a.jpg").objects.is_human.sum() == 1


def test_a_rejection_spares_the_small_neighbour_that_was_seen_beside_it(embedded_store):
    embedded_store.write([found(("cup", (50, 50, 60, 60)), ("cup", (56, 50, 66, 60)))])
    edit(embedded_store, c.Reject("object", 0))
    embedded_store.write([found(("cup", (57, 54, 67, 64)), source="other")])
    assert len(embedded_store.scene("a.jpg").objects) == 1


def test_withdrawing_a_rename_keeps_the_objects_human_relations(store):
    store.write([rider()])
    review = edit(store, c.Rename("object", 1, "donkey"), c.AddRelation(0, "feed", 1))
    scene = edit(store, c.Withdraw("object", review.scene.objects.labels.index("donkey"))).scene
    assert layers.human_layer(scene).triples() == [("person", "feed", "horse")]


def test_an_edited_photo_says_where_its_corrections_stayed(store, tmp_path):
    Image.new("RGB", (200, 100)).save(path := tmp_path / "a.png")
    store.write([rider(old := probe(path))])
    edit(store, c.Reject("object", 0), image=path)
    Image.new("RGB", (200, 100), "blue").save(path)
    outcomes = []
    store.write_all([rider(probe(path), shift=40)], on_outcome=outcomes.append)
    assert f"sgp show {old.digest[:12]}" in outcomes[0].notes[0][1]
    assert store.scene(old.digest).rejected_objects.labels == ("person",)
