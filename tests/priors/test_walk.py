import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from safetensors.numpy import load, save

from sgplatform.errors import InputError
from sgplatform.evaluation.metrics import Protocol
from sgplatform.evaluation.scoring import score_model
from sgplatform.formats import read_scenes
from sgplatform.models.relations.prior_model import PriorModel
from sgplatform.priors.arrays import statistics_from_arrays, statistics_to_arrays
from sgplatform.priors.prior import Prior
from sgplatform.priors.statistics import statistics_of, tally
from sgplatform.scene import ImageInfo, SceneGraph
from sgplatform.text.label_vectors import glove_vectors, label_vectors
from tests import strategies

GLOVE = """\
person 1 0 0
man 0.9 0.2 0
horse 0 1 0
pony 0.1 0.9 0
hat 0 0 1
traffic 0.5 -1 0
light 0.5 0 2
für -1 0.5 0.5
"""
some_statistics = st.lists(strategies.scenes(), max_size=4).map(statistics_of)


def counted(rows):
    return tally(rows, rows.values(), np.tile([0.0, 0, 1, 1], (len(rows), 2, 1)), {})


RIDERS = counted(
    {("person", "ride", "horse"): 3, ("person", "feed", "horse"): 1, ("person", "wear", "hat"): 6}
)


@pytest.fixture
def glove(tmp_path):
    (path := tmp_path / "glove.txt").write_text(GLOVE, encoding="utf-8")
    return path


@given(some_statistics)
def test_statistics_survive_safetensors(statistics):
    assert statistics_from_arrays(load(save(statistics_to_arrays(statistics)))) == statistics


@given(some_statistics, st.sampled_from([0, 0.3, 0.5, 0.95]), st.sampled_from([0.07, 0.5, 3]))
def test_the_walk_equals_the_dense_solution(glove, statistics, balance, temperature):
    assume(statistics)
    prior = Prior(statistics, balance=balance, temperature=temperature, embeddings=glove)
    vectors = glove_vectors(prior.categories, glove)
    pairs = [(a, b) for a in prior.categories for b in prior.categories]
    cosine = dict(zip(pairs, (vectors @ vectors.T).ravel(), strict=True))
    steps = np.array(
        [[np.exp((cosine[a, c] + cosine[b, d]) / temperature) for c, d in pairs] for a, b in pairs]
    )
    steps /= steps.sum(axis=1, keepdims=True)
    start = np.array(
        [
            [statistics[pair].predicates[name] if pair in statistics else 0 for pair in pairs]
            for name in prior.predicates
        ]
    )
    dense = (1 - balance) * start / start.sum() @ np.linalg.inv(np.eye(len(pairs)) - balance * steps)

    for (subject, target), expected in zip(pairs, dense.T, strict=True):  # one by one needs no table
        assert prior.joint([subject], [target])[0] == pytest.approx(expected, abs=1e-12)
    assert "table" not in vars(prior)
    assert prior.table.reshape(dense.shape) == pytest.approx(dense, abs=1e-12)
    assert prior.joint(*zip(*pairs, strict=True)) == pytest.approx(dense.T, abs=1e-12)


def test_a_new_label_borrows_from_similar_ones_whatever_else_is_asked(glove):
    alone = Prior(RIDERS, embeddings=glove).conditional(["Man "], ["pony"])
    prior = Prior(RIDERS, embeddings=glove)
    together = prior.conditional(["hat", "man", "man", "zzz"], ["person", "pony", "hat", "horse"])
    assert prior.predicates == ("feed", "ride", "wear")
    assert alone[0] == pytest.approx([0.25, 0.75, 0], abs=1e-3)
    assert together[1] == pytest.approx(alone[0])
    assert together[2, 2] > 0.99
    assert (together > 0).all()
    assert together.sum(axis=1) == pytest.approx(1)


def test_without_the_walk_it_is_the_counts_and_needs_no_embeddings():
    prior = Prior(RIDERS, balance=0, embeddings="missing.txt")
    assert prior.joint(["person", "cat"], ["horse", "mat"]).tolist() == [[0.1, 0.3, 0], [0, 0, 0]]
    expected = np.array([[1.1 / 5, 3.3 / 5, 0.6 / 5], [0.1, 0.3, 0.6]])
    assert prior.conditional(["person", "cat"], ["horse", "mat"]) == pytest.approx(expected)


def test_scenes_without_pairs_get_empty_scores(glove):
    (scores,) = PriorModel(Prior(RIDERS, embeddings=glove)).score([SceneGraph(ImageInfo("a", 9, 9))])
    assert scores.probabilities.shape == (0, 3)


@pytest.mark.parametrize(
    "settings", [{"balance": 1}, {"balance": float("nan")}, {"temperature": 0}, {"back_off": -1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match="must be"):
        Prior(RIDERS, **settings)


def test_too_many_categories_are_refused_before_any_work():
    prior = Prior(counted({(f"a{n}", "on", f"b{n}"): 1 for n in range(2501)}), embeddings="missing.txt")
    with pytest.raises(InputError, match="up to 5,000 categories"):
        prior.conditional(["a1"], ["b1"])


def test_the_prior_alone_meets_its_targets_on_vrd(data_dir):
    train, test = (
        list(read_scenes("vrd", data_dir / f"vrd/annotations_{split}.json", dataset="vrd"))
        for split in ("train", "test")
    )
    model = PriorModel(Prior(statistics_of(train)))
    one, many = (score_model(model, test, Protocol("predicate", at=(50, 100), k=k)).figures for k in (1, 70))
    assert one["R@50"] >= 52.5
    assert many["R@50"] >= 88.7
    assert many["R@100"] >= 95.5


def test_glove_averages_words_and_reports_missing_labels(glove, caplog):
    vectors = label_vectors(["traffic light", "traffic-light", "red hat", "zzz"], str(glove))
    light = np.array([1, -1, 2]) / 6**0.5
    assert vectors == pytest.approx(np.array([light, light, [0, 0, 1], [0, 0, 0]]))
    assert "1 of 4 labels, such as 'zzz'" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GLOVE.replace("\n", "\r\n"),
        GLOVE.replace(" ", "\t").replace("\n", " \n\n"),
        GLOVE.upper(),
        "8 3\n" + GLOVE,
        "My vectors, 3 numbers each\n" + GLOVE,
        "Hat 9 9 9\n" + GLOVE + "HAT 7 1 7\nhat trick 1 2 3\n",
    ],
)
def test_glove_files_as_people_save_them(glove, text):
    labels = ["person", "hat", "für"]
    expected = glove_vectors(labels, glove)
    glove.write_bytes(text.encode())
    assert np.array_equal(glove_vectors(labels, glove), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a GloVe file"),
        (GLOVE.replace(" ", ",").encode(), "not a GloVe file"),
        (GLOVE.encode("utf-16"), "not UTF-8"),
        (b"person 1 0 0\nhorse 0 1", "line 2"),
        (b"person 1 0 0\nhorse 0 nan 1", "line 2"),
        (b"person 1 0 0\nhorse 0,5 1 0", "line 2"),
        (b"person 1,5 0 0\nhorse 0 1 0", "line 1"),
        (b"cat 1 0 0", "no vector for any category"),
    ],
)
def test_bad_glove_files_are_named(glove, content, message):
    glove.write_bytes(content)
    with pytest.raises(InputError, match=f"glove.txt.*{message}"):
        Prior(RIDERS, embeddings=glove).joint(["person"], ["horse"])
