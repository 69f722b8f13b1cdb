import json
import sqlite3
from contextlib import closing

import pytest
from alembic.script import ScriptDirectory

from sgplatform.catalog import Catalog, catalog
from sgplatform.errors import StoreError


def test_runs_are_recorded_however_they_end(store, sgp, tmp_path):
    with store.catalog.run("ingest", {"paths": [tmp_path]}) as run:
        run.model, run.results["images"] = "m1", 3
        run.fail("bad.jpg", "truncated")
    for error in (ValueError("no good"), KeyboardInterrupt()):
        with pytest.raises(type(error)), store.catalog.run("train", {}):
            raise error
    rows = json.loads(sgp("runs", "--format", "json").stdout)
    assert [(row["status"], row["error"]) for row in rows] == [
        ("interrupted", None),
        ("failed", "no good"),
        ("some failed", None),
    ]
    (first,) = json.loads(sgp("runs", run.id, "--format", "json").stdout)
    assert (first["model"], first["settings"], first["results"]) == (
        "m1",
        {"paths": [str(tmp_path)]},
        {"images": 3},
    )
    assert first["failures"] == [{"path": "bad.jpg", "cause": "truncated"}]
    assert "bad.jpg: truncated" in sgp("runs", run.id).stdout
    assert "no run 99" in sgp("runs", 99, status=1).stderr


def test_model_versions_count_up_and_move_with_the_store(tmp_path):
    (tmp_path / "a").mkdir()
    with closing(Catalog(tmp_path / "a")) as first:
        versions = [first.add_model("mine", "relations", tmp_path / "a" / name, {"R@50": 1}) for name in "xy"]
        first.set_default_model("relations", versions[0])
    with closing(Catalog((tmp_path / "a").rename(tmp_path / "b"))) as moved:
        assert [(one.version, one.folder, one.is_default) for one in moved.models()] == [
            (1, tmp_path / "b" / "x", True),
            (2, tmp_path / "b" / "y", False),
        ]


def test_a_newer_catalog_is_refused(tmp_path):
    assert ScriptDirectory("sgplatform/catalog/migrations").get_current_head() == catalog.REVISION
    Catalog(tmp_path, f"sqlite:///{tmp_path}/team.db").close()
    with closing(sqlite3.connect(tmp_path / "team.db")) as database, database:
        database.execute(f"UPDATE {catalog.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer sgplatform"):
        Catalog(tmp_path, f"sqlite:///{tmp_path}/team.db")
