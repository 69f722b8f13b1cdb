"""Builds the stores that the search benchmarks read: generated scenes with VRD's skew, on either engine.

Each scene is one of VRD's 5,000, drawn at random, less a tenth of its relations and with a fifth of its
predicates drawn again from those that VRD has for the pair. Half the images have human labels, four tenths
predictions with random scores, and a tenth both. Attributes are made up, since VRD has none.
"""

import argparse
import os
import random
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path

from sgplatform.formats import read_scenes
from sgplatform.names import HUMAN
from sgplatform.scene import ImageInfo, SceneBuilder, SceneGraph
from sgplatform.store import Store, open_store

sys.path.insert(0, str(Path(__file__).parents[1]))
from tools.neo4j_server import running

DATASET = "generated"
ENGINES = ("embedded", "neo4j")
ATTRIBUTES = [
    "white",
    "black",
    "blue",
    "green",
    "red",
    "brown",
    "large",
    "small",
    "wooden",
    "yellow",
    "metal",
]
ATTRIBUTE_WEIGHTS = [1 / rank for rank in range(1, len(ATTRIBUTES) + 1)]


@cache
def real_scenes(vrd: Path) -> list[SceneGraph]:
    files = (vrd / f"annotations_{split}.json" for split in ("train", "test"))
    return [scene for file in files for scene in read_scenes("vrd", file, dataset=DATASET)]


def generated_scenes(vrd: Path, numbers: range) -> Iterator[SceneGraph]:
    real = real_scenes(vrd)
    predicates = defaultdict(list)
    for scene in real:
        for subject, predicate, target in scene.triples():
            predicates[subject, target].append(predicate)
    for number in numbers:
        rng, builder = random.Random(number), SceneBuilder()
        scene, start = rng.choice(real), 0
        for source in rng.choices([[HUMAN], ["model"], [HUMAN, "model"]], [5, 4, 1])[0]:
            human = source == HUMAN
            for label, box in zip(scene.objects.labels, scene.objects.boxes.tolist(), strict=True):
                row = builder.add_object(label, box, 1 if human else rng.betavariate(6, 1), source)
                if rng.random() < 0.2:
                    name = rng.choices(ATTRIBUTES, ATTRIBUTE_WEIGHTS)[0]
                    builder.add_attribute(row, name, 1 if human else rng.betavariate(3, 2), source)
            for (s, o), triple in zip(scene.relations.pairs.tolist(), scene.triples(), strict=True):
                if rng.random() < 0.9:
                    predicate = rng.choice(predicates[triple[::2]]) if rng.random() < 0.2 else triple[1]
                    score = 1 if human else rng.betavariate(2, 3)
                    builder.add_relation(start + s, predicate, start + o, score, source)
            start += len(scene.objects)
        image = ImageInfo(f"{number}.jpg", scene.image.width, scene.image.height)
        yield builder.build(image, dataset=DATASET, split="train")


def generated_store(vrd: Path, folder: Path, engine: str, scenes: int) -> AbstractContextManager[Store]:
    return filled_store(folder / f"{engine}-{scenes}", engine, scenes, partial(generated_scenes, vrd))


@contextmanager
def filled_store(
    home: Path, engine: str, scenes: int, generate: Callable[[range], Iterator[SceneGraph]]
) -> Iterator[Store]:
    """Open the store in `home`, first adding the scenes that it still lacks."""
    with ExitStack() as stack:
        location: str | Path = home
        if engine == "neo4j":
            password = os.environ.get("NEO4J_PASSWORD") or sys.exit(
                "Set NEO4J_PASSWORD, the same on each run."
            )
            location = stack.enter_context(running(home, password))
        store = stack.enter_context(open_store(location))
        stored = sum(store.dataset_sizes().values())
        if stored < scenes:
            started = time.monotonic()

            def report(written: int) -> None:
                nonlocal stored
                stored += written
                print(f"{home.name}: {stored:,} after {time.monotonic() - started:.0f} s", file=sys.stderr)

            store.write_all(generate(range(stored, scenes)), report)
        yield store


def store_arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="folder of VRD's annotation files")
    parser.add_argument("folder", type=Path, help="where the stores are kept between runs")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--scenes", nargs="+", type=int, default=[20_000, 200_000])
    return parser


if __name__ == "__main__":
    arguments = store_arguments(__doc__).parse_args()
    for size in arguments.scenes:
        for name in arguments.engines:
            with generated_store(arguments.vrd, arguments.folder, name, size):
                pass
