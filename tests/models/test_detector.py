import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data

from sgplatform.backbones.detr import DETR
from sgplatform.backbones.device import pick_device
from sgplatform.backbones.pooling import pool_boxes
from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import load_pretrained, model_folder
from sgplatform.images.decoding import probe
from sgplatform.locations import cache_dir
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.text.embeddings import embed_labels

SMALL = DetectorSettings(DETR, short_side=256, min_score=0.9)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(data.coffee()).save(tmp_path / "coffee.png")
    return probe(tmp_path / "coffee.png")


@pytest.mark.parametrize("runtime", ["auto", "torch"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-4), ("half", 0.03)])
def test_it_agrees_with_transformers(photo, precision, tolerance, runtime, monkeypatch):
    from transformers import DetrForObjectDetection, DetrImageProcessor

    monkeypatch.setenv("SGP_RUNTIME", runtime)
    detector = load_detector(replace(SMALL, precision=precision), "cpu")
    picture = detector.read(photo)
    ours = detector.detect([picture])[0].objects
    stock, processor = (
        load_pretrained(DetrForObjectDetection, SMALL.model),
        DetrImageProcessor(do_resize=False),
    )
    with torch.no_grad():
        outputs = stock(**processor(images=picture.pixels.copy(), return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.8, [(photo.height, photo.width)])

    overlap = geometry.iou(ours.boxes[:, None], theirs["boxes"].numpy().clip(0, picture.extent)[None])
    rows = overlap.argmax(axis=1)
    assert "cup" in ours.labels
    assert overlap.max(axis=1).min() > 0.99 - tolerance
    assert list(ours.labels) == [stock.config.id2label[index] for index in theirs["labels"][rows].tolist()]
    assert ours.scores == pytest.approx(theirs["scores"][rows].numpy(), abs=tolerance)


@pytest.mark.parametrize("runtime", ["auto", "torch"])
def test_a_batch_gives_what_its_pictures_give_alone(photo, runtime, monkeypatch):
    monkeypatch.setenv("SGP_RUNTIME", runtime)
    detector = load_detector(replace(SMALL, precision="float32"), "cpu")
    picture = detector.read(photo)
    pictures = [picture, replace(picture, pixels=picture.pixels[:, ::-1])]
    for its, ours in zip(pictures, detector.detect(pictures), strict=True):
        (alone,) = detector.detect([its])
        assert ours.objects.labels == alone.objects.labels != ()
        assert ours.features == pytest.approx(alone.features, abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.integers(1, 6), st.integers(1, 6))
def test_pooling_is_a_parabola_weighted_mean(corners, height, width):
    (x1, x2), (y1, y2) = sorted(corners[:2]), sorted(corners[2:])
    x1, y1, x2, y2 = 0.9 * x1, 0.9 * y1, 0.9 * x2 + 0.05, 0.9 * y2 + 0.05
    maps = torch.rand(1, 3, height, width, generator=torch.Generator().manual_seed(0))
    steps = (np.arange(500) + 0.5) / 500
    rows, columns = (
        ((y1 + steps * (y2 - y1)) * height).astype(int),
        ((x1 + steps * (x2 - x1)) * width).astype(int),
    )
    weights = np.outer(steps * (1 - steps), steps * (1 - steps))
    expected = (maps[0].numpy()[:, rows[:, None], columns] * weights).sum(axis=(1, 2)) / weights.sum()
    for level in (maps, maps.contiguous(memory_format=torch.channels_last)):
        pooled = pool_boxes([level], torch.tensor([[[x1, y1, x2, y2]]]))
        assert pooled[0, 0].numpy() == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000)])
def test_any_shape_runs(tmp_path, size):
    Image.fromarray(data.coffee()).resize(size).save(tmp_path / "odd.png")
    detector = load_detector(SMALL, "cpu")
    outside = Objects([[-9, -9, -1, -1], [4000, 0, 4001, 1]], ["a", "b"])
    (found,) = detector.detect([detector.read(probe(tmp_path / "odd.png"), outside)])
    assert found.objects[:2] == outside
    assert found.features.shape == (len(found.objects), detector.feature_size)
    assert np.isfinite(found.features).all()


def test_the_cache_serves_without_the_file_and_never_keeps_an_edited_one(tmp_path, monkeypatch, photo):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "compiled").symlink_to(cache_dir("compiled"))  # saves an export
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    scene = SceneGraph(photo, Objects([[10, 10, 200, 200]], ["cup"]))
    cached = CachedDetector(SMALL, "cpu")
    features, detected = cached.features(scene), cached.detections(scene, 0.9)
    assert detected.objects == load_detector(SMALL, "cpu").detect([cached.detector.read(photo)])[0].objects

    Image.fromarray(data.chelsea()).save(tmp_path / "coffee.png")
    again = CachedDetector(SMALL, "cpu")
    assert np.array_equal(again.features(scene), features)
    assert again.features(detected).shape == (len(detected.objects), 2048)
    with pytest.raises(InputError, match=r"coffee\.png has changed"):
        again.features(SceneGraph(photo, Objects([[0, 0, 5, 5]], ["cup"])))


def test_unusable_models_and_devices_give_one_line(tmp_path):
    with pytest.raises(ModelError, match="neither a folder nor a model"):
        model_folder(str(tmp_path / "no" / "such"))
    (tmp_path / "config.json").write_bytes((model_folder(SMALL.model) / "config.json").read_bytes())
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(ModelError, match=r"has no model\.safetensors"):
        load_detector(DetectorSettings(str(tmp_path)))
    (tmp_path / "model.safetensors").write_text("damaged")
    with pytest.raises(ModelError, match=r"^cannot load the model [^\n]*$"):
        load_detector(DetectorSettings(str(tmp_path)))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(ModelError, match="a bert model, which is not among the detectors"):
        load_detector(DetectorSettings(str(tmp_path)))
    with pytest.raises(InputError, match="this machine has: cpu"):
        pick_device("cuda:99")


def test_cached_models_load_quietly_and_without_the_network(tmp_path, monkeypatch):
    embed_labels([tmp_path.name]), model_folder(SMALL.model)  # downloads them on a new machine
    monkeypatch.setenv("SGP_CACHE", str(tmp_path))
    script = f"""
import sys
reached = []
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        reached.append(event)
        raise OSError("no network")
sys.addaudithook(refuse)
from sgplatform.hub import download as hub
from sgplatform.text import embeddings
hub.model_folder({SMALL.model!r})
embeddings.embed_labels(["cat"])
assert not reached
try:
    hub.model_folder("sgplatform/never-cached")
except Exception as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert result.stdout.count("\n") == 1 and "sgplatform/never-cached" in result.stdout


def test_labels_embed_alike_alone_and_among_many(tmp_path, monkeypatch):
    labels = ["horse", *(f"part {number}" for number in range(300)), "horse"]
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "many"))
    many = embed_labels(labels)
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "few"))
    assert many[[0, 300, 301]] == pytest.approx(embed_labels(["horse", "part 299", "horse"]), abs=1e-5)
