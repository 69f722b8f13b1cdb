"""Whether keeping the statistics gets dearer as one class grows, on the embedded engine.

    python benchmarks/statistics_cost.py

Every object is a person, so every relation falls on one category pair. `import_speed.py` has the share of
the statistics in a real import.
"""

import tempfile
import time
from statistics import median

import numpy as np

from sgplatform import ImageInfo, Objects, Relations, SceneGraph, Store, open_store

PEOPLE, SCENES_A_STEP, STEPS, REPEATS = 5, 1000, 8, 15
random = np.random.default_rng(0)


def crowd(name: str, split: str) -> SceneGraph:
    corners = random.uniform(0, 800, (PEOPLE, 2))
    objects = Objects(
        np.hstack([corners, corners + random.uniform(20, 200, (PEOPLE, 2))]), ["person"] * PEOPLE
    )
    relations = Relations([(row, row + 1) for row in range(PEOPLE - 1)], ["next to"] * (PEOPLE - 1))
    return SceneGraph(ImageInfo(name, 1000, 1000), objects, relations, split=split, annotated=True)


def milliseconds(store: Store, scenes: list[SceneGraph]) -> float:
    started = time.perf_counter()
    store.write(scenes)
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    print(f"{'people':>8}{'add 1,000 scenes':>20}{'replace one':>16}{'the same, held out':>22}   (ms)")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, open_store(folder) as store:
        for _ in range(3):  # warms the engine up
            store.write([crowd(str(number), "train") for number in range(SCENES_A_STEP)])
        store.remove(dataset="default")
        for step in range(1, STEPS + 1):
            adding = milliseconds(store, [crowd(f"{step}-{n}", "train") for n in range(SCENES_A_STEP)])
            counted, held_out = (
                median(milliseconds(store, [crowd(name, split)]) for _ in range(REPEATS))
                for name, split in ((f"{step}-0", "train"), ("held out", "test"))
            )
            print(f"{step * SCENES_A_STEP * PEOPLE:8,}{adding:20.0f}{counted:16.1f}{held_out:22.1f}")


if __name__ == "__main__":
    main()
