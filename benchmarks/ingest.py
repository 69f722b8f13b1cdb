"""The whole ingest, file to commit, beside stock transformers DETR alone (float32, default preprocessing).

python benchmarks/ingest.py IMAGES [--count 60] [--store neo4j://...] [--rival file.py:function]

The two take turns on the same photos, with their models loaded. Start-up is timed apart, in new processes.
"""

import argparse
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection

from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline, ingest_images
from sgplatform.models.detectors.settings import DETR
from sgplatform.store import open_store

ROUNDS = 3
STOCK_START = """
import sys, transformers
transformers.pipeline("object-detection", sys.argv[1], device="cpu")(sys.argv[2])
"""


def stock_detector(name: str) -> Callable[[list[Path]], None]:
    processor, model = AutoImageProcessor.from_pretrained(name), DetrForObjectDetection.from_pretrained(name)

    @torch.inference_mode()
    def detect(files: list[Path]) -> None:
        for file in files:
            picture = Image.open(file).convert("RGB")
            outputs = model(**processor(images=picture, return_tensors="pt"))
            processor.post_process_object_detection(outputs, 0.7, [picture.size[::-1]])

    return detect


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def python(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--store", help="an empty store; by default a temporary embedded one")
    parser.add_argument("--rival", help="file.py:function, which is given a list of files")
    options = parser.parse_args()
    warm_up, *files = find_images(options.images).require_files()[: options.count + 1]
    pipeline = Pipeline(device="cpu")
    stock = stock_detector(DETR)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        with open_store(options.store or Path(scratch, "warm")) as store:

            def ours(chosen: list[Path], *, new: bool = True) -> None:
                report = ingest_images(store, chosen, profile=pipeline)
                assert (report.ingested if new else report.skipped) == len(chosen), report

            rivals = {"stock DETR alone": stock, f"sgp ingest ({store.engine})": ours}
            if options.rival:
                script, _, function = options.rival.rpartition(":")
                rivals[function] = runpy.run_path(script)[function]
            seconds = dict.fromkeys(rivals, 0.0)
            for turn in range(-1, ROUNDS):
                for title, rival in rivals.items():
                    spent = timed(partial(rival, [warm_up] if turn < 0 else files[turn::ROUNDS]))
                    seconds[title] += spent * (turn >= 0)
            seconds["sgp ingest, second run"] = timed(partial(ours, files, new=False))
        sgp = "from sgplatform.cli import main; main()", "--store", Path(scratch, "cold")
        starts = {
            "stock DETR alone": timed(partial(python, "-c", STOCK_START, DETR, warm_up)),
            "sgp ingest, new store": timed(partial(python, "-c", *sgp, "ingest", warm_up, "--device", "cpu")),
        }
        with open_store(Path(scratch, "cold")):
            starts["sgp ingest, store open"] = timed(
                partial(python, "-c", *sgp, "ingest", files[0], "--device", "cpu")
            )

    print(f"{f'{len(files)} photos, {torch.get_num_threads()} threads':<28}{'images/s':>10}{'× stock':>10}")
    for title, spent in seconds.items():
        print(f"{title:<28}{len(files) / spent:>10.2f}{seconds['stock DETR alone'] / spent:>10.1f}")
    print(f"\n{'One photo, new process':<28}{'seconds':>10}")
    for title, spent in starts.items():
        print(f"{title:<28}{spent:>10.1f}")


if __name__ == "__main__":
    main()
