"""Damaged files and nonsense give scenes or one of our own errors, and nothing else."""

import json
import os
import random
import shutil
from contextlib import suppress

import h5py
import numpy as np
import pytest
from PIL import Image

from sgplatform.errors import InputError, SgpError
from sgplatform.formats import write_scenes
from sgplatform.formats.choices import IMPORT_FORMATS
from sgplatform.images.decoding import probe, read_upright
from sgplatform.retrieval.search import find
from sgplatform.scene import ImageInfo
from sgplatform.store.changes import Batch
from tests.formats import samples
from tests.store.test_identity import rider

ROUNDS = int(os.environ.get("SGP_FUZZ_ROUNDS", 150))
ODD = [None, True, -1, 0, 7, 0.5, 1e308, 10**30, float("nan")]
ODD += ["", " ", "7", "a\0\t", "\ud800", [], {}, [[]], [None] * 4, {"a": 1}]


def damaged_bytes(rng, content):
    at, span = rng.randrange(len(content) + 1), rng.choice((1, 1, 2, 8))
    filler = rng.choice((b"", rng.randbytes(span), b"\xff" * span, b"\0" * span, b'"', b",", b"\n", b"-"))
    return content[:at] if rng.random() < 0.1 else content[:at] + filler + content[at + span :]


def damaged_value(rng, value):
    """One part, at any depth, is dropped, doubled or replaced by something odd."""
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.08:
        return rng.choice(ODD)
    key, chance = rng.choice(list(value) if isinstance(value, dict) else range(len(value))), rng.random()
    if chance < 0.08:
        del value[key]
    elif chance < 0.12 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = damaged_value(rng, value[key])
    return value


def damage_arrays(rng, path):
    with h5py.File(path, "r+") as file:
        name = rng.choice(sorted(file))
        old = file.pop(name)[()]
        odd = old.copy()
        odd.flat[rng.randrange(max(old.size, 1)) :] = rng.choice((-7, 0, 99))
        new = rng.choice(
            (None, odd, odd, odd, old[:-1], old.ravel(), old[..., None], old * np.nan, 3, b"text")
        )
        if new is not None:
            file[name] = new


def damage(rng, path):
    if rng.random() < 0.25 or path.suffix == ".csv":
        path.write_bytes(damaged_bytes(rng, path.read_bytes()))
    elif path.suffix == ".h5":
        damage_arrays(rng, path)
    elif path.suffix == ".jsonl":
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("\n".join(json.dumps(damaged_value(rng, line)) for line in lines))
    else:
        path.write_text(json.dumps(damaged_value(rng, json.loads(path.read_text()))))


def sound_file(format, folder):
    folder.mkdir()
    if format == "vrd":
        return samples.vrd(folder, {"a.jpg": [samples.vrd_row()]}, {"a.jpg": {"width": 200, "height": 100}})
    if format == "openimages":
        return samples.open_images(folder)
    if format == "coco":
        return samples.save(folder / "coco.json", samples.coco())
    if format == "gqa":
        one = {"name": "man", "x": 1, "y": 2, "w": 30, "h": 40, "attributes": ["tall"], "relations": []}
        objects = {"1": one, "2": one | {"relations": [{"name": "near", "object": "1"}]}}
        return samples.save(folder / "gqa.json", {"7": {"width": 200, "height": 100, "objects": objects}})
    lines = [
        samples.line(name, objects=[{"label": "man", "box": [1, 2, 50, 90], "attributes": ["tall"]}] * 2)
        for name in ("1.jpg", "2.jpg")
    ]
    scenes, _ = samples.read("jsonl", samples.save(folder.with_name("source.jsonl"), lines))
    path = folder / {"jsonl": "out.jsonl", "vg": "scene_graphs.json", "vg-h5": "out.h5"}[format]
    write_scenes(format, scenes, path)
    return path


@pytest.mark.parametrize("format", IMPORT_FORMATS)
def test_annotation_readers(tmp_path, format):
    sound, folder, faults = sound_file(format, tmp_path / "sound"), tmp_path / "damaged", {}
    assert samples.read(format, sound)[0]
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        shutil.copytree(sound.parent, folder, dirs_exist_ok=True)
        damage(rng, rng.choice([folder / sound.name, *sorted(folder.iterdir())]))
        try:
            scenes, _ = samples.read(format, folder / sound.name)
            with suppress(InputError):
                Batch(scenes).planned_ahead()  # what is read must also be fit to store
        except InputError as error:
            if str(folder) not in str(error):
                faults[f"names no file: {error}"] = seed
        except Exception as error:
            faults[repr(error)[:150]] = seed
    assert not faults


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", ["jpg", "png", "gif", "bmp", "webp", "tif"])
def test_the_image_reader(tmp_path, suffix):
    path, faults = samples.picture(tmp_path / f"a.{suffix}", (9, 6), orientation=6, white=(1, 1, 4, 4)), {}
    sound = path.read_bytes()
    for seed in range(ROUNDS):
        path.write_bytes(damaged_bytes(random.Random(seed), sound))
        try:
            if (image := probe(path)).width * image.height < 1e6:
                picture = read_upright(path)
                assert isinstance(picture, Image.Image) and picture.size == (image.width, image.height)
        except InputError as error:
            assert path.name in str(error)
        except Exception as error:
            faults[repr(error)[:150]] = seed
    assert not faults


def test_patterns(store):
    """All the way to the database, which must never be the one to complain."""
    scene = rider(ImageInfo("a.jpg", 200, 100), "m")
    store.write([scene])
    words = [
        *scene.triples()[0] * 4,
        *"*,|\"'()#:!-~\\`$%{}[];\0\ud800ß猫",
        "not",
        "no",
        "and",
        "or",
        "2",
        "0",
        "9" * 30,
    ]
    rng, answered = random.Random(0), 0
    for _ in range(2 * ROUNDS):
        text = "".join(
            word + rng.choice(("", " ", " ", " ")) for word in rng.choices(words, k=rng.randint(0, 6))
        )
        try:
            answered += bool(list(find(store, text)))
        except SgpError as error:
            assert isinstance(error, InputError | LookupError), ascii(text)
    assert answered
