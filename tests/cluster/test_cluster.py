"""A real Ray cluster and a local S3 server, all on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from sgplatform.errors import InputError
from sgplatform.images.decoding import file_of, read_upright
from sgplatform.images.finding import find_images
from sgplatform.locations import bundled, cache_dir
from tests.conftest import run_sgp
from tests.faults.harness import PICTURES, Command, job, wait_for  # noqa: F401

# ruff: noqa: F811


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def bucket(job):
    """Holds the job's pictures at s3://photos/trip."""
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
            patch.delenv(name)
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "DEFAULT_REGION": "us-east-1",
            "EC2_METADATA_DISABLED": "true",
            "CONFIG_FILE": os.devnull,
            "SHARED_CREDENTIALS_FILE": os.devnull,
        }.items():
            patch.setenv(f"AWS_{name}", value)
        files = fsspec.filesystem("s3")
        files.mkdir("photos")
        files.put(f"{job.photos}/", "photos/trip/", recursive=True)
        yield files
        files.clear_instance_cache()
    server.stop()


@pytest.fixture(scope="module")
def cluster(bucket):
    """Its address, and its folder, which holds its logs and a note from each worker that has detected."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder, address = Path(name), f"127.0.0.1:{free_port()}"  # a short path, for Ray's sockets
        (folder / "notes").mkdir()
        # Without this file in its home, the head asks the cloud providers' metadata services where it is.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_AUTH_MODE", "token")
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J")}
        environment |= {"HOME": name, "HF_HUB_CACHE": HF_HUB_CACHE, "SGP_CACHE": str(cache_dir(""))}
        environment |= {"DETECTOR_NOTES": str(folder / "notes"), "DETECTOR_PAUSE": "0.05"}
        environment |= {"RAY_health_check_failure_threshold": "60", "RAY_agent_register_timeout_ms": "600000"}
        start = [
            str(Path(sys.executable).with_name("ray")),
            "start",
            "--block",
            "--node-ip-address=127.0.0.1",
        ]
        start += ["--num-cpus=2", "--num-gpus=0", "--object-store-memory=100000000", "--disable-usage-stats"]
        head = [
            "--head",
            f"--port={address.partition(':')[2]}",
            f"--temp-dir={folder}",
            "--include-dashboard=false",
        ]
        environment |= {"PYTHONUNBUFFERED": "1", "RAY_worker_register_timeout_seconds": "600"}
        log = folder / "head.log"
        for _ in range(3):  # Ray gives its node a fixed 30 seconds, which a busy machine can miss
            with log.open("w") as output:
                node = psutil.Popen([*start, *head], env=environment, stdout=output, stderr=output)
            try:
                wait_for(lambda node=node: "runtime started" in log.read_text() or node.poll())
                if node.poll() is None:
                    yield address, folder
                    return
            finally:
                for process in [*node.children(recursive=True), node] if node.poll() is None else []:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                node.wait()
        pytest.fail(log.read_text())


def at_home(scene, job):
    """As if it had been read from the folder that the bucket copies."""
    paths = tuple(path.replace("s3://photos/trip", str(job.photos)) for path in scene.image.paths)
    return replace(scene, image=replace(scene.image, paths=paths))


def test_a_worker_is_killed_and_the_graph_is_that_of_one_process(job, neo4j_store, cluster, tmp_path):
    address, folder = cluster
    job.prepare(neo4j_store)
    command = Command(
        tmp_path, neo4j_store.location, "ingest", job.photos, *job.options, "--ray", address, "--workers", 2
    )
    first = wait_for(lambda: list((folder / "notes").iterdir()) or not command.process.is_alive())
    assert command.process.is_alive(), command.end()
    os.kill(int(first[0].name), signal.SIGKILL)
    status, output = command.end()
    assert status == 0 and f'"ingested": {PICTURES},' in output, output
    job.assert_whole(neo4j_store)
    assert len(list((folder / "notes").iterdir())) > 1

    password = os.environ["NEO4J_PASSWORD"].encode()
    files = [file for place in (folder, neo4j_store.folder) for file in place.rglob("*") if file.is_file()]
    assert password not in output.encode() and not any(password in file.read_bytes() for file in files)


def test_workers_read_urls_and_get_the_stores_own_model(job, embedded_store, bucket, cluster, tmp_path):
    store = embedded_store
    model = store.catalog.add_model(
        "mine", "relations", shutil.copytree(bundled("models") / "photo", store.folder / "mine"), {}
    )
    store.catalog.set_default_model("relations", model)
    bucket.pipe("photos/cut.png", (job.photos / "a" / "00.png").read_bytes()[:300])
    paths = "s3://photos/trip/a/00.png", "s3://photos/cut.png"
    status, output = Command(
        tmp_path, store.location, "ingest", *paths, *job.options, "--ray", cluster[0]
    ).end()
    assert status == 1 and "Failed: s3://photos/cut.png: " in output, output
    assert "mine:1@" in store.scene("00.png").predicted_by
    assert job.run(store, paths[0]).skipped == 1


@pytest.mark.parametrize("address", ["local", "ray://127.0.0.1:{closed}", "127.0.0.1:{closed}"])
def test_a_wrong_address_is_one_line(job, embedded_store, address):
    options = "--ray", address.format(closed=free_port())
    assert "Ray cluster" in run_sgp(embedded_store.location, "ingest", job.photos, *options, status=1).stderr


def test_urls_give_the_scenes_of_the_files(job, store, sgp, bucket, tmp_path):
    job.prepare(store)
    (row,) = json.loads(sgp("ingest", "s3://photos/trip/", *job.options).stdout)
    assert row["ingested"] == PICTURES and store.check() == []
    assert [at_home(scene, job) for scene in store.scenes()] == job.expected[0]
    assert read_upright(file_of(store.scene("s3://photos/trip/a/01.png").image)).size == (64, 48)
    sgp("show", "01.png", "-o", tmp_path / "drawn.png")
    assert job.run(store, "s3://photos/trip/*/0?.png").skipped == 10


def test_finding_urls(bucket):
    bucket.pipe(
        {f"photos/odd/{name}": b"" for name in ("a #1?.JPG", "b/[x].png", "._a.jpg", "c.txt", "d::e.png")}
    )
    found = find_images(
        ["s3://photos/odd", "s3://photos/odd/b/[x].png", "s3://photos/none", "ftp://127.0.0.1/a.png"]
    )
    assert list(map(str, found.files)) == ["s3://photos/odd/a #1?.JPG", "s3://photos/odd/b/[x].png"]
    assert all(file.is_file() for file in found.files) and found.ignored == {".txt": 1}
    assert [failure.cause[:12] for failure in found.failures] == [
        "the name hol",
        "no such file",
        "a URL must b",
    ]
    with pytest.raises(InputError, match=r"^put credentials in the environment, not in a URL$"):
        find_images("s3://key:secret@photos/trip")
