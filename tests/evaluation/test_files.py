import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

from sgplatform.errors import InputError
from sgplatform.evaluation.files import read_predictions
from sgplatform.evaluation.lu import DETECTIONS, RESULTS
from sgplatform.scene import ImageInfo, SceneGraph

TRUTHS = [SceneGraph(ImageInfo(name, 200, 100)) for name in ("photos/a.png", "b.jpg")]
MAN = {"label": "man", "box": [10, 20, 30, 40], "score": 0.5}


def jsonl(folder, *records):
    path = folder / "predictions.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def cells(*values):
    array = np.empty((1, len(values)), object)
    for column, value in enumerate(values):
        array[0, column] = np.array(value)
    return array


@pytest.fixture
def mat(tmp_path):
    """Writes the first image's variables, in the layout of Lu et al.'s repository."""
    (tmp_path / "data").mkdir()
    (tmp_path / "results").mkdir()
    savemat(tmp_path / "data/imagePath.mat", {"imagePath": cells("a.jpg", "b.jpg")})
    (tmp_path / "data/objects.json").write_text('["man", "horse"]')
    (tmp_path / "data/predicates.json").write_text('["on", "ride"]')

    def write(names, *values):
        path = tmp_path / "results/result.mat"
        savemat(path, {name: cells(value, []) for name, value in zip(names, values, strict=True)})
        return path

    return write


def test_lus_results_are_one_based_and_keep_their_order(mat):
    path = mat(RESULTS, [[1, 1, 2], [1, 2, 2]], [[-3.0], [14.5]], [[1, 1, 10, 10]] * 2, [[6, 6, 20, 20]] * 2)
    first, second = read_predictions(path, TRUTHS)
    assert first.objects.boxes.tolist() == [[0, 0, 10, 10], [5, 5, 20, 20]]
    assert first.triples() == [("man", "on", "horse"), ("man", "ride", "horse")]
    assert first.relations.scores[0] < first.relations.scores[1]
    assert second.predicted_by and not len(second.objects)


def test_lus_boxes_follow_a_scaled_and_turned_image(mat, tmp_path):
    (tmp_path / "data/test_image_metadata.json").write_text('{"a.gif": {"width": 200, "height": 100}}')
    turned = SceneGraph(ImageInfo("a.jpg", 50, 100, orientation=8))
    (found,) = read_predictions(mat(DETECTIONS, [[2]], [[0.75]], [[1, 1, 20, 10]]), [turned])
    assert (found.objects.labels, found.objects.scores.tolist()) == (("horse",), [0.75])
    assert found.objects.boxes.round(6).tolist() == [[0, 90, 5, 100]]


def test_faults_of_a_mat_file_are_named(mat, tmp_path):
    with pytest.raises(InputError, match=r"result\.mat, image a\.jpg: .* numbered from 1 to 2"):
        read_predictions(mat(DETECTIONS, [[0]], [[0.5]], [[1, 1, 5, 5]]), TRUTHS)
    with pytest.raises(InputError, match="expected the variables"):
        read_predictions(mat(["other"], [1]), TRUTHS)
    path = mat(DETECTIONS, [[1]], [[0.5]], [[1, 1, 5, 5]])
    (tmp_path / "data/objects.json").unlink()
    with pytest.raises(InputError, match=r"needs objects\.json"):
        read_predictions(path, TRUTHS)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match="not a readable MATLAB file"):
        read_predictions(path, TRUTHS)


@pytest.mark.parametrize(
    ("size", "box"), [({}, MAN["box"]), ({"width": 400, "height": 200}, [5, 10, 15, 20])]
)
def test_boxes_land_in_the_frame_of_the_truth(tmp_path, size, box):
    first, second = read_predictions(jsonl(tmp_path, {"image": "A.JPG", "objects": [MAN], **size}), TRUTHS)
    assert first.objects.boxes.tolist() == [box]
    assert second.predicted_by is None


def test_a_name_matches_in_either_unicode_form(tmp_path):
    truth = SceneGraph(ImageInfo("f\u00fcr.jpg", 200, 100))
    assert read_predictions(jsonl(tmp_path, {"image": "fu\u0308r.jpg", "objects": [MAN]}), [truth])[0].objects


def test_an_exact_name_wins_over_a_like_one(tmp_path):
    records = ({"image": name, "objects": [MAN | {"label": name}]} for name in ("train/b.jpg", "b.jpg"))
    assert read_predictions(jsonl(tmp_path, *records), TRUTHS)[1].objects.labels == ("b.jpg",)


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    twin = replace(TRUTHS[0], image=ImageInfo("others/a.png", 200, 100))
    with pytest.raises(InputError, match="could be any of 2"):
        read_predictions(jsonl(tmp_path, {"image": "a.png", "objects": [MAN]}), [*TRUTHS, twin])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"image": "other.jpg", "objects": [MAN]}, "none of the images"),
        ({"image": "b.jpg", "width": 100, "height": 100, "objects": [MAN]}, "is 100×100"),
        ({"image": "b.jpg", "objects": [{"label": "man", "box": MAN["box"]}]}, "only human labels"),
    ],
)
def test_a_file_that_cannot_be_meant_is_refused(tmp_path, record, cause):
    with pytest.raises(InputError, match=cause):
        read_predictions(jsonl(tmp_path, record), TRUTHS)
