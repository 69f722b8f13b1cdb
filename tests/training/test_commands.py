import json
from dataclasses import replace

import pytest

from sgplatform.errors import InputError, NotFoundError
from sgplatform.models.relations.loading import load_model
from sgplatform.modelzoo.folder import Trained
from sgplatform.modelzoo.lookup import find_model
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import Objects, Relations
from sgplatform.training import loop
from sgplatform.training.recipes import bundled_recipes, read_recipe
from sgplatform.training.scene_selection import choose_scenes
from sgplatform.training.train import train
from tests.conftest import run_sgp
from tests.training.worlds import SMALL, same_weights, world

QUICK = SMALL | {"schedule.epochs": 2}
OPTIONS = [f"--set={key}={value}" for key, value in QUICK.items()]


def names(scenes):
    return {scene.image.name for scene in scenes}


def test_train_list_compare_and_choose(store, sgp):
    store.write(world(20) + world(4, split="test", names=("cup", "table", "dog", "secret")))
    before = store.statistics("toy")
    for seed in (1, 2):
        printed = sgp(
            "train", "photo", "--dataset", "Toy", "--name", "Mine", "--seed", seed, "--format=json", *OPTIONS
        )
    (row,) = json.loads(printed.stdout)
    assert (row["model"], row["training_scenes"], row["validation_scenes"]) == ("mine:2", 16, 4)

    model = load_model(store, "mine")
    assert "secret" not in model.predicates
    assert set(model.card.learned_from["core"].labels.values()) == names(world(20))
    assert sum(pair.count for pair in model.statistics.values()) == 2 * 16
    assert (store.statistics("toy"), len(store.image_ids("toy", "train"))) == (before, 20)
    assert (find_model(store, model.version).folder / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert store.catalog.runs(1)[0]["model"] == model.version != load_model(store, "mine:1").version

    def defaults():
        rows = json.loads(sgp("models", "--format=json").stdout)
        return [row["model"] for row in rows if row["default"] and row["kind"] == "relations"]

    assert defaults() == ["photo"]
    sgp("models", "default", "mine:1")
    assert defaults() == [find_model(store).name] == ["mine:1"]
    sgp("models", "default", "photo")
    assert defaults() == ["photo"]
    compared = json.loads(sgp("models", "compare", "mine:1", "mine:2", "--format=json").stdout)
    assert {"property": "schedule.seed", "mine:1": 1, "mine:2": 2} in compared
    assert "fingerprint" not in [row["property"] for row in compared]
    assert "mine:2" in sgp("models", "show", "yours", status=1).stderr


def test_scenes_are_chosen_by_split_and_filter(store):
    store.write(world(12) + world(3, split="val") + world(2, split="test") + world(2, split="night"))
    training, validation = choose_scenes(store, "toy", 0.5, None, None, None)
    assert names(validation) == names(world(3, split="val"))
    assert {key: pair.predicates for key, pair in statistics_of(training).items()} == {
        key: pair.predicates for key, pair in store.statistics("toy").items()
    }
    assert names(choose_scenes(store, "toy", 0.5, "Night", None, None)[0]) == names(world(2, split="night"))
    for where in ("i.name ENDS WITH '-1.jpg'", "MATCH (i:Image) WHERE i.name ENDS WITH '-1.jpg' RETURN i"):
        training, validation = choose_scenes(store, "toy", 0.5, None, where, None)
        assert (names(training), names(validation)) == ({"train-0-1.jpg", "night-0-1.jpg"}, {"val-0-1.jpg"})
    with pytest.raises(InputError, match="passes the filter"):
        choose_scenes(store, "toy", 0.5, None, "i.width < 0", None)
    with pytest.raises(InputError, match="first column"):
        choose_scenes(store, "toy", 0.5, None, "MATCH (i:Image) RETURN i.width", None)


def test_predictions_are_learned_from_only_when_asked(embedded_store):
    def guessed(scene):
        objects = Objects(scene.objects.boxes, scene.objects.labels, sources="teacher")
        return replace(scene, objects=objects, relations=Relations([(1, 0)], ["guessed"], sources="teacher"))

    embedded_store.write(world(3) + [guessed(scene) for scene in world(3, seed=1)])
    for source in (None, "teacher"):
        result = train(embedded_store, "photo", dataset="toy", source=source, settings=QUICK)
        assert ("guessed" in load_model(embedded_store, result.model).predicates) == bool(source)


def test_the_same_command_resumes(embedded_store, tmp_path, monkeypatch):
    embedded_store.write(world(12))
    whole = train(embedded_store, "photo", dataset="toy", settings=QUICK, out=tmp_path / "whole")
    save = loop._Run.save

    def save_and_stop(run, path):
        save(run, path)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop._Run, "save", save_and_stop)
        train(embedded_store, "photo", dataset="toy", settings=QUICK)
    assert not embedded_store.catalog.models()
    result = train(embedded_store, "photo", dataset="toy", settings=QUICK)
    assert (result.model, result.resumed, whole.resumed) == ("photo-toy:1", True, False)
    assert same_weights(Trained.read(result.folder), Trained.read(whole.folder))
    assert not list(embedded_store.folder.glob("checkpoints/*.safetensors"))

    run_sgp(embedded_store.location, "models", "default", whole.folder)
    assert find_model(embedded_store).name == "whole:1"
    with pytest.raises(InputError, match="not empty"):
        train(embedded_store, "photo", dataset="toy", out=whole.folder)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fotos"], "no bundled recipe"),
        (["photo", "--name", "photo"], "bundled model"),
        (["photo", "--name", "../up"], "cannot name a model"),
        (["photo", "--set", "network.depth=3"], "no setting 'depth'"),
        (["photo", "--set", "schedule.epochs=many"], "whole number"),
        (["photo", "--set", "epochs=3"], "schedule.KEY"),
        (["photo", "--split", "test"], "no scene with human labels in the split test"),
        (["photo", "--from", "nothing"], "nor one of the models"),
        (["photo", "--from", "photo", "--set", "network.width=8"], "width"),
        (["calibration"], "image files or predicted boxes"),
        (["photo-pixels"], "pixels"),
    ],
)
def test_mistakes_are_named(embedded_store, arguments, cause):
    embedded_store.write(world(3))
    assert cause in run_sgp(embedded_store.location, "train", *arguments, "--dataset", "toy", status=1).stderr


def test_recipes_as_people_save_them(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_bytes(b"\xef\xbb\xbf[schedule]\r\nepochs = 7\r\n")
    assert read_recipe(path).schedule.epochs == 7
    for text, cause in (
        ("epochs = 7", "no setting 'epochs'"),
        ("[schedule", "not TOML"),
        ("network = 1", "table"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_recipe(path)
    with pytest.raises(NotFoundError):
        read_recipe(tmp_path)
    assert all(read_recipe(name).description for name in bundled_recipes())
