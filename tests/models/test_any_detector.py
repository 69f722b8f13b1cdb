"""Detectors other than the bundled ones: transformers' models, zero-shot ones and Python callables."""

import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from sgplatform.backbones.detr import DETR, DETR_FEATURES, DetrBackbone
from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import load_pretrained
from sgplatform.images.decoding import probe
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.attributes.people import POSES
from sgplatform.models.detectors.base import Picture
from sgplatform.models.detectors.function_output import objects_from
from sgplatform.models.detectors.loading import chosen_detector, load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.tiled import TiledDetector
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.scene import ImageInfo, Objects, geometry
from tests.models.small_detectors import SMALL_MODELS, ZERO_SHOT_MODELS

OWL = "google/owlvit-base-patch32"
COMPILED = {"detr", "conditional-detr", "padded", "yolos", "owlv2"} if find_spec("openvino") else set()
CUP = [172, 18, 410, 305]


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    path = tmp_path_factory.mktemp("photo") / "coffee.png"
    Image.fromarray(data.coffee()).save(path)
    return probe(path)


def found_by(detector, image, given=None):
    return detector.detect([detector.read(image, given)])[0].objects


def chosen(detector, classes=(), **settings):
    return chosen_detector(DetectorSettings(**settings), detector, classes, "cpu")


def saved(folder, make):
    torch.manual_seed(0)
    model, processor = make()
    model.eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def assert_among(ours, boxes, scores, size):
    """Each of our objects is one of transformers' answers, and its best is our best."""
    boxes = boxes.numpy().clip(0, size * 2)
    near = np.abs(ours.boxes[:, None] - boxes[None]).max(axis=2) < 1
    near &= np.abs(ours.scores[:, None] - scores.numpy()) < 5e-3
    assert len(ours) and near.any(axis=1).all()
    assert ours.scores[0] == pytest.approx(scores.max().item(), abs=5e-3)
    return near


@pytest.mark.parametrize("kind", SMALL_MODELS)
def test_a_transformers_detector_agrees_with_its_own_pipeline(kind, photo, tmp_path):
    model, processor = saved(tmp_path, SMALL_MODELS[kind])
    detector = chosen(tmp_path, min_score=0)
    picture = detector.read(photo)
    with torch.no_grad():
        outputs = model(**processor(images=Image.fromarray(picture.pixels), return_tensors="pt"))
    size = (600, 600) if kind == "padded" else (400, 600)
    (theirs,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[size])
    theirs = {name: column[theirs["boxes"][:, 1] < 400] for name, column in theirs.items()}
    ours = detector.detect([picture])[0].objects
    near = assert_among(ours, theirs["boxes"], theirs["scores"], (600, 400))
    names = np.array([model.config.id2label[row].lower() for row in theirs["labels"].tolist()])
    assert (near & (np.array(ours.labels)[:, None] == names)).any(axis=1).all()
    assert detector.runtime.name == "openvino float32" or kind not in COMPILED
    tiled = TiledDetector(detector, TilingSettings(True, size=384))
    assert len(found_by(tiled, photo, ours[:2])) > 2


@pytest.mark.parametrize("kind", ZERO_SHOT_MODELS)
def test_a_zero_shot_detector_agrees_with_its_own_pipeline(kind, photo, tmp_path):
    model, processor = saved(tmp_path, ZERO_SHOT_MODELS[kind])
    detector = chosen(tmp_path, ["Red Cup", "cat"], min_score=0, precision="float32")
    picture = detector.read(photo)
    text = [["a photo of a cat", "a photo of a red cup"]] if kind == "owlv2" else "cat. red cup."
    with torch.no_grad():
        outputs = model(**processor(images=Image.fromarray(picture.pixels), text=text, return_tensors="pt"))
    if kind != "owlv2":
        outputs.logits[..., [0, 2, 5, 6]] = -torch.inf  # full stops and markers name no class
    (theirs,) = processor.post_process_grounded_object_detection(
        outputs, threshold=0, target_sizes=[(400, 600)]
    )
    ours = detector.detect([picture])[0].objects
    inside = (theirs["boxes"][:, 1] < 400) & (theirs["boxes"][:, 3] > 0)
    assert_among(ours, theirs["boxes"][inside], theirs["scores"][inside], (600, 400))
    assert set(ours.labels) <= {"cat", "red cup"}
    assert detector.runtime.name == "openvino float32" or kind not in COMPILED
    assert len(found_by(TiledDetector(detector, TilingSettings(True, size=384)), photo))
    with pytest.raises(InputError, match="--classes"):
        chosen(tmp_path)


def test_owl_vit_gives_a_whole_scene_with_its_own_numbers(photo):
    profile = Profile(DetectorSettings(DETR, 256, 256, min_score=0.9))
    pipeline = Pipeline(
        profile, detector=OWL, classes=["coffee cup", "plate", "spoon", "zebra"], device="cpu"
    )
    scene = pipeline.scene(photo.uri)
    assert {"coffee cup", "spoon"} <= set(scene.objects.labels) <= {"coffee cup", "plate", "spoon"}
    assert geometry.iou(scene.objects.boxes[scene.objects.labels.index("coffee cup")], np.array(CUP)) > 0.6
    assert len(scene.relations) and len(scene.attributes)
    assert pipeline.detector.version != chosen(OWL, ["cat"]).version


def test_a_detr_saved_by_transformers_keeps_the_fast_path(photo, tmp_path):
    from transformers import DetrForObjectDetection

    load_pretrained(DetrForObjectDetection, DETR).save_pretrained(tmp_path)
    original, copy = (chosen(model, short_side=256, precision="half") for model in (DETR, tmp_path))
    assert isinstance(copy.backbone, DetrBackbone) and original.feature_version == DETR_FEATURES
    assert found_by(copy, photo).replace(sources=original.version) == found_by(original, photo)


def test_folders_that_hold_no_usable_detector(photo, tmp_path):
    model, processor = SMALL_MODELS["yolos"]()
    model.vit.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="save its image processor"):
        chosen(tmp_path)
    processor.save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="not a trained detector"):
        found_by(chosen(tmp_path), photo)
    with pytest.raises(ModelError, match="of relations, not a detector"):
        chosen("photo")


def test_a_profiles_numbers_belong_to_the_model_that_it_names():
    def numbers(detector, model):
        settings = chosen(detector, model=model, short_side=320, min_score=0.9).settings
        return settings.short_side, settings.long_side, settings.min_score

    assert numbers(None, DETR) == numbers(DETR, DETR) == numbers(DETR, "") == (320, 1120, 0.9)
    assert numbers(DETR, OWL) == (672, 1120, 0.7)
    assert DetectorSettings(short_side=1600).filled().long_side == 1600
    assert DetectorSettings(long_side=320).filled().short_side == 320
    for wrong in ({"classes": "cat"}, {"rename": {"a": 1}}, {"short_side": 8}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            DetectorSettings(**wrong)


def test_labels_are_renamed_and_chosen(photo):
    def couple(_):
        return [(CUP, "man", 0.6), (CUP, "Woman", 0.8), (CUP, "cup", 0.5)]

    couple.labels = ["man", "woman", "cup"]
    rename, mine = {"Man": "person", "woman": "person"}, Objects([CUP], ["man"])
    assert found_by(chosen(couple, rename=rename), photo, mine).labels == ("man", "person", "cup")
    only = chosen(couple, ["person"], rename=rename)
    assert found_by(only, photo) == Objects([CUP], ["person"], [0.8], only.version)
    assert only.version != chosen(couple).version
    with pytest.raises(InputError, match=r"no class 'dog'. A zero-shot"):
        chosen(couple, ["dog"])


SHAPES = [
    lambda b, n, s: list(zip(b, n, s, strict=True)),
    lambda b, n, s: (row for row in zip(np.array(b), n, torch.tensor(s), strict=True)),
    lambda b, n, s: (np.array(b), n, np.array(s)),
    lambda b, n, s: [
        {"boxes": torch.tensor(b), "labels": torch.tensor(["ab".index(x) for x in n]), "scores": s}
    ],
    lambda b, n, s: SimpleNamespace(
        xyxy=np.array(b), class_id=None, confidence=s, data={"class_name": np.array(n)}
    ),
    lambda b, n, s: Objects(b, n, s),
    lambda b, n, s: [
        {"box": dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)), "label": name, "score": score}
        for box, name, score in zip(b, n, s, strict=True)
    ],
]


@pytest.mark.parametrize("shape", range(len(SHAPES)))
@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from("ab"), st.sampled_from([0.25, 1.0])), max_size=5)
)
def test_every_shape_of_answer_reads_alike(shape, rows):
    columns = [[x, 1, x + 5, 9] for x, _, _ in rows], [row[1] for row in rows], [row[2] for row in rows]
    boxes, labels, scores = objects_from(SHAPES[shape](*columns), dict(enumerate("ab")), (20, 20))
    assert (boxes.tolist(), labels, scores.tolist()) == columns


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ("a cup", "expected rows of"),
        ([(CUP[:3], "cup")], "expected rows of"),
        ([{"box": CUP}], "expected rows of"),
        ([(CUP, 0.9, "cup")], "label comes before the score"),
        ([(CUP, "cup", 90)], "not at 90"),
        ([(CUP[::-1], "cup")], "is not x1, y1, x2, y2"),
        ([([0.1, 0.1, 0.5, 0.5], "cup")], "give them in pixels"),
        ([{"bbox": CUP, "label": "cup"}], "a width and a height"),
        ({"boxes": [CUP], "labels": ["a", "b"]}, "1 boxes, 2 labels"),
    ],
)
def test_a_wrong_answer_is_named(answer, cause, photo):
    with pytest.raises(ModelError, match=rf"lambda@\w+ for coffee\.png: .*{cause}"):
        found_by(chosen(lambda _: answer), photo)


def test_a_callable_sees_a_scaled_picture_and_its_boxes_come_back_in_the_originals(photo):
    detector = chosen(lambda image: [([0, 0, image.width / 2, image.height + 9], 3)], long_side=300)
    assert found_by(detector, photo) == Objects([[0, 0, 300, 400]], ["class 3"], sources=detector.version)
    tile = Picture(ImageInfo("tile", 64, 32), np.zeros((32, 64, 3), np.uint8))
    assert detector.detect([tile])[0].objects.boxes.tolist() == [[0, 0, 32, 32]]
    assert not len(found_by(chosen(lambda _: None), photo))
    with pytest.raises(ModelError, match=r"failed on coffee\.png: ZeroDivisionError"):
        found_by(chosen(lambda _: 1 / 0), photo)


def test_a_callables_version_follows_its_code_constants_and_weights(photo, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.chdir(tmp_path)
    source = "KINDS = {'cup', 'mug', 'jug'}\ndef find(image):\n    return [([1, 2, 30, 40], min(KINDS))]\n"
    (tmp_path / "my_finder.py").write_text(source)
    by_file, by_module = chosen("my_finder.py:find"), chosen("my_finder:find")
    assert found_by(by_file, photo).labels == ("cup",) and by_file.version == by_module.version
    (tmp_path / "my_finder.py").write_text(source.replace("30", "31"))
    assert chosen("my_finder.py:find").version != by_file.version

    def finder(model, least):
        return lambda image: model(image, least)

    one, other = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    kinds = [
        finder(one, 0.5),
        finder(one, 0.6),
        finder(other, 0.5),
        one,
        partial(finder, one),
        partial(finder, other),
    ]
    versions = [chosen(each).version for each in kinds]
    assert len(set(versions)) == len(kinds) and chosen(finder(one, 0.5)).version == versions[0]
    for reference, cause in (("my_finder.py:lost", "'lost' is missing"), ("no_such:find", "No module named")):
        with pytest.raises(ModelError, match=cause):
            load_detector(DetectorSettings(reference))


def test_with_any_detector_things_get_full_attributes_and_people_only_poses(tmp_path):
    Image.fromarray(data.astronaut()).save(tmp_path / "a.png")
    body, flag = [20, 15, 365, 511], [0, 0, 95, 250]
    profile = Profile(attributes=AttributeSettings(min_score=0))

    def finder(_):
        return [(body, "chef"), (body, "class 0"), (flag, "flag")]

    finder.labels = ["person", "chef", "class 0", "flag"]
    pipeline = Pipeline(profile, detector=finder, device="cpu")
    found = pipeline.scene(tmp_path / "a.png").attributes
    assert 2 in found.owners and set(found[found.owners != 2].names) <= POSES
    mine = Objects([body, flag, body], ["woman", "umbrella", "person"])
    scene = pipeline.scene(tmp_path / "a.png", mine)
    woman, umbrella, person = (
        set(scene.attributes[scene.attributes.owners == row].names) for row in range(3)
    )
    assert scene.objects == mine and woman <= POSES and set() < person <= POSES
    assert {"red", "striped"} <= umbrella

    # At the extra pass's size, DETR itself gives the same, but for the pixels that colours sample.
    own = Pipeline(replace(profile, detector=DetectorSettings(DETR, 448, 736)), device="cpu")
    expected = own.scene(tmp_path / "a.png", mine).attributes
    assert scene.attributes.names == expected.names
    assert scene.attributes.scores == pytest.approx(expected.scores, abs=0.05)


def test_the_default_models_share_one_pass_and_keep_their_version():
    pipeline = Pipeline(device="cpu")
    assert not pipeline._extractors
    before, vectors = "photo-detector@344f5906+attributes@ea0f694b+photo@e8afd731", pipeline.embedder.version
    assert pipeline.version() == f"{before}+{vectors}+256d2c66"
    plain = replace(pipeline.profile, vectors=replace(pipeline.profile.vectors, enabled=False))
    assert Pipeline(plain, device="cpu").version() == f"{before}+256d2c66"
