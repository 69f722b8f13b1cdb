import json
import random
from dataclasses import replace

import pytest

from sgplatform.errors import InputError, NotFoundError
from sgplatform.retrieval import similar_scenes
from sgplatform.retrieval.candidates import Candidates
from sgplatform.retrieval.similar_scenes import similar
from sgplatform.scene import ImageVectors, Objects
from tests.conftest import run_sgp
from tests.retrieval.test_against_networkx import random_batches
from tests.retrieval.test_find import scene
from tests.retrieval.test_search import boxed


def test_stopping_early_changes_nothing(store, monkeypatch):
    rng = random.Random(0)
    for batch in random_batches(rng, 100):
        store.write(batch)
    every_image = store.image_ids()
    for query in every_image[:8]:
        options = {
            "dataset": rng.choice([None, None, "a"]),
            "source": rng.choice([None, "human", "predicted", "model"]),
            "layout": rng.random() < 0.3,
        }
        best = list(similar(store, query, limit=5, **options))
        with monkeypatch.context() as patch:
            patch.setattr(similar_scenes, "_LabelCandidates", lambda *_: Candidates(every_image))
            assert best == list(similar(store, query, limit=None, **options))[:5]
        assert len(best) == 5


def test_rare_and_salient_triples_weigh_more(embedded_store):
    store = embedded_store
    common = [scene(f"common{n}.jpg", "cat/on/mat", "dog/near/bed") for n in range(5)]
    query = scene("query.jpg", "cat/on/mat", "dog/under/bed")
    store.write([query, scene("rare.jpg", "cat/near/mat", "dog/under/bed"), *common])
    rows = json.loads(run_sgp(store.location, "similar", "query.jpg", "--format", "json").stdout)
    assert (len(rows), rows[0]["name"]) == (6, "rare.jpg")
    assert "dog under bed" in rows[0]["shared"]
    first = next(similar(store, "query.jpg", include_self=True))
    assert (first.name, first.score) == ("query.jpg", 1)
    lopsided = replace(query, relations=query.relations.replace(salience=[0.9, 0.01]))
    assert next(similar(store, lopsided)).name.startswith("common")


def test_another_vocabulary_and_layout(embedded_store):
    here = scene("here.jpg", "cat/on/couch")
    there = replace(here, objects=here.objects.replace(boxes=here.objects.boxes + 3))
    embedded_store.write([here, replace(there, image=replace(here.image, name="there.jpg"))])
    query = replace(here, objects=here.objects.replace(labels=["cat", "sofa"]), dataset="new")
    assert [one.score for one in similar(embedded_store, query)] == [1, 1]
    first, second = similar(embedded_store, query, layout=True)
    assert (first.name, first.score) == ("here.jpg", 1) and second.score < 0.6


def test_a_new_photo_is_analysed_and_not_stored(embedded_store, tmp_path):
    from PIL import Image
    from skimage import data

    Image.fromarray(data.chelsea()).save(tmp_path / "new.png")
    embedded_store.write([scene("cat.jpg", "cat/on/mat"), scene("bus.jpg", "bus/on/street")])
    assert next(similar(embedded_store, tmp_path / "new.png")).name == "cat.jpg"
    assert len(embedded_store.image_ids()) == 2


def test_nothing_to_compare(embedded_store):
    embedded_store.write([scene("empty.jpg", annotated=True)])
    with pytest.raises(InputError, match="no objects"):
        similar(embedded_store, "empty.jpg")
    with pytest.raises(NotFoundError, match=r"no image missing\.jpg"):
        similar(embedded_store, "missing.jpg")


def test_a_large_thing_outweighs_many_specks(embedded_store):
    benches = [("bench", (5 * n, 0, 5 * n + 4, 3)) for n in range(8)]
    horse = [("horse", (0, 20, 100, 70))]
    embedded_store.write([boxed("query", horse + benches), boxed("horse", horse), boxed("benches", benches)])
    assert [one.name for one in similar(embedded_store, "query")] == ["horse", "benches"]


def test_vectors_tell_apart_what_the_graph_cannot(store):
    def seen(name, vector, label="cat"):
        vectors = vector and ImageVectors.of("some/model", vector)
        return replace(boxed(name, [(label, (0, 0, 50, 50))], source="model"), vectors=vectors)

    near, far = [1, 0.2, 0], [1, 1.5, 0]
    store.write([seen("query", [1, 0, 0]), seen("a far", far), seen("near", near), seen("dog", near, "dog")])
    assert [one.name for one in similar(store, "query")] == ["near", "dog", "a far"]
    assert next(similar(store, "query", include_self=True)).score == 1
    store.write([seen("no vectors", None), replace(seen("nothing found", near), objects=Objects())])
    assert {one.name for one in similar(store, "query", limit=4)} == {
        "near",
        "no vectors",
        "dog",
        "nothing found",
    }
    assert {one.name for one in similar(store, "nothing found", limit=2)} == {"near", "dog"}
