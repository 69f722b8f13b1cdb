"""What a GPU needs and a CPU can show: several processes on one device, and batches that shrink."""

import os
import subprocess
import sys
import threading
import time
from itertools import count, islice

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from sgplatform.errors import InputError, ModelError
from sgplatform.ingest import Pipeline, Profile
from sgplatform.ingest.workers import can_copy, in_processes
from sgplatform.models.attributes.head import AttributeSettings
from sgplatform.models.detectors.base import Detector, without_features
from sgplatform.scene import Objects

PLAIN = Profile(attributes=AttributeSettings(enabled=False))
SCRIPT = """
import sys
from sgplatform.ingest import Pipeline

def rider(picture):
    print("from the detector")
    return {"boxes": [[5, 2, 20, picture.height - 9], [2, 15, 30, 30]], "labels": ["person", "horse"]}

pipeline, failures, paths = Pipeline(detector=rider, device="cpu"), [], sys.argv[1:]
scenes = list(pipeline.scenes(paths, workers=2, on_failure=failures.append))
alone = list(pipeline.scenes(paths[1:], workers=1))
assert sorted(scenes, key=lambda scene: scene.image.name) == alone and alone[0].triples()
print("failed:", *(failure.path.name for failure in failures))
"""


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{number:02}.png" for number in range(20)]
    for number, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(number).integers(0, 255, (32 + number, 32, 3), np.uint8)).save(
            path
        )
    return paths


def test_a_script_without_a_main_guard_gets_the_scenes_of_one_process(photos, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    photos[0].write_text("no picture")
    done = subprocess.run([sys.executable, tmp_path / "script.py", *photos], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("failed: 00.png") == 1


def workers_of(process):
    return [child for child in process.children() if "ingest.workers" in " ".join(child.cmdline())]


def test_an_endless_stream_is_read_as_needed_and_its_workers_end_with_it():
    numbers = count()
    results = in_processes(lambda items: (2 * item for item in items), numbers, 3, 1)
    assert len({each for each in islice(results, 50) if each % 2 == 0}) == 50
    assert len(workers_of(psutil.Process())) == 3 and next(numbers) < 70
    results.close()
    assert not workers_of(psutil.Process())


def test_a_worker_that_dies_or_fails_stops_the_run():
    def failing(items):
        raise InputError("a clear cause")

    with pytest.raises(ModelError, match="died with status -9"):
        list(
            in_processes(
                lambda items: (item != 7 or os.kill(os.getpid(), 9) for item in items), count(), 2, 1
            )
        )
    with pytest.raises(InputError, match="a clear cause"):
        list(in_processes(failing, count(), 2, 1))
    assert not workers_of(psutil.Process())


def test_workers_do_not_outlive_a_killed_parent():
    code = "import sgplatform.ingest.workers as w\n"
    code += "for _ in w.in_processes(iter, range(99), 2, 1): input('go\\n')"
    with psutil.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        workers = parent.children()
        parent.kill()
    deadline = time.monotonic() + 60
    while any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert len(workers) == 2


def test_what_cannot_be_copied_is_named():
    lock = threading.Lock()
    assert not can_copy(lock)
    with pytest.raises(ModelError, match="use 1 worker"):
        list(in_processes(lambda items: [lock], [1], 2, 1))


class Hungry(Detector):
    version, labels, batch_size = "hungry", ("dog",), 16

    def __init__(self, most):
        self.most, self.sizes = most, []

    def input_size(self, width, height):
        return 32, 32

    def detect(self, pictures):
        self.sizes.append(len(pictures))
        if len(pictures) > self.most:
            raise torch.OutOfMemoryError
        return [
            without_features(each, Objects([0, 0, *each.extent[2:]], ["dog"], None, "m")) for each in pictures
        ]


def test_running_out_of_memory_halves_the_batch_and_loses_nothing(photos):
    detector = Hungry(most=5)
    scenes = list(Pipeline(PLAIN, detector=detector, device="cpu").scenes(photos))
    assert [(scene.image.name, scene.objects.boxes[0, 3]) for scene in scenes] == [
        (path.name, 32 + number) for number, path in enumerate(photos)
    ]
    assert detector.sizes == [16, 8, 4, 4, 4, 4, 4]
    with pytest.raises(ModelError, match="too little free memory"):
        Pipeline(PLAIN, detector=Hungry(most=0), device="cpu").scene(photos[0])


def test_a_cpu_gets_one_worker_unless_asked(photos):
    pipeline = Pipeline(PLAIN, detector=Hungry(16), device="cpu")
    assert pipeline.workers_for(10**6) == 1
    with pytest.raises(InputError, match="workers"):
        next(pipeline.scenes(photos, workers=0))
