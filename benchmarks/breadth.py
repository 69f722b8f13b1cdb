"""Times every command, and its Python call, on a small input and on one ten times the usual size.

Usual is 500 scenes of VRD's size (see search_stores.py) and 5 photos; small is 20 scenes and 1 photo.
A command is a new process, so its time includes the imports. Python calls share this process.
Each way has an embedded store of its own, whose engine is already running.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

from search_stores import DATASET, generated_scenes

import sgplatform as sgp
from sgplatform.cli import main as commands
from sgplatform.corrections import review_queue
from sgplatform.formats.choices import EXPORT_FORMATS
from sgplatform.images.finding import find_images
from sgplatform.priors.describe import describe_pair
from sgplatform.web import serve

Step = tuple[str, list[Any], Callable[[], Any] | None]
SGP = str(Path(sys.executable).with_name("sgp"))
COUNT = "MATCH (o:Object) RETURN o.label AS label, count(*) AS n"
SUFFIXES = {"vg": "json", "vg-h5": "h5", "coco": "json", "pyg": "pt"}


def steps(store: sgp.Store, file: Path, photos: list[Any], scenes: int, out: Path) -> Iterator[Step]:
    """The name, arguments and Python call of each step. Together they leave the store empty."""
    ours, name = ["--dataset", DATASET], photos[0].name
    moved = [f"{number}.jpg" for number in range(0, scenes, 5)]
    yield "import", ["import", "jsonl", file], lambda: sgp.import_dataset(store, "jsonl", file)
    for step in ("ingest", "ingest again"):
        yield step, ["ingest", *photos], lambda: sgp.ingest_images(store, photos)
    yield "split", ["split", "val", *moved, *ours], lambda: store.set_split("val", moved, dataset=DATASET)
    yield "stats", ["stats"], store.stats
    yield "runs", ["runs"], lambda: store.catalog.runs(20)
    yield "models", ["models"], lambda: sgp.list_models(store)
    yield "find", ["find", "person wear *"], lambda: list(sgp.find(store, "person wear *"))
    yield "similar", ["similar", "1.jpg"], lambda: list(sgp.similar(store, "1.jpg"))
    yield "cypher", ["cypher", COUNT], lambda: list(store.cypher(COUNT))
    yield "query", ["query", "predicates"], lambda: list(sgp.run_query(store, "predicates"))
    yield "review", ["review"], lambda: review_queue(store, limit=20)
    yield (
        "show",
        ["show", name, "-o", out / "a.png"],
        lambda: sgp.draw_scene(store.scene(name)).save(out / "a.png"),
    )
    pair = "person", "shirt"
    yield (
        "prior show",
        ["prior", "show", *pair, *ours],
        lambda: describe_pair(sgp.load_prior(store, DATASET), *pair),
    )
    prior = out / "prior.npz"
    yield (
        "prior export",
        ["prior", "export", "npz", prior, *ours],
        lambda: sgp.export_prior(store, "npz", prior, dataset=DATASET),
    )
    for kind in EXPORT_FORMATS:
        path = out / f"out.{SUFFIXES.get(kind, kind)}"
        yield (
            f"export {kind}",
            ["export", kind, path, *ours],
            partial(sgp.export_dataset, store, kind, path, dataset=DATASET),
        )
    yield (
        "train, 1 epoch",
        ["train", "photo", "--epochs", 1, *ours],
        lambda: sgp.train(store, "photo", dataset=DATASET, settings={"schedule.epochs": 1}),
    )
    scored = ["--split", "val", "--task", "predcls", "--allow-seen"]
    yield (
        "eval",
        ["eval", *scored, *ours],
        lambda: sgp.evaluate(store, dataset=DATASET, split="val", task="predcls", allow_seen=True),
    )
    yield "check", ["check"], store.check
    port = free_port()
    yield "serve, first page", ["serve", "--no-token", "--port", port], lambda: serve_in_thread(store, port)
    yield "demo", ["demo", "-o", out / "demo.png"], None
    yield "remove", ["remove", "--yes", *ours], lambda: store.remove(dataset=DATASET)
    for dataset in store.datasets():
        store.remove(dataset=dataset)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def await_page(port: int, is_alive: Callable[[], bool]) -> None:
    while is_alive():
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/"):
            return
        time.sleep(0.02)
    sys.exit("the server stopped")


def serve_in_thread(store: sgp.Store, port: int) -> None:
    thread = threading.Thread(
        target=serve, args=(store,), kwargs={"port": port, "no_token": True, "on_ready": str}, daemon=True
    )
    thread.start()
    await_page(port, thread.is_alive)


def run_command(store: sgp.Store, arguments: list[Any]) -> None:
    command = [SGP, "--store", store.location, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        if arguments[0] == "serve":
            await_page(arguments[-1], lambda: process.poll() is None)
            process.kill()
        elif (errors := process.communicate()[1]) and process.returncode:
            sys.exit(errors)


def measure(store: sgp.Store, steps: Iterator[Step], way: str, times: dict[str, list[str]]) -> None:
    for name, arguments, call in steps:
        started = time.perf_counter()
        if way == "command":
            run_command(store, arguments)
        elif call:
            call()
        seconds = f"{time.perf_counter() - started:.2f}" if call or way == "command" else "–"
        times.setdefault(name, []).append(seconds)
        print(way, name, seconds, file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="folder of VRD's annotation files, and of images/")
    parser.add_argument(
        "--scenes", nargs="+", type=int, default=[20, 5000], help="a hundredth as many photos"
    )
    parser.add_argument("--ways", nargs="+", choices=("command", "python"), default=["command", "python"])
    options = parser.parse_args()
    photos, times = find_images(options.vrd / "images").require_files(), dict[str, list[str]]()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for size in options.scenes:
            scenes = (
                replace(one, annotated=bool(one.objects.is_human.any()))
                for one in generated_scenes(options.vrd, range(size))
            )
            sgp.write_scenes("jsonl", scenes, folder / f"{size}.jsonl")
        for way in options.ways:
            with sgp.open_store(folder / way) as store:
                for size in options.scenes:
                    some = photos[: max(size // 100, 1)]
                    measure(store, steps(store, folder / f"{size}.jsonl", some, size, folder), way, times)
    print(f"{'seconds':18}", *(f"{f'{way} {size:,}':>15}" for way in options.ways for size in options.scenes))
    for name, seconds in times.items():
        print(f"{name:18}", *(f"{one:>15}" for one in seconds))
    timed = {name.replace(",", "").split()[0] for name in times}
    if missing := set(commands.list_commands(commands.context_class(commands))) - timed:
        sys.exit(f"not timed: {', '.join(sorted(missing))}")


if __name__ == "__main__":
    main()
