"""Vectors from ingest to search, with the real models on real photos."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import sgplatform as sgp
from sgplatform import corrections
from sgplatform.errors import ModelError
from sgplatform.images.samples import sample_photos
from sgplatform.ingest import load_profile
from sgplatform.models.embedder import VectorSettings, patch_coverage
from sgplatform.text.siglip import SIGLIP, SiglipText, siglip_text
from tests.conftest import run_sgp
from tests.retrieval.test_search import LEFT, boxed, ranking


@pytest.fixture(scope="module")
def pipeline():
    return sgp.Pipeline()


@pytest.fixture(scope="module")
def scenes(pipeline):
    return {scene.image.name: scene for scene in pipeline.scenes(sample_photos())}


def reject(store, image, label):
    review = sgp.open_review(store, image)
    edit = corrections.Reject("object", review.scene.objects.labels.index(label))
    return sgp.correct(store, image, [edit], revision=review.revision)


def test_both_towers_agree_with_transformers(scenes, monkeypatch):
    from transformers import AutoModel, AutoProcessor

    from sgplatform.hub.download import load_pretrained

    texts = ["a cat.", "Zwei Hunde am Strand", "海辺の犬", "word " * 100]
    files = ("tokenizer.json", "tokenizer_config.json", "preprocessor_config.json")
    pictures = [Image.open(scene.image.uri).convert("RGB") for scene in scenes.values()][:2]
    options = {"padding": "max_length", "max_length": 64, "truncation": True, "return_tensors": "pt"}
    inputs = load_pretrained(AutoProcessor, SIGLIP, files)(
        text=[text.lower() for text in texts], images=pictures, **options
    )
    with torch.no_grad():
        stock = load_pretrained(AutoModel, SIGLIP)(**inputs)
    ours = np.array([scene.vectors.unit[0] for scene in scenes.values()][:2])
    assert np.vecdot(ours, stock.image_embeds.numpy()).min() > 0.98
    assert np.vecdot(siglip_text(SIGLIP).encode(texts), stock.text_embeds.numpy()).min() > 0.998
    monkeypatch.setenv("SGP_RUNTIME", "torch")
    assert np.vecdot(SiglipText(SIGLIP).encode(texts), stock.text_embeds.numpy()).min() > 0.99999


def test_patch_coverage():
    covered = patch_coverage(np.array([[0, 0.5, 0.75, 1], [0.1, 0.1, 0.2, 0.3]]), 2)
    assert covered == pytest.approx(np.array([[0, 0, 1, 0.5], [0.08, 0, 0, 0]]))


def test_words_that_are_no_labels(store, scenes, tmp_path):
    store.write(scenes.values())
    for text, name in {
        "a black and white photo of a photographer": "camera",
        "an astronaut": "astronaut",
        "a woman in an orange suit": "astronaut",
        "espresso": "coffee",
        "eine Katze": "chelsea",
        "猫": "chelsea",
    }.items():
        best = next(sgp.search(store, text))
        assert best.name.startswith(name) and best.fits, text
    result = run_sgp(store.location, "search", "a submarine", "--sheet", tmp_path / "sheet.png")
    assert "Nothing fits" in result.stderr and "True" not in result.stdout and "False" in result.stdout
    assert Image.open(tmp_path / "sheet.png").width > 700
    assert len(ranking(store, "a submarine", images=sample_photos()[:2], limit=None)) == 2


def test_two_people_are_told_apart(embedded_store, pipeline, tmp_path):
    from skimage import data

    both = np.hstack([data.astronaut(), np.stack([data.camera()] * 3, axis=-1)])
    Image.fromarray(both).save(tmp_path / "both.png")
    embedded_store.write([pipeline.scene(tmp_path / "both.png")])

    def best(text):
        return next(sgp.search(embedded_store, text))

    assert (
        best("a person in a spacesuit").objects[0].box[2]
        < 512
        < best("a person using a tripod").objects[0].box[2]
    )
    true, false = (
        best(f"a person who wears {clothes} uses a tripod")
        for clothes in ("a dark coat", "an orange spacesuit")
    )
    assert true.score > false.score


def test_corrections_outrank_the_vectors(embedded_store, scenes):
    store = embedded_store
    store.write([*scenes.values(), boxed("labelled", [("cat", LEFT)])])
    assert ranking(store, "a cat")[:2] == ["labelled", "chelsea.png"]
    review = reject(store, "chelsea.png", "cat")
    assert all(
        "chelsea.png" not in ranking(store, text) for text in ("a cat", "kitten", "a tabby cat on a rug")
    )
    assert "chelsea.png" in ranking(store, "whiskers")[:1]
    assert store.scene("chelsea.png").vectors == scenes["chelsea.png"].vectors
    sgp.undo(store, "chelsea.png", revision=review.revision)
    assert ranking(store, "kitten")[0] == "chelsea.png"


def test_ingesting_again_adds_vectors_and_keeps_corrections(embedded_store, pipeline, tmp_path):
    store, (photo,) = embedded_store, [path for path in sample_photos() if "coffee" in path.name]
    (tmp_path / "plain.toml").write_text("[vectors]\nenabled = false\n")
    sgp.ingest_images(store, [photo], profile=tmp_path / "plain.toml")
    reject(store, photo, "cup")
    before = store.scene(photo)
    assert before.vectors is None and ranking(store, "espresso") == []
    assert sgp.ingest_images(store, [photo], profile=pipeline).ingested == 1
    after = store.scene(photo)
    assert after.corrections.pins == before.corrections.pins and after.objects == before.objects
    assert ranking(store, "espresso") == [photo.name]
    assert sgp.ingest_images(store, [photo], profile=pipeline).skipped == 1


def test_another_kind_of_model_is_refused():
    with pytest.raises(ModelError, match="not a SigLIP 2"):
        sgp.Pipeline(replace(load_profile(), vectors=VectorSettings(model="facebook/detr-resnet-50")))


def test_cypher_can_use_the_vectors(store, scenes):
    store.write(scenes.values())
    query = scenes["coffee.png"].vectors.unit[0]
    expected = sorted(scenes, key=lambda name: -scenes[name].vectors.unit[0] @ query)
    rows = run_sgp(store.location, "query", "looks-like", "--param", "image=coffee.png", "--format", "json")
    assert [row["name"] for row in json.loads(rows.stdout)] == expected[1:]
    text = """MATCH (i:Image)-[:HAS_VECTOR]->(v:Vector), (i)-[:CONTAINS]->(o:Object)
        WHERE [v.x1, v.y1, v.x2, v.y2] = [o.x1, o.y1, o.x2, o.y2]
        RETURN o.label AS label ORDER BY vector.similarity.cosine([] + v.values, $words) DESC LIMIT 1"""
    assert list(store.cypher(text, {"words": sgp.embed_text(["a cat"])[0].tolist()})) == [{"label": "cat"}]
    (row,) = json.loads(
        run_sgp(
            store.location, "cypher", "MATCH (v:Vector) RETURN v.values LIMIT 1", "--format", "json"
        ).stdout
    )
    assert len(bytes.fromhex(row["v.values"])) == 768
