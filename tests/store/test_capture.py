"""Where and when an image was taken."""

import math
from dataclasses import replace

import pytest

from sgplatform.errors import InputError
from sgplatform.formats import export_dataset, import_dataset
from sgplatform.retrieval.library import run_query
from sgplatform.scene import ImageInfo, SceneGraph

IMAGES = [
    ImageInfo(
        "west.jpg", 9, 9, "a" * 32, latitude=0, longitude=179.999, altitude=0, taken="2024-05-17 14:03"
    ),
    ImageInfo("east.jpg", 9, 9, "b" * 32, latitude=0, longitude=-179.998, taken="2024-06-01T08:00:00+12:00"),
    ImageInfo("north.jpg", 9, 9, latitude=60, longitude=10),
    ImageInfo("plain.jpg", 9, 9, "c" * 32),
]


def test_position_and_time_are_stored_found_and_exported(store, tmp_path):
    def found(query, **parameters):
        return {row["name"]: row.get("metres") for row in run_query(store, query, parameters)}

    bare = [SceneGraph(ImageInfo(one.name, 9, 9, one.digest), predicted_by="m") for one in IMAGES]
    store.write(bare[:1])
    store.write(map(SceneGraph, IMAGES))
    store.write(bare)
    assert {scene.image for scene in store.scenes()} == set(IMAGES)
    (plain,) = store.cypher("MATCH (i:Image {name: 'plain.jpg'}) RETURN keys(i) AS names")
    assert not {"latitude", "longitude", "altitude", "taken"} & set(plain["names"])

    degree = math.radians(6371009)
    near = found("taken-near", latitude=0, longitude=180, dataset="default")
    assert near == pytest.approx({"west.jpg": degree / 1000, "east.jpg": degree / 500})
    assert found("taken-near", latitude=60, longitude=10.01) == pytest.approx({"north.jpg": degree / 200})
    assert list(found("taken-between")) == ["west.jpg", "east.jpg"]
    assert list(found("taken-between", to="2024-05")) == ["west.jpg"]
    assert list(found("taken-between", **{"from": "2024-05-17 15", "to": "2024-06-01"})) == ["east.jpg"]

    export_dataset(store, "jsonl", tmp_path / "all.jsonl")
    store.remove(dataset="default")
    import_dataset(store, "jsonl", tmp_path / "all.jsonl")
    assert {scene.image for scene in store.scenes()} == set(IMAGES)
    assert store.check() == []


@pytest.mark.parametrize(
    "fields", [{"latitude": 91}, {"longitude": None}, {"altitude": math.nan}, {"taken": "yesterday"}]
)
def test_impossible_values_are_refused(fields):
    with pytest.raises(InputError, match=r"west\.jpg"):
        replace(IMAGES[0], **fields)
