"""The default detector of this checkout beside that of another, on the CPU.

python benchmarks/detector_stage.py IMAGES OTHER_CHECKOUT [--count 24] [--threads N]

Each runs in a process of its own, and the two take turns on each decoded photo. The stage is one `detect`
call: backbone, head, suppression and box features. The first pass includes setting up each new picture size.
A first result is a new process that makes one photo's scene, on a warm cache.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

FIRST_RESULTS = 3
START = """
import gc, sys, time
gc.set_threshold(100_000)  # as sgp does
from pathlib import Path
from sgplatform import Pipeline
pipeline = Pipeline(device="cpu")
pipeline.scene(sys.argv[1])
"""
SERVE = """
probe = sys.modules[sys.modules[Pipeline.__module__].read_image.__module__].probe  # it has moved
print(flush=True)
for line in sys.stdin:
    picture = pipeline.detector.read(probe(Path(line.strip())))
    wall, cpu = time.perf_counter(), time.process_time()
    pipeline.detector.detect([picture])
    print(time.perf_counter() - wall, time.process_time() - cpu, flush=True)
"""


def start(checkout: Path, script: str, photo: Path) -> "subprocess.Popen[str]":
    """Python imports from its working folder first."""
    command = [sys.executable, "-c", script, str(photo)]
    return subprocess.Popen(command, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def stage(process: "subprocess.Popen[str]", photo: Path) -> list[float]:
    print(photo, file=process.stdin, flush=True)
    seconds = list(map(float, process.stdout.readline().split()))
    time.sleep(0.05)  # its threads spin for a moment
    return seconds


def first_result(checkout: Path, photo: Path) -> list[float]:
    wall, before = time.perf_counter(), os.times()
    with start(checkout, START, photo) as process:
        assert process.wait() == 0
    return [time.perf_counter() - wall, sum(os.times()[2:4]) - sum(before[2:4])]


def report(title: str, seconds: np.ndarray) -> None:
    for clock, (ours, theirs) in zip(("wall", "CPU"), seconds.T, strict=True):
        print(
            f"{f'{title}, {clock} ms':<34}{1e3 * ours:>8.0f}{1e3 * theirs:>8.0f}{theirs / ours:>8.2f}×",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--threads", help="by default, every core")
    options = parser.parse_args()
    os.environ |= {"THP_MEM_ALLOC_ENABLE": "1"} | (
        {"OMP_NUM_THREADS": options.threads} if options.threads else {}
    )
    warm_up, *photos = sorted(options.images.resolve().glob("*.jpg"))[: options.count + 1]
    checkouts = Path(__file__).resolve().parents[1], options.other

    print(f"{f'{len(photos)} photos':<34}{'this':>8}{'other':>8}")
    with ExitStack() as stack:
        processes = [stack.enter_context(start(each, START + SERVE, warm_up)) for each in checkouts]
        for process in processes:
            process.stdout.readline()
        for title in ("Stage, first pass", "Stage, second pass"):
            report(title, np.mean([[stage(each, photo) for each in processes] for photo in photos], axis=0))
    starts = [[first_result(each, warm_up) for each in checkouts] for _ in range(FIRST_RESULTS)]
    report("First result", np.median(starts, axis=0))


if __name__ == "__main__":
    main()
