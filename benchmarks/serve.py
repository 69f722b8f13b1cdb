"""Top-20 search through `sgp serve` against `find` in Python, and the server's answers during an ingest.

The two take turns on the patterns of search.py, warm. The API's time includes HTTP and reading the JSON.
`sgp ingest` then adds the images to a dataset of its own, which is removed again, while searches go on.
"""

import http.client
import json
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle, product
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from search import PATTERNS, SOURCES, TOP
from search_stores import generated_store, store_arguments

from sgplatform.retrieval.search import find
from sgplatform.store import Store

DATASET = "serve-benchmark"
SEARCHES = list(product([text for texts in PATTERNS.values() for text in texts], SOURCES))
Search = Callable[[str, str | None], list[str]]


def sgp(store: Store, *arguments: str | Path) -> list[str | Path]:
    return [Path(sys.executable).with_name("sgp"), "--store", store.location, *arguments]


def through_python(store: Store, pattern: str, source: str | None) -> list[str]:
    return [match.image for match in find(store, pattern, source=source, limit=TOP)]


@contextmanager
def through_api(store: Store) -> Iterator[Search]:
    def search(pattern: str, source: str | None) -> list[str]:
        client.request(
            "GET", "/api/search?" + urlencode({"pattern": pattern, "source": source or "", "limit": TOP})
        )
        answer = json.load(client.getresponse())
        return [match["image"] for match in answer["items"]] if "items" in answer else sys.exit(answer)

    with subprocess.Popen(
        sgp(store, "serve", "--port", "0", "--no-token"),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            assert server.stdout
            with closing(http.client.HTTPConnection(urlsplit(server.stdout.readline()).netloc)) as client:
                yield search
        finally:
            server.send_signal(signal.SIGTERM)


def milliseconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - start) * 1000


def compare(python: Search, api: Search, rounds: int) -> None:
    for search in SEARCHES:
        if api(*search) != python(*search):
            sys.exit(f"the rows differ for {search}")
    medians = []
    for search in SEARCHES:
        turns = [[milliseconds(way, *search) for way in (python, api)] for _ in range(rounds)]
        medians.append([statistics.median(times) for times in zip(*turns, strict=True)])
    direct, served = map(statistics.geometric_mean, zip(*medians, strict=True))
    worst = max(over_http / plain for plain, over_http in medians)
    print(
        f"  Python {direct:.1f} ms, API {served:.1f} ms: {served / direct:.2f}× (worst search {worst:.2f}×)"
    )


def during_ingest(store: Store, api: Search, images: list[Path]) -> None:
    times, searches = [], cycle(SEARCHES)
    line = sgp(store, "ingest", *images, "--dataset", DATASET)
    try:
        with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as ingest:
            while ingest.poll() is None:
                times.append(milliseconds(api, *next(searches)))
                time.sleep(0.05)
        if ingest.returncode:
            sys.exit("the ingest failed")
    finally:
        if DATASET in store.datasets():
            store.remove(dataset=DATASET)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(
        f"  during an ingest of {len(images)} images: {len(times)} searches, all answered, "
        f"median {median:.0f} ms, p95 {p95:.0f} ms, longest {max(times):.0f} ms"
    )


def main() -> None:
    parser = store_arguments(__doc__)
    parser.set_defaults(scenes=[200_000])
    parser.add_argument("--images", type=int, default=40, help="how many of VRD/images to ingest; 0 for none")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    images = sorted((arguments.vrd / "images").iterdir())[: arguments.images]
    for engine, scenes in product(arguments.engines, arguments.scenes):
        with (
            generated_store(arguments.vrd, arguments.folder, engine, scenes) as store,
            through_api(store) as api,
        ):
            print(f"{engine}, {scenes:,} scenes", flush=True)
            compare(partial(through_python, store), api, arguments.rounds)
            if images:
                during_ingest(store, api, images)


if __name__ == "__main__":
    main()
