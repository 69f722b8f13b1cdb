from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from sgplatform.errors import InputError
from sgplatform.names import normalise, normalise_split
from sgplatform.scene import Attributes, ImageInfo, Objects, Relations, SceneGraph, frames, geometry, layers
from tests.strategies import boxes, scenes

IMAGE = ImageInfo("a.jpg", 100, 100)
BOX = [0, 0, 10, 10]


def cells(box):
    x1, y1, x2, y2 = (int(value / 10) for value in box)
    return {(x, y) for x in range(x1, x2) for y in range(y1, y2)}


@given(boxes(), boxes())
def test_overlap_equals_counting_cells(a, b):
    assert geometry.iou(np.array(a), np.array(b)) == pytest.approx(
        len(cells(a) & cells(b)) / len(cells(a) | cells(b))
    )
    assert geometry.contains(np.array(a), np.array(b)) == (cells(a) >= cells(b))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("declared_raw", [False, True])
def test_boxes_turn_as_pillow_turns_the_picture(orientation, declared_raw):
    raw = Image.new("L", (80, 50))
    raw.paste(255, (10, 4, 30, 20))
    raw.getexif()[ExifTags.Base.Orientation] = orientation
    upright = ImageOps.exif_transpose(raw)
    source = raw if declared_raw else upright
    declared = ImageInfo("a", source.width * 2, source.height * 2, raw_boxes=declared_raw)
    scene = SceneGraph(declared, Objects([np.array(source.getbbox()) * 2], ["thing"]))
    moved = frames.to_file_coordinates(
        scene, ImageInfo("file", *upright.size, "digest", orientation=orientation)
    )
    assert moved.objects.boxes[0] == pytest.approx(upright.getbbox())


@given(st.text(min_size=1).filter(str.strip))
def test_normalising_twice_changes_nothing(name):
    assert normalise(normalise(name)) == normalise(name)


def test_spellings():
    assert normalise("  Next\tTO ") == "next to"
    assert normalise("FÜR") == normalise("fu\u0308r") == "für"
    assert [normalise_split(name) for name in ("Validation", "val2017", "Test", "fold 1")] == [
        "val",
        "val",
        "test",
        "fold 1",
    ]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Objects([[5, 0, 5, 10]], ["a"]), "empty, inverted or not finite"),
        (lambda: Objects([[0, 0, np.nan, 10]], ["a"]), "not finite"),
        (lambda: Objects([BOX], ["a", "b"]), "differ in length"),
        (lambda: Objects([BOX], [" "]), "name is empty"),
        (lambda: Objects([BOX], ["a"], [np.nan]), "between 0 and 1"),
        (lambda: SceneGraph(IMAGE, Objects([BOX], ["a"]), Relations([[0, 1]], ["on"])), "not there"),
        (lambda: SceneGraph(IMAGE, attributes=Attributes([0], ["red"])), "not there"),
    ],
)
def test_invalid_scenes_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@given(scenes(("human", "model")))
def test_layers_come_apart_and_together(scene):
    human, predicted = layers.human_layer(scene), layers.predicted_layer(scene)
    assert replace(layers.stacked([human, predicted]), predicted_by="model") == scene
    merged = layers.merged(scene)
    assert layers.human_layer(merged).relations == human.relations
    assert set(merged.triples()) == set(scene.triples())


def test_a_thing_seen_by_both_is_one_and_neighbours_stay_two():
    objects = Objects(
        [BOX, [50, 0, 60, 10], [1, 0, 11, 10], [2, 0, 12, 10], BOX],
        ["cup", "table", "cup", "cup", "vase"],
        sources=["human", "human", "m", "m", "m"],
    )
    relations = Relations([[0, 1], [2, 4]], ["on", "near"], sources=["human", "m"])
    merged = layers.merged(SceneGraph(IMAGE, objects, relations))
    assert merged.objects == objects[[0, 1, 3, 4]]
    assert merged.relations.pairs.tolist() == [[0, 1], [0, 3]]


def test_a_label_on_a_predicted_object_takes_it_along():
    scene = SceneGraph(IMAGE, Objects([BOX], ["cup"], [0.5], "m"), attributes=Attributes([0], ["red"]))
    assert layers.human_layer(scene).objects.sources == ("human",)
    assert len(layers.predicted_layer(scene).attributes) == 0
