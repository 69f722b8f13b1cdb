from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torchvision import ops

from sgplatform.backbones.detr import DETR
from sgplatform.errors import InputError
from sgplatform.evaluation import evaluate, evaluate_detector
from sgplatform.images.decoding import probe
from sgplatform.models.detectors.dense import DenseSettings, merge_detections, nms_with_voting, shift_logit
from sgplatform.models.detectors.dense_boxes import (
    apply_deltas,
    box_deltas,
    iou_and_coverage,
    multilevel_roi_align,
)
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.modelzoo.folder import read_card
from sgplatform.modelzoo.lookup import find_model
from sgplatform.scene import Objects, Relations, SceneGraph
from sgplatform.training.dense_features import dense_views
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe
from sgplatform.training.train import train
from sgplatform.training.views import View

seeds = st.integers(0, 2**31)


def random_boxes(random, count, side=100.0):
    corners = random.uniform(0.1 * side, 0.6 * side, (count, 2))
    return np.hstack([corners, corners + random.uniform(0.05 * side, 0.3 * side, (count, 2))])


@given(seeds)
def test_box_arithmetic_agrees_with_torchvision(seed):
    random = np.random.default_rng(seed)
    first, second = (torch.from_numpy(random_boxes(random, 6)) for _ in range(2))
    assert torch.allclose(iou_and_coverage(first[:, None], second[None])[0], ops.box_iou(first, second))
    assert torch.allclose(apply_deltas(first, box_deltas(first, second)), second)


@given(seeds)
def test_grids_are_roi_align_on_each_box_s_own_level(seed):
    random = np.random.default_rng(seed)
    maps = [torch.from_numpy(random.normal(size=(2, 3, *shape))).float() for shape in ((12, 14), (6, 7))]
    boxes = torch.from_numpy(random_boxes(random, 10, 96)).float().view(2, 5, 4)
    levels = torch.from_numpy(random.integers(2, size=(2, 5)))
    cells = torch.cat([level.flatten(2).transpose(1, 2) for level in maps], dim=1)
    ours = multilevel_roi_align(cells, [(12, 14), (6, 7)], [8, 16], boxes, levels, 3)
    for level, (its, stride) in enumerate(zip(maps, (8, 16), strict=True)):
        theirs = ops.roi_align(its, list(boxes), 3, 1 / stride, 1, aligned=True).flatten(2).transpose(1, 2)
        assert torch.allclose(ours[levels == level], theirs[levels.flatten() == level], atol=1e-4)


@given(seeds)
def test_merging_keeps_what_plain_suppression_keeps(seed):
    random = np.random.default_rng(seed)
    boxes, probabilities = random_boxes(random, 40), random.random((40, 3))
    _, classes, scores = nms_with_voting(boxes, probabilities, 0.4)
    rows, columns = np.nonzero(probabilities >= 0.4)
    kept = ops.batched_nms(*map(torch.from_numpy, (boxes[rows], probabilities[rows, columns], columns)), 0.5)
    assert classes.tolist() == columns[kept].tolist()
    assert scores.tolist() == probabilities[rows, columns][kept].tolist()
    assert shift_logit(shift_logit(scores, 1.3), -1.3) == pytest.approx(scores)


def test_a_dining_table_is_not_also_a_table():
    coco = Objects([[0, 0, 50, 50]], ["dining table"], [0.8], "m")
    added = Objects(
        [[1, 1, 50, 50], [60, 0, 90, 30], [0, 0, 50, 50]], ["table", "table", "desk"], [0.9] * 3, "m"
    )
    assert merge_detections(coco, added, {}).labels == ("table", "desk", "dining table")


def test_only_the_bundled_detector_takes_a_cup_for_glasses():
    coco, added = (Objects([[0, 0, 50, 50]], [label], [0.9], "m") for label in ("cup", "glasses"))
    assert merge_detections(coco, added, {}).labels == ("cup", "glasses")
    aliases = read_card(find_model(None, "photo-detector").folder).data["aliases"]
    assert merge_detections(coco, added, aliases).labels == ("cup",)


def test_boxes_follow_the_pixels_of_every_view(tmp_path):
    picture, box = Image.new("RGB", (1500, 700)), [200, 100, 420, 260]
    ImageDraw.Draw(picture).rectangle([*box[:2], box[2] - 1, box[3] - 1], "white")
    picture.save(tmp_path / "one.png")
    settings = DenseSettings(overhead=True, short_side=700, long_side=1500)
    views = list(dense_views(probe(tmp_path / "one.png"), settings, [700] * 7))
    assert len({view.flips for view in views}) == 7 and len(views) == 14
    resized = View(views[0].image, (1504, 704), (96, 32, 800, 640), resized=(352, 320))
    for view in (*views, resized, resized.mirrored()):
        boxes, visible = view.boxes(np.array([box], float))
        lit = Image.fromarray(view.pixels()[0, ..., 0].numpy() > 127).getbbox()
        assert boxes[visible > 0].ravel().tolist() == pytest.approx(list(lit or []), abs=1)
    assert resized.mirrored().pixels().flip(2).sub(resized.pixels().int()).abs().max() <= 1


def shapes(folder, name, random, split):
    """A red disc and a blue square, each in its own half."""
    picture, boxes = Image.new("RGB", (192, 128), tuple(random.integers(150, 220, 3))), []
    pen = ImageDraw.Draw(picture)
    for half, draw, colour in zip(
        random.permutation(2), (pen.ellipse, pen.rectangle), ("red", "blue"), strict=True
    ):
        side = random.integers(36, 64)
        left, top = 96 * half + random.integers(96 - side), random.integers(128 - side)
        boxes.append([left, top, left + side, top + side])
        draw(boxes[-1], colour)
    picture.save(folder / name)
    objects, relations = Objects(boxes, ["disc", "square"]), Relations([[0, 1]], ["next to"])
    return SceneGraph(probe(folder / name), objects, relations, dataset="shapes", split=split, annotated=True)


def test_a_head_learns_new_classes_from_the_store(embedded_store, tmp_path):
    store, random = embedded_store, np.random.default_rng(0)
    scenes = [shapes(tmp_path, f"{n}.png", random, "train" if n < 30 else "test") for n in range(38)]
    empty = replace(
        shapes(tmp_path, "corrected.png", random, "train"), objects=Objects(), relations=Relations()
    )
    store.write([*scenes, empty])
    small = {"short_side": 128, "long_side": 192, "views": [128, 128], "proposals": 16}
    settings = {f"network.{key}": value for key, value in small.items()} | {"schedule.epochs": 8}
    result = train(store, "detector", dataset="shapes", settings=settings)
    assert result.metrics["AP50"] > 80

    detector = load_detector(DetectorSettings(result.model), "cpu", store)
    assert {"disc", "square", "person"} <= set(detector.labels)
    (found,) = detector.detect([detector.read(scenes[-1].image)])
    assert {"disc", "square"} <= set(found.objects.labels)
    assert found.features.shape == (len(found.objects), detector.feature_size)

    assert evaluate_detector(store, "shapes", detector=result.model)["AP50"] > 80
    for task, option in (("sgdet", "detector"), ("sgcls", "classifier")):
        scored = evaluate(store, "shapes", task=task, model="counts", **{option: result.model})
        assert scored.recall.figures["R@100"] > 70
    with pytest.raises(InputError, match="was trained on 30 of these 30"):
        evaluate_detector(store, "shapes", "train", detector=result.model)
    with pytest.raises(InputError, match="was trained on"):
        evaluate(store, "shapes", "train", "sgdet", detector=result.model)


def test_a_head_learns_on_a_timm_backbone(tmp_path):
    random = np.random.default_rng(0)
    scenes = [shapes(tmp_path, f"{n}.png", random, "train") for n in range(24)]
    small = {
        "trunk": "timm/resnet18.a1_in1k",
        "short_side": 128,
        "long_side": 192,
        "views": [128, 128],
        "proposals": 16,
    }
    settings = {f"network.{key}": value for key, value in small.items()} | {
        "schedule.epochs": 6,
        "schedule.batch": 2,
    }
    trained = Job(read_recipe("photo-detector", settings), scenes[:20], scenes[20:], {}).run()
    assert trained.card.metrics["AP50"] > 80
    trained.save(tmp_path / "head")
    detector = load_detector(DetectorSettings(str(tmp_path / "head")), "cpu")
    (found,) = detector.detect([detector.read(scenes[-1].image)])
    assert set(found.objects.labels) == set(detector.labels) == {"disc", "square"}
    assert found.features.shape == (len(found.objects), detector.feature_size)


def test_the_default_adds_classes_and_leaves_detr_s_boxes_as_they_are(data_dir):
    plain, richer = (load_detector(DetectorSettings(model, 800, 1333), "cpu") for model in (DETR, ""))
    added = set()
    for path in sorted((data_dir / "vrd" / "images").glob("*.jpg"))[:4]:
        picture = plain.read(probe(path))
        before, after = (detector.detect([picture])[0].objects for detector in (plain, richer))
        coco = np.isin(after.labels, plain.labels)
        assert after[coco].replace(sources=plain.version) == before
        added |= set(after[~coco].labels)
    assert added & {"shirt", "sky", "street", "building"}
