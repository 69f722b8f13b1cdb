import pickle
import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torch_geometric.data import Batch, InMemoryDataset

from sgplatform.errors import InputError, NotFoundError
from sgplatform.formats import (
    LabelIndex,
    SceneDataset,
    import_dataset,
    load_pyg,
    to_pyg,
    to_pyg_hetero,
    write_scenes,
)
from tests import strategies
from tests.formats.samples import line, save

SCENES = st.lists(strategies.scenes(("human", "model@1")), min_size=1, max_size=3)


@given(SCENES)
def test_the_pyg_export_is_plain_data_and_batches_to_the_same_triples(tmp_path, monkeypatch, scenes):
    monkeypatch.setattr("sgplatform.formats.pyg._SCENES_AT_ONCE", 2)
    write_scenes("pyg", scenes, tmp_path / "out.pt")
    torch.load(tmp_path / "out.pt", weights_only=True)
    graphs, vocabulary = load_pyg(tmp_path / "out.pt")
    for scene, graph in zip(scenes, graphs, strict=True):
        expected = to_pyg(scene, vocabulary).to_dict()
        assert graph.to_dict().keys() == expected.keys()
        for key, value in expected.items():
            assert torch.equal(graph[key], value) if torch.is_tensor(value) else graph[key] == value

    batch = Batch.from_data_list(list(graphs))
    labels, predicates = list(vocabulary.labels), list(vocabulary.predicates)
    assert [
        (labels[subject], predicates[predicate], labels[target])
        for subject, target, predicate in zip(*batch.y[batch.edge_index], batch.edge_type, strict=True)
    ] == [triple for scene in scenes for triple in scene.triples()]
    assert [labels[label] for label in batch.y[batch.attribute_index]] == [
        scene.objects.labels[owner] for scene in scenes for owner in scene.attributes.owners
    ]
    (own := InMemoryDataset()).load(str(tmp_path / "out.pt"))
    assert torch.equal(own[-1].edge_index, graphs[-1].edge_index)


@given(SCENES)
def test_graphs_without_numbers_and_with_attribute_nodes(scenes):
    assert Batch.from_data_list([to_pyg(one) for one in scenes]).labels == [
        list(one.objects.labels) for one in scenes
    ]
    (vocabulary := LabelIndex()).include(scenes[0])
    graph = to_pyg_hetero(scenes[0], vocabulary)
    assert graph["object", "relates", "object"].edge_index.T.tolist() == scenes[0].relations.pairs.tolist()
    assert graph["object", "has", "attribute"].edge_index[0].tolist() == scenes[0].attributes.owners.tolist()
    assert (
        tuple(list(vocabulary.attributes)[one] for one in graph["attribute"].y) == scenes[0].attributes.names
    )


def test_a_pickled_object_is_refused(tmp_path):
    torch.save((LabelIndex(), {}), tmp_path / "other.pt")
    with pytest.raises(InputError, match="not a pyg export"):
        load_pyg(tmp_path / "other.pt")


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_stored_dataset_streams_through_a_data_loader(store, tmp_path):
    lines = [line(f"{number}.jpg", split="train") for number in range(5)]
    lines.append(line("held-out.jpg", split="test", relations=[[1, "under", 0], [0, "above", 1]]))
    import_dataset(store, "jsonl", save(tmp_path / "own.jsonl", lines), dataset="d")
    train, stored = SceneDataset(store, "D", "Training"), list(store.scenes("d", "train"))
    assert (len(train), list(train), train[-1]) == (5, stored, stored[-1])
    assert train.__getitems__([3, 0, 3]) == [stored[3], stored[0], stored[3]]

    loader = DataLoader(train, batch_size=2, num_workers=2, collate_fn=list, timeout=60)
    assert [scene for batch in loader for scene in batch] == stored
    spawned = pickle.loads(pickle.dumps(train))
    assert spawned[0] == stored[0]
    spawned._store().close()

    assert list(train.vocabulary.predicates) == ["above", "riding", "under"]
    assert train.as_pyg()[0].edge_type.tolist() == [1]
    with pytest.raises(NotFoundError, match="split val"):
        SceneDataset(store, "d", "val")


def test_torch_geometric_loads_by_itself_and_batches_our_graphs():
    script = """
from torch_geometric.loader import DataLoader
from sgplatform.pyg import HeteroData, to_pyg
from sgplatform.scene import ImageInfo, SceneBuilder

builder = SceneBuilder()
builder.add_object("cup", (1, 1, 5, 5))
(batch,) = DataLoader([to_pyg(builder.build(ImageInfo("a.jpg", 9, 9)))] * 2, batch_size=2)
assert batch.batch.tolist() == [0, 1] and not HeteroData().node_types
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
