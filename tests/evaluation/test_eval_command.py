import json
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest

from sgplatform.corrections import Rename, correct, open_review
from sgplatform.errors import InputError
from sgplatform.evaluation import evaluate
from sgplatform.formats import read_scenes, write_scenes
from sgplatform.scene import ImageInfo, Relations, SceneBuilder
from sgplatform.training.train import train
from tests.conftest import run_sgp
from tests.evaluation.reference import truth_rows


@pytest.fixture(scope="module")
def vrd(data_dir):
    return {
        split: list(
            islice(read_scenes("vrd", data_dir / f"vrd/annotations_{split}.json", dataset="vrd"), size)
        )
        for split, size in (("train", 80), ("test", 20))
    }


@pytest.fixture
def filled(embedded_store, vrd):
    embedded_store.write(vrd["train"] + vrd["test"])
    return embedded_store


def as_predictions(scene, source="mine"):
    objects, relations = (table.replace(sources=source) for table in (scene.objects, scene.relations))
    return replace(scene, objects=objects, relations=relations, annotated=False, predicted_by=source)


def figures(store, *options):
    return json.loads(
        run_sgp(store.location, "eval", "--dataset", "vrd", "--format", "json", *options).stdout
    )


def test_a_file_is_scored_beside_the_baseline_and_recorded(store, vrd, tmp_path):
    store.write(vrd["train"] + vrd["test"])
    write_scenes("jsonl", map(as_predictions, vrd["test"][:10]), tmp_path / "half.jsonl")
    result = figures(store, "--task", "predicate", "--predictions", tmp_path / "half.jsonl")

    rows = [names for scene in vrd["test"] for names, *_ in truth_rows(scene)]
    counts = Counter(names for scene in vrd["train"] for names, *_ in truth_rows(scene))
    overall = Counter(predicate for _, predicate, _ in counts.elements())
    guessed = sum(p == max(sorted(overall), key=lambda q: (counts[s, q, o], overall[q])) for s, p, o in rows)
    answered = sum(len(truth_rows(scene)) for scene in vrd["test"][:10])
    assert result["R@50"] == pytest.approx(100 * answered / len(rows))
    assert result["baseline"]["R@50"] == pytest.approx(100 * guessed / len(rows))
    assert result["zero_shot_rows"] == sum(names not in counts for names in rows)
    assert result["unanswered"] == sum(bool(len(scene.relations)) for scene in vrd["test"][10:])
    (run,) = store.catalog.runs(kind="eval")
    assert (run["model"], run["status"], run["results"]["R@50"]) == ("mine", "done", result["R@50"])


def test_stored_predictions_and_given_boxes(filled, vrd, tmp_path):
    given = figures(filled, "--task", "predcls", "--model", "counts", "--k", 250)
    assert given["baseline"]["R@250"] == given["R@250"] > given["R@20"] > 0
    with pytest.raises(InputError, match="no file to detect in"):
        evaluate(filled, "vrd", "test", "sgdet", model="counts")
    with pytest.raises(InputError, match="no stored predictions"):
        evaluate(filled, "vrd", "test", "sgdet", stored=True)

    boxes = [as_predictions(replace(scene, relations=Relations())) for scene in vrd["test"]]
    write_scenes("jsonl", boxes, tmp_path / "boxes.jsonl")
    on_file = evaluate(filled, "vrd", "test", "sgdet", model="counts", boxes=tmp_path / "boxes.jsonl")
    filled.write(map(as_predictions, vrd["test"]))
    on_stored = evaluate(filled, "vrd", "test", "sgdet", model="counts")
    assert on_file.recall.figures["R@50"] == on_stored.recall.figures["R@50"] == given["R@50"]
    assert evaluate(filled, "vrd", "test", "sgdet", stored=True).recall.figures["ngR@100"] == 100


def test_no_detections_give_zero_over_all_rows(filled, vrd, tmp_path):
    (tmp_path / "none.jsonl").write_text(json.dumps({"image": vrd["test"][0].image.name, "objects": []}))
    for source in (
        {"predictions": tmp_path / "none.jsonl"},
        {"boxes": tmp_path / "none.jsonl", "model": "counts"},
    ):
        recall = evaluate(filled, "vrd", "test", "relationship", **source).recall
        assert set(recall.figures.values()) == {0}
        assert recall.rows == sum(len(truth_rows(scene)) for scene in vrd["test"])


def test_the_baseline_never_counts_the_split_that_it_answers(filled, vrd):
    before = evaluate(filled, "vrd", "test", "predicate", model="counts")
    filled.set_split("score", [scene.id for scene in vrd["test"]], dataset="vrd")
    assert evaluate(filled, "vrd", "score", "predicate", model="counts").recall == before.recall


def test_a_model_is_refused_on_images_that_it_was_trained_on(filled, vrd):
    model = train(
        filled, "avr", dataset="vrd", settings={"network.visual": False, "schedule.epochs": 1}
    ).model
    assert figures(filled, "--model", model)["trained_on"] == 0
    learned = [scene for scene in vrd["train"] if len(scene.relations)]
    filled.write(replace(scene, dataset="copy", split="test") for scene in learned[:3])
    refusal = run_sgp(filled.location, "eval", "--dataset", "copy", "--model", model, status=1)
    assert "trained on 3 of these 3 images" in refusal.stderr

    allowed = evaluate(filled, "vrd", "train", model=model, allow_seen=True)
    assert allowed.trained_on == len(learned)
    filled.write([as_predictions(learned[0], allowed.model)])
    with pytest.raises(InputError, match="was trained on"):
        evaluate(filled, "vrd", "train", stored=True)


def test_so_are_the_predictions_of_a_bundled_model_from_an_earlier_release(filled, vrd):
    filled.write(as_predictions(scene, "photo@00000000") for scene in vrd["train"])
    with pytest.raises(InputError, match="was trained on"):
        evaluate(filled, "vrd", "train", stored=True)


def test_tables_and_wrong_usage(filled):
    def sgp(*options, status=0):
        return run_sgp(
            filled.location, "eval", "--dataset", "vrd", "--model", "counts", *options, status=status
        )

    lines = sgp("--task", "predicate", "--k", 70, "--at", "5,300", "--format", "csv").stdout.splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "metric",
        "R@5",
        "R@300",
        "mR@5",
        "mR@300",
        "zR@5",
        "zR@300",
    ]
    assert sgp("--per-predicate").stdout.split()[:3] == ["predicate", "rows", "R@20"]
    assert "it has: test, train" in sgp("--split", "val", status=1).stderr
    assert "sgp train objects" in sgp("--task", "sgcls", status=1).stderr
    assert "one of a model" in sgp("--stored", status=1).stderr
    sgp("--at", "0", status=2)


def test_a_correction_changes_no_figure_of_the_model(embedded_store):
    builder = SceneBuilder()
    for source, label in (("human", "shirt"), ("det", "kite")):
        person = builder.add_object("person", (200, 40, 330, 300), 1, source)
        worn = builder.add_object(label, (210, 90, 320, 200 + len(label)), 1, source)
        builder.add_relation(person, "wear", worn, 1, source)
    image = ImageInfo("a.jpg", 640, 480)
    embedded_store.write(
        [builder.build(image, dataset="d", split="test", annotated=True, predicted_by="det")]
    )
    review = open_review(embedded_store, "a.jpg")
    rename = Rename("object", review.scene.objects.labels.index("kite"), "shirt")
    correct(embedded_store, "a.jpg", [rename], revision=review.revision)
    for model in (None, "photo"):
        assert evaluate(embedded_store, "d", "test", "sgdet", model=model).recall.figures["R@50"] == 0
    header = run_sgp(embedded_store.location, "eval", "--dataset", "d", "--task", "sgdet", "--model", "photo")
    assert "stored" in header.output


@pytest.mark.parametrize(
    ("split", "held_out"),
    [(name, True) for name in ("holdout", "Hold-out", "eval", "Test set", "minival2014")]
    + [(name, False) for name in ("trainval", "train+val", "latest", "medieval", "fit")],
)
def test_held_out_splits_feed_no_prior(embedded_store, vrd, split, held_out):
    embedded_store.write([replace(vrd["train"][1], split=split)])
    assert bool(embedded_store.statistics("vrd")) != held_out
