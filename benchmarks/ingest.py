"""The whole ingest, file to commit, beside stock transformers DETR alone (float32, default preprocessing).

python benchmarks/ingest.py IMAGES [--count 60] [--store neo4j://...] [--rival file.py:function] [--like CPU]

The two take turns on the same photos, with their models loaded. Start-up is timed apart, in new processes.
"""

import argparse
import os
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

from sgplatform.backbones.detr import DETR
from sgplatform.images.finding import find_images
from sgplatform.ingest import Pipeline, ingest_images
from sgplatform.store import open_store

ROUNDS = 3
OLDER_CPUS = {
    "avx512": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"},
    "avx2": {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"},
}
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


def first_results(folder: Path, photo: object, other: object) -> dict[str, float]:
    sgp = "-c", "from sgplatform.cli import main; main()", "--store", folder, "ingest", "--device", "cpu"
    seconds = {
        "stock DETR alone": timed(partial(python, "-c", STOCK_START, DETR, photo)),
        "sgp ingest, new store": timed(partial(python, *sgp, photo)),
    }
    with open_store(folder):
        return seconds | {"sgp ingest, store open": timed(partial(python, *sgp, other))}


def act_like(cpu: str) -> None:
    """The libraries read their limits as they load, so the script starts again with them."""
    if not OLDER_CPUS[cpu].items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | OLDER_CPUS[cpu])
    hidden = ["avx512_bf16", *(["avx512_vnni", "avx_vnni"] if cpu == "avx2" else [])]
    capabilities = {**torch.cpu.get_capabilities(), **dict.fromkeys(hidden, False)}
    torch.cpu.get_capabilities = lambda: capabilities


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images")
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--store", help="an empty store; by default a temporary embedded one")
    parser.add_argument("--rival", help="file.py:function, which is given a list of files")
    parser.add_argument("--like", choices=OLDER_CPUS, help="switch newer instructions off for both sides")
    options = parser.parse_args()
    if options.like:
        act_like(options.like)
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
        starts = {} if options.like else first_results(Path(scratch, "cold"), warm_up, files[0])

    print(f"{f'{len(files)} photos, {torch.get_num_threads()} threads':<28}{'images/s':>10}{'× stock':>10}")
    for title, spent in seconds.items():
        print(f"{title:<28}{len(files) / spent:>10.2f}{seconds['stock DETR alone'] / spent:>10.1f}")
    if starts:
        print(f"\n{'One photo, new process':<28}{'seconds':>10}")
    for title, spent in starts.items():
        print(f"{title:<28}{spent:>10.1f}")


if __name__ == "__main__":
    main()
