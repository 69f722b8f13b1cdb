"""Peak memory of `sgp import vg` on a generated file as large as all of Visual Genome.

python benchmarks/import_memory.py [--images 108077] [--dry-run] [--sparse] [--folder DIR]

The scenes have Visual Genome's mean sizes, and names follow a power law over vocabularies of its size.
--sparse keeps the number of images and the size of the file, with 10 rows a scene in place of 82; the rest is
region descriptions, which are parsed but not stored.
Linux only, since the peaks are the kernel's own high-water marks.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

from sgplatform.formats.records import write_json_list
from sgplatform.store import embedded, open_store

FULL, SPARSE = (35, 21, 26, 0), (5, 3, 2, 68)
"""Objects, relations, attributes and region descriptions a scene."""
NAMES = {"object": 75_000, "predicate": 36_000, "attribute": 40_000}


def graphs(images: int, *, sparse: bool) -> Iterator[dict[str, Any]]:
    mean_objects, mean_relations, mean_attributes, regions = SPARSE if sparse else FULL
    region = {"phrase": "a man in a red shirt on a horse", "x": 100, "y": 100, "width": 200, "height": 200}
    bulk = {"regions": [region] * regions} if regions else {}
    random = np.random.default_rng(0)
    # Real words, since the store links categories by meaning. Python's own help text has enough of them.
    words = random.permutation(sorted(set(re.findall(r"\b[a-z]{3,9}\b", " ".join(topics.values()))))).tolist()
    shares = {kind: np.cumsum(np.arange(1, size + 1) ** -1.2) for kind, size in NAMES.items()}

    def names(kind: str, count: int) -> list[str]:
        ranks = np.searchsorted(shares[kind], random.random(count) * shares[kind][-1])
        pairs = (divmod(rank, len(words)) for rank in ranks.tolist())
        return [f"{words[-first]} {words[last]}" if first else words[last] for first, last in pairs]

    for image_id in range(1, images + 1):
        count, first = 1 + int(random.poisson(mean_objects - 1)), image_id * 100
        boxes = random.integers(1, [400, 300, 400, 300], (count, 4)).tolist()
        objects: list[dict[str, Any]] = [
            {
                "object_id": key,
                "names": [name],
                "synsets": [f"{name}_sense.n.01"],
                **dict(zip("xywh", box, strict=True)),
            }
            for key, (name, box) in enumerate(zip(names("object", count), boxes, strict=True), first)
        ]
        for name in names("attribute", random.poisson(mean_attributes)):
            objects[random.integers(count)].setdefault("attributes", []).append(name)
        ends = (first + random.integers(count, size=(random.poisson(mean_relations), 2))).tolist()
        relations = [
            {
                "relationship_id": key,
                "predicate": name,
                "synsets": [f"{name}_sense.r.01"],
                "subject_id": s,
                "object_id": o,
            }
            for key, (name, (s, o)) in enumerate(zip(names("predicate", len(ends)), ends, strict=True), first)
        ]
        yield {"relationships": relations, "image_id": image_id, "objects": objects, **bulk}


def peak_megabytes(pid: int) -> int:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) // 1024
    return 0


def measure(path: Path, *options: str, store: Path) -> None:
    command = [sys.executable, "-c", "from sgplatform.cli import main; main()", "--store", str(store)]
    command += ["import", "vg", str(path), "--dataset", "vg", "--format", "json", *options]
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, peak_megabytes(process.pid))
            time.sleep(0.1)
        if process.returncode:
            sys.exit("the import failed")
        output.seek(0)
        [report] = json.load(output)
    print(", ".join(f"{report[key]:,} {key}" for key in ("scenes", "objects", "relation_rows", "attributes")))
    print(f"{'seconds':16}{time.perf_counter() - started:8,.0f}\n{'sgp, peak MB':16}{peak:8,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=108_077)
    parser.add_argument("--dry-run", action="store_true", help="read the file and store nothing")
    parser.add_argument("--sparse", action="store_true", help="as large a file, with fewer rows to store")
    parser.add_argument("--folder", type=Path, help="keep the generated file here for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        store = Path(scratch) / "store"
        name = f"{options.images}-sparse" if options.sparse else str(options.images)
        path = (options.folder or Path(scratch)) / name / "scene_graphs.json"
        if not (sizes := path.with_name("image_data.json")).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_json_list(graphs(options.images, sparse=options.sparse), path)
            ids = range(1, options.images + 1)
            write_json_list(({"image_id": key, "width": 800, "height": 600} for key in ids), sizes)
        print(f"{'file, MB':16}{path.stat().st_size / 1e6:8,.0f}", flush=True)
        if options.sparse:
            print("Sparse: about 10 rows a scene; most of the file is fields that are not stored.")
        if options.dry_run:
            measure(path, "--dry-run", store=store)
            return
        with open_store(store):
            access, presence = embedded.connect(store)
            with presence:
                measure(path, store=store)
                print(f"{'engine, peak MB':16}{peak_megabytes(access.pid):8,}")


if __name__ == "__main__":
    main()
