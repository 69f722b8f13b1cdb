"""An ingest checks a few files at a time, and loads models only for those that need them."""

import shutil
import subprocess
import sys

import pytest

from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline, ingest_images, planning
from sgplatform.locations import bundled
from tests.faults.harness import PICTURES, job  # noqa: F401

# ruff: noqa: F811


def test_the_rest_is_listed_later_and_each_file_once(job):
    found = find_images([job.photos / "b" / "20.png", job.photos, job.photos / "*" / "0?.png", "none"], 5)
    *rest, failure = found.rest
    assert len(found.files) == 5 and len(found.files + rest) == len({*found.files, *rest}) == PICTURES
    assert failure.cause == "no such file or folder"


def test_moves_and_copies_are_followed_from_one_check_to_the_next(job, embedded_store, tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "FILES_A_CHECK", 1)
    store, (a, b, c, d) = embedded_store, (tmp_path / f"{name}.png" for name in "abcd")
    for number, path in enumerate((a, b)):
        shutil.copy(job.photos / "a" / f"0{number}.png", path)
    job.run(store, tmp_path, dataset="other", split="test")
    before = set(store.image_ids())

    b.rename(c)
    a.rename(b)
    for path in (a, d):
        shutil.copy(job.photos / "a" / "02.png", path)
    report = job.run(store, find_images(tmp_path, 1))
    assert (report.ingested, report.skipped) == (1, 3)
    assert set(store.image_ids("other", "test")) == before
    assert sorted(sorted(scene.image.paths) for scene in store.scenes("default")) == [
        [str(a), str(d)],
        [str(b)],
        [str(c)],
    ]


def test_finished_files_need_no_torch_until_a_model_changes(job, embedded_store, monkeypatch):
    store, photo = embedded_store, job.photos / "a" / "00.png"
    ingest_images(store, photo)
    again = (
        "import sys, sgplatform as sgp; report = sgp.ingest_images(sgp.open_store(sys.argv[1]), sys.argv[2]);"
        "print(report.skipped, 'torch' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", again, store.location, photo], text=True)
        == "1 False\n"
    )

    store.catalog.add_model("mine", "relations", bundled("models") / "photo", {})
    monkeypatch.setattr(Pipeline, "__init__", lambda *_, **__: sys.exit("loading"))
    with pytest.raises(SystemExit, match="loading"):
        ingest_images(store, photo)
