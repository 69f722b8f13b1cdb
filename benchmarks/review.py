"""Times the review queue and a correction on a store of benchmarks/search.py. Each correction is undone."""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from sgplatform import open_store
from sgplatform.corrections import AddObject, AddRelation, correct, open_review, review_queue, undo

PLAIN_QUEUE = """
    MATCH (i:Image:Sgp)-[:CONTAINS]->(o) WHERE o.source <> 'human'
    RETURN i.id, avg(o.score) AS sureness ORDER BY sureness LIMIT 20"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a folder or an address")
    times: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        times[name].append(time.perf_counter() - start)

    with open_store(parser.parse_args().store, create=False) as store:
        with timed("first queue, which ranks a store of format 1"):
            rows = review_queue(store)
        for row in rows:
            with timed("queue, first 20"):
                review_queue(store)
            with timed("queue, 20 from 1,000 on"):
                review_queue(store, offset=1000)
            with timed("open a scene"):
                review = open_review(store, row["image"])
            edits = AddObject("person", (1, 1, 40, 40)), AddRelation(0, "near", len(review.scene.objects))
            with timed("correct"):
                review = correct(store, row["image"], edits, revision=review.revision)
            with timed("undo"):
                undo(store, row["image"], revision=review.revision)
        with timed("queue in plain Cypher, by boxes alone"):
            list(store.cypher(PLAIN_QUEUE))
    print("| | Median ms |\n|---|---|")
    for name, seconds in times.items():
        print(f"| {name} | {1000 * statistics.median(seconds):.0f} |")


if __name__ == "__main__":
    main()
