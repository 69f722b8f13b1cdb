"""Small files in each format, made by the tests."""

import json

from PIL import Image

from sgplatform.formats import ImportReport, read_scenes


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = value if path.suffix == ".jsonl" else [value]
    path.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines), encoding="utf-8")
    return path


def read(format, path, **options):
    report = ImportReport()
    return list(read_scenes(format, path, report=report, **{"dataset": "d", **options})), report


def findings(report, action):
    return {one.cause: one.records for one in report.findings if one.action == action}


def line(name="a.jpg", **fields):
    objects = [{"label": "man", "box": [10, 10, 50, 90]}, {"label": "horse", "box": [20, 40, 180, 100]}]
    scene = {"image": name, "width": 200, "height": 100, "objects": objects, "relations": [[0, "riding", 1]]}
    return scene | fields


def picture(path, size, orientation=1, white=None):
    """A black picture whose raw pixels have that size, with one white box."""
    path.parent.mkdir(parents=True, exist_ok=True)
    image, exif = Image.new("RGB", size), Image.Exif()
    if white:
        image.paste("white", white)
    exif[0x0112] = orientation
    image.save(path, exif=exif)
    return path


def vrd(folder, annotations, sizes=None):
    save(folder / "objects.json", ["person", "horse"])
    save(folder / "predicates.json", ["next to", "für"])
    if sizes:
        save(folder / "train_image_metadata.json", sizes)
    return save(folder / "annotations_train.json", annotations)


def vrd_row(subject=(11, 30, 21, 60), target=(1, 50, 1, 100), predicate=0):
    ends = {"subject": {"category": 0, "bbox": subject}, "object": {"category": 1, "bbox": target}}
    return {"predicate": predicate, **ends}


def vg_object(key, name, **fields):
    return {"object_id": key, "names": [name], "x": key, "y": 2, "w": 30, "h": 40, **fields}


def coco(**fields):
    return {
        "images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 1, "name": "Man"}, {"id": 5, "name": "horse"}],
        "annotations": [
            {"id": 10, "image_id": 7, "category_id": 1, "bbox": [10, 10, 40, 80]},
            {"id": 11, "image_id": 7, "category_id": 5, "bbox": [20, 40, 160, 60]},
        ],
        "rel_categories": [{"id": 0, "name": "left-of"}],
        "rel_annotations": [{"id": 0, "image_id": 7, "subject_id": 10, "predicate_id": 0, "object_id": 11}],
    } | fields


OPEN_IMAGES = [
    "ImageID,LabelName1,LabelName2,XMin1,XMax1,YMin1,YMax1,XMin2,XMax2,YMin2,YMax2,RelationshipLabel",
    "a1,/m/1,/m/2,0.1,0.5,0.2,0.6,0.25,0.75,0.0,1.0,interacts_with",
    "b2,/m/2,/m/3,0.1,0.5,0.2,0.6,0.1,0.5,0.2,0.6,is",
    "a1,/m/2,/m/3,0.25,0.75,0.0,1.0,0.25,0.75,0.0,1.0,is",
]


def open_images(folder, text=None):
    folder.mkdir(exist_ok=True)
    (folder / "class-descriptions.csv").write_text("/m/1,Girl\n/m/2,Piano\n/m/3,(made of)Leather\n")
    path = folder / "validation-vrd.csv"
    path.write_bytes((text or "\n".join(OPEN_IMAGES)).encode())
    return path
