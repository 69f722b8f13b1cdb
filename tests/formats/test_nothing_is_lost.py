"""Imports, exports and commands destroy nothing that they were not asked to."""

import json
from dataclasses import replace

import h5py
import pytest
from click.testing import CliRunner

from sgplatform import corrections as c
from sgplatform import export_dataset, find, import_dataset, run_query, similar
from sgplatform.cli import main
from sgplatform.errors import InputError
from sgplatform.images.decoding import probe
from sgplatform.scene import ImageInfo, SceneGraph, layers
from tests.store.test_graph import whole_graph
from tests.store.test_identity import photo, rider

CAT = {"label": "cat", "box": [1, 1, 9, 9]}


def lines(path, *records):
    path.write_text("".join(json.dumps({"width": 200, "height": 100} | one) + "\n" for one in records))
    return path


def noted(report):
    return {finding.cause: finding.records for finding in report.findings}


def test_a_record_without_a_list_of_labels_leaves_them_and_an_empty_list_clears_them(store, tmp_path):
    store.write([rider(ImageInfo("a.jpg", 200, 100))])
    import_dataset(store, "jsonl", lines(tmp_path / "a.jsonl", {"image": "a.jpg", "altitude": 7}))
    images = [{"id": 1, "file_name": "a.jpg", "width": 200, "height": 100}]
    (tmp_path / "info.json").write_text(json.dumps({"images": images, "categories": []}))
    assert import_dataset(store, "coco", tmp_path / "info.json", dataset="default").replaced_labels == 0
    assert (store.scene("a.jpg").triples(), store.scene("a.jpg").image.altitude) == (
        [("person", "ride", "horse")],
        7,
    )
    report = import_dataset(store, "jsonl", lines(tmp_path / "a.jsonl", {"image": "a.jpg", "objects": []}))
    assert (report.replaced_labels, len(store.scene("a.jpg").objects)) == (4, 0)


def test_importing_again_keeps_a_users_split_and_names_what_the_file_dropped(store, tmp_path):
    a, b, gone = ({"image": name, "objects": [CAT]} for name in ("a.jpg", "b.jpg", "gone.jpg"))
    import_dataset(store, "jsonl", lines(tmp_path / "train.jsonl", a, b, gone))
    store.set_split("test", ["a.jpg"], dataset="default")
    report = import_dataset(store, "jsonl", lines(tmp_path / "train.jsonl", a, b))
    assert [scene.split for scene in store.scenes()] == ["test", "train", "train"]
    assert any("does not list" in cause and "gone.jpg" in its[0] for cause, its in noted(report).items())
    import_dataset(store, "jsonl", lines(tmp_path / "val.jsonl", a, b))
    assert [scene.split for scene in store.scenes()] == ["test", "val", "train"]
    import_dataset(store, "jsonl", tmp_path / "val.jsonl", split="train")
    assert {scene.split for scene in store.scenes()} == {"train"}


def test_one_scored_row_does_not_make_predictions_of_the_others(embedded_store, tmp_path):
    objects = [CAT, CAT | {"label": "dog"}, CAT | {"label": "cow", "score": 0.5}]
    import_dataset(embedded_store, "jsonl", lines(tmp_path / "a.jsonl", {"image": "a", "objects": objects}))
    scene = embedded_store.scene("a")
    assert scene.annotated and {"cat", "dog"} <= set(layers.human_layer(scene).objects.labels)


def test_a_results_own_file_name_outranks_its_id(embedded_store, tmp_path):
    images = [{"id": n, "file_name": f"000{n + 1}.jpg", "width": 200, "height": 100} for n in (0, 1)]
    beside = {"images": images, "categories": [{"id": 0, "name": "cat"}], "annotations": []}
    (tmp_path / "instances.json").write_text(json.dumps(beside))
    row = {"image_id": 1, "file_name": "0001.jpg", "category_id": 0, "bbox": [1, 1, 9, 9], "score": 0.9}
    (tmp_path / "predictions.json").write_text(json.dumps([row]))
    import_dataset(embedded_store, "coco", tmp_path / "predictions.json", dataset="d")
    assert [scene.image.name for scene in embedded_store.scenes() if len(scene.objects)] == ["0001.jpg"]


def test_each_dataset_shows_its_own_name_for_a_picture(store, tmp_path):
    image = probe(photo(tmp_path / "day1" / "p.png"))
    store.write([rider(replace(image, name="day1/p.png"), dataset="lab")])
    store.write([rider(image, "m", dataset="camera")])
    for dataset, name in (("lab", "day1/p.png"), ("camera", "p.png")):
        assert [row.name for row in find(store, "horse", dataset=dataset)] == [name]
        assert [row.name for row in similar(store, image.digest, dataset=dataset, include_self=True)] == [
            name
        ]
        rows = run_query(store, "in-region", {"label": "horse", "dataset": dataset})
        assert [row["name"] for row in rows] == [name]


def test_moving_a_whole_dataset_asks_first(store):
    store.write([rider(ImageInfo(split, 200, 100), split=split) for split in ("test", "train")])
    command = ["--store", store.location, "split", "val", "--dataset", "default"]
    refused = CliRunner().invoke(main, command, input="n\n")
    assert refused.exit_code == 1 and "1 in test, 1 in train" in refused.output
    assert [scene.split for scene in store.scenes()] == ["test", "train"]
    assert CliRunner().invoke(main, [*command, "--yes"]).exit_code == 0
    assert [scene.split for scene in store.scenes()] == ["val", "val"]
    assert store.catalog.runs(kind="split")[0]["settings"]["before"] == {"test": 1, "train": 1}


@pytest.mark.parametrize(
    "command",
    [
        ["show", "a.png", "-o"],
        ["find", "horse", "--sheet"],
        ["similar", "a.png", "--sheet"],
        ["export", "jsonl"],
        ["prior", "export", "npz"],
    ],
)
def test_no_output_replaces_a_stored_picture(store, sgp, tmp_path, command):
    path = photo(tmp_path / "a.png")
    store.write([rider(probe(path)), rider(ImageInfo("b.png", 200, 100))])
    before = path.read_bytes()
    for output in (path, tmp_path / "moved.png"):
        path.rename(output)
        assert "is a stored picture" in sgp(*command, output, status=1).output
        assert output.read_bytes() == before


def test_reading_commands_write_nothing(store, sgp):
    store.write([rider(ImageInfo("a.png", 200, 100), "m")])
    before = whole_graph(store), sorted(store.folder.iterdir())
    for command in ("check", "stats", "review", "runs", "models", "find horse", "similar a.png"):
        sgp(*command.split())
    assert (whole_graph(store), sorted(store.folder.iterdir())) == before


@pytest.mark.parametrize("format", ["jsonl", "coco", "vg", "vg-h5"])
def test_a_partly_corrected_scene_stays_so(embedded_store, tmp_path, format):
    store = embedded_store
    store.write([rider(ImageInfo("a.jpg", 200, 100), "m")])
    edits = [c.Rename("object", 1, "donkey")]
    c.correct(store, "a.jpg", edits, revision=c.open_review(store, "a.jpg").revision)
    export_dataset(store, format, tmp_path / "out.file")
    store.remove(dataset="default")
    import_dataset(store, format, tmp_path / "out.file", dataset="back")
    scene = store.scene("a.jpg")
    assert scene.partly_labelled and not scene.annotated
    assert layers.human_layer(scene).objects.labels == ("donkey",)
    assert layers.merged(scene).triples() == [("person", "ride", "donkey")]


def test_hdf5_splits_are_those_that_scene_graph_benchmark_knows(embedded_store, tmp_path):
    splits = {"a": "train", "b": "val", "c": "test", "d": "holdout"}
    embedded_store.write([rider(ImageInfo(f"{name}.jpg", 200, 100), split=splits[name]) for name in splits])
    report = export_dataset(embedded_store, "vg-h5", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["split"][:].tolist() == [0, 0, 2, 2]
    images = json.loads((tmp_path / "out-image_data.json").read_text())
    assert [image["image_id"] for image in images] == ["b", "a", "c", "d"]
    assert "num_val_im=1" in report.notes[0]


@pytest.mark.parametrize(
    "bad",
    [
        {"objects": [CAT | {"label": "x" * 9000}]},
        {"objects": [CAT], "width": 10**19},
        {"objects": [CAT], "image": "x" * 9000},
        {"objects": [CAT, CAT], "relations": [[0, "x" * 9000, 1]]},
    ],
)
def test_a_record_past_a_limit_is_left_out_alone(store, tmp_path, bad):
    path = lines(tmp_path / "a.jsonl", {"image": "bad"} | bad, {"image": "good", "objects": [CAT]})
    report = import_dataset(store, "jsonl", path)
    assert report.left_out == 1 and "limit" in str(noted(report))
    assert store.scene("good").objects.labels == ("cat",) and store.check() == []


@pytest.mark.parametrize("text", ["a\u0000b", "a\ud800b"])
@pytest.mark.parametrize("field", ["image", "label"])
def test_odd_characters_never_stop_an_import(store, tmp_path, field, text):
    odd = {"image": text, "objects": [CAT]} if field == "image" else {"objects": [CAT | {"label": text}]}
    path = lines(tmp_path / "a.jsonl", {"image": "odd"} | odd, {"image": "good", "objects": [CAT]})
    import_dataset(store, "jsonl", path, images=tmp_path)
    assert store.scene("good").objects.labels == ("cat",) and store.check() == []


@pytest.mark.parametrize("format", ["coco", "vg", "gqa", "jsonl"])
def test_deep_nesting_is_refused_by_name(tmp_path, format):
    deep = '{"images": [' + "[" * 100_000 + "]" * 100_000 + "]}"
    (tmp_path / "deep.json").write_text(f"[{deep}]" if format == "vg" else deep)
    with pytest.raises(InputError, match=r"deep\.json.*(nested|depth)"):
        import_dataset(None, format, tmp_path / "deep.json", dataset="d", dry_run=True)


def test_a_file_is_never_taken_for_its_stored_namesake(store, sgp, tmp_path, monkeypatch):
    store.write([SceneGraph(probe(photo(tmp_path / "a" / "1.png")))])
    monkeypatch.chdir(photo(tmp_path / "b" / "1.png", "blue").parent)
    for command in ("remove 1.png", "split test 1.png --dataset default", "show 1.png"):
        assert "is the file 1.png" in sgp(*command.split(), status=1).output
    assert [scene.split for scene in store.scenes()] == [None]
