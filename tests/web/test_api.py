"""The JSON API against the Python one, on both engines."""

import io
import json
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock
from PIL import Image

from sgplatform import find, open_store, search, similar
from sgplatform.images.decoding import file_of
from sgplatform.store.embedded import Layout
from tests.web.conftest import rider, serving


def got(api, path, status=200, **parameters):
    response = api.get(f"/api/{path}", params=parameters)
    assert response.status_code == status, response.text
    return response.json()


def as_json(matches):
    return json.loads(json.dumps([asdict(match) for match in matches]))


def test_an_empty_store_answers_with_empty_lists(api):
    assert got(api, "store")["datasets"] == []
    for path in ("scenes", "review"):
        assert got(api, path) == {"items": [], "more": False}
    for path in ("stats", "pairs", "runs", "completions", "distributions/object"):
        assert got(api, path) == []
    assert "photo" in [model["model"] for model in got(api, "models")]


def test_searches_give_the_rows_of_the_python_api_page_by_page(api, store, ids):
    pattern = "person ride horse"
    first, second = (got(api, "search", pattern=pattern, limit=2, offset=offset) for offset in (0, 2))
    assert got(api, "search", pattern=pattern, limit=2, source="", dataset="", split="") == first
    assert (first["more"], second["more"]) == (True, False)
    assert first["items"] + second["items"] == as_json(find(store, pattern))
    filtered = {"pattern": pattern, "source": "predicted", "min_score": 0.6, "dataset": "riders"}
    assert [match["name"] for match in got(api, "search", **filtered)["items"]] == ["sure.png"]
    rows = api.post("/api/cypher", json={"text": got(api, "search/cypher", **filtered)["cypher"]}).json()
    assert [row["name"] for row in rows["rows"]] == ["sure.png"]
    assert got(api, "similar", image=ids["sure.png"])["items"] == as_json(similar(store, "sure.png"))
    assert [one["name"] for one in got(api, "scenes", offset=1)["items"]] == sorted(ids)[1:]
    assert "Nearest: horse" in got(api, "search", 400, pattern="hores")["detail"]
    assert "riders" in got(api, "scenes", 404, dataset="nope")["detail"]
    assert got(api, "search", 422, pattern="hat", limit=0)["detail"].startswith("limit")

    for text, first_offer in {
        "Pe": "person ",
        "person ": "person next to ",
        "person next t": "person next to ",
        "person#2 r": "person#2 ride ",
        "person ride ho": "person ride horse ",
        "horse, re": "horse, red ",
    }.items():
        assert got(api, "completions", text=text)[0]["text"] == first_offer
    assert got(api, "completions", text="person ride horse ") == []
    assert [one["name"] for one in got(api, "completions", text="r", role="predicate")] == ["ride"]


def test_a_sentence_gives_the_rows_of_the_python_api(api, store, ids):
    text = "a girl in a red hat riding a pony"
    expected = as_json(search(store, text))
    assert got(api, "search/sentence", text=text, offset=1, limit=2) == {"items": expected[1:3], "more": True}
    assert "say what" in got(api, "search/sentence", 400, text=" ")["detail"]


def test_corrections_change_search_and_prior_and_a_stale_one_is_refused(api, ids):
    assert got(api, "review")["items"][0]["name"] == "unsure.png"
    path = f"scenes/{ids['unsure.png']}"
    before = got(api, path)
    ride = [relation["predicate"] for relation in before["relations"]].index("ride")
    edits = [
        {"action": "rename", "kind": "relation", "row": ride, "name": "Groom"},
        {"action": "reject", "kind": "attribute", "row": 0},
        {"action": "add_object", "label": "dog", "box": [5, 5, 50, 50]},
        {"action": "add_attribute", "owner": 3, "name": "wet"},
    ]
    body = {"revision": before["revision"], "edits": edits}
    after = api.post(f"/api/{path}/corrections", json=body).json()
    assert after == got(api, path)
    assert "attribute" in [rejection["kind"] for rejection in after["rejections"]]
    assert len(got(api, "search", pattern="person groom horse, wet dog", source="human")["items"]) == 1
    assert "unsure.png" not in [one["name"] for one in got(api, "search", pattern="red hat")["items"]]
    pair = {"dataset": "riders", "subject": "person", "object": "horse"}
    assert {"name": "groom", "count": 1} in got(api, "prior/observed", **pair)
    assert "unsure.png" not in [one["name"] for one in got(api, "review")["items"]]

    assert api.post(f"/api/{path}/corrections", json=body).status_code == 409
    assert api.post(f"/api/{path}/undo", json={"revision": before["revision"]}).status_code == 409
    for status, edit in ((400, {"action": "accept", "kind": "object", "row": 99}), (422, {"action": "burn"})):
        response = api.post(f"/api/{path}/corrections", json={"revision": after["revision"], "edits": [edit]})
        assert response.status_code == status
    undone = api.post(f"/api/{path}/undo", json={"revision": after["revision"]}).json()
    assert undone | {"revision": ""} == before | {"revision": ""}


def test_knowledge(api, store, ids):
    assert {"name": "horse", "count": 3} in got(api, "distributions/object")
    assert got(api, "distributions/attribute", source="predicted") == [{"name": "red", "count": 3}]
    assert {"name": "ride", "count": 4} in got(api, "distributions/predicate", dataset="riders")
    pair = {"dataset": "riders", "subject": "person", "object": "horse"}
    assert pair | {"count": 1} in got(api, "pairs")
    assert got(api, "prior/walked", **pair | {"object": "pony"})[0]["name"] == "ride"
    assert Image.open(io.BytesIO(api.get("/api/prior/plot", params=pair).content)).format == "PNG"
    with store.catalog.run("ingest", {"files": 1}) as run:
        run.fail("a.jpg", "broken")
    assert [(one["status"], one["failed"]) for one in got(api, "runs")] == [("some failed", 1)]
    assert got(api, f"runs/{run.id}/failures") == [{"path": "a.jpg", "cause": "broken"}]


def test_only_pictures_that_the_store_knows_are_served(api, ids, tmp_path):
    image = ids["sure.png"]
    assert Image.open(io.BytesIO(api.get(f"/api/images/{image}").content)).size == (400, 300)
    assert [one["name"] for one in got(api, "images", id=[image, "0" * 32])] == ["sure.png"]
    got(api, f"images/{'0' * 32}", 404)
    got(api, "similar", 422, image=str(tmp_path / "sure.png"))
    got(api, "scenes/sure.png", 422)
    assert api.get("/static/%2e%2e/app.py").status_code == 404
    Image.new("RGB", (400, 300)).save(tmp_path / "sure.png")
    assert "has changed" in got(api, f"images/{image}", 404)["detail"]


def test_an_upload_is_kept_in_the_store_and_bad_ones_leave_nothing(embedded_store, data_dir):
    photo = min((data_dir / "vrd" / "images").glob("*.jpg")).read_bytes()
    huge = io.BytesIO()
    Image.new("1", (9000, 9000)).save(huge, "PNG")
    with serving(embedded_store) as api:

        def upload(content, name="a.jpg"):
            return api.post("/api/uploads", params={"name": name}, content=content)

        for content, status, cause in (
            (b"text", 400, "a.jpg: not a JPEG"),
            (photo[:20_000], 400, "a.jpg"),
            (huge.getvalue(), 400, "over the limit of 80"),
            (bytes((64 << 20) + 1), 413, "64 MB"),
            ((bytes(1 << 20) for _ in range(65)), 413, "64 MB"),
        ):
            response = upload(content)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        assert list((embedded_store.folder / "uploads").iterdir()) == []

        stored = upload(photo, "../../my [photo]").json()
        scene = got(api, f"scenes/{stored['image']}")
    assert (scene["image"]["name"], scene["dataset"]) == ("my [photo]", "uploads")
    assert scene["objects"]
    kept = Path(embedded_store.scene(stored["image"]).image.uri)
    assert kept == embedded_store.folder / "uploads" / stored["image"] / "my [photo]"
    assert kept.read_bytes() == photo


def test_uploading_a_stored_picture_keeps_its_predictions(store, api, ids, tmp_path):
    before = store.scene("sure.png")
    sent = api.post(
        "/api/uploads", params={"name": "again.png"}, content=(tmp_path / "sure.png").read_bytes()
    )
    assert sent.json()["image"] == ids["sure.png"]
    assert store.scene("again.png", "uploads").relations == before.relations
    assert store.scene("sure.png", "riders") == before


def test_an_upload_follows_its_store_and_goes_with_its_scene(tmp_path):
    scene, first, second = rider(tmp_path, "a.png", 0.5), tmp_path / "first", tmp_path / "second"
    content = (tmp_path / "a.png").read_bytes()
    (tmp_path / "a.png").unlink()
    with open_store(first) as store, serving(store) as api:
        store.write([scene])
        assert api.post("/api/uploads", params={"name": "a.png"}, content=content).is_success
    with FileLock(Layout(first).lock("engine")):
        first.rename(second)
    with open_store(second) as store:
        kept = file_of(store.scene(scene.id).image)
        assert kept.is_relative_to(second) and kept.read_bytes() == content
        store.remove(dataset="riders")
        assert kept.exists()
        store.remove(dataset="uploads")
        assert not list((second / "uploads").iterdir())


def test_a_deeply_nested_body_is_refused(api):
    body = '{"text": "RETURN 1", "parameters": {"a": ' + "[" * 100_000 + "]" * 100_000 + "}}"
    assert api.post("/api/cypher", content=body, headers={"content-type": "application/json"}).is_client_error
