"""The engines' own vector indexes, beside a scan of signed bytes, on the pictures' vectors alone.

python benchmarks/vector_index.py FOLDER [--scenes 10000]

FOLDER is that of `sentence_search.py`. Recall is the share of the exact top 20 among an index's first 100.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from search_stores import ENGINES, filled_store
from sentence_scale import TEXTS, generated_scenes, size_of

from sgplatform import SgpError, embed_text, open_store
from sgplatform.chunks import in_chunks
from sgplatform.retrieval.scene_index.packing import dot_bytes

CREATE = """CREATE VECTOR INDEX pictures FOR (p:Picture) ON (p.vector)
    OPTIONS {indexConfig: {`vector.dimensions`: 768, `vector.similarity_function`: 'cosine'}}"""
WRITE = {
    "embedded": "UNWIND $rows AS row CREATE (:Picture {row: row[0], vector: row[1]})",
    "neo4j": """UNWIND $rows AS row CREATE (p:Picture {row: row[0]})
        WITH p, row CALL db.create.setNodeVectorProperty(p, 'vector', row[1])""",
}
ASK = "CALL db.index.vector.queryNodes($index, 100, $vector) YIELD node RETURN collect(node.row) AS rows"


def measure(engine: str, home: Path, pictures: np.ndarray, texts: np.ndarray) -> str:
    with filled_store(home, engine, 0, lambda _: iter(())) as store:
        before, started = size_of(home), time.perf_counter()
        store.cypher(CREATE, write=True)
        for rows in in_chunks(enumerate(pictures.tolist()), 500):
            store.cypher(WRITE[engine], {"rows": rows}, write=True)
        list(store.cypher(ASK, {"index": "pictures", "vector": texts[0].tolist()}))
        written, times, recalls = time.perf_counter() - started, [], []
        for text in texts:
            started = time.perf_counter()
            (found,) = store.cypher(ASK, {"index": "pictures", "vector": text.tolist()})
            times.append(time.perf_counter() - started)
            recalls.append(np.isin(np.argsort(-pictures @ text)[:20], found["rows"]).mean())
    disk = (size_of(home) - before) / len(pictures) / 1000
    return (
        f"{len(pictures) / written:,.0f} written a second, {disk:.1f} kB each, "
        f"{1000 * np.median(times):.0f} ms a search, recall {np.mean(recalls):.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scenes", type=int, default=10_000)
    options = parser.parse_args()
    with open_store(options.folder / "photos") as photos:
        real = list(photos.scenes())
    vectors = [scene.vectors for scene in generated_scenes(real, range(options.scenes)) if scene.vectors]
    texts, codes = embed_text(TEXTS.split(";")), np.array([its.values[0] for its in vectors])
    started = time.perf_counter()
    for text in texts:
        dot_bytes(codes, text[None])
    print(f"scan: {1000 * (time.perf_counter() - started) / len(texts):.1f} ms a search")
    pictures = np.array([its.unit[0] for its in vectors])
    for engine in ENGINES:
        with tempfile.TemporaryDirectory() as home:
            try:
                print(f"{engine}: {measure(engine, Path(home), pictures, texts)}")
            except SgpError as error:
                print(f"{engine}: {error}")


if __name__ == "__main__":
    main()
