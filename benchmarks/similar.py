"""Does `similar` find an image's predicted graph from its human graph, among VRD's `score` images?

The predictions are those of the default profile, without attributes, which VRD's labels lack. The first run
takes the detector's time; its results are cached. An image that ties with others gets their mean rank.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from sgplatform.formats import read_scenes
from sgplatform.ingest import load_profile
from sgplatform.models.detectors.cached import CachedDetector
from sgplatform.models.relations.loading import load_model
from sgplatform.models.relations.selection import relate
from sgplatform.retrieval.similar_scenes import similar
from sgplatform.scene import Relations, SceneGraph
from sgplatform.store import open_store
from sgplatform.text.embeddings import embed_labels
from sgplatform.text.synonyms import SIMILAR_SCENE_COSINE


def predictions_for(truths: list[SceneGraph]) -> list[SceneGraph]:
    profile, model = load_profile(None), load_model(None, "photo")
    detector = CachedDetector(profile.detector)
    boxes = [detector.detections(scene, profile.detector.min_score) for scene in truths]
    print(f"relations by {model.version}")
    return relate(model, boxes, profile.relations, features=[detector.features(scene) for scene in boxes])


def label_cosines(queries: list[SceneGraph], scenes: list[SceneGraph]) -> list[dict[str, float]]:
    """The baseline: tf-idf vectors of the labels, with the synonyms that `similar` has."""
    known = sorted({label for scene in scenes for label in scene.objects.labels})
    vectors = embed_labels(known)

    def counts(scene: SceneGraph) -> np.ndarray:
        cosines = embed_labels(scene.objects.labels).reshape(-1, vectors.shape[1]) @ vectors.T
        return np.bincount(
            cosines.argmax(axis=1)[cosines.max(axis=1) >= SIMILAR_SCENE_COSINE], minlength=len(known)
        )

    asked, stored = (np.array([counts(scene) for scene in some]) for some in (queries, scenes))
    rarity = np.log1p(len(scenes) / (stored > 0).sum(axis=0))
    asked, stored = (
        rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
        for rows in (asked * rarity, stored * rarity)
    )
    return [
        dict(zip((scene.id for scene in scenes), row, strict=True)) for row in (asked @ stored.T).round(9)
    ]


def report(
    name: str, queries: list[SceneGraph], rankings: Iterable[Mapping[str, float]], images: int
) -> None:
    ranks, started = [], time.perf_counter()
    for query, scores in zip(queries, rankings, strict=True):
        every = np.array([*scores.values(), *[0] * (images - len(scores))])
        own = scores.get(query.id, 0)
        ranks.append((every > own).sum() + ((every == own).sum() + 1) / 2)
    recalls = "".join(f"{100 * np.mean(np.array(ranks) <= k):7.1f}" for k in (1, 5, 10))
    print(
        f"{name:28}{recalls}{statistics.median(ranks):8.1f}{time.perf_counter() - started:7.0f}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="folder of VRD's annotation files and pixel_split.json")
    parser.add_argument("images", type=Path, help="folder of VRD's test images")
    parser.add_argument("--part", choices=["score", "fit"], default="score")
    arguments = parser.parse_args()
    names = set(json.loads((arguments.vrd / "pixel_split.json").read_text())[arguments.part])
    every = read_scenes(
        "vrd", arguments.vrd / "annotations_test.json", dataset="vrd", images=arguments.images
    )
    truths = [scene for scene in every if scene.image.name in names]
    queries, predictions = [scene for scene in truths if len(scene.objects)], predictions_for(truths)
    print(f"{len(queries)} images with human labels, among {len(truths)}")
    print(f"{'':28}{'R@1':>7}{'R@5':>7}{'R@10':>7}{'median':>8}{'s':>7}")
    report("labels only, tf-idf cosine", queries, label_cosines(queries, predictions), len(truths))
    with tempfile.TemporaryDirectory() as folder, open_store(folder) as store:
        store.write_all(predictions)

        def scores(query: SceneGraph, layout: bool) -> dict[str, float]:
            """As far down as the query's own image and those that tie with it."""
            found: dict[str, float] = {}
            for one in similar(
                store, query, source="predicted", limit=len(truths), layout=layout, include_self=True
            ):
                if one.score < found.get(query.id, 0):
                    break
                found[one.image] = one.score
            return found

        for name, asked, layout in (
            ("similar, labels only", [replace(query, relations=Relations()) for query in queries], False),
            ("similar", queries, False),
            ("similar --layout", queries, True),
        ):
            report(name, queries, (scores(query, layout) for query in asked), len(truths))


if __name__ == "__main__":
    main()
