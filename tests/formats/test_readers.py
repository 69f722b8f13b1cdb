import json

import h5py
import numpy as np
import pytest

from sgplatform.errors import InputError
from sgplatform.formats import read_scenes, write_scenes
from sgplatform.formats.choices import IMPORT_FORMATS
from tests.formats import samples
from tests.formats.samples import coco, findings, line, read, save, vg_object, vrd_row

REAL = {
    "vrd": "vrd/annotations_test.json",
    "vg": "vg/scene_graphs.json",
    "vg-h5": "aug/AUG.h5",
    "gqa": "gqa/sceneGraphs.json",
    "openimages": "openimages/challenge-2019-validation-vrd.csv",
    "coco": "coco/instances_val2017_mini.json",
}


def test_vrd_boxes_are_one_based_and_class_and_box_identify_an_object(tmp_path):
    rows = {"a.jpg": [vrd_row(), vrd_row(), vrd_row(predicate=1)], "empty.jpg": []}
    (scene, empty), _ = read("vrd", samples.vrd(tmp_path, rows, {"a.gif": {"width": 100, "height": 50}}))
    assert scene.objects.boxes.tolist() == [[20, 10, 60, 30], [0, 0, 100, 50]]
    assert scene.triples() == [("person", "next to", "horse"), ("person", "für", "horse")]
    assert scene.relations.counts.tolist() == [2, 1]
    assert (scene.split, scene.image.width, scene.image.raw_boxes) == ("train", 100, True)
    assert empty.annotated


def test_the_three_vg_files_are_joined_by_image_in_any_order(tmp_path):
    man, hat = vg_object(1, "man", merged_object_ids=[9]), vg_object(2, "hat")
    save(tmp_path / "objects.json", [{"image_id": 5, "objects": [man]}, {"image_id": 6, "objects": [hat]}])
    save(tmp_path / "attributes.json", [{"image_id": 5, "attributes": [man | {"attributes": ["Tall "]}]}])
    save(tmp_path / "image_data.json", [{"image_id": key, "width": 80, "height": 60} for key in (5, 6)])
    relation = {"subject": vg_object(9, "guy"), "predicate": "WEARS", "object": vg_object(3, "cap")}
    graphs = [{"image_id": 6, "relationships": []}, {"image_id": 5, "relationships": [relation]}]
    save(tmp_path / "relationships.json", graphs)
    for name in ("objects", "relationships", "attributes"):
        scenes, report = read("vg", tmp_path / f"{name}.json")
        first, second = sorted(scenes, key=lambda scene: scene.image.name)
        assert (first.image.name, first.image.width, first.triples()) == (
            "5.jpg",
            80,
            [("man", "wears", "cap")],
        )
        assert (first.attributes.names, second.objects.labels) == (("tall",), ("hat",))
        assert len(findings(report, "repaired")) == 1


def test_the_real_vg_parts_lose_only_the_record_without_an_image_id(data_dir):
    _, report = read("vg", data_dir / "vg/raw/relationships.json")
    assert (report.scenes, report.relation_rows) == (49, 1650 - 44)
    assert findings(report, "left out") == {
        "malformed record": ["relationships.json, record 50: 'image_id' is missing"]
    }


def test_vg150_skips_the_corrupt_images_and_reads_attributes(tmp_path, data_dir):
    (tmp_path / "VG-SGG-dicts.json").write_bytes((data_dir / "vg/VG-SGG-dicts-with-attri.json").read_bytes())
    ids = [1, 1592, 1722, 4616, 4617, 4618]
    save(tmp_path / "image_data.json", [{"image_id": key, "width": 256, "height": 128} for key in ids])
    with h5py.File(tmp_path / "VG-SGG.h5", "w") as file:
        file["boxes_512"] = [[100, 60, 40, 20], [256, 128, 512, 256]]
        file["labels"], file["attributes"] = [[1], [2]], [[0, 0], [2, 1]]
        file["relationships"], file["predicates"], file["split"] = [[0, 1]], [[1]], [0, 2]
        file["img_to_first_box"], file["img_to_last_box"] = [-1, 0], [-1, 1]
        file["img_to_first_rel"], file["img_to_last_rel"] = [-1, 0], [-1, 0]
    (empty, scene), _ = read("vg-h5", tmp_path / "VG-SGG.h5")
    assert (len(empty.objects), empty.split, scene.image.name, scene.split) == (
        0,
        "train",
        "4618.jpg",
        "test",
    )
    assert scene.objects.boxes.tolist() == [[40, 25, 60, 35], [0, 0, 256, 128]]
    assert scene.triples() == [("airplane", "above", "animal")]
    assert (scene.attributes.owners.tolist(), scene.attributes.names) == ([1, 1], ("black", "white"))

    save(tmp_path / "image_data.json", [{"image_id": 1, "width": 256, "height": 128}])
    with pytest.raises(InputError, match=r"has 2 images, but image_data\.json lists 1"):
        read("vg-h5", tmp_path / "VG-SGG.h5")


def test_the_aug_map_leaves_63_predicates(data_dir):
    scenes, report = read("vg-h5", data_dir / REAL["vg-h5"], label_map="aug")
    predicates = {name for scene in scenes for name in scene.relations.predicates}
    assert len(predicates) == 63
    assert {"take one's hand", "be parked beside"} <= predicates
    assert not any("label map" in finding.cause for finding in report.findings)


def test_open_images_is_rows_are_attributes_and_rows_need_no_order(tmp_path):
    (first, second), _ = read("openimages", samples.open_images(tmp_path))
    assert first.triples() == [("girl", "interacts with", "piano")]
    assert (first.attributes.owners.tolist(), first.attributes.names) == ([1], ("leather",))
    assert first.objects.boxes[0].tolist() == [100, 200, 500, 600]
    assert (first.image.nominal_size, first.split, second.objects.labels) == (True, "val", ("piano",))


def test_coco_with_sgg_benchmark_relations_and_cvat_attributes(tmp_path):
    content = coco()
    content["annotations"][0]["attributes"] = {"occluded": False, "tall": True, "colour": "Red"}
    [scene], _ = read("coco", save(tmp_path / "valid" / "_annotations.coco.json", content))
    assert scene.objects.boxes.tolist() == [[10, 10, 50, 90], [20, 40, 180, 100]]
    assert (scene.triples(), scene.attributes.names) == ([("man", "left-of", "horse")], ("tall", "red"))
    assert (scene.annotated, scene.split) == (True, "val")


def test_psg(tmp_path):
    boxes = [{"bbox": [1, 2, 30, 40], "bbox_mode": 0, "category_id": key} for key in (0, 1)]
    image = {"width": 50, "height": 50, "annotations": boxes, "relations": [[0, 1, 1]]}
    content = {
        "data": [image | {"image_id": key, "file_name": f"val2017/{key}.jpg"} for key in "12"],
        "thing_classes": ["person"],
        "stuff_classes": ["grass"],
        "predicate_classes": ["over", "standing on"],
        "test_image_ids": ["2"],
    }
    scenes, _ = read("coco", save(tmp_path / "psg_val_test.json", content))
    assert [(one.image.name, one.split) for one in scenes] == [
        ("val2017/1.jpg", "train"),
        ("val2017/2.jpg", "test"),
    ]
    assert scenes[0].triples() == [("person", "standing on", "grass")]
    assert scenes[0].objects.boxes[0].tolist() == [1, 2, 30, 40]


def test_coco_results_are_predictions_and_take_names_from_the_file_beside_them(tmp_path):
    rows = [{"image_id": key, "category_id": 5, "bbox": [1, 2, 3, 4], "score": 0.5} for key in (7, 42)]
    path = save(tmp_path / "train_results.json", rows)
    with pytest.raises(InputError, match="does not say what its category ids mean"):
        read("coco", path)
    save(tmp_path / "instances.json", coco())
    (known, unknown), _ = read("coco", path)
    assert (known.image.name, known.image.width, known.objects.labels) == ("a.jpg", 200, ("horse",))
    assert (unknown.image.name, unknown.image.pixel_boxes) == ("000000000042.jpg", True)
    assert (known.annotated, known.predicted_by, known.split) == (False, "file:train_results.json", None)
    assert known.objects.scores.tolist() == [0.5]

    save(tmp_path / "other.json", coco(categories=[{"id": 5, "name": "cow"}]))
    with pytest.raises(InputError, match="fit both"):
        read("coco", path)


def test_jsonl_by_hand(tmp_path):
    objects = [
        {"id": "a", "label": " Für ", "box": [0, 0, 5, 5], "attributes": ["red", {"name": "old"}]},
        {"id": "b", "label": "horse", "box": [1, 1, 9, 7], "colour": "brown"},
    ]
    relations = [["a", "take one's hand", "b"], {"subject": "b", "predicate": "left-of", "object": "a"}]
    path = save(tmp_path / "own.jsonl", [{"image": "a.jpg", "objects": objects, "relations": relations}])
    [scene], report = read("jsonl", path, dataset=None)
    assert scene.triples() == [("für", "take one's hand", "horse"), ("horse", "left-of", "für")]
    assert (scene.attributes.names, scene.annotated, scene.dataset) == (("red", "old"), True, "default")
    assert findings(report, "noted")["unknown field, ignored"] == ["own.jsonl, line 1: colour"]


@pytest.mark.parametrize(
    ("row", "given", "source"),
    [({"score": 0.5}, None, "file:p.jsonl"), ({}, "mine", "mine"), ({"source": "Net"}, "mine", "Net")],
)
def test_a_file_of_predictions_never_passes_for_human_labels(tmp_path, row, given, source):
    found = line(objects=[{"label": "man", "box": [1, 1, 5, 5], **row}], relations=[])
    scenes, _ = read("jsonl", save(tmp_path / "p.jsonl", [{"image": "none.jpg"}, found]), source=given)
    assert scenes[1].objects.sources == (source,)
    assert all(scene.predicted_by and not scene.annotated for scene in scenes)


@pytest.mark.parametrize(
    ("name", "own", "given", "split"),
    [
        ("Test_graphs", {}, None, "test"),
        ("mine-validation2017", {}, None, "val"),
        ("latest", {}, None, None),
        ("test", {"split": "Valid"}, None, "val"),
        ("test", {"split": None}, None, None),
        ("train_val", {"split": "test"}, "Training", "train"),
    ],
)
def test_the_split_comes_from_the_option_the_file_or_its_name(tmp_path, name, own, given, split):
    [scene], _ = read("jsonl", save(tmp_path / f"{name}.jsonl", [line(**own)]), split=given)
    assert scene.split == split


def test_a_name_with_two_splits_is_not_guessed_at(tmp_path):
    with pytest.raises(InputError, match="both test and train"):
        read("jsonl", save(tmp_path / "train_test.jsonl", [line()]))


def test_bad_rows_are_named_and_the_rest_is_kept(tmp_path):
    boxes = [[9, 9, 1, 20], [5, 5, 5, 8], [1, 1, 9, 9]]
    objects = [{"label": "man", "box": box} for box in boxes] + [{"label": " ", "box": boxes[2]}]
    relations = [[0, "on", 2], [1, "on", 2], [1, "on", 7]]
    lines = [line(objects=objects, relations=relations), line("b.jpg", objects=[{"label": "man"}]), line()]
    path = save(tmp_path / "own.jsonl", lines)
    [scene], report = read("jsonl", path)
    assert scene.objects.boxes.tolist() == [[5, 5, 6, 8], [1, 1, 9, 9]]
    assert scene.relations.pairs.tolist() == [[0, 1]]
    assert findings(report, "left out") == {
        "inverted or non-finite box": ["own.jsonl, line 1: object 0, man at [9.0, 9.0, 1.0, 20.0]"],
        "label that is empty or not in the vocabulary": ["own.jsonl, line 1: at object 3"],
        "relation with a dangling object id": ["own.jsonl, line 1: 1 on 7: no object 7"],
        "malformed record": ["own.jsonl, line 2: 'box' is missing"],
        "second record of one image": ["own.jsonl, line 3: a.jpg"],
    }
    assert list(findings(report, "noted")) == ["relation dropped along with its object"]
    with pytest.raises(InputError, match=r"own\.jsonl, line 1.*inverted"):
        list(read_scenes("jsonl", path))


def test_coco_rows_with_dangling_ids_are_named(tmp_path):
    content = coco()
    content["annotations"] += [content["annotations"][0] | {"id": 12, "image_id": 8}]
    content["rel_annotations"] += [{"subject_id": 10, "predicate_id": 0, "object_id": 99}]
    _, report = read("coco", save(tmp_path / "c.json", content))
    assert findings(report, "left out") == {
        "relation with a dangling object id": ["c.json, image 7: 10 left-of 99: no object 99"],
        "annotation with a dangling image id": ["c.json, annotation 12: no image 8"],
    }


@pytest.mark.parametrize("actual", REAL)
def test_a_wrong_format_is_refused_by_name(data_dir, actual):
    path = data_dir / REAL[actual]
    for format in set(IMPORT_FORMATS) - {actual}:
        with pytest.raises(InputError, match=path.name):
            read(format, path)


def test_a_file_cut_short_is_an_error(tmp_path):
    path = save(tmp_path / "graphs.json", [{"image_id": key, "objects": []} for key in range(3)])
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match=r"graphs\.json: broken JSON after record 2"):
        read("vg", path)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , ").upper(),
        lambda text: "Relations, as of May\n\n" + text.replace("\n", "\n\n,,,\n"),
        lambda text: "\n".join(",".join(f'"{x}"' for x in row.split(",")[::-1]) for row in text.splitlines()),
    ],
)
def test_csv_as_people_save_it(tmp_path, change):
    clean, _ = read("openimages", samples.open_images(tmp_path / "clean"))
    saved, _ = read("openimages", samples.open_images(tmp_path, change("\n".join(samples.OPEN_IMAGES))))
    assert [(one.objects, one.relations, one.attributes) for one in saved] == [
        (one.objects, one.relations, one.attributes) for one in clean
    ]


@pytest.mark.parametrize("format", ["vrd", "vg", "gqa", "coco", "jsonl"])
def test_json_as_windows_saves_it(tmp_path, format):
    path = tmp_path / "scenes.json"
    if format == "vrd":
        path = samples.vrd(tmp_path, {"a.jpg": [vrd_row(predicate=1)]})
    elif format == "gqa":
        save(path, {"1": {"objects": {"2": {"name": "für", "x": 1, "y": 1, "w": 5, "h": 5}}}})
    else:
        write_scenes(format, read("jsonl", save(tmp_path / "own.jsonl", [line(), line("für.jpg")]))[0], path)
    clean, _ = read(format, path)
    for file in tmp_path.glob("*.json"):
        text = file.read_text("utf-8")
        text = text if format == "jsonl" else json.dumps(json.loads(text), indent=1, sort_keys=True)
        file.write_bytes(f"\ufeff\n{text}\n".replace("\n", "\r\n\r\n").encode())
    assert len(clean[0].objects)
    assert read(format, path)[0] == clean


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.toml", '[labels]\nMan = "horse"\n[predicates]\nriding = "On"\n[attributes]\nold = ""'),
        ("map.json", '{"man": "horse", "predicates": {"riding": "on"}, "old": ""}'),
        ("map.csv", "\ufeffFrom;To;Kind\r\nman;horse;label\r\n\r\nriding;on;\r\nold;;attribute"),
    ],
)
def test_a_label_map_renames_merges_and_drops(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    attributes = [{"object": 0, "name": "old"}, {"object": 0, "name": "tall"}]
    path = save(
        tmp_path / "a.jsonl", [line(relations=[[0, "riding", 1], [0, "on", 1]], attributes=attributes)]
    )
    [scene], report = read("jsonl", path, label_map=tmp_path / name)
    assert (scene.triples(), scene.attributes.names) == ([("horse", "on", "horse")], ("tall",))
    assert np.array_equal(scene.relations.counts, [2])
    assert (report.left_out, list(findings(report, "noted"))) == (0, ["attribute dropped by the label map"])


@pytest.mark.parametrize(
    ("label_map", "message"),
    [
        ({"verbs": {"a": "b"}}, "none of labels"),
        ({"a": "b", "A ": "c"}, "maps to both"),
        ("nope", r"\(aug\)"),
    ],
)
def test_a_bad_label_map_is_refused(tmp_path, label_map, message):
    with pytest.raises(InputError, match=message):
        read("jsonl", save(tmp_path / "a.jsonl", [line()]), label_map=label_map)


def test_coco_captions_do_not_pass_for_empty_scenes(tmp_path):
    captions = coco(annotations=[{"id": 1, "image_id": 7, "caption": "A man on a horse"}])
    with pytest.raises(InputError, match="'bbox' is missing"):
        read("coco", save(tmp_path / "captions.json", captions))


def test_ids_match_however_they_are_spelt(tmp_path):
    relation = {"image_id": "7", "subject_id": 10.0, "predicate_id": 0.0, "object_id": "11"}
    [scene], _ = read("coco", save(tmp_path / "c.json", coco(rel_annotations=[relation])))
    assert scene.triples() == [("man", "left-of", "horse")]


def test_vrd_train_gives_its_published_counts(data_dir):
    _, report = read("vrd", data_dir / "vrd/annotations_train.json")
    assert (report.scenes, report.objects, report.relation_rows, report.relations) == (
        4000,
        26430,
        30355,
        29861,
    )
