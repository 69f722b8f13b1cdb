"""What is declared, and what happens where a package is not installed."""

import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
REQUIRED = [Requirement(text) for text in PROJECT["dependencies"]]
SCENE = '{"image": "a.jpg", "width": 9, "height": 9, "objects": [{"label": "cup", "box": [1, 1, 5, 5]}]}'


def sgp_without(packages, *arguments):
    """Python treats a module that is None in sys.modules as not installed."""
    script = f"import sys; sys.modules.update(dict.fromkeys({packages})); import sgplatform.cli as c"
    return subprocess.run(
        [sys.executable, "-c", f"{script}; c.main()", *arguments], capture_output=True, text=True
    )


def assert_one_line(result, text):
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1 and text in result.stderr


def test_every_imported_package_is_declared():
    extras = [
        text
        for name, texts in PROJECT["optional-dependencies"].items()
        for text in texts
        if name not in ("test", "dev")
    ]
    declared = {canonicalize_name(one.name) for one in (*REQUIRED, *map(Requirement, extras))}
    imported = set()
    for file in (ROOT / "sgplatform").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    assert [
        name
        for name in sorted(imported - sys.stdlib_module_names - {"sgplatform"})
        if not declared & set(map(canonicalize_name, providers.get(name, [name])))
    ] == []


@pytest.mark.parametrize(
    ("system", "machine", "embedded", "torch"),
    [
        ("linux", "x86_64", True, True),
        ("linux", "aarch64", True, True),
        ("win32", "AMD64", True, True),
        ("darwin", "arm64", True, True),
        ("darwin", "x86_64", False, False),
    ],
)
def test_each_platform_asks_for_the_wheels_that_it_has(system, machine, embedded, torch):
    platform = {"sys_platform": system, "platform_machine": machine}
    names = {one.name for one in REQUIRED if not one.marker or one.marker.evaluate(platform)}
    assert ("arcadedb-embedded" in names, "torch" in names, "neo4j" in names) == (embedded, torch, True)


def test_a_missing_embedded_engine_is_explained_and_leaves_no_folder(tmp_path):
    (tmp_path / "scenes.jsonl").write_text(SCENE)
    command = ["--store", tmp_path / "store", "import", "jsonl", tmp_path / "scenes.jsonl", "--dataset", "d"]
    assert_one_line(sgp_without(["arcadedb_embedded"], *command), "glibc 2.34")
    assert not (tmp_path / "store").exists()


def test_neo4j_needs_neither_the_embedded_engine_nor_torch(neo4j_store, tmp_path):
    def sgp(*arguments):
        absent = ["arcadedb_embedded", "jpype", "torch", "torchvision", "timm"]
        return sgp_without(absent, "--store", neo4j_store.location, *arguments)

    (tmp_path / "scenes.jsonl").write_text(SCENE)
    imported = sgp("import", "jsonl", tmp_path / "scenes.jsonl", "--dataset", "d")
    assert imported.returncode == 0, imported.stderr
    assert "a.jpg" in sgp("find", "cup").stdout
    assert_one_line(sgp("ingest", ROOT / "docs" / "browser.jpg"), "needs PyTorch")


def test_parquet_export_names_its_extra(embedded_store, tmp_path):
    (tmp_path / "scenes.jsonl").write_text(SCENE)
    store = ["--store", embedded_store.location]
    sgp_without(["pyarrow"], *store, "import", "jsonl", tmp_path / "scenes.jsonl", "--dataset", "d")
    result = sgp_without(["pyarrow"], *store, "export", "parquet", tmp_path / "out.parquet", "--dataset", "d")
    assert_one_line(result, "pip install '.[parquet]'")
    assert not (tmp_path / "out.parquet").exists()
