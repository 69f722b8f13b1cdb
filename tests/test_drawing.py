import json

import numpy as np
from hypothesis import given, settings
from PIL import Image

from sgplatform.drawing import draw_scene
from sgplatform.drawing.canvas import BLANK, colour_of
from sgplatform.drawing.placing import Placer
from sgplatform.images.reading import probe
from sgplatform.scene import geometry
from tests.store.test_identity import photo, rider
from tests.strategies import scenes


@settings(max_examples=25)
@given(scenes(("human", "model")))
def test_any_scene_can_be_drawn(scene):
    drawing = np.asarray(draw_scene(scene, long_side=400))
    assert (drawing != BLANK).any() == (len(scene.objects) > 0)


def test_tags_of_boxes_on_one_spot_do_not_hide_each_other():
    boxes = np.tile([300.0, 300, 500, 500], (6, 1))
    placer = Placer((800, 800), boxes)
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
    assert "on grey" in sgp("show", path, "-o", tmp_path / "out.png").stderr
