"""Trials that are too long for every test run: `pytest tests/faults/trials.py`.

Those of the full disk mount a small tmpfs, so they need root on Linux.
"""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

import psutil
import pytest

from sgplatform.errors import StoreError
from sgplatform.scene import ImageInfo
from sgplatform.store import open_store
from tests.faults.harness import job, predicted, wait_for  # noqa: F401
from tests.faults.test_ingest_faults import kill_at_random
from tests.store.test_identity import rider
from tools.neo4j_server import running

# ruff: noqa: F811


class Server:
    """A Neo4j that comes back at the same address."""

    def __init__(self, home):
        self._home, self._port, self._stack = home, 0, ExitStack()

    def start(self):
        self.address = self._stack.enter_context(
            running(self._home, os.environ["NEO4J_PASSWORD"], self._port, "512m")
        )
        self._port = urlsplit(self.address).port

    def stop(self):
        self._stack.close()

    def kill(self):
        servers = (one for one in psutil.Process().children() if one.name() == "java")
        (java,) = (one for one in servers if f"--home-dir={self._home}" in one.cmdline())
        java.kill()
        self.stop()


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder]).returncode:
        pytest.skip("cannot mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_twenty_kills(job, store):
    kill_at_random(job, store, 20)


def fill(disk, number):
    with suppress(OSError), (disk / f"filler-{number}").open("wb", buffering=0) as filler:
        filler.write(bytes(shutil.disk_usage(disk).free))


def make_room(disk):
    for filler in disk.glob("filler-*"):
        filler.unlink()


def fill_during_ingest(job, store, disk):
    job.prepare(store)
    command = job.start(store, pause=0.2)
    wait_for(lambda: predicted(store))
    for number in count():  # the database may give room back
        fill(disk, number)
        if not command.process.is_alive():
            break
        time.sleep(0.2)
    status, output = command.end()
    print(output)
    make_room(disk)
    return status, output.splitlines()[-1]


def test_the_embedded_store_fills_its_disk(job, disk):
    with open_store(disk / "store") as store:
        status, message = fill_during_ingest(job, store, disk)
        assert status == 1 and message.startswith("Error: ") and "space" in message
        job.assert_resumes(store)


@pytest.fixture
def server(disk):
    server = Server(disk / "neo4j")
    server.start()
    yield server
    server.stop()
    shutil.copytree(disk / "neo4j" / "logs", disk.with_name("logs"))  # or they would go with the tmpfs


def test_neo4j_is_killed_and_restarted(job, server):
    with open_store(server.address) as store:
        for fault in (server.kill, server.stop):
            job.prepare(store)
            command = job.start(store, pause=0.3)
            wait_for(lambda: predicted(store))
            fault()
            server.start()
            assert command.end()[0] == 0
            job.assert_whole(store)


def test_neo4j_fills_its_disk(job, server, disk, monkeypatch):
    monkeypatch.setenv("TEST_OUTAGE_SECONDS", "1")
    with open_store(server.address) as store:
        assert fill_during_ingest(job, store, disk)[0] == 0  # its log has room set aside
        server.kill()
        server.start()
        job.assert_whole(store)


def test_neo4j_fills_its_disk_and_its_log(job, server, disk):
    def more(start):
        return [rider(ImageInfo(f"{number}.jpg", 200, 100)) for number in range(start, start + 2000)]

    with open_store(server.address) as store:
        job.prepare(store)
        fill(disk, 0)
        with pytest.raises(StoreError, match="disk") as refusal:
            for written in count(0, 2000):
                store.write(replace(scene, dataset="more") for scene in more(written))
                fill(disk, written + 1)
        print(written, refusal.value)
        make_room(disk)
        subprocess.run(["mount", "-o", "remount,size=512m", disk], check=True)
        server.kill()
        server.start()
        assert written and store.dataset_sizes()["more"] in (written, written + 2000)
        assert store.check() == []
        store.remove(dataset="more")
        job.assert_resumes(store)
