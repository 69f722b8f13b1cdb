import json
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes, to_networkx, vg_h5, write_scenes
from sgplatform.formats.choices import EXPORT_FORMATS
from sgplatform.scene import ImageInfo, Objects, SceneGraph
from tests import strategies

NAMES = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=6).filter(str.strip)


def some_scenes(*sources):
    scene = st.sampled_from(sources).flatmap(
        lambda chosen: strategies.scenes(chosen, splits=(None, "train", "val", "test", "fit"))
    )
    return st.lists(scene, min_size=1, max_size=3, unique_by=lambda scene: scene.image.name)


ANY = some_scenes(("human",), ("model@1",), ("human", "model@1"), ())


@st.composite
def with_every_field(draw, scene):
    image = ImageInfo(
        scene.image.name + draw(NAMES),
        draw(st.integers(1, 9000)),
        draw(st.integers(1, 9000)),
        draw(st.sampled_from([None, "0123456789abcdef" * 2])),
        tuple(draw(st.lists(NAMES, max_size=2))),
        draw(st.integers(1, 8)),
        **{flag: draw(st.booleans()) for flag in ("nominal_size", "raw_boxes", "pixel_boxes")},
    )
    labels = [draw(NAMES) for _ in scene.objects.labels]
    objects = scene.objects.replace(boxes=scene.objects.boxes * draw(st.floats(0.01, 99)), labels=labels)
    return replace(scene, image=image, objects=objects, dataset=draw(NAMES))


def through(format, scenes, folder):
    write_scenes(format, scenes, folder / "train.out")
    return list(read_scenes(format, folder / "train.out", dataset=None if format == "jsonl" else "d"))


def attribute_rows(scene):
    table = scene.attributes
    return sorted(zip(table.owners.tolist(), table.names, table.scores.tolist(), table.sources, strict=True))


@given(ANY, st.data())
def test_jsonl_is_lossless(tmp_path, scenes, data):
    scenes = [data.draw(with_every_field(scene)) for scene in scenes]
    assert through("jsonl", scenes, tmp_path) == scenes


@pytest.mark.parametrize("format", ["vg", "coco"])
@given(ANY)
def test_json_layouts_keep_all_but_salience(tmp_path, format, scenes):
    for before, after in zip(scenes, through(format, scenes, tmp_path), strict=True):
        assert (after.image, after.split, after.objects) == (before.image, before.split, before.objects)
        assert after.relations == before.relations.replace(salience=None)
        assert attribute_rows(after) == attribute_rows(before)
        assert before.annotated or not after.annotated


@given(some_scenes(("human",), ("model@1",), ()))
def test_hdf5_keeps_all_but_scores(tmp_path, monkeypatch, scenes):
    monkeypatch.setattr(vg_h5, "_SCENES_AT_ONCE", 2)
    monkeypatch.setattr(vg_h5, "_ATTRIBUTE_COLUMNS", 1)
    val_first = sorted(scenes, key=lambda scene: scene.split != "val")
    for before, after in zip(val_first, through("vg-h5", scenes, tmp_path), strict=True):
        assert (after.image, after.split) == (before.image, before.split)
        assert (after.annotated, after.predicted_by) == (before.annotated, before.predicted_by)
        assert np.allclose(after.objects.boxes, before.objects.boxes, atol=1e-3)
        assert (after.objects.labels, after.objects.sources) == (
            before.objects.labels,
            before.objects.sources,
        )
        assert after.relations == before.relations.replace(salience=None, scores=None)
        assert [row[:2] for row in attribute_rows(after)] == [row[:2] for row in attribute_rows(before)]


@given(ANY)
def test_parquet_holds_every_row(tmp_path, scenes):
    write_scenes("parquet", scenes, tmp_path / "out.parquet")
    for scene, row in zip(scenes, pq.read_table(tmp_path / "out.parquet").to_pylist(), strict=True):
        assert (row["image"], row["name"], row["split"]) == (scene.id, scene.image.name, scene.split)
        boxes = [[one[side] for side in ("x1", "y1", "x2", "y2")] for one in row["objects"]]
        columns = ([one[key] for one in row["objects"]] for key in ("label", "score", "source"))
        assert Objects(boxes, *columns) == scene.objects
        relations = row["relations"]
        assert [
            (one["subject_label"], one["predicate"], one["object_label"]) for one in relations
        ] == scene.triples()
        assert [[one["subject"], one["object"]] for one in relations] == scene.relations.pairs.tolist()
        assert sorted(tuple(one.values()) for one in row["attributes"]) == attribute_rows(scene)


@given(ANY)
def test_networkx_reads_the_graphml(tmp_path, scenes):
    write_scenes("graphml", scenes, tmp_path / "out.graphml")
    graph = nx.read_graphml(tmp_path / "out.graphml", force_multigraph=True)
    nodes = graph.nodes
    assert Counter(
        (nodes[subject]["image"], nodes[subject]["label"], predicate, nodes[target]["label"])
        for subject, target, predicate in graph.edges(data="predicate")
    ) == Counter((scene.id, *triple) for scene in scenes for triple in scene.triples())
    assert [(node["x2"], json.loads(node["attributes"])) for node in nodes.values()] == [
        (node["x2"], node["attributes"]) for scene in scenes for node in to_networkx(scene).nodes.values()
    ]


@pytest.mark.parametrize("format", ["vg", "vg-h5", "coco"])
def test_files_that_share_a_name_stay_apart(tmp_path, format):
    objects = Objects([[1, 1, 5, 5]], ["man"], sources="model@1")
    scenes = [SceneGraph(ImageInfo("7.jpg", 9, 9, digit * 32), objects) for digit in "01"]
    assert len(through(format, scenes, tmp_path)) == 2


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_a_failed_export_leaves_the_old_file(tmp_path, format):
    def failing():
        yield SceneGraph(ImageInfo("a.jpg", 9, 9))
        raise InputError("the store went away")

    (old := tmp_path / "out").write_text("precious")
    with pytest.raises(InputError, match="went away"):
        write_scenes(format, failing(), old)
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "precious")
