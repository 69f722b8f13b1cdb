"""A real server on a port of its own, and a few small scenes with real files."""

import threading
import time
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from PIL import Image

from sgplatform.images.decoding import probe
from sgplatform.scene import SceneBuilder
from sgplatform.web import create_app

MARKUP = "<img src=x onerror=alert(1)>"


@contextmanager
def serving(store, **options):
    server = uvicorn.Server(uvicorn.Config(create_app(store, **options), port=0, log_level="warning"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.01)
        address = f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
        with httpx2.Client(base_url=address, timeout=300, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def rider(folder, name, score, source="model", size=(400, 300), mount="horse"):
    """A person in a red hat on a horse. `score` is that of the riding."""
    Image.new("RGB", size, (int(score * 200), 120, 90)).save(folder / name, "PNG")
    builder = SceneBuilder()
    sure = 1 if source == "human" else 0.9
    person = builder.add_object("person", (100, 40, 200, 200), sure, source)
    horse = builder.add_object(mount, (60, 120, 320, 280), sure, source)
    hat = builder.add_object("hat", (130, 10, 170, 45), sure, source)
    builder.add_relation(person, "ride", horse, score, source)
    builder.add_relation(person, "next to", hat, 1 if source == "human" else 0.2, source)
    builder.add_attribute(hat, "red", sure, source)
    return builder.build(
        probe(folder / name), dataset="riders", predicted_by=None if source == "human" else source
    )


def fill(store, folder):
    """The ids of the stored scenes, by name."""
    scenes = [
        rider(folder, "labelled.png", 1, "human"),
        rider(folder, "sure.png", 0.95),
        rider(folder, "unsure.png", 0.5),
        rider(folder, f"{MARKUP}.png", 0.8, mount=MARKUP),
    ]
    store.write(scenes)
    return {scene.image.name: scene.id for scene in scenes}


@pytest.fixture
def api(store):
    with serving(store) as client:
        yield client


@pytest.fixture
def ids(store, tmp_path):
    return fill(store, tmp_path)
