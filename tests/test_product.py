"""The product as a new user meets it."""

import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import pytest
from PIL import Image

import sgplatform
from sgplatform.cli import main
from tests.conftest import run_sgp

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)


def test_every_command_and_public_name_is_documented():
    assert [name for name in main.list_commands(click.Context(main)) if f"sgp {name}" not in MANUAL] == []
    guide = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [name for name in sgplatform.__all__ if name not in guide or not getattr(sgplatform, name)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_demo_ingests_searches_and_draws_and_reading_needs_no_torch(embedded_store, tmp_path):
    result = run_sgp(embedded_store.location, "demo", "-o", tmp_path / "demo.png")
    assert "coffee.png" in result.stdout
    assert Image.open(tmp_path / "demo.png").size == (1400, 933)
    script = f"""
import sys
from sgplatform.cli import main
for command in (["--help"], ["find", "cup"], ["cypher", "RETURN 1"], ["stats"]):
    main(["--store", {embedded_store.location!r}, *command], standalone_mode=False)
assert not {{"torch", "transformers", "sqlalchemy"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_removing_a_dataset_asks_first(embedded_store, tmp_path):
    (tmp_path / "scenes.jsonl").write_text('{"image": "a.jpg", "width": 9, "height": 9}')
    location = embedded_store.location
    run_sgp(location, "import", "jsonl", tmp_path / "scenes.jsonl", "--dataset", "mine")
    run_sgp(location, "remove", status=2)
    run_sgp(location, "remove", "--dataset", "mine", status=1)
    assert json.loads(run_sgp(location, "stats", "--format", "json").stdout)[0]["images"] == 1
    run_sgp(location, "remove", "--dataset", "mine", "--yes")
    assert json.loads(run_sgp(location, "stats", "--format", "json").stdout) == []


def test_the_wheel_is_one_package_with_its_data(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    files = {file.filename: file.file_size for file in zipfile.ZipFile(wheel).infolist()}
    assert {name.split("/")[0] for name in files if ".dist-info/" not in name} == {"sgplatform"}
    for name in ("ingest/photo.toml", "models/photo/weights.safetensors", "queries/labels.cypher"):
        assert f"sgplatform/data/{name}" in files
    assert sum(files.values()) < 30e6
