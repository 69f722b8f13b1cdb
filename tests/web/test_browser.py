"""The page, in headless Chromium."""

import shutil
from itertools import combinations

import pytest
from playwright.sync_api import expect, sync_playwright

from sgplatform import find
from sgplatform.corrections import Reject, correct, open_review
from sgplatform.scene import ImageInfo, SceneBuilder
from tests.conftest import unavailable
from tests.web.conftest import MARKUP, fill, serving

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("the browser tests need chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, embedded_store):
    """A test fails on a script error, a breach of the content policy, a dialog, or a request elsewhere."""
    faults = []
    with serving(embedded_store) as api:
        address = str(api.base_url)
        with browser.new_context(base_url=address, viewport={"width": 1300, "height": 800}) as context:
            context.set_default_timeout(60_000)
            page = context.new_page()
            page.on("pageerror", faults.append)
            page.on("dialog", faults.append)
            page.on("console", lambda one: "Content Security Policy" in one.text and faults.append(one.text))
            page.on("request", lambda one: one.url.startswith((address, "data:")) or faults.append(one.url))
            yield page
    assert faults == []


@pytest.fixture
def ids(embedded_store, tmp_path):
    return fill(embedded_store, tmp_path)


def row(page, text):
    return page.locator(".row").filter(has=page.get_by_text(text, exact=True))


def open_scene(page, image):
    page.goto(f"/scene/{image}")
    expect(row(page, "person ride horse")).to_be_visible()


def found(store, pattern, **options):
    return [match.name for match in find(store, pattern, **options)]


def on_screen(page, x, y):
    """Where a point of a 400×300 picture is, while all of it is shown."""
    area = page.locator(".picture").bounding_box()
    scale = 0.97 * min(area["width"] / 400, area["height"] / 300)
    return area["x"] + area["width"] / 2 + (x - 200) * scale, area["y"] + area["height"] / 2 + (
        y - 150
    ) * scale


def answer(page, name):
    expect(page.locator(".commands input")).to_be_focused()
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def test_search_open_correct_and_undo(page, embedded_store, ids):
    page.goto("/")
    expect(page.locator(".tile")).to_have_count(4)
    page.keyboard.type("person ride ho")
    expect(page.locator(".offers li")).to_have_text(["horseobject · 3"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".tile .name")).to_have_text(["labelled.png", "sure.png", "unsure.png"])
    expect(page.locator(".outline.predicted")).to_have_text(["person", "horse"] * 2)
    page.get_by_label("Labels").select_option("predicted")
    expect(page.locator(".tile")).to_have_count(2)
    page.reload()
    page.get_by_text("The Cypher behind").click()
    expect(page.locator(".explained pre")).to_contain_text("RELATES")

    page.get_by_text("unsure.png").click()
    row(page, "person ride horse").click()
    page.get_by_role("button", name="Reject").click()
    expect(page.locator(".row.rejection")).to_have_text(["person ride horse"])
    assert "unsure.png" not in found(embedded_store, "person ride horse")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".row.rejection")).to_have_count(0)
    assert "unsure.png" in found(embedded_store, "person ride horse")

    page.get_by_role("link", name="More like this").click()
    expect(page.locator(".tile")).to_have_count(3)
    page.go_back()
    expect(page.locator("h1")).to_have_text("unsure.png")


def test_the_queue_is_worked_through_by_keyboard(page, embedded_store, ids):
    page.goto("/review")
    page.locator(".tile").first.click()
    expect(page.locator("h1")).to_have_text("unsure.png")
    page.keyboard.type("jae")  # the last is typed while the acceptance is being saved
    answer(page, "wear")
    expect(page.locator(".row.relation.human")).to_have_text(
        ["person ride horsehuman", "person wear hathuman"]
    )
    page.keyboard.press("b")
    for key in ("ArrowLeft", "ArrowLeft", "Shift+ArrowDown", "Enter"):
        page.keyboard.press(key)
    answer(page, "saddle")
    expect(row(page, "saddle")).to_have_attribute("aria-selected", "true")
    page.keyboard.press("t")
    answer(page, "brown")
    expect(row(page, "brown")).to_be_visible()
    page.keyboard.press("r")
    while page.locator("[aria-selected=true] .text").inner_text() != "horse":
        page.keyboard.press("j")
    page.keyboard.press("Enter")
    answer(page, "on")
    expect(row(page, "saddle on horse")).to_be_visible()
    assert found(embedded_store, "brown saddle on horse, person wear hat", source="human") == ["unsure.png"]
    page.keyboard.type("uuuuu")
    expect(page.locator(".row.human")).to_have_count(0)
    page.keyboard.press("d")
    expect(page.locator("h1")).not_to_have_text("unsure.png")
    assert open_review(embedded_store, "unsure.png").reviewed


def test_the_picture_is_linked_to_the_rows_and_boxes_are_dragged(page, embedded_store, ids):
    open_scene(page, ids["sure.png"])
    page.mouse.move(*on_screen(page, 150, 25))
    expect(page.locator(".row.near .text")).to_have_text(["person next to hat", "hat"])
    page.get_by_role("slider").fill("0.5")
    expect(page.locator(".row.relation")).to_have_count(1)
    assert "min_score=0.5" in page.url
    page.keyboard.type("/ha")
    expect(page.locator(".row .text")).to_have_text(["hat", "red"])
    page.mouse.click(*on_screen(page, 150, 25))
    page.mouse.move(*on_screen(page, 170, 45))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 190, 60), steps=3)
    page.mouse.up()
    expect(page.locator(".row.object.human .text")).to_have_text(["hat"])
    objects = open_review(embedded_store, "sure.png").scene.objects
    assert objects.boxes[objects.labels.index("hat")] == pytest.approx([130, 10, 190, 60], abs=1)


def test_an_edit_of_a_scene_that_has_changed_is_not_saved_and_says_so(page, embedded_store, ids):
    open_scene(page, ids["sure.png"])
    theirs = open_review(embedded_store, "sure.png")
    correct(embedded_store, "sure.png", [Reject("attribute", 0)], revision=theirs.revision)
    page.keyboard.type("jxx")
    expect(page.locator(".toast.failure")).to_contain_text("Someone else changed this scene")
    expect(page.locator(".row.rejection")).to_have_text(["red hat"])
    assert open_review(embedded_store, "sure.png").undo_steps == 1


def test_names_stay_text_on_every_page(page, ids):
    for path in ("/", f"/scene/{ids[f'{MARKUP}.png']}", "/review", "/knowledge"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP)
    page.goto("/knowledge?tab=priors")
    expect(page.locator(".cards .bar").first).to_contain_text("next to")
    page.get_by_role("link", name="Cypher").click()
    page.get_by_label("Cypher").fill("MATCH (i:Image)-[:CONTAINS]->(o:Object {label: 'hat'}) RETURN i, o")
    page.keyboard.press("Control+Enter")
    expect(page.locator("table")).to_contain_text(MARKUP)
    page.get_by_role("link", name="scenes").click()
    expect(page.locator(".tile .outline")).to_have_text(["hat"] * 4)
    page.keyboard.press("Control+a")
    page.keyboard.type("CREATE (n)")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("refused")


def test_an_empty_store_says_what_to_do_and_takes_a_dropped_image(page, data_dir):
    page.goto("/docs")
    expect(page.locator(".opblock-summary-path").first).to_have_text("/api/search")
    page.goto("/")
    expect(page.get_by_text("This store has no scenes yet")).to_be_visible()
    drop = """(bytes) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(bytes, (one) => one.charCodeAt())], "dropped.jpg"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, min((data_dir / "vrd" / "images").glob("*.jpg")).read_bytes().decode("latin-1"))
    expect(page.locator("h1")).to_have_text("dropped.jpg", timeout=600_000)
    expect(page.locator(".row.object.predicted").first).to_be_visible()


def graph_part(page, kind, text):
    return page.locator(f".graph .{kind}").filter(has_text=text)


def test_the_graph_selects_highlights_drags_and_zooms(page, ids):
    open_scene(page, ids["sure.png"])
    hat, ride = graph_part(page, "node", "hat"), graph_part(page, "edge", "ride")
    expect(hat).to_have_text("hat(red)")
    row(page, "person ride horse").hover()
    expect(page.locator(".graph .focus")).to_have_text(["ride", "person", "horse"])
    ride.locator("text").click()
    expect(row(page, "person ride horse")).to_have_attribute("aria-selected", "true")

    before = hat.bounding_box()
    hat.hover()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 40, before["y"] + before["height"] / 2, steps=4)
    page.mouse.up()
    assert hat.bounding_box()["x"] == pytest.approx(before["x"] + 40, abs=2)
    expect(row(page, "person ride horse")).to_have_attribute("aria-selected", "true")
    view = page.locator(".graph svg")
    fitted = view.get_attribute("viewBox")
    page.mouse.wheel(0, -100)
    expect(view).not_to_have_attribute("viewBox", fitted)
    assert hat.bounding_box()["width"] > before["width"]


def test_the_nodes_of_a_full_graph_do_not_overlap(page, embedded_store):
    builder = SceneBuilder()
    things = [builder.add_object(f"thing {n}", (n, n, 90 + n, 90 + n)) for n in range(13)]
    for first, second in [*((0, n) for n in range(1, 13)), (1, 0), (2, 3), (4, 5), (6, 6)]:
        builder.add_relation(things[first], "next to", things[second])
    embedded_store.write([scene := builder.build(ImageInfo("full.jpg", 400, 300))])
    page.goto(f"/scene/{scene.id}")
    expect(page.locator(".graph .edge")).to_have_count(16)
    boxes = [node.bounding_box() for node in page.locator(".graph .node").all()]
    assert len(boxes) == 13
    for a, b in combinations(boxes, 2):
        assert any(
            a[start] + a[size] <= b[start] or b[start] + b[size] <= a[start]
            for start, size in (("x", "width"), ("y", "height"))
        )


def test_a_sentence_in_ones_own_words(page, ids):
    page.goto("/")
    page.get_by_label("In my own words").check()
    page.wait_for_url("**sentence=on*")
    for text, shown in (
        ("someone who is riding a horse", "labelled.png"),
        ("a horse and a cow", "Nothing fits"),
    ):
        page.get_by_label("Pattern").fill(text)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()
        expect(page.get_by_text("horse: horse").first).to_be_visible()
