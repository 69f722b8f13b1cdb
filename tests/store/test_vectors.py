import json
from dataclasses import replace

import numpy as np
import pytest

from sgplatform import ImageVectors, export_dataset, import_dataset, read_scenes
from sgplatform.errors import InputError
from sgplatform.formats import ImportReport
from sgplatform.formats.jsonl import to_record
from tests.retrieval.test_search import LEFT, RIGHT, boxed


def seen(name="a", seed=0, boxes=(LEFT, RIGHT)):
    values = np.random.default_rng(seed).standard_normal((len(boxes) + 1, 16))
    scene = boxed(name, [("dog", LEFT)], source="model", predicted_by="model")
    return replace(scene, vectors=ImageVectors.of("some/model", values, boxes))


def vector_nodes(store):
    return next(store.cypher("MATCH (v:Vector) RETURN count(v) AS n"))["n"]


def test_vectors_last_until_others_come_or_the_predictions_go(store):
    store.write([seen(), seen("b", 1, ())])
    assert store.write([seen()]).unchanged == 1
    store.write([boxed("a", [("cat", LEFT)]), boxed("a", [("cow", RIGHT)], source="another model")])
    store.set_split("val", dataset="d")
    assert [store.scene(name).vectors for name in "ab"] == [seen().vectors, seen("b", 1, ()).vectors]
    store.write([seen(seed=2, boxes=[RIGHT])])
    assert store.scene("a").vectors == seen(seed=2, boxes=[RIGHT]).vectors and vector_nodes(store) == 3
    assert store.check() == []
    store.remove(["a"], predictions_only=True)
    assert store.scene("a").vectors is None and vector_nodes(store) == 1
    store.remove(dataset="d")
    assert vector_nodes(store) == 0


def test_json_lines_carries_them(store, tmp_path):
    store.write([seen(), seen("b", 1, ())])
    before = list(store.scenes())
    export_dataset(store, "jsonl", tmp_path / "all.jsonl")
    store.remove(dataset="d")
    import_dataset(store, "jsonl", tmp_path / "all.jsonl")
    assert list(store.scenes()) == before and all(scene.vectors for scene in before)


@pytest.mark.parametrize(
    "change",
    [{"picture": "not base64!"}, {"picture": "AQID"}, {"model": ""}, {"model": 3}, {"picture": [1, 2]},
     {"boxes": [{"box": [1, 2, 3], "values": "AQID"}]}, {"picture": "AAAA", "boxes": []}],
)  # fmt: skip
def test_a_line_with_bad_vectors_is_reported(tmp_path, change):
    good, bad = to_record(seen()), to_record(seen("b"))
    bad["vectors"] |= change
    (path := tmp_path / "a.jsonl").write_text(f"{json.dumps(good)}\n{json.dumps(bad)}\n")
    assert len(list(read_scenes("jsonl", path, report=ImportReport()))) == 1
    with pytest.raises(InputError, match="line 2"):
        list(read_scenes("jsonl", path))
