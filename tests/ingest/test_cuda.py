"""These need no database and no network: the detector has the real shapes and random weights."""

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from sgplatform.images.reading import probe
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.embeddings import DEFAULT_ENCODER
from sgplatform.models.vector_cache import VectorCache
from sgplatform.scene import Objects, geometry

pytestmark = pytest.mark.cuda
LABELS = ["person", "hat", "horse"]
GIVEN = Objects([[50, 40, 200, 280], [90, 30, 150, 80], [20, 150, 290, 290]], LABELS, sources="mine")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    from transformers import DetrConfig, DetrForObjectDetection

    torch.manual_seed(0)
    model = DetrForObjectDetection(DetrConfig(id2label=dict(enumerate(LABELS))))
    for name, tensor in model.state_dict().items():
        if "conv" in name and tensor.ndim == 4:
            torch.nn.init.kaiming_normal_(tensor)
        elif name.endswith("bn3.weight"):
            tensor.fill_(0.2)  # it starts at 0, which would hide a fault in the residual branch
    folder = tmp_path_factory.mktemp("detr")
    model.save_pretrained(folder)
    return DetectorSettings(str(folder), short_side=320, min_score=0)


@pytest.fixture
def photos(tmp_path):
    sources = [data.astronaut(), data.coffee(), data.coffee().transpose(1, 0, 2)]
    paths = [tmp_path / f"{number}.jpg" for number in range(52)]
    for number, path in enumerate(paths):
        Image.fromarray(np.roll(sources[number % 3], 9 * number, axis=1)).save(path)
    return paths


def test_a_half_precision_batch_agrees_with_single_pictures_on_the_cpu(settings, photos):
    gpu = load_detector(settings)
    cpu = load_detector(DetectorSettings(**vars(settings) | {"precision": "float32"}), "cpu")
    pictures = [gpu.read(probe(path), GIVEN) for path in photos[:9:3]]
    assert gpu.batch_size > 1
    for picture, ours in zip(pictures, gpu.detect(pictures), strict=True):
        (expected,) = cpu.detect([picture])
        error = ours.features[:3] - expected.features[:3]
        assert np.linalg.norm(error) < 0.01 * np.linalg.norm(expected.features[:3])
        assert ours.objects.scores[3] == pytest.approx(expected.objects.scores[3], abs=0.01)
        assert geometry.iou(ours.objects.boxes[3], expected.objects.boxes[3:]).max() > 0.95


def test_the_pipeline_gives_each_file_its_own_scene(settings, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    VectorCache("embeddings", DEFAULT_ENCODER).put(dict(zip(LABELS, np.eye(3, 384), strict=True)))
    profile = Profile(settings, AttributeSettings(enabled=False))
    gpu, cpu = Pipeline(profile), Pipeline(profile, device="cpu")
    photos[5].write_bytes(photos[5].read_bytes()[:3000])
    failures = []
    scenes = list(gpu.scenes(photos, on_failure=failures.append))
    assert gpu.device.type == "cuda"
    assert [failure.path for failure in failures] == [photos[5]]
    assert sorted(scene.image.name for scene in scenes) == sorted(p.name for p in photos if p != photos[5])
    assert all(len(scene.objects) for scene in scenes)

    ours, expected = gpu.scene(photos[0], GIVEN), cpu.scene(photos[0], GIVEN)
    assert ours.triples() == expected.triples() != []
    assert ours.relations.scores == pytest.approx(expected.relations.scores, abs=0.01)
    assert ours.predicted_by == expected.predicted_by
