"""The default's relation stage against AVR's on 30 objects, and the memory that scoring 500 boxes takes.

python benchmarks/relation_speed.py VRD_FOLDER

AVR is built from its recipe and left untrained, which does not change its cost. Its feature map is made
beforehand, as a detector would share it, so only the work on pairs is timed. Both models score all 870 pairs.
"""

import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np

from sgplatform.formats import read_scenes
from sgplatform.images.decoding import probe
from sgplatform.models.relations import avr
from sgplatform.models.relations.loading import load_model
from sgplatform.models.relations.selection import relate
from sgplatform.priors.pruning.search import all_pairs
from sgplatform.scene import ImageInfo, Objects, SceneGraph
from sgplatform.training.recipes import read_recipe

ROUNDS = 3


def crowded(vrd: Path, image: ImageInfo, count: int) -> SceneGraph:
    """The first objects of VRD's test set, all on one picture."""
    parts, size = [], [image.width, image.height] * 2
    for scene in read_scenes("vrd", vrd / "annotations_test.json"):
        parts.append(
            scene.objects.replace(
                boxes=scene.objects.boxes * size / ([scene.image.width, scene.image.height] * 2)
            )
        )
    return SceneGraph(image, Objects.concatenate(parts)[:count])


def scored_alone(scene: SceneGraph, every_pair: bool) -> tuple[int, float, float]:
    """Pairs, seconds, and the peak memory of this process in GB."""
    model = load_model(device="cpu")
    start = time.perf_counter()
    (answer,) = model.score([scene], [all_pairs(len(scene.objects))] if every_pair else None)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return len(answer.pairs), time.perf_counter() - start, peak / 1e9


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@click.command(help=__doc__)
@click.argument("vrd", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(vrd: Path) -> None:
    many = crowded(vrd, probe(min((vrd / "images").glob("*.jpg"))), 500)
    for every_pair in (False, True):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            pairs, seconds, peak = fresh.submit(scored_alone, many, every_pair).result()
        print(f"default, 500 boxes, {pairs:,} pairs: {seconds:.2f} s, {peak:.2f} GB at the peak")

    scene, default = replace(many, objects=many.objects[:30]), load_model(device="cpu")
    faithful = avr.Network(
        avr.AvrSettings(**read_recipe("avr").network), default.vocabulary, default.statistics
    )
    faithful.eval().prepare([scene])
    faithful.example(scene)
    chosen = [all_pairs(30)]
    rivals = [lambda model=model: relate(model, [scene], pairs=chosen) for model in (default, faithful)]
    ours, theirs = np.min([list(map(timed, rivals)) for _ in range(1 + ROUNDS)], axis=0)
    print(f"30 objects: default {ours * 1000:.1f} ms, AVR {theirs * 1000:.0f} ms, {theirs / ours:.0f}×")


if __name__ == "__main__":
    main()
