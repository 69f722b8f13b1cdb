import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes
from sgplatform.images.decoding import probe
from sgplatform.models.relations import avr_layers
from sgplatform.models.relations.avr import AvrSettings, Network
from sgplatform.models.relations.loading import load_model, network_of
from sgplatform.models.relations.network import ModelVocabulary
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe
from tests.conftest import run_sgp

SCENE = SceneGraph(
    ImageInfo("a.jpg", 200, 100),
    Objects([[20, 10, 60, 90], [40, 50, 120, 90], [30, 0, 50, 20]], ["man", "horse", "hat"]),
    Relations([[0, 1], [0, 1], [0, 2]], ["ride", "on", "wear"], counts=[2, 1, 1]),
)
VOCABULARY = ModelVocabulary(["hat", "horse", "man"], ["wear", "ride", "on"])
SMALL = {"backbone": "timm/resnet50.a1_in1k", "short_side": 64, "width": 16, "channels": 4}


def random_network(**switches):
    torch.manual_seed(0)
    network = Network(AvrSettings(**{"visual": False} | SMALL | switches), VOCABULARY, statistics_of([SCENE]))
    for parameter in network.fusion.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    return network.eval()


def test_the_spatial_feature_is_the_papers():
    subject, target = [0.1, 0.1, 0.3, 0.9, 0.16], [0.2, 0.5, 0.6, 0.9, 0.16]
    relative = [-0.1, -0.4, np.log(0.5), np.log(2)]
    features = avr_layers.spatial_features(SCENE, np.array([[0, 1]]))
    assert features[0].tolist() == pytest.approx(subject + target + relative)


def test_roi_pooling_reads_the_cells_under_a_box():
    cells = torch.arange(24.0).reshape(1, 4, 6)
    regions = avr_layers.pooled(cells, torch.tensor([[0.35, 0.3, 0.65, 0.7], [-1, -1, 2, 2]]))
    assert regions[0].unique().tolist() == [8, 9, 14, 15]
    assert regions[1].unique().tolist() == list(range(24))


@pytest.mark.parametrize("balance", [0, 0.5])
def test_scores_are_proportional_to_equation_13(balance):
    network = random_network(prior=False, balance=balance)
    (plain,) = network.score([SCENE])
    network.settings = replace(network.settings, prior=True)
    (full,) = network.score([SCENE])
    prior = Prior(network.statistics, balance=balance)
    joint = prior.joint(*np.array(SCENE.objects.labels)[plain.pairs.T].tolist())
    expected = (
        plain.probabilities * joint[:, [prior.predicates.index(name) for name in VOCABULARY.predicates]]
    )
    assert full.probabilities == pytest.approx(expected / expected.sum(axis=1).max())
    assert full.salience == pytest.approx(plain.salience) and len(set(full.salience)) == 6
    network.settings = replace(network.settings, attention=False)
    assert set(network.score([SCENE])[0].salience) == {1}


def test_the_loss_is_equations_3_and_8():
    network = random_network(prior=False, semantic=False)
    (answer,) = network.score([SCENE])
    ride, wear = answer.probabilities[:2]
    naming = -np.log([ride[1], ride[1], ride[2], wear[0]]).sum()
    e = network.attention("spatial", 8 * avr_layers.spatial_features(SCENE, answer.pairs)).ravel()
    attending = -e[:2].sigmoid().log().sum() - (1 - e[2:].sigmoid()).log().sum()
    assert network.loss([SCENE]).item() == pytest.approx((naming + attending.item()) / 4, rel=1e-4)
    assert answer.salience / answer.salience.sum() == pytest.approx(e.softmax(dim=0).tolist(), rel=1e-4)


@pytest.mark.parametrize("branch", ["spatial", "semantic"])
def test_a_branch_reads_its_own_input_alone(branch):
    network = random_network(prior=False, **{"spatial": False, "semantic": False, branch: True})
    changed = {"spatial": {"boxes": SCENE.objects.boxes / 2}, "semantic": {"labels": ["yak", "sofa", "cup"]}}
    for name, columns in changed.items():
        before, after = network.score([SCENE, replace(SCENE, objects=SCENE.objects.replace(**columns))])
        assert np.allclose(before.probabilities, after.probabilities) == (name != branch)


def test_the_visual_branch_learns_what_only_pixels_show(tmp_path):
    scenes = []
    for shade in range(16):
        predicate, colour = [("ride", (255 - shade, 0, 0)), ("on", (0, 0, 255 - shade))][shade % 2]
        Image.new("RGB", (200, 100), colour).save(tmp_path / f"{shade}.png")
        scenes.append(
            SceneGraph(probe(tmp_path / f"{shade}.png"), SCENE.objects, Relations([[0, 1]], [predicate]))
        )
    settings = {
        f"network.{key}": value
        for key, value in (SMALL | {"width": 64, "dropout": 0, "prior": False}).items()
    }
    recipe = read_recipe("avr", settings | {"schedule.epochs": 10, "schedule.learning_rate": 0.002})
    training = [*scenes[:12], SCENE]
    trained = Job(recipe, training, [], statistics_of(training)).run()
    network = network_of(trained, "avr")
    answers = network.score(scenes[12:], [np.array([[0, 1]])] * 4)
    assert [network.predicates[each.probabilities.argmax()] for each in answers] == ["ride", "on"] * 2
    seen = trained.card.learned_from["core"]
    assert (len(seen.labels), len(seen.pixels)) == (13, 12)


def test_scenes_with_one_box_or_none():
    answers = random_network().score([SceneGraph(SCENE.image, SCENE.objects[:count]) for count in (0, 1)])
    assert [answer.probabilities.shape for answer in answers] == [(0, 3), (0, 3)]


def test_one_branch_must_be_on():
    with pytest.raises(InputError, match="one of its branches"):
        AvrSettings(visual=False, spatial=False, semantic=False)


@pytest.mark.parametrize("recipe", ["avr-vg-vtranse", "avr-vg-msdn"])
def test_table_5_recipes_run_on_visual_genome(embedded_store, data_dir, recipe):
    scenes = list(
        read_scenes("vg", data_dir / "vg/scene_graphs.json", dataset="vg", images=data_dir / "vg/images")
    )
    pictured = sorted(
        (s for s in scenes if s.image.paths and len(s.relations)), key=lambda s: len(s.objects)
    )[:5]
    embedded_store.write(replace(s, split="train" if row else "test") for row, s in enumerate(pictured))
    small = ["network.short_side=64", "network.width=16", "network.channels=4", "schedule.epochs=1"]
    options = [part for setting in small for part in ("--set", setting)]
    run_sgp(embedded_store.location, "train", recipe, "--dataset", "vg", "--name", "mine", *options)
    model = load_model(embedded_store, "mine")
    assert (model.settings.balance, model.settings.backbone) == (0.3, "timm/vgg16.tv_in1k")
    assert len(model.card.learned_from["core"].pixels) == 4
    options = ["--dataset", "vg", "--task", "predicate", "--k", 100, "--model", "mine", "--format", "json"]
    result = json.loads(run_sgp(embedded_store.location, "eval", *options).stdout)
    assert result["rows"] == pictured[0].relations.counts.sum() and result["model"] == model.version
