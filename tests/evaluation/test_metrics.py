from statistics import mean

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from sgplatform.errors import InputError
from sgplatform.evaluation.metrics import Protocol, RecallAccumulator
from sgplatform.evaluation.precomputed import score_predictions
from sgplatform.evaluation.ranking import ScoredPairs, ScoredTriples
from sgplatform.evaluation.scoring import given_pairs, score_model, score_pairs
from sgplatform.models.relations.base import PairScores, RelationModel
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from tests.evaluation import reference
from tests.strategies import PREDICATES, scenes

IMAGE = ImageInfo("a.jpg", 100, 100)
THINGS = Objects([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], ["man", "horse", "hat"])


def scene(*rows, objects=THINGS):
    """Rows of subject, predicate, object, and then score and count."""
    subjects, predicates, targets, scores, counts = zip(*((*row, 1, 1)[:5] for row in rows), strict=True)
    relations = Relations(list(zip(subjects, targets, strict=True)), predicates, scores, counts=counts)
    return SceneGraph(IMAGE, objects, relations)


def scored(task, truths, answers, **protocol):
    return score_predictions(answers, truths, Protocol(task, **protocol))


def near_misses(truth, random):
    """Each box detected twice, somewhat off, with random scores for all pairs and predicates."""
    boxes = truth.objects.boxes.repeat(2, axis=0) + random.integers(-4, 5, (2 * len(truth.objects), 4))
    pairs = np.argwhere(random.random((len(boxes), len(boxes))) < 0.7)
    objects = Objects(boxes, np.repeat(truth.objects.labels, 2).tolist())
    return ScoredPairs(objects, pairs, PREDICATES, random.random((len(pairs), len(PREDICATES))))


@pytest.mark.parametrize(
    ("task", "k"), [("phrase", 1), ("relationship", 1), ("relationship", 3), ("sgdet", 1)]
)
@pytest.mark.parametrize("as_file", [False, True])
@given(st.lists(scenes(), min_size=1, max_size=4), scenes(), st.integers(0, 999))
def test_figures_equal_the_reference(task, k, as_file, truths, training, seed):
    assume(len(training.relations) and any(len(truth.relations) for truth in truths))
    random = np.random.default_rng(seed)
    answers = [near_misses(truth, random) for truth in truths]
    accumulator = RecallAccumulator(Protocol(task, (3, 20, 500), k), statistics_of([training]))
    for start in (0, 2):
        batch = answers[start : start + 2]
        if as_file:
            batch = [
                ScoredTriples(
                    a.objects, a.pairs.repeat(4, axis=0), PREDICATES * len(a.pairs), a.scores.ravel()
                )
                for a in batch
            ]
        accumulator.add(truths[start : start + 2], batch)

    expected, seen = {}, set(training.triples())
    vocabulary = {name for each in (training, *truths) for name in each.relations.predicates}
    for prefix, per_pair in {"": k, **({"ng": None} if task == "sgdet" else {})}.items():
        for limit in (3, 20, 500):
            images = []
            for truth, answer in zip(truths, answers, strict=True):
                triples = [
                    (score, s, name, o)
                    for (s, o), scores in zip(answer.pairs, answer.scores, strict=True)
                    for name, score in zip(PREDICATES, scores, strict=True)
                ]
                guesses = [
                    reference.row(answer.objects, *each) for each in reference.top(triples, per_pair, limit)
                ]
                rows = reference.truth_rows(truth)
                images.append((rows, reference.found(task, rows, guesses)))
            each = [reference.recall(task, images, lambda names, p=p: names[1] == p) or 0 for p in vocabulary]
            expected[f"{prefix}R@{limit}"] = reference.recall(task, images)
            expected[f"{prefix}mR@{limit}"] = mean(each)
            expected[f"{prefix}zR@{limit}"] = reference.recall(task, images, lambda names: names not in seen)
    assert accumulator.result().figures == pytest.approx({n: v for n, v in expected.items() if v is not None})


def test_an_overlap_of_exactly_a_half_is_a_hit():
    truth = scene((0, "ride", 1))
    for width, hits in ((20, 1), (20.01, 0)):
        wider = THINGS.replace(boxes=[[0, 0, width, 10], *THINGS.boxes[1:]])
        assert scored("relationship", [truth], [scene((0, "ride", 1), objects=wider)]).hits["R@50"] == hits


def test_a_row_annotated_twice_needs_two_predictions_in_vrd_and_one_in_motifs():
    truth, answer = scene((0, "ride", 1, 1, 2), (0, "wear", 2)), scene((0, "ride", 1))
    assert scored("relationship", [truth], [answer]).hits["R@50"] == 1
    assert scored("sgdet", [truth], [answer]).hits["R@50"] == 2


def test_the_predicate_task_answers_once_per_truth_row():
    truth = scene((0, "ride", 1, 1, 2), (0, "on", 1), (0, "wear", 2))
    unasked = (1, "near", 2, 1.0)
    answer = scene(unasked, (0, "ride", 1, 0.9), (0, "on", 1, 0.8), (0, "wear", 2, 0.7))
    # "ride" is said three times, so "wear" comes fourth.
    assert scored("predicate", [truth], [answer], at=(3, 4)).hits == {"R@3": 2, "R@4": 3}
    assert scored("predicate", [truth], [answer], at=(1, 2, 3), k=2).hits == {"R@1": 2, "R@2": 3, "R@3": 4}


def test_a_file_with_one_answer_for_each_truth_row_is_taken_as_it_is():
    truths = [scene((0, "ride", 1), (0, "on", 1)), scene((0, "wear", 2))]
    assert scored("predicate", truths, truths).hits["R@50"] == 3
    two_a_pair = [truths[0], scene((0, "wear", 2), (0, "on", 2))]
    assert scored("predicate", truths, two_a_pair).hits["R@50"] == 2


def test_detected_boxes_do_not_pass_for_given_ones():
    detected = scene((0, "ride", 1), objects=THINGS.replace(boxes=THINGS.boxes + 1))
    with pytest.raises(InputError, match="the task for detected boxes is sgdet"):
        scored("predcls", [scene((0, "ride", 1))], [detected])


def test_k_above_100_is_not_cut():
    objects = Objects([[20 * i, 0, 20 * i + 10, 10] for i in range(201)], ["tree"] * 201)
    truth = scene(*((i, "near", i + 1) for i in range(200)), objects=objects)
    assert scored("predcls", [truth], [truth], at=(150, 250)).hits["R@150"] == 150


@pytest.mark.parametrize("task", ["predicate", "phrase", "relationship", "predcls", "sgcls", "sgdet"])
def test_images_without_predictions_stay_in_the_denominator(task):
    truth, nothing = scene((0, "ride", 1)), SceneGraph(IMAGE)
    assert scored(task, [truth, truth], [truth, nothing]).figures["R@50"] == 50
    none = scored(task, [truth, truth], [nothing, nothing])
    assert (none.rows, set(none.figures.values())) == (2, {0})


def test_salience_and_box_scores_rank_pairs_unless_the_pairs_are_given():
    truth = scene((0, "ride", 1), (0, "wear", 2))
    scores = [PairScores(given_pairs(truth), np.array([[0.6, 0.4], [0.9, 0.1]]), np.array([0.9, 0.5]))]

    def first_is_hit(task, detections=None):
        return score_pairs([truth], scores, ["ride", "wear"], Protocol(task, (1,)), None, detections).hits[
            "R@1"
        ]

    assert (first_is_hit("predcls"), first_is_hit("predicate")) == (1, 0)
    assert not first_is_hit("sgdet", [SceneGraph(IMAGE, THINGS.replace(scores=[1, 0.5, 1]))])


def test_a_model_is_never_shown_the_relations():
    class Cheat(RelationModel):
        predicates = ("ride",)

        def score(self, scenes, pairs=None):
            sizes = [len(each.relations) for each in scenes]
            return [
                PairScores(s.relations.pairs, np.ones((n, 1)), np.ones(n))
                for s, n in zip(scenes, sizes, strict=True)
            ]

    assert score_model(Cheat(), [scene((0, "ride", 1))], Protocol("predcls")).hits["R@50"] == 0


@pytest.mark.parametrize(
    "arguments", [("detection",), ("phrase", (0,)), ("phrase", (), 0), ("sgdet", (), 70)]
)
def test_an_impossible_protocol_is_refused(arguments):
    with pytest.raises(InputError):
        Protocol(*arguments)
