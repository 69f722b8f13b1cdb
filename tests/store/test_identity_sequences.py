"""Random work on real files whose names collide, against a model that knows pictures only by their bytes."""

import itertools
import json
import shutil
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sgplatform import Pipeline, export_dataset, import_dataset, ingest_images
from sgplatform import corrections as c
from sgplatform.errors import NotFoundError
from sgplatform.images.decoding import file_digest
from sgplatform.scene import layers
from tests.conftest import empty

FOLDERS, DATASETS = ("camA", "camB"), ("d", "e")
NAMES = ("IMG_1.png", "img_1.png", "café.png", unicodedata.normalize("NFD", "café.png"))
SIZE = (64, 48)

folders, datasets = st.sampled_from(FOLDERS), st.sampled_from(DATASETS)
places = st.tuples(folders, st.sampled_from(NAMES))
steps = st.one_of(
    *[st.tuples(st.sampled_from(["annotate", "ingest"]), folders, datasets)] * 2,
    st.tuples(st.sampled_from(["move", "copy"]), places, places),
    st.tuples(st.just("edit"), places),
    st.tuples(st.sampled_from(["correct", "split", "remove"]), places, datasets),
)


def shade_detector(image):
    """Finds another box in each picture."""
    return [{"box": [1, 1, 10 + image.getpixel((0, 0))[0] / 4, 40], "label": "dog", "score": 0.9}]


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    profile = tmp_path_factory.mktemp("profile") / "plain.toml"
    profile.write_text("[attributes]\nenabled = false\n")
    return Pipeline(profile, detector=shade_detector, device="cpu")


def paint(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", SIZE, (8 * shade, 0, 0)).save(path)
    return file_digest(path)


def annotations(path, labels):
    """`labels` has one for each image name."""
    records = (
        {
            "image": name,
            "width": SIZE[0],
            "height": SIZE[1],
            "objects": [{"label": label, "box": [2, 2, 9, 9]}],
        }
        for name, label in labels.items()
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def human_labels(scenes):
    return {label for scene in scenes for label in layers.human_layer(scene).objects.labels}


class World:
    """Each step acts on the files and the store, and notes what must hold from then on."""

    def __init__(self, store, pipeline, root):
        self.store, self.pipeline, self.root, self.numbers = store, pipeline, root, itertools.count(1)
        self.labels, self.drawn, self.held_out = {}, {}, set()
        """By dataset and bytes: the latest annotation, the boxes that were drawn, and a user's split."""
        for folder, name in itertools.product(FOLDERS, NAMES):
            self.edit((folder, name))

    def files(self, folder):
        return {path: file_digest(path) for path in sorted((self.root / folder).iterdir())}

    def edit(self, place):
        paint(self.root.joinpath(*place), next(self.numbers))

    def copy(self, source, target, how=shutil.copy):
        if source != target and self.root.joinpath(*source).exists():
            how(self.root.joinpath(*source), self.root.joinpath(*target))

    def move(self, source, target):
        if len(self.files(source[0])) > 1:
            self.copy(source, target, Path.replace)

    def annotate(self, folder, dataset):
        number = next(self.numbers)
        labels = {path.name: f"{digest} {number}" for path, digest in self.files(folder).items()}
        path = annotations(self.root / "train.jsonl", labels)
        report = import_dataset(self.store, "jsonl", path, dataset=dataset, images=self.root / folder)
        assert report.with_pixels == len(labels)
        self.labels |= {(dataset, label.split()[0]): label for label in labels.values()}

    def ingest(self, folder, dataset):
        ingest_images(self.store, self.root / folder, dataset=dataset, profile=self.pipeline)
        for path, digest in self.files(folder).items():
            scene = self.store.scene(path, dataset)
            assert (scene.id, bool(scene.predicted_by)) == (digest, True) and str(path) in scene.image.paths

    def stored(self, place, dataset):
        """The file and its key, if the dataset has these bytes. A namesake will not do."""
        if not (path := self.root.joinpath(*place)).exists():
            return None
        if (dataset, file_digest(path)) in self.scenes():
            return path, (dataset, file_digest(path))
        with pytest.raises(NotFoundError):
            self.store.remove([path], dataset=dataset)
        return None

    def correct(self, place, dataset):
        if found := self.stored(place, dataset):
            path, key = found
            label, left = f"{key[1]} drawn {next(self.numbers)}", 3 * len(self.drawn.get(key, ()))
            revision = c.open_review(self.store, path, dataset).revision
            edit = c.AddObject(label, (left, 42, left + 2, 47))
            c.correct(self.store, path, [edit], revision=revision, dataset=dataset)
            self.drawn.setdefault(key, set()).add(label)

    def split(self, place, dataset):
        if found := self.stored(place, dataset):
            self.store.set_split("holdout", [found[0]], dataset=dataset)
            self.held_out.add(found[1])

    def remove(self, place, dataset):
        if found := self.stored(place, dataset):
            path, key = found
            assert self.store.remove([path], dataset=dataset) == 1 and key not in self.scenes()
            self.labels.pop(key, None), self.drawn.pop(key, None), self.held_out.discard(key)

    def scenes(self):
        found = {}
        for scene in self.store.scenes():
            found.setdefault((scene.dataset, scene.id), []).append(scene)
        return found

    def check(self):
        scenes = self.scenes()
        for (_, digest), its in scenes.items():
            assert all(label.startswith(digest) for label in human_labels(its))
        for key, label in self.labels.items():
            assert label in human_labels(scenes[key])
        for key, labels in self.drawn.items():
            assert labels <= human_labels(scenes[key])
        self.held_out &= scenes.keys()  # an edited file without labels leaves nothing behind
        for key in self.held_out:
            assert "holdout" in {scene.split for scene in scenes[key]}
        return {key: {scene.image.name for scene in its} for key, its in scenes.items()}


@settings(max_examples=12)
@given(st.lists(steps, min_size=6, max_size=12))
def test_no_sequence_loses_or_moves_a_label(store, pipeline, tmp_path_factory, sequence):
    empty(store)
    world = World(store, pipeline, tmp_path_factory.mktemp("cameras"))
    names = {}
    for action, *arguments in [("annotate", "camA", "d"), ("ingest", "camB", "d"), *sequence]:
        getattr(world, action)(*arguments)
        before, names = names, world.check()
        for key in before.keys() & names.keys():
            assert key[0] == arguments[-1] or names[key] == before[key]
    assert store.check() == []

    for folder in FOLDERS:
        world.ingest(folder, "d")
    there = {digest for folder in FOLDERS for digest in world.files(folder).values()}
    report = export_dataset(store, "coco", world.root / "out.json", dataset="d")
    import_dataset(store, "coco", world.root / "out.json", dataset="back", images=report.root)
    world.check()
    assert {scene.id for scene in store.scenes("back") if scene.image.paths} >= there


@pytest.mark.parametrize("order", list(itertools.permutations(["names", "camA", "camB"])))
def test_names_with_folders_find_their_files_in_any_order(store, pipeline, tmp_path, order):
    digests = [paint(tmp_path / folder / "Café.png", shade) for shade, folder in enumerate(FOLDERS)]
    names = "camA/café.JPG", unicodedata.normalize("NFD", "CAMB\\Café.png")
    path = annotations(tmp_path / "a.jsonl", dict(zip(names, digests, strict=True)))
    for step in order:
        if step == "names":
            import_dataset(store, "jsonl", path)
        else:
            ingest_images(store, tmp_path / step, profile=pipeline)
    assert {scene.id: human_labels([scene]) for scene in store.scenes()} == {one: {one} for one in digests}


@pytest.mark.parametrize("pixels_first", [False, True])
def test_a_name_that_fits_two_files_is_given_neither(store, pipeline, tmp_path, pixels_first):
    for shade, folder in enumerate(FOLDERS):
        paint(tmp_path / folder / "IMG_1.png", shade)
    path = annotations(tmp_path / "a.jsonl", {"IMG_1.png": "cat"})
    work = [
        lambda: import_dataset(store, "jsonl", path),
        lambda: ingest_images(store, tmp_path, profile=pipeline),
    ]
    _, report = (step() for step in (work[::-1] if pixels_first else work))
    assert any("several stored images fit" in finding.cause for finding in report.findings)
    assert [(scene.image.digest, human_labels([scene])) for scene in store.scenes() if scene.annotated] == [
        (None, {"cat"})
    ]
    assert len(store.image_ids()) == 3
