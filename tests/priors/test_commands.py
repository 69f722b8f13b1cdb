import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from sgplatform.formats.prior_graph import prior_to_pyg
from sgplatform.retrieval.stored_prior import load_prior
from sgplatform.scene import ImageInfo, Objects, Relations, SceneGraph
from sgplatform.text.embeddings import embed_labels
from tests.conftest import run_sgp

ODD = "<b>$\\x & 'y'$"


def stable(dataset="d", split="train", name="a.jpg"):
    objects = Objects(
        [[0, 0, 10, 10], [5, 0, 15, 10], [20, 0, 30, 10], [2, 0, 4, 2], [0, 0, 90, 90]],
        ["person", "horse", "horse", "hat", ODD],
    )
    relations = Relations(
        [[0, 1], [0, 2], [0, 3], [0, 4]], ["ride", "feed", "wear", "in"], counts=[3, 1, 2, 1]
    )
    return SceneGraph(ImageInfo(name, 100, 100), objects, relations, dataset=dataset, split=split)


@pytest.fixture
def prior_command(embedded_store):
    embedded_store.write([stable()])
    return lambda *arguments, status=0: run_sgp(embedded_store.location, "prior", *arguments, status=status)


def rows_by_name(result):
    return {row["name"]: row for row in json.loads(result.stdout)}


def test_show_gives_counts_walk_and_factors_of_train_alone(store, sgp):
    store.write([stable(), stable(split="test", name="b.jpg")])
    rows = rows_by_name(sgp("prior", "show", "Person", "horse", "--format", "json"))
    assert (rows["ride"]["count"], rows["ride"]["share"], rows["wear"]["count"]) == (3, 0.75, 0)
    assert sum(row["walked"] or 0 for row in rows.values()) == pytest.approx(1)
    assert (rows["zoom_out"]["count"], rows["zoom_out"]["mean"], rows["zoom_in"]["max"]) == (3, 0.5, 2)


def test_show_answers_for_a_pair_never_seen(prior_command):
    result = prior_command("show", "man", "pony", "--limit", 1)
    assert result.stdout.splitlines()[2].split()[:2] == ["ride", "0"]
    assert "No relation" in result.stderr


def test_show_takes_glove_and_then_imports_no_torch(prior_command, embedded_store, tmp_path):
    (glove := tmp_path / "glove.txt").write_text("person 1 0 0\nhorse 0 1 0\nhat 0 0 1\npony 0 0.1 1\n")
    script = (
        "import sys, sgplatform.cli as c; c.main(standalone_mode=False); assert 'torch' not in sys.modules"
    )
    arguments = ["--store", embedded_store.location, "prior", "show", "person", "pony", "--embeddings", glove]
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    assert result.stdout.splitlines()[2].startswith("wear")  # this file makes a pony a kind of hat


def test_plots_keep_labels_as_text(prior_command, tmp_path):
    prior_command("show", "person", ODD, "--plot", tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert ".svg" in prior_command("show", "person", "horse", "--plot", tmp_path / "a.txt", status=1).stderr


def test_the_dataset_must_be_clear_and_have_statistics(prior_command, embedded_store):
    embedded_store.write([stable("other"), stable("held", "test")])
    for options, message in [
        ([], "d, other"),
        (["--dataset", "held"], "outside val"),
        (["--dataset", "x"], "no dataset"),
    ]:
        assert message in prior_command("show", "person", "horse", *options, status=1).stderr


def test_npz_holds_the_walk_and_needs_no_pickle(prior_command, embedded_store, tmp_path):
    prior_command("export", "npz", tmp_path / "prior", "--lambda", 0.3)
    with np.load(tmp_path / "prior", allow_pickle=False) as saved:
        assert saved["categories"].tolist() == [ODD, "hat", "horse", "person"]
        assert saved["joint"] == pytest.approx(load_prior(embedded_store, balance=0.3).table)
        assert saved["observed"][:, 2].sum() == 7


def test_pyg_loads_safely_as_valid_hetero_data(prior_command, embedded_store, tmp_path):
    import torch

    prior_command("export", "pyg", tmp_path / "prior.pt")
    expected = prior_to_pyg(load_prior(embedded_store))
    data = type(expected).from_dict(torch.load(tmp_path / "prior.pt", weights_only=True))
    assert data.validate()
    assert data.edge_types == expected.edge_types
    edges = data["predicate", "observed_with", "pair"]
    predicate, pair = edges.edge_index[:, edges["count"].argmax()]
    target = data["pair", "object", "category"].edge_index[1, pair]
    assert (data["predicate"].names[predicate], data["category"].names[target]) == ("ride", "horse")
    assert data["pair"].joint[pair].argmax() == predicate


@pytest.mark.parametrize("balance", [0, 0.5])
def test_graphml_is_the_stored_graph(prior_command, tmp_path, balance):
    prior_command("export", "graphml", tmp_path / "prior.graphml", "--lambda", balance)
    graph = nx.read_graphml(tmp_path / "prior.graphml")
    observed = {
        (graph.nodes[start]["name"], graph.nodes[end]["object"]): edge["count"]
        for start, end, edge in graph.edges(data=True)
        if edge["kind"] == "OBSERVED_WITH"
    }
    assert observed == {("ride", "horse"): 3, ("feed", "horse"): 1, ("wear", "hat"): 2, ("in", ODD): 1}


def test_named_queries_read_the_prior(store, sgp):
    cap = stable(name="b.jpg")
    man = cap.objects.replace(labels=["person", "pony", "dog", "cap", "field"])
    store.write([stable(), stable("other"), SceneGraph(cap.image, man, cap.relations, dataset="d")])
    store.link_categories(embed_labels)

    def query(name, **parameters):
        options = [part for key, value in parameters.items() for part in ("--param", f"{key}={value}")]
        return json.loads(sgp("query", f"prior-{name}", *options, "--format", "json").stdout)

    pair = {"dataset": "d", "subject": "person", "object": "horse"}
    assert query("predicates", **pair)[0] == {"predicate": "ride", "count": 3, "share": 0.75}
    assert [(row["object"], row["share"]) for row in query("pairs", dataset="d", predicate="ride")] == [
        ("horse", 0.5),
        ("pony", 0.5),
    ]
    (factors,) = query("abs", **pair)
    assert (factors["contains"], factors["zoom_out_mean"], factors["zoom_in_max"]) == (0, 0.5, 2)
    nearest = query("similar", category="horse")[0]
    assert nearest["category"] == "pony"
    step = query("step", **pair, temperature=0.5)[0]
    assert step["predicate"] == "ride"
    assert step["weight"] == pytest.approx(3 + 3 * np.exp((nearest["weight"] - 1) / 0.5))
