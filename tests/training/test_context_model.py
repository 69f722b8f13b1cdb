from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sgplatform.errors import InputError, ModelError
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.models.relations.context import augmentation
from sgplatform.models.relations.loading import load_folder, network_of
from sgplatform.models.relations.selection import Selection, relate
from sgplatform.modelzoo.folder import CARD, WEIGHTS, Trained
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from tests.training.worlds import job, same_weights, world


@pytest.fixture(scope="module")
def trained():
    return job(world(60), {"schedule.epochs": 8}).run()


@pytest.fixture(scope="module")
def model(trained):
    return network_of(trained, "toy")


def recall(model, scenes):
    return score_model(model, scenes, Protocol("predcls", at=(2,))).figures["R@2"]


def scattered(seed, count):
    random = np.random.default_rng(seed)
    corners = random.integers(0, 8, (count, 2)) * 100.0
    boxes = np.hstack([corners, corners + random.integers(1, 3, (count, 2)) * 50])
    labels = random.choice(["cup", "table", "dog"], count).tolist()
    distinct = list(
        {(*box, label): row for row, (box, label) in enumerate(zip(boxes, labels, strict=True))}.values()
    )
    return SceneGraph(ImageInfo("a", 900, 900), Objects(boxes, labels)[distinct])


def test_it_learns_the_predicates_their_sides_and_which_pairs_are_mentioned(model):
    assert recall(model, world(30, seed=1)) > 95


def test_a_new_label_reads_as_the_known_one_most_like_it(model):
    assert recall(model, world(30, seed=1, names=("mug", "dining table", "puppy", "on"))) > 90


def test_the_seed_decides_the_weights():
    first, again, other = (
        job(world(12), {"schedule.epochs": 1, "schedule.seed": s}).run() for s in (1, 1, 2)
    )
    assert same_weights(first, again)
    assert not same_weights(first, other)


@given(seed=st.integers(0, 1000), count=st.integers(0, 40))
def test_scores_depend_on_neither_row_order_nor_batch_nor_the_pairs_asked(model, seed, count):
    scene = scattered(seed, count)
    order = np.random.default_rng(seed).permutation(len(scene.objects))
    (plain,) = model.score([scene])
    other, some = world(1)[0], slice(None, None, 3)
    asked = [other.relations.pairs, np.argsort(order)[plain.pairs[some]]]
    _, shuffled = model.score([other, scene.keep_objects(order)], asked)
    np.testing.assert_allclose(shuffled.probabilities, plain.probabilities[some], atol=1e-4)
    np.testing.assert_allclose(shuffled.salience, plain.salience[some], atol=1e-4)
    np.testing.assert_allclose(plain.probabilities.sum(axis=1), 1, atol=1e-5)


def test_it_never_reads_a_scenes_relations(model):
    (scene,) = world(1, seed=3)
    told, blind = (model.score([each])[0] for each in (scene, replace(scene, relations=Relations())))
    assert np.array_equal(told.salience, blind.salience)


def test_odd_boxes_give_finite_scores(model):
    boxes = [
        [0, 0, 1e-9, 1e-9],
        [5, 5, 9, 9],
        [5, 5, 9, 9],
        [-1e9, -1e9, 1e9, 1e9],
        [1e7, 1e7, 1e7 + 1, 1e7 + 1],
    ]
    (answer,) = model.score(
        [SceneGraph(ImageInfo("a", 1, 3000), Objects(boxes, ["cup"] * 5, [0, 1, 1, 1, 1]))]
    )
    assert np.isfinite(answer.probabilities).all()
    assert np.isfinite(answer.salience).all()


def test_it_trains_beside_empty_scenes_self_relations_and_several_predicates_on_a_pair():
    scenes = world(12)
    scenes[0] = scenes[0].keep_objects([])
    scenes[1] = replace(scenes[1].keep_objects([0]), relations=Relations([(0, 0)], ["on"]))
    scenes[2] = replace(scenes[2], relations=Relations([(1, 0), (1, 0)], ["on", "above"], counts=[2, 1]))
    card = job(scenes, {"schedule.validation": 0, "schedule.epochs": 2}).run().card
    assert "above" in card.vocabulary["predicates"]
    assert card.curves[1]["training_loss"] < card.curves[0]["training_loss"]


def test_scenes_without_relations_are_refused():
    with pytest.raises(InputError, match="relation"):
        job([scene.keep_objects([0]) for scene in world(3)]).run()


def test_a_mirror_exchanges_sides_or_leaves_the_scene_alone():
    names = ["left of", "right of", "on", "on the east side of", "brighter than", "left_of", "right_of"]
    assert augmentation.mirrored_rows(names) == [1, 0, 2, -1, 4, 6, 5]


def test_fine_tuning_learns_new_classes_and_predicates_and_keeps_the_old(trained):
    names = ("drone", "landing pad", "forklift", "parked on")
    tuned = job(world(30, seed=4, names=names), {"schedule.epochs": 5}, "fine-tune", parent=trained).run()
    model = network_of(tuned, "tuned")
    assert recall(model, world(20, seed=5, names=names)) > 90
    assert model.predicates[:3] == tuple(trained.card.vocabulary["predicates"])
    assert len(tuned.card.learned_from["core"].labels) == 90
    assert {("cup", "table"), ("drone", "landing pad")} <= tuned.statistics.keys()


def test_a_saved_model_is_the_same_model(trained, model, tmp_path):
    trained.save(tmp_path)
    again, scenes = Trained.read(tmp_path), world(3, seed=2)
    assert (again.card, again.statistics) == (trained.card, trained.statistics)
    assert np.array_equal(
        load_folder(tmp_path).score(scenes)[0].probabilities, model.score(scenes)[0].probabilities
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [(WEIGHTS, "x", "weights"), (CARD, "{", CARD), (CARD, "[1]", CARD), (CARD, '{"format": 9}', "format 9")],
)
def test_a_damaged_folder_names_the_cause(trained, tmp_path, name, content, cause):
    trained.save(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(ModelError, match=cause):
        load_folder(tmp_path)


def test_a_scene_keeps_each_fact_once_however_often_its_things_were_detected(model):
    (scene,) = world(1, seed=6)
    boxes, labels = scene.objects.boxes, scene.objects.labels
    doubled = Objects(np.vstack([boxes, boxes + 2]), labels * 2, [0.99] * 4 + [0.8] * 4, "detector")
    (kept,) = relate(model, [replace(scene, objects=doubled)], Selection(min_score=0))
    ends = [frozenset(pair) for pair in (kept.relations.pairs % 4).tolist()]
    assert len(ends) == len(set(ends))
    assert {len(pair) for pair in ends} == {2}
    assert set(kept.triples()[:2]) == set(scene.triples())
    assert set(kept.relations.sources) == {model.version}
    assert (np.diff(kept.relations.scores) <= 0).all()


@pytest.mark.cuda
def test_cuda_training_is_repeatable_and_agrees_with_the_cpu(tmp_path, monkeypatch):
    from transformers import BertConfig, BertModel, BertTokenizer

    # An encoder of its own, so that the test needs no download.
    monkeypatch.setenv("SGP_CACHE", str(tmp_path / "cache"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cup", "table", "dog"]
    BertTokenizer(vocab={word: row for row, word in enumerate(words)}).save_pretrained(tmp_path)
    config = BertConfig(vocab_size=8, hidden_size=32, num_hidden_layers=1, num_attention_heads=1)
    BertModel(config).save_pretrained(tmp_path)
    settings = {"schedule.epochs": 8, "network.encoder": str(tmp_path), "network.encoder_width": 32}
    first, again = (job(world(60), settings, device=torch.device("cuda")).run() for _ in range(2))
    assert same_weights(first, again)
    scenes, on_gpu = world(20, seed=1), network_of(first, "toy").cuda()
    assert recall(on_gpu, scenes) > 95
    answers = [each.score(scenes)[0].probabilities for each in (on_gpu, network_of(first, "toy"))]
    np.testing.assert_allclose(*answers, atol=1e-3)
