"""The life of the embedded engine's process."""

import json
import shutil
import stat
import subprocess
import sys
import time
from ipaddress import ip_address

import neo4j
import psutil
import pytest

from sgplatform.errors import StoreError, StoreMemoryError
from sgplatform.scene import ImageInfo
from sgplatform.store import open_store
from tests.conftest import run_sgp
from tests.store.test_identity import rider


def access(folder):
    return json.loads((folder / "runtime" / "access.json").read_text())


def test_it_is_private_shared_and_gone_when_idle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "sgp-store"
    with open_store() as first, open_store(folder) as second:
        first.write([rider(ImageInfo("a.jpg", 200, 100), "m")])
        assert len(second.image_ids()) == 1
        engine = psutil.Process(access(folder)["pid"])
        hosts = [ip_address(one.laddr.ip) for one in engine.net_connections() if one.status == "LISTEN"]
        assert hosts and all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
        assert stat.S_IMODE((folder / "runtime" / "access.json").stat().st_mode) == 0o600
        address = f"bolt://127.0.0.1:{access(folder)['bolt_port']}"
        for auth in (None, ("root", "a guess")):
            with (
                neo4j.GraphDatabase.driver(address, auth=auth) as driver,
                pytest.raises(neo4j.exceptions.AuthError),
            ):
                driver.execute_query("MATCH (n) RETURN n", database_="sgp")
        (tmp_path / "private.csv").write_text("private")
        with pytest.raises(StoreError):
            list(
                first.cypher(
                    "LOAD CSV FROM $url AS row RETURN row", {"url": (tmp_path / "private.csv").as_uri()}
                )
            )
    engine.wait(60)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["private.csv", "sgp-store"]
    assert [path.name for path in folder.iterdir()] == ["graph"]


def test_commits_survive_a_kill_and_a_copy_gets_its_own_engine(tmp_path):
    scene = rider(ImageInfo("a.jpg", 200, 100), "m")
    with open_store(tmp_path / "a") as store:
        store.write([scene])
        psutil.Process(access(tmp_path / "a")["pid"]).kill()
    with open_store(tmp_path / "a") as store:
        assert list(store.scenes()) == [scene]
        shutil.copytree(tmp_path / "a", tmp_path / "b")
        with open_store(tmp_path / "b") as copy:
            assert copy.remove(dataset="default") == 1
        assert list(store.scenes()) == [scene]
        engine = psutil.Process(access(tmp_path / "a")["pid"])
        shutil.rmtree(tmp_path / "a")
        engine.wait(30)
    assert not (tmp_path / "a").exists()


def written_and_stopped(folder, scene):
    with open_store(folder) as store:
        store.write([scene])
        engine = psutil.Process(access(folder)["pid"])
    engine.terminate()
    engine.wait(120)


def test_a_path_is_taken_literally(tmp_path):
    folder, scene = tmp_path / "a${x}b ${user.name}%p é", rider(ImageInfo("a.jpg", 200, 100), "m")
    written_and_stopped(folder, scene)
    assert list(tmp_path.iterdir()) == [folder]
    assert [path.name for path in folder.iterdir()] == ["graph"]
    with open_store(folder.rename(tmp_path / "moved")) as store:
        assert list(store.scenes()) == [scene]


def test_a_graph_that_lies_under_the_expanded_path_is_brought_home(tmp_path):
    folder, expanded, scene = tmp_path / "a${x}b", tmp_path / "ab", rider(ImageInfo("a.jpg", 200, 100), "m")
    written_and_stopped(expanded, scene)
    shutil.copytree(expanded, folder, ignore=shutil.ignore_patterns("sgp"))
    with pytest.raises(StoreError, match=f"its graph lies in the store {expanded}"):
        open_store(folder)
    (expanded / "graph" / "sgplatform.txt").unlink()
    with open_store(tmp_path / "a${new}b") as other:
        assert other.image_ids() == []
    with open_store(folder) as store:
        assert list(store.scenes()) == [scene]
    assert not (expanded / "graph" / "sgp").exists()


def test_reading_makes_no_store_and_a_store_overwrites_nothing(tmp_path):
    assert "there is no store in" in run_sgp(tmp_path / "typo", "stats", status=1).stderr
    assert list(tmp_path.iterdir()) == []
    for name in ("graph", "runtime"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.txt").write_text("mine")
    assert "choose another folder" in run_sgp(tmp_path, "cypher", "--write", "RETURN 1", status=1).stderr
    assert (tmp_path / "runtime" / "mine.txt").exists()


def test_a_batch_that_outgrows_the_engines_memory_is_halved(tmp_path, monkeypatch):
    monkeypatch.setenv("ARCADEDB_JVM_ARGS", "-Darcadedb.queryMaxHeapRAM=2")
    scenes = [rider(ImageInfo(f"{number}.jpg", 200, 100), "m") for number in range(2000)]
    with open_store(tmp_path) as store:
        with pytest.raises(StoreMemoryError, match="SGP_ENGINE_MEMORY"):
            store.write(scenes)
        assert store.image_ids() == []
        assert store.write_all(scenes).added == len(store.image_ids()) == 2000
        assert store.remove(dataset="default") == 2000


def test_it_ends_although_a_killed_command_left_a_query_running(tmp_path):
    endless = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b WITH a, b WHERE a * b < 0 RETURN a"
    script = f"import sgplatform; s = sgplatform.open_store(); print(flush=True); list(s.cypher({endless!r}))"
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as command:
        command.stdout.readline()
        engine = psutil.Process(access(tmp_path / "sgp-store")["pid"])
        time.sleep(1)
        command.kill()
    deadline = time.monotonic() + 60
    while engine.is_running() and engine.status() != psutil.STATUS_ZOMBIE:
        if time.monotonic() > deadline:
            engine.kill()
            pytest.fail("the engine is still running")
        time.sleep(0.2)
    with open_store(tmp_path / "sgp-store") as store:
        assert store.image_ids() == []


def test_its_classes_are_cached_and_a_damaged_cache_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))

    def mapped_files():
        with open_store(tmp_path / "store") as store:
            assert store.image_ids() == []
            engine = psutil.Process(access(tmp_path / "store")["pid"])
            files = [part.path for part in engine.memory_maps()]
        engine.terminate()
        engine.wait(120)
        return files

    mapped_files()
    (archive,) = (tmp_path / "cache" / "engine").iterdir()
    assert str(archive) in mapped_files()
    archive.chmod(0o600)
    with archive.open("r+b") as file:
        file.seek(archive.stat().st_size // 2)
        file.write(b"\xff" * 100_000)
    assert str(archive) not in mapped_files()
