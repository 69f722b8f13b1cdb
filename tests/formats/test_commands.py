import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from sgplatform.errors import InputError
from sgplatform.formats import export_dataset, import_dataset, read_scenes
from sgplatform.formats.choices import EXPORT_FORMATS
from sgplatform.store import open_store
from tests.conftest import ENGINES, run_sgp
from tests.formats.samples import line, picture, save

COUNTS = """
    MATCH (i:Image) WITH count(i) AS images
    OPTIONAL MATCH (o:Object) WITH images, count(o) AS objects
    OPTIONAL MATCH ()-[r:RELATES]->() WITH images, objects, sum(r.count) AS rows
    OPTIONAL MATCH ()-[a:HAS_ATTRIBUTE]->() RETURN images, objects, rows, count(a) AS attributes"""
REAL = [
    ("vg", "vg/scene_graphs.json", 26, 865, 1336, 706),
    ("gqa", "gqa/sceneGraphs.json", 4, 59, 178, 54),
    ("coco", "coco/instances_val2017_mini.json", 79, 624, 0, 0),
    ("openimages", "openimages/challenge-2019-validation-vrd.csv", 1537, 4119, 3991 - 2573, 2573),
    ("vrd", "vrd/annotations_test.json", 1000, 6735, 7638, 0),
    ("vg-h5", "aug/AUG.h5", 398, 25582, 16893, 0),
]
PREDICTED = line(
    source="model@1",
    objects=[
        {"label": "man", "box": [11, 10, 50, 90], "score": 0.9},
        {"label": "hat", "box": [9, 0, 30, 20]},
    ],
    relations=[{"subject": 0, "predicate": "wearing", "object": 1, "score": 0.7, "salience": 0.3}],
    attributes=[{"object": 1, "name": "red", "score": 0.6}],
)


def counts(store):
    return tuple(next(store.cypher(COUNTS)).values())


def empty_in_steps(store):
    """One transaction would not fit in the test server's memory."""
    for pattern in ("()-[x]->()", "(x:!SgpStore)"):
        store.cypher(f"MATCH {pattern} CALL (x) {{ DELETE x }} IN TRANSACTIONS OF 10000 ROWS", write=True)


def fill(store, folder):
    """Two datasets that share a file; labels, predictions, and an image without pixels."""
    picture(folder / "images" / "a.jpg", (100, 200), orientation=6)
    relations = [[0, name, 1] for name in ("next to", "left-of", "für", "take one's hand", "für")]
    labelled = save(
        folder / "own.jsonl", [line(relations=relations, split="train"), line("b.jpg", split="test")]
    )
    for dataset in ("d", "e"):
        import_dataset(store, "jsonl", labelled, dataset=dataset, images=folder / "images")
    import_dataset(store, "jsonl", save(folder / "predicted.jsonl", [PREDICTED]), dataset="d")


@pytest.mark.parametrize("engine", ENGINES)
def test_real_datasets_give_their_published_counts(engine, request, data_dir, tmp_path):
    # A new folder costs less than emptying the shared one afterwards.
    location = tmp_path if engine == "embedded" else request.getfixturevalue("neo4j_store").location
    if engine == "neo4j":
        request.addfinalizer(partial(empty_in_steps, request.getfixturevalue("neo4j_store")))
    expected = np.zeros(4, int)
    with open_store(location) as store:
        for format, file, *added in REAL:
            images = (data_dir / file).with_name("images")
            import_dataset(
                store, format, data_dir / file, dataset=format, images=images if images.is_dir() else None
            )
            expected += added
            assert counts(store) == tuple(expected), file


def test_importing_twice_changes_nothing(store, sgp, data_dir):
    arguments = ("import", "vg", data_dir / "vg/scene_graphs.json", "--dataset", "vg", "--format", "json")
    with_images = (*arguments, "--images", data_dir / "vg/images")
    [first] = json.loads(sgp(*with_images).stdout)
    stored = list(store.scenes())
    assert (first["added"], first["with_pixels"], first["relation_rows"]) == (26, 26, 1336)
    for again in (with_images, arguments):
        assert json.loads(sgp(*again).stdout)[0]["unchanged"] == 26
    assert list(store.scenes()) == stored
    assert [run["results"]["scenes"] for run in store.catalog.runs(kind="import")] == [26] * 3


def test_what_is_left_out_is_told_and_recorded(store, sgp, tmp_path):
    path = save(tmp_path / "own.jsonl", [line(), line("b.jpg", relations=[[0, "on", 1], [0, "on"]])])
    assert "own.jsonl, line 2" in sgp("import", "jsonl", path, status=1).stderr
    assert counts(store) == (1, 2, 1, 0)
    [run] = store.catalog.runs()
    assert "line 2" in store.catalog.failures(run["id"])[0]["cause"]


def test_a_dry_run_makes_no_store_and_needs_no_torch(tmp_path, data_dir):
    arguments = ["import", "vg-h5", str(data_dir / "aug/AUG.h5"), "--dataset", "aug", "--dry-run"]
    script = f"""
import sys, sgplatform.cli
sgplatform.cli.main({arguments}, standalone_mode=False)
assert "torch" not in sys.modules"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "25582" in done.stdout
    assert not list(tmp_path.iterdir())
    run_sgp(tmp_path / "store", *arguments[:3], status=2)


def test_jsonl_moves_a_whole_store_from_embedded_to_neo4j(embedded_store, neo4j_store, tmp_path):
    fill(embedded_store, tmp_path)
    run_sgp(embedded_store.location, "export", "jsonl", tmp_path / "all.jsonl")
    run_sgp(neo4j_store.location, "import", "jsonl", tmp_path / "all.jsonl")
    moved = list(neo4j_store.scenes())
    assert moved == list(embedded_store.scenes())
    assert (len(moved), moved[0].predicted_by, neo4j_store.check()) == (4, "model@1", [])
    assert {"next to", "left-of", "für", "take one's hand", "wearing"} == set(moved[0].relations.predicates)
    assert import_dataset(embedded_store, "jsonl", tmp_path / "all.jsonl").unchanged == 4


def test_every_export_and_its_layers(store, sgp, tmp_path):
    fill(store, tmp_path)
    for format in EXPORT_FORMATS:
        [row] = json.loads(
            sgp("export", format, tmp_path / format, "--dataset", "d", "--format", "json").stdout
        )
        assert (row["scenes"], row["objects"]) == (2, 6 if format in ("jsonl", "parquet") else 4)
        assert (tmp_path / format).stat().st_size
    sizes = {
        layer: export_dataset(store, "jsonl", tmp_path / layer, dataset="d", layer=layer).objects
        for layer in ("human", "merged", "predicted")
    }
    assert sizes == {"human": 4, "merged": 5, "predicted": 2}
    assert import_dataset(store, "jsonl", tmp_path / "predicted").unchanged == 1
    assert "no scenes" in sgp("export", "jsonl", tmp_path / "human", "--split", "val", status=1).stderr
    assert len(list(read_scenes("jsonl", tmp_path / "human"))) == 2
    with pytest.raises(InputError, match="choose from d, e"):
        export_dataset(store, "coco", tmp_path / "both.json")


def test_splits_exported_apart_share_their_numbers(store, tmp_path):
    fill(store, tmp_path)
    for split in ("train", "test"):
        export_dataset(store, "coco", tmp_path / f"{split}.json", dataset="d", split=split)
    train, test = (json.loads((tmp_path / f"{split}.json").read_text("utf-8")) for split in ("train", "test"))
    assert train["rel_categories"] == test["rel_categories"]
    assert len(test["rel_categories"]) == 5
