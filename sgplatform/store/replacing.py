"""What a scene replaces in its image's record, and what it leaves alone."""

from dataclasses import replace

from sgplatform.names import CORRECTED_MARK
from sgplatform.scene import SceneGraph, layers, pinning
from sgplatform.scene.corrections import Corrections
from sgplatform.store.record import Corrected, ImageRecord, has_labels


def with_scene(
    record: ImageRecord, old: SceneGraph | None, scene: SceneGraph, *, keep_split: bool
) -> tuple[ImageRecord, SceneGraph]:
    """The record, and the entry that takes the place of `old` in it."""
    labels, predictions = layers.human_layer(scene), _predictions(record, scene)
    if scene.corrections:
        labels = _labels_before(scene.corrections, labels, old)
    entry = layers.without_repeats(labels)
    if old and not has_labels(entry):
        entry = old
    elif old and has_labels(old):
        entry = replace(entry, image=old.image, annotated=entry.annotated or old.annotated)
    if old:
        entry = with_split(entry, old, scene, keep=keep_split)
    record = record.with_entry(old, entry)
    if predictions:
        # Vectors describe the pixels, so they outlast predictions that bring none.
        vectors = scene.vectors or (record.predictions.vectors if record.predictions else None)
        record = record.with_predictions(replace(layers.without_repeats(predictions), vectors=vectors))
    elif scene.vectors:
        bare = SceneGraph(scene.image, predicted_by=scene.vectors.model)
        record = replace(record, predictions=replace(record.predictions or bare, vectors=scene.vectors))
    if scene.corrections:
        record = record.with_merged_corrections(scene.dataset, Corrected(scene.corrections))
    return record, entry


def with_split(entry: SceneGraph, older: SceneGraph, newer: SceneGraph, *, keep: bool) -> SceneGraph:
    """With the newer split, if there is one. `keep` holds on to one that the user set."""
    set_by_user = older.split and not older.split_from_file
    chosen = older if not newer.split or (set_by_user and (keep or newer.split_from_file)) else newer
    if (entry.split, entry.split_from_file) == (chosen.split, chosen.split_from_file):
        return entry
    return replace(entry, split=chosen.split, split_from_file=chosen.split_from_file)


def _predictions(record: ImageRecord, scene: SceneGraph) -> SceneGraph | None:
    """As the model made them, where that can be told. If not, `predicted_by` says so."""
    given = layers.predicted_layer(scene)
    if not (given.predicted_by or len(given.objects)):
        return None
    if scene.uncorrected is None and not (scene.corrections and scene.corrections.pins):
        return given
    if scene.uncorrected is not None:
        made = layers.with_rows_of(replace(given, uncorrected=None), scene.uncorrected)
        # Corrections that stayed behind in another dataset must not be undone by this one.
        brought = Corrected(scene.corrections) if scene.corrections else None
        for base in (record, replace(record, corrections={})):
            shown = replace(
                base.with_merged_corrections(scene.dataset, brought), predictions=made
            ).shown.predictions
            if shown and layers.same_rows(shown, given):
                return made
    for stored in record.scenes(scene.dataset) if record.predictions else ():
        if any(
            layers.equivalent_rows(given, layers.predicted_layer(one))
            for one in (stored, layers.merged(stored))
        ):
            return record.predictions
    maker = (given.predicted_by or "").removesuffix(CORRECTED_MARK)
    return replace(given, predicted_by=maker + CORRECTED_MARK, uncorrected=None)


def _labels_before(corrections: Corrections, labels: SceneGraph, written: SceneGraph | None) -> SceneGraph:
    """The labels of a corrected scene as they were first written, where that can be told.

    Otherwise, writing a scene back would turn its corrections into annotations that no undo removes.
    """
    for before in filter(None, [written, None if labels.annotated else layers.without_rows(labels)]):
        if layers.equivalent_rows(pinning.corrected_labels(before, corrections), labels):
            return replace(layers.with_rows_of(labels, before), corrections=None)
    return replace(labels, corrections=None)
