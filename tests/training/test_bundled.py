"""The models that ship, on real data, and the components that are added to them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.formats import read_scenes
from sgplatform.ingest import Pipeline
from sgplatform.models.relations.loading import load_model, network_of
from sgplatform.models.relations.selection import relate
from sgplatform.modelzoo.folder import Trained
from sgplatform.modelzoo.lookup import find_model
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from sgplatform.scene.layers import stacked
from sgplatform.training.calibration import annotated, calibration_error, outcomes, with_detections
from sgplatform.training.recipes import read_recipe
from tests.training.worlds import job


@pytest.fixture(scope="module")
def photo():
    return load_model(None, "photo", device="cpu")


@pytest.fixture(scope="module")
def vrd_test(data_dir):
    return list(read_scenes("vrd", data_dir / "vrd" / "annotations_test.json"))


def test_the_photo_model_beats_avr_without_having_seen_a_test_image(photo, vrd_test, data_dir):
    figures = score_model(photo, vrd_test, Protocol("predicate"), photo.statistics).figures
    assert figures["R@50"] > 58
    assert figures["zR@50"] > 28
    parts = json.loads((data_dir / "vrd" / "pixel_split.json").read_text())
    (core,) = photo.training_images_for().values()
    assert not {*core.labels.values(), *core.pixels.values()} & {*parts["fit"], *parts["score"]}
    assert set(photo.card.learned_from["calibration"].pixels.values()) <= set(parts["fit"])


def test_the_aerial_model_on_aug(data_dir):
    scenes = [
        s for s in read_scenes("vg-h5", data_dir / "aug" / "AUG.h5", label_map="aug") if s.split == "test"
    ]
    model = load_model(None, "aerial", device="cpu")
    assert score_model(model, scenes, Protocol("predcls", at=(50,))).figures["R@50"] > 39.5
    assert not set(model.training_images_for()["core"].labels.values()) & {
        scene.image.name for scene in scenes
    }


@pytest.mark.parametrize("name", ["photo", "aerial"])
def test_a_bundled_model_was_built_by_its_recipe(name):
    card = Trained.read(find_model(None, name).folder).card
    assert [*(run["recipe"] for run in card.earlier), card.recipe][0] == read_recipe(name).as_table()


@pytest.mark.parametrize("score", [0.99, 0.35])
@pytest.mark.parametrize(
    ("subject", "predicates", "target"),
    [
        (("person", [300, 100, 420, 420]), {"on", "ride"}, ("bicycle", [250, 270, 480, 520])),
        (("person", [200, 60, 520, 590]), {"hold", "has", "use"}, ("cell phone", [230, 280, 280, 360])),
        (("cup", [350, 260, 410, 340]), {"on"}, ("dining table", [100, 300, 720, 590])),
        (
            ("tv", [280, 120, 520, 310]),
            {"on", "above", "on the top of"},
            ("dining table", [150, 290, 680, 560]),
        ),
    ],
)
def test_coco_names_give_sensible_relations_on_any_scale_of_scores(photo, subject, predicates, target, score):
    labels, boxes = zip(subject, target, strict=True)
    scene = SceneGraph(ImageInfo("a", 800, 600), Objects(boxes, labels, [score] * 2, "detector"))
    triples = relate(photo, [scene])[0].triples()
    assert {(first, second) for first, _, second in triples} == {labels}
    assert {predicate for _, predicate, _ in triples} <= predicates


def test_a_rider_rides_the_horse_and_is_almost_as_likely_on_it(photo):
    objects = Objects(
        [[330, 80, 450, 380], [200, 200, 600, 560]], ["person", "horse"], [0.99] * 2, "detector"
    )
    (scene,) = relate(photo, [SceneGraph(ImageInfo("a", 800, 600), objects)])
    assert (
        {("person", "ride", "horse")}
        <= set(scene.triples())
        <= {("person", its, "horse") for its in ("on", "ride")}
    )
    (answer,) = photo.score([scene], [np.array([[0, 1]])])
    assert all(answer.probabilities[0, photo.predicates.index(name)] > 0.3 for name in ("on", "ride"))


def test_a_cyclist_is_on_the_bicycle_and_rides_it(photo):
    boxes = [[300, 100, 420, 420], [250, 270, 480, 520]]
    objects = Objects(boxes, ["person", "bicycle"], [0.99] * 2, "detector")
    (scene,) = relate(photo, [SceneGraph(ImageInfo("a", 800, 600), objects)])
    assert sorted(scene.triples()) == [("person", "on", "bicycle"), ("person", "ride", "bicycle")]


def test_a_detection_is_not_related_to_the_group_that_holds_it(photo):
    objects = Objects([[100, 100, 500, 400], [200, 200, 300, 300]], ["apple"] * 2, [0.9, 0.9], "detector")
    assert not relate(photo, [SceneGraph(ImageInfo("a", 800, 600), objects)])[0].triples()


def test_right_means_matching_boxes_and_predicate_under_any_labels():
    image, boxes = ImageInfo("a", 99, 99), np.array([[0, 0, 10, 10], [20, 0, 30, 10], [26, 0, 36, 10]])
    truth = SceneGraph(image, Objects(boxes[:2], ["person", "bike"]), Relations([(0, 1)], ["on"]))
    relations = Relations([(0, 1), (1, 0), (0, 1), (0, 2)], ["on", "on", "ride", "on"])
    found = SceneGraph(image, Objects(boxes + 1, ["man", "bicycle", "bicycle"]), relations)
    assert annotated(truth, found).tolist() == [True, False, False, False]
    assert calibration_error(np.array([0.9, 0.9, 0.25, 1.0]), np.array([1, 0, 0, 1], bool)) == pytest.approx(
        1.05 / 4
    )


def test_calibration_fits_stored_predictions_and_holds_on_other_scenes(photo, vrd_test):
    def with_boxes(scene):
        return stacked(
            [scene, replace(scene, objects=scene.objects.replace(sources="d"), relations=Relations())]
        )

    scenes = list(map(with_boxes, vrd_test))
    parent = Trained.read(find_model(None, "photo").folder)
    tuned = job(scenes[:500], recipe="calibration", parent=parent).run()
    others = list(with_detections(scenes[500:], 0))
    before, after = (
        calibration_error(*outcomes(model, others)) for model in (photo, network_of(tuned, "tuned"))
    )
    assert after < min(before / 3, 0.07)
    assert all(tuned.weights[name].equal(parent.weights[name]) for name in parent.weights)
    assert set(tuned.card.learned_from["calibration"].labels) <= {scene.id for scene in scenes[:500]}


def test_a_pixel_branch_learns_from_images_and_leaves_the_core_alone(photo, data_dir):
    folder = data_dir / "vrd"
    scenes = read_scenes("vrd", folder / "annotations_test.json", images=folder / "images")
    scenes = [scene for scene in scenes if scene.image.uri and len(scene.relations) > 3][:3]
    parent = Trained.read(find_model(None, "photo").folder)
    trained = job(scenes, recipe="photo-pixels", parent=parent).run()
    model, (first, *_) = network_of(trained, "pixels"), scenes
    assert all(trained.weights[name].equal(parent.weights[name]) for name in parent.weights)
    assert set(model.training_images_for()["pixels"].pixels) == {scene.id for scene in scenes}

    def chance(model, scene):
        (answer,) = model.score([scene], [scene.relations.pairs])
        named = [model.predicates.index(name) for name in scene.relations.predicates]
        return np.log(answer.probabilities[range(len(named)), named]).mean()

    blind = replace(first, image=replace(first.image, paths=(), digest=None))
    assert chance(model, first) > chance(model, blind) == chance(photo, first)

    pipeline = Pipeline(detector=lambda _: None, model=model, device="cpu")
    core = Pipeline(detector=lambda _: None, model=photo, device="cpu")
    with_pixels, without = (each.scene(first.image.uri, first.objects).relations for each in (pipeline, core))
    assert with_pixels.scores.tolist() != without.scores.tolist()  # also on the boxes of a user's function
