"""Import against a row-by-row MERGE loader on the same engine, and the speed of each export.

python benchmarks/import_speed.py DATA/vrd [--engine embedded|neo4j]

Both load into a running, warm engine. Ours is timed from the file, with statistics and search keys.
The rival starts from parsed scenes, has a unique index for each MERGE, and keeps no statistics.
"""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from sgplatform.formats import export_dataset, import_dataset, read_scenes, write_scenes
from sgplatform.formats.choices import EXPORT_FORMATS
from sgplatform.scene import SceneGraph
from sgplatform.store import Store, open_store, pair_statistics
from sgplatform.store.connection import Run

RIVAL_SCENES, COPIES = 150, 10
IMAGE = "MERGE (i:RowImage {id: $id}) SET i.name = $name, i.width = $width, i.height = $height"
OBJECT = """MATCH (i:RowImage {id: $image}) MERGE (o:RowObject {id: $id})
    SET o.label = $label, o.x1 = $box[0], o.y1 = $box[1], o.x2 = $box[2], o.y2 = $box[3]
    MERGE (i)-[:HAS]->(o)"""
RELATION = """MATCH (s:RowObject {id: $subject}) MATCH (o:RowObject {id: $object})
    MERGE (s)-[r:ROW {predicate: $predicate}]->(o) SET r.count = $count"""


def statements(scene: SceneGraph) -> Iterator[tuple[str, dict[str, Any]]]:
    image, objects, relations, key = scene.image, scene.objects, scene.relations, scene.id
    yield IMAGE, {"id": key, "name": image.name, "width": image.width, "height": image.height}
    for row, (label, box) in enumerate(zip(objects.labels, objects.boxes.tolist(), strict=True)):
        yield OBJECT, {"image": key, "id": f"{key}-{row}", "label": label, "box": box}
    for (s, o), name, count in zip(
        relations.pairs, relations.predicates, relations.counts.tolist(), strict=True
    ):
        yield RELATION, {"subject": f"{key}-{s}", "object": f"{key}-{o}", "predicate": name, "count": count}


def merge_rows(store: Store, scenes: Sequence[SceneGraph], *, commit_each_row: bool) -> None:
    def run_all(rows: list[tuple[str, dict[str, Any]]], run: Run) -> None:
        for text, parameters in rows:
            run(text, **parameters)

    for scene in scenes:
        if commit_each_row:
            for text, parameters in statements(scene):
                store.cypher(text, parameters, write=True)
        else:
            store._connection.transaction(partial(run_all, list(statements(scene))))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def timed_import(work: Callable[[], object], scenes: int) -> tuple[float, str]:
    """Scenes a second, and the share of the time in which the statistics were counted or written."""
    spent: list[float] = []

    def timing(name: str) -> Any:
        original = getattr(pair_statistics, name)

        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = original(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return patch.object(pair_statistics, name, timed)

    with timing("difference"), timing("update"):
        took = seconds(work)
    return scenes / took, f"statistics {sum(spent) / took:.0%}"


def compare(store: Store, vrd: Path, scratch: Path) -> None:
    train, test = vrd / "annotations_train.json", vrd / "annotations_test.json"
    scenes = list(read_scenes("vrd", train, dataset="rival"))

    def show(title: str, rate: float, remark: str = "") -> None:
        print(f"{store.engine:10}{title:44}{rate:10,.0f}  {remark}", flush=True)

    import_dataset(store, "vrd", test, dataset="warm-up", split="train")
    for label in ("RowImage", "RowObject"):
        store.cypher(f"CREATE CONSTRAINT {label}_id FOR (n:{label}) REQUIRE n.id IS UNIQUE", write=True)
    merge_rows(store, scenes[-RIVAL_SCENES:], commit_each_row=False)

    ours = partial(import_dataset, store, "vrd", train, dataset="vrd")
    show("import_dataset", *timed_import(ours, len(scenes)))
    copies = [
        replace(scene, image=replace(scene.image, name=f"{copy}-{scene.image.name}"))
        for copy in range(COPIES)
        for scene in scenes
    ]
    write_scenes("jsonl", copies, scratch / "copies.jsonl")
    larger = partial(import_dataset, store, "jsonl", scratch / "copies.jsonl", dataset="copies")
    rate, remark = timed_import(larger, len(copies))
    show(f"import_dataset, {len(copies):,} scenes as jsonl", rate, remark)
    for number, each in enumerate(("row", "scene")):
        sample = scenes[number * RIVAL_SCENES :][:RIVAL_SCENES]
        rival = len(sample) / seconds(partial(merge_rows, store, sample, commit_each_row=each == "row"))
        show(
            f"MERGE row by row, a commit a {each}", rival, f"the larger import is {rate / rival:.1f}× as fast"
        )
    show("import_dataset again, nothing to change", len(scenes) / seconds(ours))
    command = [sys.executable, "-c", "from sgplatform.cli import main; main()", "--store", store.location]
    command += ["import", "vrd", str(train), "--dataset", "by-command"]
    show(
        "sgp import, with Python's start",
        len(scenes) / seconds(partial(subprocess.run, command, check=True, capture_output=True)),
    )
    for format in EXPORT_FORMATS:
        export = partial(export_dataset, store, format, scratch / f"export-{format}", dataset="vrd")
        show(f"export_dataset {format}", len(scenes) / seconds(export))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vrd", type=Path, help="the folder of VRD's annotations")
    parser.add_argument("--engine", choices=("embedded", "neo4j"), default="embedded")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        os.environ |= {"SGP_HOME": str(scratch), "SGP_ENGINE_IDLE": "0.5"}
        location = str(scratch / "store")
        if options.engine == "neo4j":
            sys.path.append(str(Path(__file__).parents[1]))
            from tools.neo4j_server import running

            password = secrets.token_hex(12)
            os.environ |= {"NEO4J_USERNAME": "neo4j", "NEO4J_PASSWORD": password, "NEO4J_DATABASE": ""}
            location = stack.enter_context(running(scratch / "neo4j", password))
        print(f"{'engine':10}{'VRD train, 4,000 scenes':44}{'scenes/s':>10}")
        compare(stack.enter_context(open_store(location)), options.vrd, scratch)


if __name__ == "__main__":
    main()
