"""Faster R-CNN and Cascade R-CNN on a made-up task: discs and slabs on noise."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.torch import load_file

from sgplatform.errors import InputError
from sgplatform.hub.download import load_timm
from sgplatform.images.decoding import probe
from sgplatform.ingest import Pipeline
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.rcnn_loss import rcnn_loss
from sgplatform.models.detectors.rcnn_network import RcnnNetwork
from sgplatform.models.detectors.rcnn_settings import RcnnSettings
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.trunk import Trunk
from sgplatform.scene import Objects, Relations, SceneGraph
from sgplatform.scene.corrections import Corrections, Pin, Thing
from sgplatform.training import rcnn
from sgplatform.training.job import Job
from sgplatform.training.rcnn import boxes_only_related, targets_of
from sgplatform.training.recipes import read_recipe
from sgplatform.training.views import ingest_views
from tests.conftest import run_sgp

SMALL_TRUNK = "timm/resnet18.a1_in1k"
SIDE = 128
TINY = {"network.short_side": SIDE, "network.long_side": SIDE, "schedule.batch": 1}


def drawn(path, seed, cells=2):
    """A shape in all but one of the cells of a grid."""
    random, side = np.random.default_rng(seed), SIDE // 2
    picture = Image.fromarray(random.integers(110, 140, (cells * side, cells * side, 3), np.uint8))
    boxes, labels = [], random.choice(["disc", "slab"], cells**2 - 1).tolist()
    for cell, label in zip(random.permutation(cells**2), labels, strict=False):
        corner = side * np.array(divmod(cell, cells)) + random.integers(2, 14, 2)
        boxes.append([*corner.tolist(), *(corner + random.integers(30, 48, 2)).tolist()])
        pen = ImageDraw.Draw(picture)
        pen.ellipse(boxes[-1], "red") if label == "disc" else pen.rectangle(boxes[-1], "blue")
    picture.save(path)
    return SceneGraph(probe(path), Objects(boxes, labels), annotated=True)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return [drawn(folder / f"{seed}.png", seed) for seed in range(22)]


def job(recipe, scenes, epochs, checkpoint=None, parent=None, **network):
    settings = (
        TINY | {f"network.{key}": value for key, value in network.items()} | {"schedule.epochs": epochs}
    )
    return Job(
        read_recipe(recipe, settings), scenes[:16], scenes[16:], {}, checkpoint=checkpoint, parent=parent
    )


def test_a_cascade_learns_from_the_store_and_becomes_its_default(embedded_store, scenes, tmp_path):
    embedded_store.write(
        [replace(each, split="val" if row >= 16 else None) for row, each in enumerate(scenes)]
    )
    sets = [f"--set={key}={value}" for key, value in TINY.items()]
    train = "train", "cascade-rcnn", "--dataset", "default", "--name", "shapes", "--epochs", 6, *sets
    (row,) = json.loads(run_sgp(embedded_store.location, *train, "--format", "json").stdout)
    assert row["AP50"] > 85 and row["mAP"] > 45
    assert not list(embedded_store.folder.glob("checkpoints/*.maps"))
    run_sgp(embedded_store.location, "models", "default", "shapes")
    listed = json.loads(run_sgp(embedded_store.location, "models", "--format", "json").stdout)
    assert [each["model"] for each in listed if each["kind"] == "detector" and each["default"]] == [
        "shapes:1"
    ]

    truth = drawn(tmp_path / "new.png", 99)
    scene = Pipeline(store=embedded_store, device="cpu").scene(truth.image.uri)
    assert scene.objects.sources[0].startswith("shapes:1@")
    assert sorted(scene.objects.labels[:3]) == sorted(truth.objects.labels)
    assert {"red", "blue"} & set(scene.attributes.names)


def test_faster_rcnn_learns_on_vgg16(scenes):
    assert job("faster-rcnn-vgg16", scenes, 7).run().card.metrics["AP50"] > 80


def test_tiles_teach_what_large_pictures_hold(tmp_path):
    large = [drawn(tmp_path / f"{seed}.png", seed, cells=5) for seed in range(5)]
    plan = job("faster-rcnn", large, 4, backbone=SMALL_TRUNK, tiling={"size": 256, "overlap": 64})
    card = replace(plan, training=large[:4], validation=large[4:]).run().card
    assert card.data["views"] == 4 * 5
    assert card.metrics["AP50"] > 80


def test_the_whole_network_trains_and_its_trunk_moves_slowly(scenes, tmp_path):
    trained = job("faster-rcnn", scenes[:2], 2, backbone=SMALL_TRUNK, frozen=False).run()
    moved = (
        trained.weights["trunk.network.layer3.0.conv1.weight"] - load_timm(SMALL_TRUNK).layer3[0].conv1.weight
    )
    assert 2e-5 < moved.abs().median() < 2e-4
    trained.save(tmp_path)
    detector = load_detector(DetectorSettings(str(tmp_path), min_score=0), "cpu")
    (found,) = detector.detect([detector.read(scenes[0].image, scenes[0].objects)])
    assert found.objects[:3] == scenes[0].objects
    assert found.features.shape == (len(found.objects), detector.feature_size)


def test_an_interrupted_run_resumes_to_the_same_weights_and_can_learn_a_new_class(
    scenes, tmp_path, monkeypatch
):
    def short(**options):
        return job("cascade-rcnn", scenes[:3], 2, backbone=SMALL_TRUNK, **options)

    def interrupted(*arguments):
        if (tmp_path / "run.safetensors").exists():
            raise KeyboardInterrupt
        return rcnn_loss(*arguments)

    whole = short().run()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rcnn, "rcnn_loss", interrupted)
        short(checkpoint=tmp_path / "run.safetensors").run()
    assert len(load_file(tmp_path / "run.maps" / "2.safetensors")) == 3
    resumed = short(checkpoint=tmp_path / "run.safetensors").run()
    assert all(torch.equal(whole.weights[name], resumed.weights[name]) for name in whole.weights)

    renamed = [replace(scenes[0], objects=scenes[0].objects.replace(labels=["coin"] * 3))]
    tuned = job("faster-rcnn", renamed, 1, parent=whole).run()
    assert (tuned.card.vocabulary["labels"], tuned.card.settings["stages"]) == (["disc", "slab", "coin"], 3)
    assert torch.allclose(*(each.weights["stages.2.named.weight"][:2] for each in (tuned, whole)), atol=2e-3)


def test_what_nobody_boxed_counts_little_or_nothing_against_a_class_and_a_rejection_counts(scenes):
    settings = RcnnSettings(SMALL_TRUNK, short_side=SIDE, long_side=SIDE)
    network, scene = RcnnNetwork(settings, 2), scenes[0]
    one_disc = replace(scene, objects=scene.objects[:1].replace(labels=["disc"]))

    def push_on_slab(scene, complete):
        torch.manual_seed(0)
        (view,) = ingest_views(scene.image, settings.for_ingest(), settings.tiles())
        seen = network.propose(network.trunk(view.pixels(), torch.float32), torch.float32)
        loss = rcnn_loss(
            network, seen, targets_of(scene, view, ["disc", "slab"], complete=complete), torch.float32
        )
        return torch.autograd.grad(loss, network.stages[0].named.bias)[0][1].item()

    corrected = replace(one_disc, annotated=False, corrections=Corrections())
    refusal = Corrections((Pin(Thing("slab", (0, 0, 30, 30)), verdict=False),))
    rejected = replace(corrected, objects=Objects(), corrections=refusal)
    assert (
        push_on_slab(one_disc, True) > 4 * push_on_slab(one_disc, False) > 8 * push_on_slab(corrected, True)
    )
    assert push_on_slab(rejected, True) > 0
    assert not boxes_only_related([scene])
    assert boxes_only_related([replace(scene, relations=Relations([[0, 1], [1, 2]], ["near"] * 2))])


@torch.no_grad()
def test_the_published_vgg16_starts_with_its_own_hidden_layers():
    settings = RcnnSettings("timm/vgg16.tv_in1k", pyramid=False, frozen=False)
    network, pooled = RcnnNetwork(settings, 2), torch.rand(2, 512, 7, 7)
    assert len(network.take_pretrained()) == 2 * (13 + 2)
    expected = load_timm(settings.backbone).pre_logits(pooled).flatten(1)
    assert torch.allclose(network.stages[0].head(pooled), expected, atol=1e-3)
    maps = network.trunk(torch.zeros(1, 64, 96, 3, dtype=torch.uint8), torch.float32)
    assert len(network.find(maps, torch.float32, 0)[0])


def test_the_compiled_trunk_is_timms():
    pixels = torch.randint(256, (1, 64, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    compiled, plain = (Trunk(RcnnSettings.backbone, [8, 32], frozen) for frozen in (True, False))
    for ours, theirs in zip(compiled._maps(pixels, torch.float32), plain(pixels, torch.float32), strict=True):
        assert torch.allclose(ours, theirs, atol=1e-2)


def test_scenes_without_pixels_and_odd_settings_are_refused(scenes):
    with pytest.raises(InputError, match="import with --images"):
        job("faster-rcnn", [replace(scenes[0], image=replace(scenes[0].image, paths=()))], 1).run()
    with pytest.raises(InputError, match="tiling has no setting 'side'"):
        job("faster-rcnn", scenes, 1, tiling={"side": 3}).run()
