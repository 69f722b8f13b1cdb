"""The short cuts of the default detector, each against the plain way."""

import pickle
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode

from sgplatform.backbones.cuda_graphs import CudaGraphed
from sgplatform.backbones.quantization import weight_limit
from sgplatform.images.decoding import probe
from sgplatform.models.detectors.base import scaled
from sgplatform.models.detectors.loading import load_detector
from sgplatform.models.detectors.settings import DetectorSettings
from sgplatform.scene import geometry

needs_x86 = pytest.mark.skipif(
    not (weight_limit() and find_spec("openvino")), reason="int8 needs OpenVINO, and a CPU with AVX2"
)


@pytest.fixture
def photos(data_dir):
    return list(map(probe, sorted((data_dir / "vrd" / "images").glob("*.jpg"))[:4]))


@given(st.tuples(*[st.integers(1, 60)] * 4))
def test_scaling_is_pillow_s(sides):
    picture = Image.fromarray(np.random.default_rng(0).integers(256, size=(*sides[:2], 3), dtype=np.uint8))
    expected = np.asarray(picture.resize(sides[2:], Image.Resampling.BILINEAR), int)
    assert np.abs(scaled(picture, sides[2:]) - expected).max() <= 2


@needs_x86
def test_8_bits_find_the_objects_of_float32(photos):
    quick, exact = (load_detector(DetectorSettings(precision=name), "cpu") for name in ("auto", "float32"))
    assert (quick.backbone.runtime.name, exact.backbone.runtime.name) == ("openvino int8", "openvino float32")
    assert "int8" not in load_detector(DetectorSettings(precision="half"), "cpu").backbone.runtime.name
    again = []
    for picture in map(quick.read, photos):
        ours, expected = (detector.detect([picture])[0].objects for detector in (quick, exact))
        sure = expected[expected.scores >= 0.9]
        same = geometry.iou(sure.boxes[:, None], ours.boxes[None]) >= 0.8
        again += (same & np.equal.outer(sure.labels, ours.labels)).any(axis=1).tolist()
    assert len(again) > 20 and np.mean(again) >= 0.9


@needs_x86
def test_the_calibration_serves_other_pictures(photos):
    quick, exact = (
        load_detector(DetectorSettings(short_side=448, precision=name), "cpu") for name in ("auto", "float32")
    )
    pixels = [quick.read(photos[0]).pixels]
    for ours, expected in zip(quick.backbone(pixels).maps, exact.backbone(pixels).maps, strict=True):
        assert (ours - expected).norm() < 0.15 * expected.norm()


def test_a_detector_that_has_run_can_go_to_a_worker(photos):
    detector = load_detector(DetectorSettings(short_side=320), "cpu")
    picture = detector.read(photos[0])
    (found,) = detector.detect([picture])
    assert pickle.loads(pickle.dumps(detector)).detect([picture])[0].objects == found.objects


class Steps(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.taken = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        result = operator(*arguments, **options or {})
        self.taken.append((str(operator), getattr(result, "shape", None)))
        return result


def test_what_a_cuda_graph_records_does_not_depend_on_the_picture(photos, monkeypatch):
    monkeypatch.setenv("SGP_RUNTIME", "torch")
    detector = load_detector(DetectorSettings(short_side=320, precision="float32"), "cpu")
    picture = detector.read(photos[0])
    detector.detect([picture])
    runs = []

    def watched(self, *inputs):
        with Steps() as steps:
            result = self.function(*inputs)
        runs.append(steps.taken)
        return result

    monkeypatch.setattr(CudaGraphed, "__call__", watched)
    for pixels in (picture.pixels, 255 - picture.pixels[::-1]):
        detector.detect([type(picture)(picture.image, pixels)])
    assert len(runs) == 6 and runs[:3] == runs[3:]
    names = {name.split(".")[1] for run in runs for name, _ in run}
    # These read a value from the device, or send one to it.
    assert not names & {"_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "lift_fresh"}
