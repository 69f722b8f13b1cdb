"""What `sgp train` learns from a few dozen corrected scenes, and what it keeps.

A script stands in for the person: it adds `accompany` between people who stand side by side, accepts the
predictions that VRD's annotators also wrote, and rejects one that they did not. It corrects `fit` images, and
the model is measured on `score` images.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from sgplatform.corrections import Accept, AddRelation, Edit, Reject
from sgplatform.corrections.editor import Editor
from sgplatform.formats import read_scenes
from sgplatform.models.relations.base import RelationModel
from sgplatform.models.relations.loading import network_of
from sgplatform.models.relations.selection import relate
from sgplatform.modelzoo.folder import Trained
from sgplatform.modelzoo.lookup import find_model
from sgplatform.priors.statistics import statistics_of
from sgplatform.scene import SceneGraph, geometry, layers
from sgplatform.store.record import Corrected, ImageRecord
from sgplatform.training.calibration import annotated, calibration_error, with_detections
from sgplatform.training.job import Job
from sgplatform.training.recipes import read_recipe

NEW, CORRECTED_SCENES, MOST_ADDED = "accompany", 36, 3
Detected = Sequence[tuple[SceneGraph, SceneGraph]]
"""Annotations and detections."""


def companions(scene: SceneGraph) -> list[tuple[int, int]]:
    boxes = scene.objects.boxes
    heights, middles = geometry.sizes(boxes)[:, 1], geometry.centres(boxes)[:, 1]
    return [
        (a, b)
        for a, b in combinations(
            [row for row, name in enumerate(scene.objects.labels) if name == "person"], 2
        )
        if 0.4 < geometry.zoom_factor(boxes[a], boxes[b]) < 1.6
        and 0.6 < heights[a] / heights[b] < 1 / 0.6
        and abs(middles[a] - middles[b]) < 0.3 * heights[a]
    ]


def corrected(truth: SceneGraph, scene: SceneGraph) -> SceneGraph:
    right = annotated(truth, scene)
    edits: list[Edit] = [Accept("relation", row) for row in np.flatnonzero(right).tolist()]
    edits += [Reject("relation", row) for row in np.flatnonzero(~right)[-1:]]
    edits += [AddRelation(a, NEW, b) for a, b in companions(scene)[:MOST_ADDED]]
    editor = Editor(scene)
    for edit in edits:
        editor.apply(edit)
    record = ImageRecord(scene.id, scene.image, (layers.without_rows(scene),), scene)
    return record.with_corrections(scene.dataset, Corrected(editor.corrections())).best_labelled_scene(None)


def taught(parent: Trained, detected: Detected) -> RelationModel:
    model = network_of(parent, "photo")
    chosen = [both for both in detected if companions(both[1])][:CORRECTED_SCENES]
    scenes = [corrected(truth, relate(model, [found])[0]) for truth, found in chosen]
    job = Job(read_recipe("corrections"), scenes, [], statistics_of(scenes), parent=parent)
    return network_of(job.run(), "taught")


def figures(model: RelationModel, parent: RelationModel, detected: Detected) -> dict[str, float]:
    wanted = said = hits = rightly = before = kept = 0
    scores, right = [], []
    for truth, found in detected:
        old, scene = (relate(each, [found])[0] for each in (parent, model))
        is_new = np.array([name == NEW for name in scene.relations.predicates], bool)
        true, new = set(companions(found)), {tuple(sorted(pair)) for pair in scene.relations.pairs[is_new]}
        wanted, hits = wanted + bool(true), hits + bool(true and new)
        said, rightly = said + len(new), rightly + len(true & new)
        others = replace(scene, relations=scene.relations[~is_new])
        earlier, later = (
            set(zip(*one.relations.pairs.T, one.relations.predicates, strict=True)) for one in (old, others)
        )
        earlier = {row for row in earlier if tuple(sorted(row[:2])) not in true}
        before, kept = before + len(earlier), kept + len(earlier & later)
        scores.append(others.relations.scores)
        right.append(annotated(truth, others))
    return {
        "scenes with companions found, %": 100 * hits / wanted,
        f"`{NEW}` that follow the rule, %": 100 * rightly / max(said, 1),
        "other relations of `photo` kept, %": 100 * kept / before,
        "other relations that VRD has": float(np.concatenate(right).sum()),
        "other relations in all": len(np.concatenate(right)),
        "their calibration error": calibration_error(np.concatenate(scores), np.concatenate(right)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vrd", type=Path, help="the folder of VRD's annotations")
    parser.add_argument("images", type=Path, help="the folder of its test images")
    parser.add_argument("--profile", help="whose detector finds the boxes")
    parser.add_argument("--most", type=int, default=300, help="images of each part")
    arguments = parser.parse_args()
    scenes = list(read_scenes("vrd", arguments.vrd / "annotations_test.json", images=arguments.images))
    parts = json.loads((arguments.vrd / "pixel_split.json").read_bytes())
    fit, score = (
        list(
            with_detections(
                [scene for scene in scenes if scene.image.name in parts[name]][: arguments.most],
                profile=arguments.profile,
            )
        )
        for name in ("fit", "score")
    )
    parent, start = Trained.read(find_model(None, "photo").folder), time.process_time()
    model, photo = taught(parent, fit), network_of(parent, "photo")
    print(f"training took {time.process_time() - start:.0f} s of CPU\n\n| | photo | taught |\n|---|---|---|")
    before, after = figures(photo, photo, score), figures(model, photo, score)
    for name in before:
        print(f"| {name} | {before[name]:.4g} | {after[name]:.4g} |")


if __name__ == "__main__":
    main()
