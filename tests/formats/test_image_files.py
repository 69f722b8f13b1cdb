import pytest
from PIL import Image, ImageOps

from tests.formats import samples
from tests.formats.samples import findings, line, picture, read, save, vrd_row

WHITE = (20, 10, 60, 30)


def white_box(path):
    with Image.open(path) as image:
        return list(ImageOps.exif_transpose(image).getbbox())


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("declared_scale", [3, None])
def test_boxes_land_on_the_upright_picture_in_either_convention(tmp_path, orientation, declared_scale):
    file = picture(tmp_path / "images" / "a.png", (100, 50), orientation, WHITE)
    expected, scale = white_box(file), declared_scale or 1

    x1, y1, x2, y2 = (side * scale for side in WHITE)
    sizes = declared_scale and {"a.png": {"width": 100 * scale, "height": 50 * scale}}
    raw = samples.vrd(tmp_path, {"a.png": [vrd_row((y1 + 1, y2, x1 + 1, x2))]}, sizes)

    width, height = (50, 100) if orientation >= 5 else (100, 50)
    size = {"width": width * scale, "height": height * scale} if declared_scale else {}
    objects = [{"label": "box", "box": [side * scale for side in expected]}]
    upright = save(tmp_path / "own.jsonl", [{"image": "a.png", "objects": objects, **size}])

    for format, path in (("vrd", raw), ("jsonl", upright)):
        [scene], _ = read(format, path, images=file.parent)
        assert scene.objects.boxes[0].tolist() == pytest.approx(expected)
        assert (scene.image.width, scene.image.height, scene.image.nominal_size) == (width, height, False)


def test_fractions_are_scaled_to_the_file(tmp_path):
    picture(tmp_path / "a1.jpg", (200, 100))
    (scene, _), _ = read("openimages", samples.open_images(tmp_path), images=tmp_path)
    assert scene.objects.boxes[0].tolist() == pytest.approx([20, 20, 100, 60])


def test_open_images_boxes_are_on_the_raw_pixels_of_a_rotated_file(tmp_path):
    file = picture(tmp_path / "a1.jpg", (200, 100), 6, (20, 20, 100, 60))
    (scene, _), _ = read("openimages", samples.open_images(tmp_path), images=tmp_path)
    assert scene.objects.boxes[0].tolist() == pytest.approx([40, 20, 80, 100])
    assert (scene.image.uri, scene.image.width) == (str(file), 100)


def test_the_rotated_vrd_image(data_dir):
    scenes, report = read("vrd", data_dir / "vrd/annotations_test.json", images=data_dir / "vrd/images")
    [scene] = [scene for scene in scenes if scene.image.orientation == 8]
    assert (report.with_pixels, scene.image.width, scene.image.height) == (60, 960, 1280)
    assert (scene.objects.boxes[:, 2:] <= (960, 1280)).all()
    assert scene.objects.boxes[:, 3].max() > 960


def test_files_are_found_by_name_and_never_guessed(tmp_path):
    for name in ("x/1.jpg", "y/1.jpg", "Two.PNG", "3.jpg", "3.png", "fu\u0308r.jpg"):
        picture(tmp_path / name, (200, 100))
    picture(tmp_path / "square.jpg", (100, 100))
    (tmp_path / "broken.jpg").write_text("not a picture")
    expected = {
        "y\\1.jpg": "y/1.jpg",
        "JPEGImages/two.jpg": "Two.PNG",
        "3.png": "3.png",
        "für": "fu\u0308r.jpg",
    }
    expected |= dict.fromkeys(["1.jpg", "z/1.jpg", "square.jpg", "broken.jpg"])
    scenes, report = read("jsonl", save(tmp_path / "a.jsonl", map(line, expected)), images=tmp_path)
    assert {scene.image.name: scene.image.uri for scene in scenes} == {
        name: file and str(tmp_path / file) for name, file in expected.items()
    }
    assert (len(findings(report, "noted")), report.left_out) == (3, 1)


def test_a_namesake_in_another_folder_is_not_taken(tmp_path):
    for folder in ("train", "val"):
        picture(tmp_path / folder / "1.jpg", (200, 100))
    path = save(tmp_path / "a.jsonl", [line("train/1.jpg"), line("val/1.jpg")])
    scenes, _ = read("jsonl", path, images=tmp_path / "val")
    assert [scene.image.uri for scene in scenes] == [None, str(tmp_path / "val/1.jpg")]
