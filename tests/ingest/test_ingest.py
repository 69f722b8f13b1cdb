import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from skimage import data

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images.decoding import probe
from sgplatform.ingest import Pipeline, Profile, ingest_images, load_profile
from sgplatform.ingest.streams import batched_by, in_threads
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.layers import human_layer

COFFEE, CAT, ASTRONAUT = map(Image.fromarray, (data.coffee(), data.chelsea(), data.astronaut()))


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "quick.toml"
    path.write_text("[detector]\r\nshort_side = 256\r\n", "utf-8-sig")
    return path


@pytest.fixture(scope="module")
def pipeline(profile):
    return Pipeline(profile)


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "my φωτο"
    folder.mkdir()
    COFFEE.save(folder / "coffee.JPG", quality=95)
    CAT.save(folder / "猫 1.png")
    return folder


def names(store):
    return sorted(scene.image.name for scene in store.scenes())


def test_the_command_stores_good_files_and_names_bad_ones(store, sgp, photos, profile, pipeline):
    Image.new("RGB", (640, 480), "skyblue").save(photos / "blank.jpg")
    (photos / "cut.jpg").write_bytes((photos / "coffee.JPG").read_bytes()[:5000])
    (photos / "phone.heic").touch()
    options = "--profile", profile, "--dataset", "Trip", "--split", "Validation", "--format", "json"
    result = sgp("ingest", photos, *options, status=1)

    (row,) = json.loads(result.stdout)
    assert (row["ingested"], row["failed"]) == (3, 1)
    assert "cut.jpg: image file is truncated" in result.stderr and "1 .heic" in result.stderr
    stored, expected = store.scene("coffee.JPG"), pipeline.scene(photos / "coffee.JPG")
    assert stored == replace(expected, dataset="trip", split="val")
    assert "cup" in stored.objects.labels and len(stored.attributes)
    assert 0 < len(stored.relations) <= 2 * len(stored.objects)
    blank = store.scene("blank.jpg")
    assert not len(blank.objects) and blank.predicted_by
    (run,) = store.catalog.runs()
    assert (run["status"], run["model"]) == ("some failed", pipeline.model.version)
    assert [failure["path"] for failure in store.catalog.failures(run["id"])] == [str(photos / "cut.jpg")]


def test_finished_moved_and_copied_files_are_not_decoded_again(store, photos, pipeline, monkeypatch):
    shutil.copy(photos / "coffee.JPG", photos / "twin.jpg")
    first = ingest_images(store, photos, profile=pipeline)
    assert (first.ingested, first.skipped) == (2, 1)

    monkeypatch.setattr("sgplatform.images.decoding._identified", None)
    moved = photos.rename(photos.with_name("moved"))
    again = ingest_images(store, moved, dataset="other", profile=pipeline)
    assert (again.ingested, again.skipped) == (0, 3)
    assert len(store.image_ids()) == len(store.image_ids("other")) == 2
    assert str(moved / "twin.jpg") in store.scene(store.image_id(moved / "coffee.JPG")).image.paths


def test_an_edited_file_gets_fresh_predictions(store, photos, pipeline):
    ingest_images(store, photos, profile=pipeline)
    (photos / "coffee.JPG").rename(photos / "old coffee.jpg")
    ASTRONAUT.save(photos / "coffee.JPG")
    CAT.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photos / "猫 1.png")
    report = ingest_images(store, photos, profile=pipeline)
    assert (report.ingested, report.skipped) == (2, 1)
    assert set(store.image_ids()) == {probe(path).digest for path in photos.iterdir()}
    assert "person" in store.scene(probe(photos / "coffee.JPG").digest).objects.labels
    assert store.check() == []


def test_an_interrupted_run_keeps_what_it_finished_and_resumes(store, photos, pipeline, monkeypatch):
    def interrupted(*arguments, **options):
        yield next(Pipeline.scenes(pipeline, *arguments, **options))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(pipeline, "scenes", interrupted)
        ingest_images(store, photos, profile=pipeline)
    assert len(names(store)) == 1
    assert store.catalog.runs()[0]["status"] == "interrupted"
    report = ingest_images(store, photos, profile=pipeline)
    assert (report.ingested, report.skipped) == (1, 1)


def test_other_settings_replace_predictions_and_leave_human_labels(store, photos, pipeline):
    path = photos / "coffee.JPG"
    labelled = SceneGraph(probe(path), Objects([[1, 2, 30, 40]], ["crumb"]), annotated=True)
    store.write([labelled])
    ingest_images(store, path, profile=pipeline)
    assert len(store.scene(path).objects) > 2
    strict = replace(pipeline.profile, detector=replace(pipeline.profile.detector, min_score=1))
    assert ingest_images(store, path, profile=strict).ingested == 1
    assert store.scene(path).objects == human_layer(labelled).objects


def test_a_turned_cmyk_copy_gives_the_scene_of_the_clean_picture(tmp_path, pipeline):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    COFFEE.save(tmp_path / "clean.png")
    COFFEE.transpose(Image.Transpose.ROTATE_90).convert("CMYK").save(tmp_path / "turned.tif", exif=exif)
    clean, turned = (pipeline.scene(tmp_path / name) for name in ("clean.png", "turned.tif"))
    assert (turned.objects, turned.relations, turned.attributes) == (
        clean.objects,
        clean.relations,
        clean.attributes,
    )


def coco(path, boxes, name="coffee.JPG"):
    rows = [{"id": row, "image_id": 7, "category_id": row, "bbox": box} for row, box in enumerate(boxes)]
    images = [{"id": 7, "file_name": f"export/{name}", "width": 300, "height": 200}]
    categories = [{"id": 0, "name": "Mug"}, {"id": 1, "name": "table"}]
    path.write_text(json.dumps({"images": images, "annotations": rows, "categories": categories}))
    return path


def test_own_boxes_get_attributes_and_relations(store, sgp, photos, profile, pipeline, tmp_path):
    folder = photos.rename(tmp_path / "export")
    boxes = coco(tmp_path / "mine.json", [[85, 10, 120, 140], [0, 0, 300, 200]])
    result = sgp("ingest", folder, "--boxes", boxes, "--profile", profile, "--format", "json")
    assert json.loads(result.stdout)[0]["without_boxes"] == 1
    scene = store.scene("coffee.JPG")
    assert scene.objects == Objects(
        [[170, 20, 410, 300], [0, 0, 600, 400]], ["mug", "table"], None, "boxes:mine.json"
    )
    assert len(scene.relations) == 1 and len(scene.attributes) and not scene.annotated
    assert store.statistics("default") == {}

    assert ingest_images(store, folder, boxes=boxes, profile=pipeline).skipped == 1
    assert (
        ingest_images(store, folder, boxes=coco(boxes, [[85, 10, 120, 140]]), profile=pipeline).ingested == 1
    )
    assert store.scene("coffee.JPG").objects.labels == ("mug",)
    with pytest.raises(InputError, match="none of its images"):
        ingest_images(store, folder, boxes=coco(boxes, [[1, 1, 2, 2]], "other.jpg"), profile=pipeline)


def test_a_result_list_keeps_its_scores(embedded_store, pipeline, tmp_path):
    COFFEE.save(tmp_path / "000000000042.jpg")
    (tmp_path / "categories.json").write_text(json.dumps({"categories": [{"id": 47, "name": "cup"}]}))
    results = tmp_path / "results.json"
    results.write_text(
        json.dumps([{"image_id": 42, "category_id": 47, "bbox": [170, 20, 240, 280], "score": 0.3}])
    )
    ingest_images(embedded_store, tmp_path, boxes=results, profile=pipeline)
    (scene,) = embedded_store.scenes()
    assert scene.objects == Objects([[170, 20, 410, 300]], ["cup"], [0.3], "boxes:results.json")


def test_the_default_profile_finds_the_annotated_people(data_dir):
    from sgplatform.formats import ImportReport, read_scenes

    folder = data_dir / "vrd"
    truths = read_scenes(
        "vrd", folder / "annotations_test.json", images=folder / "images", report=ImportReport()
    )
    pipeline, overlaps = Pipeline(), []
    for truth in [each for each in truths if each.image.paths and "person" in each.objects.labels][:4]:
        found = pipeline.scene(truth.image.uri).objects
        people = [each.boxes[np.array(each.labels) == "person"] for each in (truth.objects, found)]
        overlaps += geometry.iou(people[0][:, None], people[1][None]).max(axis=1, initial=0).tolist()
    assert np.mean(np.array(overlaps) >= 0.5) >= 0.75


def test_a_profile_can_name_a_pruner(pipeline, photos):
    apart = Objects([[0, 0, 100, 100], [110, 0, 200, 100]], ["person", "person"], sources="mine")

    def is_related(pruner):
        settings = replace(pipeline.profile.relations, pruner=pruner, min_score=0)
        scene = Pipeline(replace(pipeline.profile, relations=settings)).scene(photos / "coffee.JPG", apart)
        return len(scene.relations) > 0

    assert is_related("all")
    assert not is_related("iou")


def test_a_profile_leaves_out_what_the_photo_profile_says():
    assert load_profile("Photo") == Profile()
    with pytest.raises(NotFoundError, match="photo"):
        load_profile("foto")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[detector]\nminscore = 1", "no setting 'minscore'"),
        ("[detector]\nmin_score = 70", "between 0 and 1"),
        ("[detector]\nshort_side = '800'", "whole number"),
        ("[detector]\nshort_side = 9000", "short_side"),
        ("[detectors]", "not one of the tables"),
        ("detector = 'x'", "not one of the tables"),
        ("[detector", "not TOML"),
    ],
)
def test_a_wrong_profile_is_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=rf"mine\.toml.*{cause}"):
        load_profile(tmp_path / "mine.toml")


@given(st.lists(st.integers(0, 200), max_size=120), st.integers(1, 5))
def test_streams_lose_nothing(items, size):
    assert list(in_threads(str, items, workers=2, ahead=size)) == list(map(str, items))
    batches = list(batched_by(lambda item: item % 40, items, size))
    assert sorted(item for batch in batches for item in batch) == sorted(items)
    assert all(len(batch) <= size and len({item % 40 for item in batch}) == 1 for batch in batches)
