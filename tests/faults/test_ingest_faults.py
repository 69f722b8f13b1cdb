"""After each fault the store must be whole, and the same command must finish the job. See also trials.py."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sgplatform.retrieval.search import find
from sgplatform.scene import ImageInfo
from sgplatform.store import open_store
from tests.faults.harness import PICTURES, engine_of, job, predicted, wait_for  # noqa: F401
from tests.store.test_identity import rider

# ruff: noqa: F811


def kill_at_random(job, store, kills):
    """Each run resumes the last. Most kills strike among the commits, and every fourth before the first."""
    rng = random.Random(0)
    job.prepare(store)
    for kill in range(1, kills + 1):
        if (before := predicted(store)) > PICTURES - 20:
            job.assert_resumes(store)
            job.prepare(store)
            before = 0
        command = job.start(store, pause=0.05)
        if kill % 4:
            wait_for(lambda before=before: predicted(store) > before)
        time.sleep(rng.uniform(0, 0.5))
        command.send(signal.SIGKILL)
        assert command.end()[0] == -signal.SIGKILL
        assert store.check() == []
    job.assert_resumes(store)


def test_kill_9(job, store):
    kill_at_random(job, store, 2)
    assert store.catalog.runs()[1]["status"] == "unfinished"


def test_ctrl_c(job, store):
    job.prepare(store)
    command = job.start(store, pause=0.3)
    wait_for(lambda: predicted(store))
    command.send(signal.SIGINT)
    status, output = command.end()
    assert status == 1 and "Aborted" in output
    run = store.catalog.runs()[0]
    assert (run["status"], run["results"]["ingested"]) == ("interrupted", predicted(store))
    job.assert_resumes(store)


def test_two_ingests_of_overlapping_folders_while_searching(job, store):
    job.prepare(store)
    commands = [job.start(store, *(job.photos / name for name in names)) for names in ("ba", "bc")]
    seen = []
    while any(command.process.is_alive() for command in commands):
        seen.append(sorted(match.name for match in find(store, "person ride *", source="human", limit=100)))
        time.sleep(0.05)
    assert [command.end()[0] for command in commands] == [0, 0]
    job.assert_whole(store)
    riders = [f"{number:02}.png" for number in range(0, PICTURES + 20, 4)]
    # An image changes its id when it gains its pixels, and a search that spans that commit may miss it.
    assert seen and all(set(riders[-5:]) <= set(names) <= set(riders) for names in seen)


def test_the_embedded_engine_is_killed_then_runs_out_of_room(job, tmp_path):
    with open_store(tmp_path) as store:
        job.prepare(store)
        command = job.start(store, pause=0.1)
        wait_for(lambda: predicted(store))
        engine_of(store).kill()
        assert command.end()[0] == 0
        job.assert_whole(store)

        if not hasattr(psutil, "RLIMIT_FSIZE"):
            pytest.skip("no way to limit another process's files")
        job.prepare(store)
        command = job.start(store, pause=0.1)
        wait_for(lambda: predicted(store))
        usual = (engine := engine_of(store)).rlimit(psutil.RLIMIT_FSIZE)
        engine.rlimit(psutil.RLIMIT_FSIZE, (1, usual[1]))
        status, output = command.end()
        assert status == 1 and "disk space" in output
        engine.rlimit(psutil.RLIMIT_FSIZE, usual)
        job.assert_resumes(store)


def test_readers_outlast_the_removal_of_what_they_are_reading(store):
    def scenes(dataset):
        return [rider(ImageInfo(f"{number}.jpg", 200, 100), "m", dataset=dataset) for number in range(40)]

    def churn():
        for _ in range(40):
            store.write(scenes("passing"))
            store.remove(dataset="passing")

    store.write(lasting := scenes("lasting"))
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(churn)
        while not writer.done():
            assert store.stats()[0]["images"] == len(lasting)
            assert {scene.id for scene in lasting} <= set(store.image_ids())
            assert len(list(find(store, "person ride horse", limit=None))) >= len(lasting)
        writer.result()
