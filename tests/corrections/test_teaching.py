"""Training on corrected scenes."""

import json
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.teaching import NEW, companions
from sgplatform import corrections as c
from sgplatform import spool, train
from sgplatform.corrections.editor import Editor
from sgplatform.errors import InputError
from sgplatform.formats import read_scenes
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.relations.loading import load_model, network_of
from sgplatform.models.relations.selection import relate
from sgplatform.modelzoo.folder import read_card
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import Attributes, SceneGraph, layers
from sgplatform.store.record import Corrected, ImageRecord
from sgplatform.training.calibration import annotated, calibration_error
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe
from tests.conftest import run_sgp
from tests.models.test_attributes import QUICK, painted
from tests.training.worlds import job, world


def test_a_new_predicate_is_taught_by_correcting_and_found_in_unseen_photos(embedded_store, data_dir):
    def sgp(*arguments):
        return json.loads(run_sgp(store.location, *arguments, "--format", "json").stdout)

    store, photos = embedded_store, sorted((data_dir / "vrd/images").iterdir())
    sgp("ingest", *photos[:36])
    for row in c.review_queue(store, limit=36):
        review = c.open_review(store, row["image"])
        edits = [c.AddRelation(a, NEW, b) for a, b in companions(review.scene)[:3]]
        c.correct(store, row["image"], [*edits, c.MarkReviewed()], revision=review.revision)
    assert c.review_queue(store) == []
    (trained,) = sgp("train")
    sgp("ingest", *photos[36:], "--dataset", "unseen", "--model", trained["model"])

    unseen, photo = list(store.scenes("unseen")), load_model(store, "photo")
    found = {
        row["name"] for row in sgp("find", f"person {NEW} person#2", "--dataset", "unseen", "--limit", 99)
    }
    wanted = {scene.image.name for scene in unseen if companions(scene)}
    assert len(wanted) >= 4 and len(found & wanted) >= 0.7 * max(len(found), len(wanted))

    assert load_model(store, trained["model"]).predicates == (*photo.predicates, NEW)
    before = {
        (one.id, triple)
        for one in relate(photo, unseen)
        for triple in one.triples()
        if len({*triple[::2]}) > 1
    }
    assert len(before & {(one.id, triple) for one in unseen for triple in one.triples()}) >= 0.75 * len(
        before
    )
    truths = read_scenes("vrd", data_dir / "vrd/annotations_test.json", images=data_dir / "vrd/images")
    truths = {truth.id: truth for truth in truths}
    old = [
        replace(one, relations=one.relations[np.array(one.relations.predicates, str) != NEW])
        for one in unseen
    ]
    scores = np.concatenate([one.relations.scores for one in old])
    assert calibration_error(scores, np.concatenate([annotated(truths[one.id], one) for one in old])) < 0.1


def corrected(scene, *edits):
    editor = Editor(scene)
    for edit in edits:
        editor.apply(edit)
    record = ImageRecord(scene.id, scene.image, (layers.human_layer(scene),), layers.predicted_layer(scene))
    return record.with_corrections(scene.dataset, Corrected(editor.corrections())).best_labelled_scene(None)


def predicted(scene):
    tables = {
        name: getattr(scene, name).replace(sources="m") for name in ("objects", "relations", "attributes")
    }
    return SceneGraph(scene.image, **tables)


def chances(trained):
    """Of the cup on the table, and of the dog to one side of it."""
    model, scenes = network_of(trained, "model"), world(10, seed=9)
    answers = model.score(scenes, [scene.relations.pairs for scene in scenes])
    return np.mean(
        [
            answer.salience
            * answer.probabilities[[0, 1], list(map(model.predicates.index, scene.relations.predicates))]
            for scene, answer in zip(scenes, answers, strict=True)
        ],
        axis=0,
    )


@pytest.fixture(scope="module")
def parent():
    return job(world(60)).run()


def test_a_recipe_says_itself_what_runs_on_corrections_alone(embedded_store, tmp_path):
    embedded_store.write(replace(predicted(scene), dataset="cups") for scene in world(3))
    for scene in list(embedded_store.scenes("cups")):
        revision = c.open_review(embedded_store, scene.id).revision
        c.correct(embedded_store, scene.id, [c.Accept("relation", 0)], revision=revision)
    recipe = tmp_path / "photo.toml"
    recipe.write_text("")
    with pytest.raises(InputError, match="corrections alone"):
        train(embedded_store, recipe, dataset="cups")
    recipe.write_text('corrections_recipe = "corrections"\ncorrections_start_from = "aerial"')
    card = read_card(train(embedded_store, recipe, dataset="cups", settings={"schedule.epochs": 1}).folder)
    assert card.recipe["name"] == "corrections" and card.data["started_from"].startswith("aerial@")


def test_a_rejection_is_a_negative_and_an_untouched_prediction_is_not(parent):
    scenes = [corrected(predicted(scene), c.Reject("relation", 0)) for scene in world(12, seed=1)]
    recipe = read_recipe("corrections", {"schedule.epochs": 4, "schedule.learning_rate": 0.01})
    taught = Job(recipe, scenes, [], statistics_of(scenes), parent=parent).run()
    (cup_before, dog_before), (cup, dog) = chances(parent), chances(taught)
    assert cup_before > 0.5 and cup < 0.2 * cup_before
    assert dog == pytest.approx(dog_before, abs=0.15)


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("photo", {}),
        ("avr", {"network.visual": False, "network.width": 16}),
        ("lpg", {"network.attributes": "none", "network.ranking": "learned", "network.width": 16}),
    ],
)
def test_each_architecture_learns_from_corrections_beside_annotations(recipe, settings):
    settings = settings | {"schedule.epochs": 3, "schedule.learning_rate": 0.02, "schedule.validation": 0}
    edits = c.AddRelation(2, "sniff", 1), c.Reject("relation", 1)
    names = "cup", "table", "cat", "on"
    scenes = [corrected(predicted(scene), *edits) for scene in world(12, seed=1, names=names)]
    model = network_of(job(world(12) + scenes, settings, recipe).run(), recipe)
    (answer,) = model.score(world(1, seed=9, names=names), [np.array([[2, 1], [1, 0]])])
    assert [model.predicates[column] for column in answer.probabilities.argmax(axis=1)] == ["sniff", "on"]
    with pytest.raises(InputError, match="--from"):
        job(scenes, settings, recipe).run()


def test_the_attribute_head_learns_rejections_and_leaves_untouched_predictions_open(tmp_path):

    truth = painted(tmp_path / "balls.png", [0, 1, 2, 3])
    shiny = Attributes(range(4), ["shiny"] * 4, [0.9] * 4)
    scene = predicted(replace(truth, attributes=Attributes.concatenate([shiny, truth.attributes])))
    # Shiny is accepted on the first ball, rejected on the second, and left on the others.
    edits = c.Accept("attribute", 0), c.Reject("attribute", 1), c.Accept("attribute", 6)
    settings = {"network.least_count": 1, "network.dropout": 0.0, "schedule.epochs": 40}
    trained = Job(read_recipe("attributes", settings), [corrected(scene, *edits)], [], {}).run()
    trained.save(tmp_path / "head")
    profile = Profile(QUICK, AttributeSettings(model=str(tmp_path / "head"), min_score=0.2))
    said = Pipeline(profile).scene(truth.image.uri, truth.objects).attributes
    owners = {owner for owner, name in zip(said.owners, said.names, strict=True) if name == "shiny"}
    assert 0 in owners and 1 not in owners


def test_a_spool_is_the_same_list_on_disk(monkeypatch):
    monkeypatch.setattr(spool, "BYTES_IN_MEMORY", 100)
    scenes = world(5)
    part = spool.Spool(scenes).only([4, 0, 2])
    assert (list(part), part[1:], part[-1]) == ([scenes[4], scenes[0], scenes[2]], scenes[:3:2], scenes[2])
