import json
from dataclasses import replace
from functools import partial

import numpy as np
from hypothesis import given, settings
from PIL import Image

from sgplatform.drawing import draw_scene
from sgplatform.drawing.canvas import BLANK, colour_of
from sgplatform.drawing.legend import distinct_colours
from sgplatform.drawing.placing import LabelPlacer
from sgplatform.images.decoding import probe
from sgplatform.scene import ImageInfo, Objects, SceneGraph, geometry
from tests.conftest import run_sgp
from tests.store.test_identity import photo, rider
from tests.strategies import scenes


@settings(max_examples=25)
@given(scenes(("human", "model")))
def test_any_scene_can_be_drawn(scene):
    drawing = np.asarray(draw_scene(scene, long_side=400))
    assert (drawing != BLANK).any() == (len(scene.objects) > 0)


def test_tags_of_boxes_on_one_spot_do_not_hide_each_other():
    boxes = np.tile([300.0, 300, 500, 500], (6, 1))
    placer = LabelPlacer((800, 800), boxes)
    places = [placer.object_tag(box, np.array([90.0, 24]), np.empty((0, 4)), 150) for box in boxes]
    places += [placer.arrow(places[0], other, np.array([50.0, 24]))[1] for other in places]
    shared = geometry.intersection(np.array(places)[:, None], np.array(places))
    assert not np.triu(shared, 1).any()


def test_show_draws_on_the_picture_and_lists_each_relation_once(store, sgp, tmp_path):
    path = photo(tmp_path / "a.png", "navy")
    store.write([rider(probe(path)), rider(probe(path), "m", shift=1)])
    rows = json.loads(sgp("show", "a.png", "-o", tmp_path / "out.png", "--format", "json").stdout)
    assert rows == [
        {"subject": "person", "predicate": "ride", "object": "horse", "score": 1.0, "source": "human"}
    ]
    with Image.open(tmp_path / "out.png") as drawing:
        assert drawing.getpixel((1390, 10)) == (0, 0, 128)
        assert drawing.getpixel((71, 600)) == colour_of("horse")
    assert "the image itself" in sgp("show", path, "-o", path, status=1).stderr
    photo(path, "red")
    assert "before it was changed" in sgp("show", path, "-o", tmp_path / "out.png", status=1).stderr
    assert "on grey" in sgp("show", "a.png", "-o", tmp_path / "out.png").stderr


def test_a_throng_gets_more_room_a_legend_and_a_colour_for_each_label():
    corners = np.stack(np.meshgrid(range(100, 5900, 290), range(100, 3900, 190)), axis=-1).reshape(-1, 2)
    labels = [f"plant {row % 12}" for row in range(len(corners))]
    scene = SceneGraph(ImageInfo("a.jpg", 6000, 4000), Objects(np.hstack([corners, corners + 90]), labels))
    drawing = draw_scene(scene)
    assert len(labels) == 400 and drawing.width == 2000
    legend = {colour for _, colour in drawing.crop((0, 1333, *drawing.size)).getcolors(10_000)}
    assert len(set(distinct_colours(labels).values()) & legend) == 12
    assert (np.asarray(drawing)[:1333] == BLANK).all(axis=2).mean() > 0.9


def test_show_can_keep_to_some_labels(embedded_store, tmp_path):
    scene = rider(probe(photo(tmp_path / "a.png", "navy")))
    dog = Objects([[1, 1, 5, 5]], ["dog"])
    embedded_store.write([replace(scene, objects=Objects.concatenate([scene.objects, dog]))])
    show = partial(
        run_sgp, embedded_store.location, "show", "a.png", "-o", tmp_path / "out.png", "--format", "json"
    )
    assert json.loads(show("--label", "Dog", "--size", 500).stdout) == []
    assert max(Image.open(tmp_path / "out.png").size) == 500
    assert len(json.loads(show("--label", "horse").stdout)) == 1
    assert "it has: dog, horse, person" in show("--label", "cat", status=1).stderr
