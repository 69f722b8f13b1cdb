import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data

from sgplatform.errors import ModelError
from sgplatform.images.decoding import probe
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.attributes.people import POSES
from sgplatform.models.attributes.teacher import Teacher
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.modelzoo.folder import Trained, read_card
from sgplatform.modelzoo.lookup import find_model
from sgplatform.scene import Attributes, Objects, SceneGraph
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe

QUICK = DetectorSettings(short_side=256)
PAINTS = {"red": (200, 25, 30), "green": (40, 150, 50), "blue": (30, 70, 200), "yellow": (240, 220, 40)}


@pytest.fixture(scope="module")
def everything():
    return Pipeline(Profile(QUICK, AttributeSettings(min_score=0)))


def painted(path, order):
    """Four balls on a photo, and the colour of each."""
    picture, names = Image.fromarray(data.camera()).convert("RGB"), [list(PAINTS)[row] for row in order]
    boxes = [[x, y, x + 150, y + 150] for x in (50, 300) for y in (50, 300)]
    for box, name in zip(boxes, names, strict=True):
        ImageDraw.Draw(picture).ellipse(box, PAINTS[name])
    picture.save(path)
    return SceneGraph(probe(path), Objects(boxes, ["ball"] * 4), attributes=Attributes(range(4), names))


def best(scene):
    rows = [scene.attributes[scene.attributes.owners == row] for row in range(len(scene.objects))]
    return tuple(its.names[its.scores.argmax()] for its in rows)


@pytest.mark.parametrize("label", ["ball", "widget 3"])
def test_the_bundled_head_names_plain_colours_and_nothing_far_fetched(everything, tmp_path, label):
    truth = painted(tmp_path / "balls.png", [2, 0, 3, 1])
    scene = everything.scene(truth.image.uri, truth.objects.replace(labels=[label] * 4))
    assert best(scene) == truth.attributes.names
    assert not {"parked", "cloudy", "sitting"} & set(scene.attributes.names)


def test_a_person_gets_only_a_pose_under_any_name(everything, tmp_path):
    Image.fromarray(data.astronaut()).save(tmp_path / "a.png")
    for labels in (
        ["person", "Woman", "tennis players", "person_2", "hair", "nurse"],
        ["astronaut", "class 0"],
    ):
        objects = Objects([[20, 15, 365, 511]] * len(labels), labels)
        assert set(everything.scene(tmp_path / "a.png", objects).attributes.names) <= POSES
    assert set() < set(everything.scene(tmp_path / "a.png").attributes.names) & POSES
    asked = Pipeline(Profile(QUICK, AttributeSettings(min_score=0, describe_people=True)))
    assert "orange" in asked.scene(tmp_path / "a.png", objects).attributes.names


def test_the_bundled_head_learned_from_fit_images_alone(data_dir):
    seen = read_card(find_model(None, kind="attributes").folder).learned_from["attributes"]
    fit = json.loads((data_dir / "vrd" / "pixel_split.json").read_text())["fit"]
    assert set() < set(seen.pixels.values()) <= set(fit)


def test_the_teacher_judges_boxes_as_predictions(tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path))
    (tmp_path / "questions.toml").write_text(f"[[question]]\nanswers = {list(PAINTS)}")
    truth = painted(tmp_path / "balls.png", [1, 3, 0, 2])
    judged = Teacher(questions=tmp_path / "questions.toml").judge(truth)
    assert best(judged) == truth.attributes.names
    assert not (judged.objects.is_human.any() or judged.attributes.is_human.any())


def test_a_head_trains_from_stored_predictions_only_when_asked(embedded_store, tmp_path):
    from tests.conftest import run_sgp

    scenes = [painted(tmp_path / f"{turn}.png", np.roll(range(4), turn)) for turn in range(3)]
    judged = [
        replace(
            each, objects=each.objects.replace(sources="t"), attributes=each.attributes.replace(sources="t")
        )
        for each in scenes
    ]
    embedded_store.write([replace(each, attributes=Attributes()) for each in scenes])
    embedded_store.write(judged)
    train = "train", "attributes", "--dataset", "default", "--name", "balls", "--set", "network.least_count=1"
    assert "--source t" in run_sgp(embedded_store.location, *train, status=1).stderr
    run_sgp(embedded_store.location, *train, "--source", "t", "--epochs", "10")
    run_sgp(embedded_store.location, "models", "default", "balls")

    truth = painted(tmp_path / "new.png", [3, 1, 2, 0])
    scene = Pipeline(store=embedded_store).scene(truth.image.uri, truth.objects)
    assert best(scene) == truth.attributes.names
    assert scene.attributes.sources[0].startswith("balls:1@")


def test_a_head_trains_on_a_timm_backbone_and_serves_a_function_s_boxes(tmp_path):
    scenes = [painted(tmp_path / f"{turn}.png", np.roll(range(4), turn)) for turn in range(3)]
    settings = {"network.backbone": "timm/resnet18.a1_in1k", "network.least_count": 1, "schedule.epochs": 10}
    trained = Job(read_recipe("attributes", settings), scenes, [], {}).run()
    assert trained.card.settings["features"].startswith("timm-pooled@")
    trained.save(tmp_path / "head")
    truth = painted(tmp_path / "new.png", [3, 1, 2, 0])
    profile = Profile(attributes=AttributeSettings(model=str(tmp_path / "head")))
    assert (
        best(Pipeline(profile, detector=lambda _: truth.objects).scene(truth.image.uri))
        == truth.attributes.names
    )


def test_a_card_that_names_no_backbone_gives_colours_alone_with_other_features(tmp_path):
    bundled = Trained.read(find_model(None, kind="attributes").folder)
    replace(bundled, card=replace(bundled.card, settings={"features": "rcnn-pooled@0"})).save(
        tmp_path / "old"
    )
    Image.fromarray(data.astronaut()).save(tmp_path / "a.png")
    profile = Profile(attributes=AttributeSettings(model=str(tmp_path / "old"), min_score=0))
    mine = Objects([[20, 15, 365, 511]] * 2 + [[0, 0, 95, 250]], ["woman", "class 0", "umbrella"])
    scene = Pipeline(profile, detector=lambda _: None).scene(tmp_path / "a.png", mine)
    assert scene.objects == mine and set(scene.attributes.owners) == {2}
    assert len(scene.attributes) == 11  # the colours, and no material or pattern


def test_a_model_of_another_kind_is_refused():
    with pytest.raises(ModelError, match="not of attributes"):
        Pipeline(Profile(attributes=AttributeSettings(model="photo")))
