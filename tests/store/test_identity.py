"""Which image a file or a name is, and what a write may replace."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images.decoding import probe
from sgplatform.scene import ImageInfo, SceneBuilder, SceneGraph, layers


def photo(path, colour="red", size=(200, 100)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def rider(image, source="human", shift=0, **fields):
    builder = SceneBuilder(source)
    score = 1.0 if source == "human" else 0.5
    person = builder.add_object("person", [20 + shift, 10, 60 + shift, 50], score)
    horse = builder.add_object("horse", [10, 40, 100, 90], score)
    builder.add_relation(person, "ride", horse, score)
    builder.add_attribute(horse, "brown", score)
    human = source == "human"
    return builder.build(image, annotated=human, predicted_by=None if human else source, **fields)


def test_a_copy_adds_a_path_and_a_move_exchanges_it(store, tmp_path):
    first = photo(tmp_path / "a.png")
    store.write([rider(probe(first), "m")])
    copy = shutil.copy(first, tmp_path / "b.png")
    store.write([SceneGraph(probe(copy))])
    (scene,) = store.scenes()
    assert (scene.image.name, scene.image.paths, len(scene.objects)) == ("a.png", (str(first), str(copy)), 2)

    copy.unlink()
    moved = first.rename(tmp_path / "c.png")
    store.write([SceneGraph(probe(moved))])
    (scene,) = store.scenes()
    assert (scene.image.name, scene.image.paths, len(scene.objects)) == ("c.png", (str(moved),), 2)


@pytest.mark.parametrize("holder", [None, "copy", "label"])
def test_the_scene_of_an_edited_file_goes_unless_something_holds_it(store, tmp_path, holder):
    path = photo(tmp_path / "a.png")
    old = probe(path)
    store.write([rider(old, "m"), SceneGraph(old, dataset="album", split="val")])
    if holder == "copy":
        store.write([SceneGraph(probe(shutil.copy(path, tmp_path / "b.png")))])
    if holder == "label":
        store.write([rider(old)])
    new = probe(photo(path, "blue"))
    store.write([rider(new, "m")])
    assert set(store.image_ids()) == ({new.digest, old.digest} if holder else {new.digest})
    assert store.image_ids("album", "val") == [old.digest if holder else new.digest]
    assert store.image_id(path) == new.digest
    assert store.check() == []


def test_an_old_export_cannot_take_the_path_of_a_file_that_is_there(store, tmp_path):
    old = probe(photo(tmp_path / "a.png"))
    new = probe(photo(tmp_path / "a.png", "blue"))
    store.write([rider(new, "m")])
    store.write([rider(old, "m")])
    assert {scene.id: scene.image.paths for scene in store.scenes()} == {
        new.digest: new.paths,
        old.digest: (),
    }


@pytest.mark.parametrize("pixels_first", [False, True])
def test_annotations_and_pixels_meet_in_either_order(store, tmp_path, pixels_first):
    files = [
        probe(photo(tmp_path / folder / "1.png", colour)) for folder, colour in (("a", "red"), ("b", "blue"))
    ]
    writes = [[rider(ImageInfo("b/1.jpg", 400, 200), split="train")], [rider(file, "m") for file in files]]
    for scenes in writes[::-1] if pixels_first else writes:
        store.write(scenes)
    assert set(store.image_ids()) == {file.digest for file in files}
    labelled = layers.human_layer(store.scene(files[1].uri))
    assert (labelled.image.name, labelled.split) == ("b/1.jpg", "train")
    assert labelled.objects.boxes.tolist() == [[10, 5, 30, 25], [5, 20, 50, 45]]
    assert store.write(writes[0]).unchanged == 1
    assert store.check() == []


def test_a_file_of_another_shape_is_not_taken_for_the_annotated_one(store, tmp_path):
    store.write([rider(ImageInfo("1.png", 100, 200))])
    store.write([SceneGraph(probe(photo(tmp_path / "1.png")))])
    assert len(store.image_ids()) == 2
    with pytest.raises(InputError, match="names 2 images"):
        store.scene("1.png")


def test_a_larger_copy_under_the_same_name_is_another_picture(store, tmp_path):
    small, large = (
        probe(photo(tmp_path / "s" / "1.png")),
        probe(photo(tmp_path / "l" / "1.png", size=(400, 200))),
    )
    store.write([rider(small)])
    store.write([rider(large)])
    assert {*store.image_ids()} == {small.digest, large.digest}
    assert store.statistics("default")["person", "horse"].count == 2


def test_one_file_annotated_under_two_names_keeps_both(store, tmp_path):
    image = probe(photo(tmp_path / "a.png"))
    scenes = [rider(image, split="train"), rider(replace(image, name="b.png"), shift=5, split="test")]
    store.write(scenes)
    assert list(store.scenes()) == scenes
    assert store.statistics("default")["person", "horse"].count == 1


def test_a_label_belongs_to_its_dataset_and_predictions_to_the_image(store, tmp_path):
    image = probe(photo(tmp_path / "a.png"))
    store.write(
        [rider(image, dataset="held", split="Validation"), rider(image, "m1", shift=2, dataset="mine")]
    )
    store.write([rider(image, "m2", shift=1, dataset="mine")])
    assert set(store.scene("a.png", "mine").objects.sources) == {"m2"}
    assert store.scene("a.png", "held").objects.sources == ("human", "human", "m2", "m2")
    assert store.statistics("mine") == store.statistics("held") == {}
    assert [(row["split"], row["objects"], row["relations"]) for row in store.stats()] == [
        ("val", 2, 1),
        (None, 2, 1),
    ]
    assert list(store.cypher("MATCH (o:Object) RETURN count(DISTINCT o.thing) AS n")) == [{"n": 2}]

    assert store.remove(dataset="held") == 1
    assert store.scene(image.digest[:8]).objects.sources == ("m2", "m2")
    assert store.remove(["a.png"], predictions_only=True) == 1
    assert store.scene("a.png") == SceneGraph(image, dataset="mine")
    store.remove(["a.png"])
    assert list(store.cypher("MATCH (n) WHERE NOT n:SgpStore RETURN n")) == []


def test_new_predictions_keep_what_a_user_added_to_the_image_and_its_labels(store, tmp_path):
    image = probe(photo(tmp_path / "a.png"))
    store.write([rider(image)])
    store.cypher("MATCH (n:Sgp) WHERE n:Image OR n:Object SET n.note = 'mine'", write=True)
    store.write([rider(image, "m")])
    assert list(store.cypher("MATCH (n:Sgp) WHERE n.note = 'mine' RETURN count(n) AS n")) == [{"n": 3}]
    assert store.check() == []


def test_a_failed_batch_stores_nothing(store, tmp_path):
    store.write([rider(probe(photo(tmp_path / "a.png")))])
    with pytest.raises(InputError, match=r"a\.png is 100×200 here"):
        store.write([rider(ImageInfo("new.png", 200, 100)), rider(ImageInfo("a.png", 100, 200))])
    assert len(store.image_ids()) == 1


def test_unknown_names_are_errors(store):
    store.write([rider(ImageInfo("a.png", 200, 100), dataset=" My  Set")])
    with pytest.raises(NotFoundError, match="no dataset other; the store has: my set"):
        store.scenes("other")
    with pytest.raises(NotFoundError, match=r"no image b\.png"):
        store.scene("b.png")


def test_two_files_of_one_name_stay_ambiguous_when_annotations_respell_one(store, tmp_path):
    first, second = (probe(photo(tmp_path / colour / "IMG.PNG", colour)) for colour in ("red", "blue"))
    store.write([SceneGraph(first), rider(replace(second, name="img.png"))])
    with pytest.raises(InputError, match="names 2 images"):
        store.remove(["IMG.PNG"])
    assert store.image_id("img.png") == second.digest
