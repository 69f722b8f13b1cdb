"""Random sequences of writes and removals, against a dictionary."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sgplatform.scene import ImageInfo, SceneBuilder, layers
from sgplatform.store import open_store, pair_statistics
from tests import strategies
from tests.conftest import empty

DATASETS, SPLITS, NAMES = ("d", "e"), (None, "train", "val", "test"), ("a.jpg", "b.jpg", "c.jpg")
any_scene = st.sampled_from([("human",), ("human",), ("m1",), ("human", "m2")]).flatmap(
    lambda sources: strategies.scenes(sources, NAMES, DATASETS, SPLITS)
)
steps = st.one_of(
    st.tuples(st.just("write"), st.lists(any_scene, min_size=1, max_size=4)),
    st.tuples(st.just("write"), st.lists(any_scene, min_size=1, max_size=4)),
    st.tuples(st.just("remove"), st.tuples(st.sampled_from(DATASETS), st.sampled_from(NAMES))),
    st.tuples(st.just("split"), st.tuples(st.sampled_from(DATASETS), st.sampled_from(SPLITS))),
)


def reference_write(model, scene):
    key = scene.dataset, scene.image.name
    old = model.get(key, layers.without_rows(scene))
    human = layers.human_layer(scene if scene.annotated else old)
    predicted = scene if scene.predicted_by else old
    model[key] = replace(
        layers.stacked([human, layers.predicted_layer(predicted)]),
        split=scene.split or old.split,
        predicted_by=predicted.predicted_by,
    )


def reference_statistics(scenes):
    """Per category pair: predicates, the two containment counts, and the two lists of factors."""
    found = {}
    for scene in scenes:
        if scene.split in ("val", "test"):
            continue
        human = layers.human_layer(scene)
        for (s, predicate, o), pair, count in zip(
            human.triples(), human.relations.pairs, human.relations.counts, strict=True
        ):
            a, b = human.objects.boxes[pair]
            entry = found.setdefault(
                (s, o), {"predicates": [], "contains": [], "inside": [], "out": [], "in": []}
            )
            factor = max(
                abs(a[i] + a[i + 2] - b[i] - b[i + 2]) / (a[i + 2] - a[i] + b[i + 2] - b[i]) for i in (0, 1)
            )
            kind = "out" if factor < 1 else "in"
            kind = "inside" if all(b[:2] <= a[:2]) and all(b[2:] >= a[2:]) else kind
            kind = "contains" if all(a[:2] <= b[:2]) and all(a[2:] >= b[2:]) else kind
            entry[kind] += [factor] * count
            entry["predicates"] += [predicate] * count
    return found


def assert_statistics(stored, expected):
    assert set(stored) == set(expected)
    for pair, entry in expected.items():
        assert sorted(stored[pair].predicates.elements()) == sorted(entry["predicates"])
        assert (stored[pair].contains, stored[pair].inside) == (len(entry["contains"]), len(entry["inside"]))
        for moments, values in ((stored[pair].zoom_out, entry["out"]), (stored[pair].zoom_in, entry["in"])):
            assert moments.count == len(values)
            if values:
                assert (moments.mean, moments.variance, moments.minimum, moments.maximum) == pytest.approx(
                    (np.mean(values), np.var(values), min(values), max(values)), abs=1e-9
                )


@settings(max_examples=25)
@given(st.lists(steps, min_size=2, max_size=7))
def test_scenes_and_statistics_follow_any_sequence(store, sequence):
    empty(store)
    model = {}
    for action, argument in sequence:
        if action == "write":
            store.write(argument)
            for scene in argument:
                reference_write(model, scene)
        elif action == "remove" and model.pop(argument, None):
            assert store.remove([argument[1]], dataset=argument[0]) == 1
        elif action == "split" and argument[0] in store.datasets():
            store.set_split(argument[1], dataset=argument[0])
            model |= {key: replace(model[key], split=argument[1]) for key in model if key[0] == argument[0]}
    assert {(scene.dataset, scene.image.name): scene for scene in store.scenes()} == model
    for dataset in store.datasets():
        expected = reference_statistics(scene for scene in model.values() if scene.dataset == dataset)
        assert_statistics(store.statistics(dataset), expected)
    assert store.check() == []
    assert store.write(model.values()).unchanged == len(model)


def test_extremes_follow_removals_whether_or_not_other_rows_share_them(store, monkeypatch):
    def scene(number, gap):
        builder = SceneBuilder()
        builder.add_object("person", [0, 0, 10, 10])
        builder.add_object("horse", [10 + gap, 0, 20 + gap, 10])
        builder.add_relation(0, ("near", "lead")[number % 2], 1)
        return builder.build(ImageInfo(f"{number}.jpg", 100, 100), annotated=True)

    scenes = [scene(number, gap) for number, gap in enumerate([0, 70, *[0, 0, 5] * 100])]
    store.write(scenes)
    recounted, recount = [], pair_statistics._recount
    monkeypatch.setattr(
        pair_statistics, "_recount", lambda *given: recounted.extend(given[2]) or recount(*given)
    )
    for recounts in (0, 1):  # many boxes touch, and one pair lies furthest apart
        store.remove([scenes.pop(0).id])
        assert_statistics(store.statistics("default"), reference_statistics(scenes))
        assert len(recounted) == recounts


def whole_graph(store):
    def rounded(properties):
        return sorted(
            (k, round(v, 8) if isinstance(v, float) else v) for k, v in properties.items() if v is not None
        )

    nodes = store.cypher("MATCH (n:Sgp) WHERE NOT n:SgpStore RETURN n")
    edges = store.cypher(
        "MATCH (a:Sgp)-[r]->(b) RETURN coalesce(a.key, a.id) AS a, r, coalesce(b.key, b.id) AS b"
    )
    return sorted(str(rounded(row["n"])) for row in nodes), sorted(
        str((row["a"], rounded(row["r"]), row["b"])) for row in edges
    )


def test_four_writers_give_the_graph_of_one(store):
    random = np.random.default_rng(0)
    scenes = []
    for number in range(80):
        builder = SceneBuilder()
        for corner in random.integers(0, 50, (4, 2)):
            builder.add_object(
                random.choice(strategies.LABELS), [*corner, *corner + random.integers(5, 40, 2)]
            )
        for subject, target in random.integers(0, 4, (5, 2)):
            builder.add_relation(subject, random.choice(strategies.PREDICATES), target)
        scenes.append(builder.build(ImageInfo(f"{number}.jpg", 100, 100), annotated=True))
    store.write(scenes)
    alone = whole_graph(store)
    empty(store)

    def write_share(start):
        with open_store(store.location) as own:
            for first in range(start * 20, start * 20 + 30, 5):  # the shares overlap
                own.write(scenes[first : first + 5])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_share, range(4)))
    assert whole_graph(store) == alone
    assert store.check() == []
