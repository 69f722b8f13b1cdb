import tracemalloc
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes
from sgplatform.priors.pruning import PRUNERS, fit_pruner, measure_pruner, pruner_from_arrays
from sgplatform.priors.pruning.search import near_pairs
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import Objects, geometry
from tests import strategies


@pytest.fixture(scope="module")
def aug(data_dir):
    return list(read_scenes("vg-h5", data_dir / "aug/AUG.h5", dataset="aug", label_map="aug"))


@pytest.fixture(scope="module")
def unseen(aug):
    return [scene for scene in aug if scene.held_out]


@pytest.fixture(scope="module")
def pruners(aug):
    return {name: fit_pruner(name, scenes=aug) for name in PRUNERS}


def as_set(pairs):
    return set(map(tuple, pairs.tolist()))


def scaled(box, factor):
    centre = np.tile((box[:2] + box[2:]) / 2, 2)
    return centre + (box - centre) * factor


@given(strategies.boxes(), strategies.boxes())
def test_the_closed_form_factor_equals_bisection(first, second):
    first, second, low, high = np.array(first), np.array(second), 0.0, 100.0
    for _ in range(40):
        middle = (low + high) / 2
        meet = geometry.intersection(scaled(first, middle), scaled(second, middle)) > 0
        low, high = (low, middle) if meet else (middle, high)
    assert geometry.zoom_factor(first, second) == pytest.approx(high, abs=1e-8)


@given(st.integers(0, 1000), st.sampled_from([0, 1, 30, 201, 350]))
def test_the_search_finds_what_comparing_all_pairs_finds(seed, count):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 100, (count, 2)) * 0.1  # a grid, so that many boxes just touch
    boxes = np.hstack([corners, corners + random.choice([0.1, 0.2, 0.3, 6], (count, 2))])
    classes, reach = random.integers(0, 4, count), random.choice([-1, 0.5, 1, 2, 2.7, 40], (4, 4))
    near = geometry.zoom_factor(boxes[:, None], boxes[None]) <= reach[classes[:, None], classes]
    assert np.array_equal(near_pairs(boxes, classes, reach), np.argwhere(near & ~np.eye(count, dtype=bool)))


def passes_algorithm_2(seen, first, second):
    factor = geometry.zoom_factor(first, second)
    if seen is None:
        return False
    if geometry.contains(first, second):
        return seen.contains > 0
    if geometry.contains(second, first):
        return seen.inside > 0
    return factor >= seen.zoom_out.minimum if factor < 1 else factor <= seen.zoom_in.maximum


@given(st.lists(strategies.scenes(), min_size=2, max_size=8))
def test_abs_follows_the_paper_and_ranks_by_iou(scenes):
    statistics = statistics_of(scenes[1:])
    assume(statistics)
    objects = Objects.concatenate([scene.objects for scene in scenes[:3]])
    labels, boxes = objects.labels, objects.boxes
    expected = [
        [a, b]
        for a, b in permutations(range(len(objects)), 2)
        if passes_algorithm_2(statistics.get((labels[a], labels[b])), boxes[a], boxes[b])
    ]
    expected.sort(key=lambda pair: -geometry.iou(*boxes[pair]))
    assert fit_pruner("abs", statistics).pairs(objects).tolist() == expected


@pytest.mark.parametrize(
    ("name", "expected"), [("all", (1, 1)), ("iou", (0.071, 0.94)), ("abs", (0.068, 0.908))]
)
def test_the_plain_rules_on_aug(pruners, unseen, name, expected):
    assert measure_pruner(pruners[name], unseen) == pytest.approx(expected, abs=0.0005)


def test_the_default_keeps_99_percent_in_about_a_tenth_of_the_pairs_on_aug(pruners, unseen):
    kept = measure_pruner(pruners["default"], unseen)
    assert kept.relations >= 0.99
    assert kept.pairs <= 0.105


@pytest.mark.parametrize("name", ["default", "reach"])
def test_labels_never_seen_keep_their_relations(pruners, unseen, name):
    renamed = [
        replace(
            scene, objects=scene.objects.replace(labels=[f"new {label}" for label in scene.objects.labels])
        )
        for scene in unseen
    ]
    kept = measure_pruner(pruners[name], renamed)
    assert kept.relations >= 0.99
    assert kept.pairs < 0.3


@pytest.mark.parametrize(("count", "name"), [(0, "reach"), (3, "reach"), (40, "default")])
def test_the_target_holds_with_little_data_or_none(aug, unseen, count, name):
    pruner = fit_pruner(scenes=[scene for scene in aug if not scene.held_out][:count], recall=0.97)
    kept = measure_pruner(pruner, unseen)
    assert pruner.name == name
    assert kept.relations >= 0.97
    assert kept.pairs < 0.3


def test_fitting_ignores_held_out_scenes_and_the_order(aug, unseen):
    train = [scene for scene in aug if not scene.held_out][:30]
    one, other = (fit_pruner(scenes=scenes).to_arrays() for scenes in (train, unseen + train[::-1]))
    assert save(one) == save(other)


@pytest.mark.parametrize("name", PRUNERS)
def test_a_saved_pruner_chooses_the_same_pairs_at_any_scale_and_order(pruners, unseen, name):
    loaded, objects = pruner_from_arrays(load(save(pruners[name].to_arrays()))), unseen[0].objects
    expected = as_set(pruners[name].pairs(objects))
    backwards = objects.replace(boxes=objects.boxes / 4)[::-1]
    assert expected
    assert as_set(len(objects) - 1 - loaded.pairs(backwards)) == expected
    assert loaded.pairs(objects[:0]).shape == loaded.pairs(objects[:1]).shape == (0, 2)


@pytest.mark.parametrize("name", ["iou", "abs", "reach", "default"])
def test_ten_thousand_boxes_take_less_than_a_byte_a_possible_pair(pruners, name):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 6000, (10_000, 2))
    objects = Objects(
        np.hstack([corners, corners + 20]), random.choice(["man", "herb", "rock", "new"], 10_000)
    )
    tracemalloc.start()
    pairs = pruners[name].pairs(objects)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(pairs)
    assert peak < len(objects) ** 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "near"}, "choose from"),
        ({"recall": 99}, "recall target"),
        ({"name": "abs"}, "needs statistics"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit_pruner(**options)
