from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from sgplatform.errors import InputError, ModelError
from sgplatform.evaluation import Protocol, evaluate, score_model
from sgplatform.formats import read_scenes
from sgplatform.images.decoding import probe
from sgplatform.models.relations.loading import network_of
from sgplatform.models.relations.lpg import Layer, LpgSettings, Network
from sgplatform.models.relations.network import ModelVocabulary
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import Attributes, ImageInfo, Objects, Relations, SceneGraph
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe
from sgplatform.training.train import train

SCENE = SceneGraph(
    ImageInfo("a.jpg", 100, 100),
    Objects(
        [[0, 0, 40, 40], [10, 10, 50, 50], [60, 0, 80, 20], [0, 0, 20, 20]], ["man", "bench", "dog", "hat"]
    ),
    Relations([[0, 1], [0, 2], [0, 3]], ["sit on", "watch", "wear"]),
)
VOCABULARY = ModelVocabulary(sorted(SCENE.objects.labels), SCENE.relations.predicates)


def network(**switches):
    return Network(
        LpgSettings(**{"attributes": "none"} | switches), VOCABULARY, statistics_of([SCENE])
    ).eval()


def fitted(scenes, **settings):
    recipe = read_recipe("lpg", {"schedule.epochs": 8} | {f"network.{k}": v for k, v in settings.items()})
    return network_of(Job(recipe, scenes, [], statistics_of(scenes)).run(), "lpg")


@pytest.mark.parametrize("locality", [True, False])
def test_a_layer_on_four_nodes(locality):
    layer = Layer(1, 2, locality=locality)
    layer.weight.weight.data = torch.tensor([[1.0], [-1.0]])
    nodes, local = torch.tensor([[1.0], [3.0], [-5.0], [7.0]]), torch.arange(4.0)[:, None]
    result = layer(nodes, local, torch.tensor([[0, 1, 2], [2, 2, 3]]))
    expected = [[0, 0, 0], [1, 0, 0], [2, 2, 0], [3, 0, 5]]
    assert result.tolist() == [row if locality else row[1:] for row in expected]


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_abs_gives_the_pairs_and_iou_ranks_them(layers):
    (answer,) = network(layers=layers).score([SCENE])
    assert answer.pairs.tolist() == [[0, 1], [0, 3], [0, 2]]
    ranked_by = answer.probabilities.max(axis=1) * answer.salience
    assert ranked_by == pytest.approx([9 / 23, 1 / 4, 0], abs=1e-5)


def test_without_abs_only_overlapping_boxes_pair_up():
    pairs = network(pruner="iou").score([SCENE])[0].pairs.tolist()
    assert sorted(pairs) == [[0, 1], [0, 3], [1, 0], [1, 3], [3, 0], [3, 1]]


@pytest.mark.parametrize("ranking", ["iou", "learned"])
def test_scenes_with_one_box_none_or_unknown_labels(ranking):
    objects = SCENE.objects[:0], SCENE.objects[:1], SCENE.objects.replace(labels=["yak"] * 4)
    answers = network(ranking=ranking).score([SceneGraph(SCENE.image, each) for each in objects])
    assert [answer.probabilities.shape for answer in answers] == [(0, 3)] * 3


@pytest.mark.parametrize(("attributes", "recall"), [("given", 100), ("none", 50)])
def test_attributes_decide_what_boxes_and_classes_cannot(attributes, recall):
    scenes = [
        replace(SCENE, relations=Relations([[0, 1]], [predicate]), attributes=Attributes([0], [pose]))
        for predicate, pose in (("sit on", "sitting"), ("stand by", "standing"))
    ]
    model = fitted(scenes * 6, attributes=attributes)
    assert score_model(model, scenes, Protocol("predcls")).figures["R@50"] == recall


def test_predicted_attributes_come_from_pixels_and_one_head(data_dir):
    every = read_scenes("vg", data_dir / "vg/scene_graphs.json", images=data_dir / "vg/images")
    scene = next(each for each in every if each.image.paths and len(each.relations))
    model = fitted([scene])
    unlabelled = replace(scene, attributes=Attributes())
    first, second, blind = model.score(
        [scene, unlabelled, replace(scene, image=replace(scene.image, paths=()))]
    )
    assert np.array_equal(first.probabilities, second.probabilities)
    assert not np.allclose(first.probabilities, blind.probabilities)
    assert model.card.learned_from["attributes"].pixels
    model.attribute_digest += 1
    with pytest.raises(ModelError, match="changed since"):
        model.score([scene])


def test_locality_helps_on_aug(data_dir):
    every = read_scenes("vg-h5", data_dir / "aug/AUG.h5", label_map="aug")
    scenes = list(islice((each for each in every if each.split == "train" and len(each.objects) < 70), 100))
    models = (fitted(scenes[:70], attributes="none", width=64, locality=switch) for switch in (False, True))
    without, published = (score_model(model, scenes[70:], Protocol("predcls")) for model in models)
    assert without.hits["R@100"] < published.hits["R@100"]


def test_a_learned_ranking_tells_related_pairs_from_others():
    (answer,) = fitted([SCENE] * 6, attributes="none", pruner="iou", ranking="learned").score([SCENE])
    assert sorted(answer.pairs[answer.salience > 0.5].tolist()) == [[0, 1], [0, 3]]


def test_a_wrong_switch_is_named():
    with pytest.raises(InputError, match="pruner must be one of abs, iou"):
        LpgSettings(pruner="all")


def test_sgcls_names_boxes_with_the_trained_classifier(embedded_store, tmp_path):
    scenes = []
    for row in range(14):
        boxes = [[0, 0, 40, 40], [30, 30, 70, 70]][:: 1 if row % 2 else -1]
        picture = Image.new("RGB", (80, 80), (row, row, row))
        for box, colour in zip(boxes, ("red", "blue"), strict=True):
            ImageDraw.Draw(picture).ellipse(box, colour)
        picture.save(tmp_path / f"toy-{row}.png")
        labels = ["pool", "ball"] if row == 13 else ["ball", "pool"]  # the last is mislabelled
        rows = Objects(boxes, labels), Relations([[0, 1]], ["in"])
        split = "test" if row >= 10 else "train"
        scenes.append(SceneGraph(probe(tmp_path / f"toy-{row}.png"), *rows, split=split, annotated=True))
    embedded_store.write(scenes)
    settings = {"network.crop": 32, "schedule.epochs": 3}
    assert train(embedded_store, "objects", dataset="default", settings=settings).metrics == {"accuracy": 100}
    lpg = train(
        embedded_store,
        "lpg",
        dataset="default",
        settings={"network.attributes": "none", "schedule.epochs": 1},
    )
    result = evaluate(embedded_store, "default", "test", "sgcls", model=lpg.model)
    assert result.recall.figures["R@20"] == 75 and result.boxes.startswith("objects-default:1@")
    with pytest.raises(InputError, match=r"\(classifier\) was trained on 10"):
        evaluate(embedded_store, "default", "train", "sgcls", model="photo")
