"""The walk against the dense solve, and pruning against going through all pairs.

python benchmarks/prior_speed.py DATA
"""

import argparse
import resource
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sgplatform.formats import read_scenes
from sgplatform.priors.describe import describe_pair
from sgplatform.priors.prior import Prior
from sgplatform.priors.pruning import Pruner, fit_pruner
from sgplatform.priors.statistics import PairStatistics, Statistics, statistics_of
from sgplatform.priors.walk import Walk
from sgplatform.scene import Objects, SceneGraph, geometry
from sgplatform.scene.geometry import Floats


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    best = np.inf
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def dense_walk(counts: Floats, similarity: Floats, balance: float) -> Floats:
    step = similarity / similarity.sum(axis=1, keepdims=True)
    system = np.kron(-balance * step.T, step.T)
    system[np.diag_indices_from(system)] += 1
    return (1 - balance) * np.linalg.solve(system, counts.reshape(len(counts), -1).T).T.reshape(counts.shape)


def compare_walks(statistics: Statistics) -> None:
    counts, similarity = Prior(statistics, balance=0).table, Prior(statistics).similarity
    starts = [csr_array(plane) for plane in counts]
    ours, walked = timed(lambda: Walk(similarity, 0.5).limit(starts), 5)
    dense, expected = timed(lambda: dense_walk(counts, similarity, 0.5))
    print(
        f"VRD, {len(similarity)} classes × {len(counts)} predicates: walk {ours:.4f} s, dense {dense:.1f} s, "
        f"{dense / ours:,.0f}×, largest difference {np.abs(walked - expected).max():.0e}"
    )


def large_walk(classes: int, predicates: int, rows: int = 500_000) -> None:
    """Synthetic long-tailed counts, and random word vectors in a GloVe file."""
    random = np.random.default_rng(0)
    draws = [
        (size ** random.random(rows)).astype(int) - 1 for size in (classes + 1, predicates + 1, classes + 1)
    ]
    statistics: Statistics = {}
    for (subject, predicate, target), count in Counter(
        zip(*map(np.ndarray.tolist, draws), strict=True)
    ).items():
        pair = statistics.setdefault((f"c{subject}", f"c{target}"), PairStatistics())
        pair.predicates[f"p{predicate}"] = count
    with tempfile.TemporaryDirectory() as folder:
        glove = Path(folder, "glove.txt")
        glove.write_text(
            "".join(f"c{n} {' '.join(map(str, random.normal(size=50)))}\n" for n in range(classes))
        )
        prior = Prior(statistics, embeddings=glove)
        one, _ = timed(lambda: describe_pair(prior, "c1", "c2"))
        whole, table = timed(lambda: prior.table)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"Synthetic, {table.shape[1]:,} classes × {len(table)} predicates: one pair {one:.1f} s, "
        f"whole table {whole:.1f} s, peak memory of the process {peak / 1e9:.1f} GB"
    )


def mosaic(scenes: list[SceneGraph], boxes: int) -> Objects:
    """Real scenes side by side, as in a stitched survey."""
    size = np.array([scenes[0].image.width, scenes[0].image.height])
    tiles = [
        scene.objects.replace(boxes=scene.objects.boxes + np.tile(size * divmod(number, 12), 2))
        for number, scene in enumerate(scenes)
    ]
    return Objects.concatenate(tiles)[:boxes]


def overlaps_by_all_pairs(objects: Objects) -> Floats:
    """IOU-PRD as it is usually written, in blocks to keep the memory low."""
    blocks = np.array_split(objects.boxes, len(objects) // 100)
    return np.concatenate([np.argwhere(geometry.intersection(b[:, None], objects.boxes) > 0) for b in blocks])


def compare_pruners(train: list[SceneGraph]) -> None:
    statistics = statistics_of(train)
    pruners: dict[str, Pruner] = {
        name: fit_pruner(name, statistics, train) for name in ("iou", "abs", "reach", "default")
    }
    print(f"\n{'AUG mosaic':<22}{'boxes':>8}{'pairs kept':>12}{'seconds':>9}{'µs a pair':>11}{'peak MB':>9}")
    for name, prune, sizes in [
        ("iou through all pairs", overlaps_by_all_pairs, (10_000,)),
        *((name, pruner.pairs, (2_500, 5_000, 10_000)) for name, pruner in pruners.items()),
    ]:
        for size in sizes:
            work = partial(prune, mosaic(train, size))
            seconds, pairs = timed(work, 2)
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            a_pair = 1e6 * seconds / len(pairs)
            print(f"{name:<22}{size:8,}{len(pairs):12,}{seconds:9.3f}{a_pair:11.2f}{peak:9.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds vrd/ and aug/")
    parser.add_argument("--only", choices=["large", "walk", "pruning"])
    arguments = parser.parse_args()
    if arguments.only in (None, "large"):
        large_walk(1600, 117)  # first, so that the peak memory is its own
    if arguments.only in (None, "walk"):
        compare_walks(
            statistics_of(read_scenes("vrd", arguments.data / "vrd/annotations_train.json", dataset="vrd"))
        )
    if arguments.only in (None, "pruning"):
        aug = read_scenes("vg-h5", arguments.data / "aug/AUG.h5", dataset="aug", label_map="aug")
        compare_pruners([scene for scene in aug if not scene.held_out])


if __name__ == "__main__":
    main()
