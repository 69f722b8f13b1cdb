"""A million scenes in each engine: does writing slow down, does memory grow, how long does a search take?

`load` fills the stores, with default settings, and resumes. It logs every 50,000 scenes, and keeps a copy
of each store at a tenth of its size. `compare` then writes to both sizes in turns, and searches them.

The scenes are those of search_stores.py, with about 7 objects and 7 relations.
"""

import argparse
import os
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil
from search import PATTERNS, found, timed
from search_stores import ENGINES, generated_scenes, real_scenes, running

from sgplatform.store import Store, open_store

STEPS = 20
COLUMNS = ("scenes", "scenes/s", "client ms", "engine ms", "client MB", "engine MB", "disk MB")


@contextmanager
def opened(home: Path, engine: str) -> Iterator[tuple[Store, psutil.Process]]:
    """The store, and the process of its engine."""
    with ExitStack() as stack:
        location: str | Path = home
        if engine == "neo4j":
            password = os.environ.get("NEO4J_PASSWORD") or sys.exit("Set NEO4J_PASSWORD, the same each time.")
            location = stack.enter_context(running(home, password))
        store = stack.enter_context(open_store(location))
        (server,) = (one for one in psutil.Process().children() if home.name in _last_parts(one.cmdline()))
        yield store, server
    if server.is_running():
        server.terminate()
        server.wait()


def _last_parts(arguments: list[str]) -> list[str]:
    return [Path(argument).name for argument in arguments]


def stored(store: Store) -> int:
    return sum(store.dataset_sizes().values())


def megabytes_in(folder: Path) -> float:
    return sum(path.stat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def write(vrd: Path, store: Store, server: psutil.Process, numbers: range) -> list[float]:
    """Wall time, and CPU time of the client and of the engine, in milliseconds a scene."""

    def clocks() -> tuple[float, ...]:
        return time.perf_counter(), time.process_time(), sum(server.cpu_times()[:2])

    real_scenes(vrd)
    before = clocks()
    store.write_all(generated_scenes(vrd, numbers))
    return [1000 * (now - then) / len(numbers) for now, then in zip(clocks(), before, strict=True)]


def load(vrd: Path, folder: Path, engine: str, scenes: int) -> None:
    home, log, step = folder / f"{engine}-{scenes}", folder / f"{engine}-{scenes}.tsv", scenes // STEPS
    print(engine, *COLUMNS, sep="\t")
    for size in (scenes // 10, scenes):
        with opened(home, engine) as (store, server):
            while (start := stored(store)) < size:
                end = (start // step + 1) * step
                wall, *cpu = write(vrd, store, server, range(start, end))
                memory = [one.memory_info().rss / 1e6 for one in (psutil.Process(), server)]
                row = [end, round(1000 / wall), *(f"{one:.2f}" for one in cpu)]
                row += map(round, (*memory, megabytes_in(home)))
                with log.open("a") as file:
                    for output in (file, sys.stdout):
                        print("", *row, sep="\t", file=output, flush=True)
        if not (copy := folder / f"{engine}-{size}").exists():
            shutil.copytree(home, copy)


def compare(vrd: Path, folder: Path, engine: str, scenes: int, batch: int) -> None:
    homes = [folder / f"{engine}-{size}" for size in (scenes // 10, scenes)]
    disk = [megabytes_in(home) for home in homes]
    with ExitStack() as stack:
        stores = [stack.enter_context(opened(home, engine)) for home in homes]
        sizes = [stored(store) for store, _ in stores]
        writes: list[list[list[float]]] = [[], []]
        for _ in range(4):
            for times, (store, server) in zip(writes, stores, strict=True):
                start = stored(store)
                times.append(write(vrd, store, server, range(start, start + batch)))
        searches: list[list[float]] = [[], []]
        for _ in range(3):
            for milliseconds, (store, _) in zip(searches, stores, strict=True):
                texts = (text for texts in PATTERNS.values() for text in texts)
                milliseconds[:] = [timed(partial(found, store, text, None), 1, 1)[0][0] for text in texts]
    print(f"{engine:>9}  scenes/s  client ms  engine ms  disk MB  search ms: median  longest")
    for size, times, megabytes, milliseconds in zip(sizes, writes, disk, searches, strict=True):
        wall, client, server_ms = map(statistics.mean, zip(*times[1:], strict=True))  # the first warms up
        print(
            f"{size:9,}{1000 / wall:10.0f}{client:11.2f}{server_ms:11.2f}{megabytes:9.0f}"
            f"{statistics.median(milliseconds):19.0f}{max(milliseconds):9.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stage", choices=("load", "compare"))
    parser.add_argument("vrd", type=Path, help="folder of VRD's annotation files")
    parser.add_argument("folder", type=Path, help="where the stores are kept between runs")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--scenes", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=5000, help="scenes in each of the compared writes")
    arguments = parser.parse_args()
    for engine in arguments.engines:
        if arguments.stage == "load":
            load(arguments.vrd, arguments.folder, engine, arguments.scenes)
        else:
            compare(arguments.vrd, arguments.folder, engine, arguments.scenes, arguments.batch)


if __name__ == "__main__":
    main()
