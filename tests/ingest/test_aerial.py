import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from sgplatform.errors import InputError
from sgplatform.ingest import Pipeline, ingest_images, load_profile
from tests.images.test_exif import GRAZ, exif_of

PAINT = {"grassland": (0, 160, 0), "woman": (250, 0, 0), "car": (0, 0, 250)}
# The seam runs from x = 2808 to 3191.
TRUTH = [
    ("car", 2600, 400, 3400, 800),
    ("grassland", 400, 1600, 5600, 3600),
    ("woman", 5000, 2000, 5200, 2200),
]


def painted_things(picture):
    pixels, boxes, labels = np.asarray(picture, np.int16), [], []
    for label, colour in PAINT.items():
        for rows, columns in ndimage.find_objects(ndimage.label(np.abs(pixels - colour).max(axis=2) < 50)[0]):
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
            labels.append(label)
    return {"boxes": boxes, "labels": labels}


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    picture, path = Image.new("RGB", (6000, 4000), "grey"), tmp_path_factory.mktemp("flight") / "DJI_0001.JPG"
    for label, *box in TRUTH:
        ImageDraw.Draw(picture).rectangle(box, PAINT[label])
    picture.save(path, exif=exif_of(GRAZ, "2024:05:17 14:03:09"))
    return path


@pytest.fixture(scope="module")
def pipeline():
    profile = load_profile("aerial")
    return Pipeline(
        replace(profile, attributes=replace(profile.attributes, enabled=False)), detector=painted_things
    )


def test_objects_and_relations_cross_the_seam_and_the_place_can_be_queried(store, sgp, flight, pipeline):
    assert ingest_images(store, flight, profile=pipeline).ingested == 1
    scene = store.scene(flight.name)
    assert sorted(scene.objects.labels) == ["car", "grassland", "person"]
    assert scene.objects.boxes[np.argsort(scene.objects.labels)] == pytest.approx(
        np.array([box for _, *box in TRUTH]), abs=16
    )
    assert ("person", "grassland") in {(subject, target) for subject, _, target in scene.triples()}
    assert scene.relations.sources[0].startswith("aerial@")
    near = "--param", "latitude=47.07", "--param", "longitude=15.44", "--format", "json"
    (row,) = json.loads(sgp("query", "taken-near", *near).stdout)
    assert (row["name"], row["taken"], row["altitude"]) == (flight.name, "2024-05-17T14:03:09", 353.5)


def test_the_photo_profile_keeps_no_place_or_time(flight):
    assert Pipeline(detector=lambda picture: {"boxes": [], "labels": []}).scene(flight).image.capture == {}


def test_a_profile_extends_a_bundled_one(tmp_path, flight):
    path, aerial = tmp_path / "mine.toml", load_profile("aerial")
    path.write_text('extends = "Aerial"\n[tiling]\nmin_scale = 1\n[images]\nmax_megapixels = 20')
    assert load_profile(path) == replace(
        aerial, tiling=replace(aerial.tiling, min_scale=1), images=replace(aerial.images, max_megapixels=20)
    )
    with pytest.raises(InputError, match=r"DJI_0001\.JPG: 6000×4000 is 24 megapixels.*max_megapixels"):
        Pipeline(path, detector=painted_things).scene(flight)
    path.write_text('extends = "drone"')
    with pytest.raises(InputError, match="aerial, photo"):
        load_profile(path)


def test_the_bundled_profile_runs_on_its_own_models(tmp_path, data_dir):
    scene = Pipeline("aerial").scene(min((data_dir / "vrd" / "images").glob("*.jpg")))
    assert "+aerial@" in scene.predicted_by and not {"man", "woman"} & set(scene.objects.labels)
