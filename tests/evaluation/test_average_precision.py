import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgplatform.errors import InputError
from sgplatform.evaluation.average_precision import mean_average_precision
from sgplatform.scene import ImageInfo, Objects, SceneGraph


def scene(places=(), labels=None, scores=None, width=10):
    boxes = [[20 * place, 0, 20 * place + width, 10] for place in places]
    return SceneGraph(ImageInfo("a", 9000, 10), Objects(boxes, labels or ["cat"] * len(boxes), scores))


@given(st.sets(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 9), max_size=12))
def test_it_is_the_interpolated_precision_at_101_recalls(true, said):
    hits = np.cumsum([place in true and place not in said[:rank] for rank, place in enumerate(said)])
    curve = [(count / len(true), count / rank) for rank, count in enumerate(hits, start=1)]
    expected = [max((p for r, p in curve if r >= least), default=0) for least in np.linspace(0, 1, 101)]
    figures = mean_average_precision([scene(true)], [scene(said, scores=np.linspace(1, 0.1, len(said)))])
    assert figures["mAP"] == figures["AP50"] == pytest.approx(100 * np.mean(expected), abs=0.01)
    assert figures["recall"] == pytest.approx(100 * len(true & set(said)) / len(true), abs=0.01)


def test_hundreds_of_loose_boxes():
    figures = mean_average_precision([scene(range(400))], [scene(range(400), width=7.2)])
    assert (figures["mAP"], figures["AP50"], figures["recall"]) == (50, 100, 100)


def test_the_federated_figure_forgives_a_class_where_nobody_boxed_it():
    truths = [scene([0]), scene([0], ["dog"]), scene()]
    found = [scene([0], scores=[0.5]), scene([0, 1, 2], ["dog", "cat", "eel"]), scene()]
    figures = mean_average_precision(truths, found)
    assert (figures["AP50"], figures["federated AP50"]) == (75, 100)


def test_nothing_to_score():
    assert set(mean_average_precision([scene()], [scene([1])]).values()) == {0}
    with pytest.raises(InputError, match="1 true scenes and 0"):
        mean_average_precision([scene()], [])


def test_a_crowd_box_need_not_be_found_and_forgives_what_lies_in_it():
    truth = Objects([[0, 0, 10, 10], [20, 0, 200, 10]], ["cat", "cat"], crowd=[False, True])
    found = scene([2, 3, 0], scores=[0.9, 0.8, 0.7])
    figures = mean_average_precision([SceneGraph(found.image, truth)], [found])
    assert (figures["AP50"], figures["recall"]) == (100, 100)
