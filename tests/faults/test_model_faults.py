"""Damaged models and caches, and no network."""

import hashlib
import os
import random
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

from sgplatform.errors import ModelError
from sgplatform.hub.checksums import checked
from sgplatform.hub.download import model_folder
from sgplatform.locations import bundled
from sgplatform.modelzoo.folder import CARD, WEIGHTS, Trained
from sgplatform.vector_cache import VectorCache
from tests.conftest import run_sgp
from tests.faults.harness import Command, job  # noqa: F401
from tests.faults.test_fuzz import damaged_bytes

# ruff: noqa: F811


def test_a_damaged_cache_gives_the_right_vector_or_none(tmp_path, monkeypatch):
    monkeypatch.setenv("SGP_CACHE", str(tmp_path))
    vectors = {str(key): np.full(500, key, np.float32) for key in range(8)}
    cache, lost = VectorCache("features", "test"), 0
    cache.put(vectors)
    (file,) = (tmp_path / "features").iterdir()
    sound = file.read_bytes()
    for seed in range(40):
        file.write_bytes(damaged_bytes(random.Random(seed), sound))
        kept = cache.get(vectors)
        assert all(np.array_equal(vector, vectors[key]) for key, vector in kept.items())
        lost += len(kept) < len(vectors)
        cache.put(vectors)
        assert len(cache.get(vectors)) == len(vectors)
    assert lost


def test_a_damaged_model_is_named_and_a_damaged_cache_is_made_again(job, store, tmp_path, monkeypatch):
    job.prepare(store)
    Trained.read(bundled("models") / "photo").save(folder := tmp_path / "model")
    weights = folder / WEIGHTS
    sound = weights.read_bytes()
    for content in (sound[: len(sound) // 2], sound[:-9000] + bytes(4096) + sound[-9000 + 4096 :]):
        weights.write_bytes(content)
        result = run_sgp(store.location, "ingest", job.photos, *job.options, "--model", folder, status=1)
        assert str(folder) in result.stderr and result.stderr.count("\n") == 1

    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    job.run(store, job.photos / "a")
    files = list((tmp_path / "cache").rglob("*.sqlite"))
    assert files
    for file in files:
        file.write_bytes(b"damaged" * 1000)
    assert Command(tmp_path, store.location, "ingest", job.photos, *job.options).end()[0] == 0
    job.assert_whole(store)


@pytest.mark.parametrize(
    "file",
    sorted(bundled("models").rglob("*.safetensors")),
    ids=lambda file: str(file.relative_to(bundled("models"))),
)
def test_a_hole_in_any_bundled_file_is_found(file, tmp_path):
    folder = shutil.copytree(file.parent, tmp_path / "copy")
    read = (lambda: Trained.read(folder)) if (folder / CARD).exists() else lambda: checked(folder / file.name)
    read()
    content = bytearray(file.read_bytes())
    content[-100] ^= 1
    (folder / file.name).write_bytes(content)
    with pytest.raises(ModelError, match=f"{file.name} is damaged"):
        read()


def test_a_damaged_download_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    model, revision = tmp_path / "models--our--model", "0" * 40
    blob = model / "blobs" / hashlib.sha256(b"sound").hexdigest()
    for file, content in (
        (blob, "sound"),
        (model / "refs/main", revision),
        (model / f"snapshots/{revision}/config.json", "{}"),
    ):
        file.parent.mkdir(parents=True)
        file.write_text(content)
    (file.parent / "model.safetensors").symlink_to(blob)
    assert model_folder("our/model") == file.parent
    blob.write_text("damaged")
    with pytest.raises(ModelError, match=f"{blob.name} is damaged"):
        model_folder("our/model")


def test_no_network(job, store, tmp_path):
    """The hub's address is a port of ours that refuses every connection."""
    job.prepare(store)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        environment = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        environment |= {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "SGP_CACHE": str(tmp_path),
        }

        def ingest(*options, **more):
            command = [
                sys.executable,
                "-c",
                "from sgplatform.cli import main; main()",
                "--store",
                store.location,
            ]
            arguments = map(str, ["ingest", job.photos, *job.options, *options])
            return subprocess.run(
                [*command, *arguments], env=environment | more, capture_output=True, text=True
            )

        if store.engine == "embedded":  # it fails before anything is written
            uncached = ingest("--detector", "facebook/detr-resnet-50", HF_HUB_CACHE=str(tmp_path / "empty"))
            *bar, line = uncached.stderr.splitlines()
            assert uncached.returncode == 1 and len(bar) <= 1 and "not cached, and cannot be fetched" in line
        assert ingest().returncode == 0
    job.assert_whole(store)
