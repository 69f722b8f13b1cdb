"""Trials that are too long for every test run: `pytest tests/faults/trials.py`.

Those of the full disk mount a small tmpfs, so they need root on Linux.
"""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from itertools import count
from urllib.parse import urlsplit

import psutil
import pytest

from sgplatform.store import open_store
from tests.faults.harness import job, predicted, wait_for  # noqa: F401
from tests.faults.test_ingest_faults import kill_at_random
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


def fill_during_ingest(job, store, disk):
    job.prepare(store)
    command = job.start(store, pause=0.2)
    wait_for(lambda: predicted(store))
    for number in count():  # the database may give room back
        with suppress(OSError), (disk / f"filler-{number}").open("wb", buffering=0) as filler:
            filler.write(bytes(shutil.disk_usage(disk).free))
        if not command.process.is_alive():
            break
        time.sleep(0.2)
    status, output = command.end()
    print(output)
    for filler in disk.glob("filler-*"):
        filler.unlink()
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
    monkeypatch.setenv("TEST_PATIENCE", "1")
    with open_store(server.address) as store:
        assert fill_during_ingest(job, store, disk)[0] == 0  # its log has room set aside
        server.kill()
        server.start()
        job.assert_whole(store)
