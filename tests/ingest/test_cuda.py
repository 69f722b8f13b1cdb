"""These need no database and no network: the detector and SigLIP have the real shapes and random weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from sgplatform.backbones.cuda_graphs import CudaGraphed
from sgplatform.images.decoding import probe
from sgplatform.ingest import Pipeline, Profile
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.detectors.dense_network import REDUCED_CHANNELS, DenseHead, DenseShape
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.models.detectors.tiles import TilingSettings
from sgplatform.models.embedder import Embedder, VectorSettings
from sgplatform.scene import Objects, geometry
from sgplatform.text.embeddings import DEFAULT_ENCODER
from sgplatform.vector_cache import VectorCache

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


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    from transformers import SiglipConfig, SiglipModel

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("siglip")
    SiglipModel(SiglipConfig(text_config={"num_hidden_layers": 1})).save_pretrained(folder)
    (folder / "tokenizer.model").touch()  # only a search reads it
    return VectorSettings(model=str(folder))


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


@pytest.fixture
def gpu(settings, vectors, tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    VectorCache("embeddings", DEFAULT_ENCODER).put(dict(zip(LABELS, np.eye(3, 384), strict=True)))
    return Pipeline(Profile(settings, AttributeSettings(enabled=False), vectors=vectors))


def test_the_pipeline_gives_each_file_its_own_scene(gpu, photos):
    cpu = Pipeline(gpu.profile, device="cpu")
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


def test_vectors_of_a_batch_agree_with_single_pictures_on_the_cpu(gpu, photos):
    cpu = Embedder(gpu.profile.vectors, torch.device("cpu"), "float32")
    pictures = [gpu.detector.read(probe(path)) for path in photos[:9:3]]
    found = [GIVEN, GIVEN.replace(labels=["person"] * 3), Objects()]
    for picture, objects, ours in zip(pictures, found, gpu.embedder.embed(pictures, found), strict=True):
        (expected,) = cpu.embed([picture], [objects])
        assert ours.boxes.tolist() == expected.boxes.tolist() and len(ours.boxes) == len(objects)
        assert np.vecdot(ours.unit, expected.unit).min() > 0.999


def test_workers_share_the_gpu(gpu, photos):
    alone = {scene.id: scene for scene in gpu.scenes(photos, workers=1)}
    shared = list(gpu.scenes(photos, workers=2))
    assert sorted(scene.id for scene in shared) == sorted(alone)
    for scene in shared:
        assert scene.objects.scores[0] == pytest.approx(alone[scene.id].objects.scores[0], abs=0.01)
    assert gpu.workers_for(100) == 1 <= gpu.workers_for(100_000)


def test_a_full_gpu_halves_the_batch(gpu, photos):
    alike = photos[:48:3]
    torch.cuda.reset_peak_memory_stats()
    list(gpu.scenes(alike))
    idle, peak = torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 0.6 * (peak - idle)
    failures = torch.cuda.memory_stats()["num_ooms"]
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.get_device_properties(0).total_memory)
    try:
        assert len(list(gpu.scenes(alike))) == len(alike)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


def test_cuda_graphs_change_nothing(gpu, photos):
    graphs = replace(gpu.profile, detector=replace(gpu.profile.detector, cuda_graphs=True))
    replayed = Pipeline(graphs)
    for number in range(12):
        some = photos[number::15][:3]  # of one shape, and the shapes take turns
        for ours, expected in zip(replayed.scenes(some), gpu.scenes(some), strict=True):
            assert ours.objects.scores[0] == pytest.approx(expected.objects.scores[0], abs=0.002)
            assert ours.predicted_by == expected.predicted_by
    # The wide and the tall pictures have as many tokens, so they share a graph.
    assert len(replayed.detector.backbone.runtime.module.encode._recordings) == 2


def test_a_replayed_head_gives_the_same_answers():
    head = DenseHead(DenseShape(), 5, REDUCED_CHANNELS).cuda().eval().requires_grad_(False)

    def chances(*reduced):
        return head.find(head.pyramid(reduced, torch.float32), None, 16)[1]

    replayed, shapes = CudaGraphed(chances, True), list(zip((32, 16, 8, 8), REDUCED_CHANNELS, strict=True))
    for _ in range(6):
        maps = [
            torch.randint(-40, 40, (2, side, side, width)).to("cuda", torch.int8) for side, width in shapes
        ]
        assert torch.allclose(replayed(*maps), chances(*maps), atol=1e-4)
    assert replayed._recordings


def test_tiles_run_as_one_batch(gpu, photos):
    tiled = replace(gpu.profile, tiling=TilingSettings(enabled=True, size=256, overlap=64))
    ours, expected = (Pipeline(tiled, device=device).scene(photos[0], GIVEN) for device in ("cuda", "cpu"))
    assert ours.triples() == expected.triples() != []
    assert len(Pipeline(tiled).scene(photos[0]).objects)
