"""An ingest to disturb, and the graph that it must leave."""

import json
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from sgplatform.cli import main
from sgplatform.ingest import ingest_images, storing
from sgplatform.scene import ImageInfo, SceneBuilder
from tests.conftest import empty, run_sgp

DETECTOR = f"{Path(__file__).with_name('detector.py')}:from_corner"
PICTURES = 60
# Commands fork from a process that has imported torch, which saves seconds each.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["sgplatform.ingest.pipeline", "sgplatform.ingest.storing", "pytest"])


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def engine_of(store):
    return psutil.Process(json.loads((store.folder / "runtime" / "access.json").read_text())["pid"])


def predicted(store):
    return sum(row["with_predictions"] for row in store.stats())


def graph_of(store):
    counts = ("MATCH (n:Sgp) RETURN labels(n) AS kind", "MATCH (:Sgp)-[r]->(:Sgp) RETURN [type(r)] AS kind")
    return (
        list(store.scenes()),
        {pair: its.predicates for pair, its in store.statistics("default").items()},
        [sorted(sorted(row["kind"]) for row in store.cypher(query)) for query in counts],
    )


def _annotations():
    """Of every other picture, at twice its size: so each commit also moves labels and their statistics.

    The last ten never get a picture.
    """
    for number in range(0, PICTURES + 20, 2):
        builder = SceneBuilder()
        builder.add_object("person", (number, 2, 90, 60))
        builder.add_object(("horse", "bike", "car")[number % 3], (10, 30, 100, 90))
        builder.add_relation(0, ("ride", "on")[number % 4 // 2], 1)
        yield builder.build(ImageInfo(f"{number:02}.png", 128, 96), annotated=True)


@dataclass
class Job:
    folder: Path
    expected: object = None

    def __post_init__(self):
        self.photos, self.profile = self.folder / "photos", self.folder / "plain.toml"
        self.profile.write_text("[attributes]\nenabled = false\n")
        self.options = ("--profile", self.profile, "--detector", DETECTOR, "--format", "json")
        for number in range(PICTURES):
            (part := self.photos / "abc"[3 * number // PICTURES]).mkdir(parents=True, exist_ok=True)
            noise = np.random.default_rng(number).integers(256, size=(48, 64, 3), dtype=np.uint8)
            Image.fromarray(noise).save(part / f"{number:02}.png")

    def prepare(self, store):
        """Leave the store with annotations that wait for their pictures."""
        if self.expected is None:
            store.write(_annotations())
            self.run(store)
            self.expected = graph_of(store)
        empty(store)
        store.write(_annotations())

    def run(self, store, paths=None, **options):
        return ingest_images(store, paths or self.photos, profile=self.profile, detector=DETECTOR, **options)

    def start(self, store, *paths, pause=0.02):
        return Command(
            self.folder, store.location, "ingest", *paths or [self.photos], *self.options, pause=pause
        )

    def assert_whole(self, store):
        assert "agrees" in run_sgp(store.location, "check").stderr
        assert graph_of(store) == self.expected

    def assert_resumes(self, store):
        assert store.check() == []
        done = predicted(store)
        report = self.run(store)
        assert (report.skipped, report.ingested) == (done, PICTURES - done)
        self.assert_whole(store)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("job"))


class Command:
    """`sgp` in a process of its own, committing as often as it can."""

    def __init__(self, folder, location, *arguments, pause=0):
        self._log = folder / f"{time.monotonic_ns()}.log"
        environment = os.environ | {"DETECTOR_PAUSE": str(pause)}
        arguments = ["--store", str(location), *map(str, arguments)]
        self.process = _FORKS.Process(target=_main, args=(arguments, environment, self._log), daemon=True)
        self.process.start()

    def send(self, number):
        if self.process.is_alive():
            os.kill(self.process.pid, number)

    def end(self):
        """The exit status and the output, which must hold no traceback."""
        self.process.join(600)
        output = self._log.read_text() if self._log.exists() else ""
        assert "Traceback" not in output, output
        return self.process.exitcode, output


def _main(arguments, environment, log):
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    storing.COMMIT_SECONDS = 0
    storing.OUTAGE_SECONDS = float(environment.get("TEST_OUTAGE_SECONDS", 300))
    main(arguments)
