"""Reads images' records from the graph."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sgplatform.chunks import in_chunks
from sgplatform.disk_set import DiskSet
from sgplatform.errors import NotFoundError
from sgplatform.scene import ImageInfo
from sgplatform.store.connection import Connection, Run
from sgplatform.store.record import ImageRecord
from sgplatform.store.rows import ImageRows, image_info, record_of, stored_rows
from sgplatform.store.schema import collected, node_key, run_rows
from sgplatform.store.vector_rows import VECTORS_OF_IMAGE

IMAGES_A_READ = 500

_IMAGE = "MATCH (i:Sgp {key: row}) RETURN properties(i), [(i)<-[:HOLDS]-(f:Sgp) | f.path]"
_WHOLE_IMAGE = f"""{_IMAGE},
    [(i)-[m:IN_DATASET]->(d:Sgp) | [d.name, properties(m)]],
    [(i)-[:CONTAINS]->(o:Sgp) | properties(o)],
    [(i)-[:CONTAINS]->(s:Sgp)-[r:RELATES]->(t:Sgp) WHERE r.predicate IS NOT NULL
        | [s.id, t.id, properties(r)]],
    [(i)-[:CONTAINS]->(h:Sgp)-[e:HAS_ATTRIBUTE]->(a:Sgp) | [h.id, a.name, properties(e)]],
    [(i)-[:CORRECTED_BY]->(c:Sgp) | properties(c)],
    {VECTORS_OF_IMAGE}"""


class StoredImage(NamedTuple):
    image: ImageInfo
    predicted_by: str | None
    datasets: frozenset[str]


def read_rows(run: Run, ids: Iterable[str]) -> dict[str, ImageRows]:
    found = run_rows(run, _WHOLE_IMAGE, [node_key("Image", image_id) for image_id in ids])
    return {record[0]["id"]: stored_rows(record) for record in found}


def read_records(run: Run, ids: Iterable[str]) -> Iterator[ImageRecord]:
    """The records of those ids that are stored, in that order."""
    for chunk in in_chunks(ids, IMAGES_A_READ):
        found = read_rows(run, chunk)
        yield from (record_of(found[image_id]) for image_id in chunk if image_id in found)


def read_record(run: Run, image_id: str) -> ImageRecord:
    for record in read_records(run, [image_id]):
        return record
    raise NotFoundError(f"no image {image_id} in the store")


def read_images(run: Run, ids: Iterable[str]) -> dict[str, StoredImage]:
    text = f"{_IMAGE}, [(i)-[:IN_DATASET]->(d:Sgp) | d.name]"
    return {
        image["id"]: StoredImage(
            image_info(image, set(paths)), image.get("predicted_by"), frozenset(datasets)
        )
        for image, paths, datasets in run_rows(run, text, [node_key("Image", one) for one in set(ids)])
    }


def list_ids(connection: Connection, dataset: str | None, split: str | None) -> DiskSet:
    """Image ids in the order of their names."""
    found = connection.stream(
        f"""{"MATCH (d:Sgp {key: $key})" if dataset else "MATCH (d:Dataset:Sgp)"}
        MATCH (d)<-[m:IN_DATASET]-(i:Sgp) WHERE $split IS NULL OR m.split = $split RETURN i.id, m.name""",
        {"key": node_key("Dataset", dataset or ""), "split": split},
    )
    return DiskSet(ranked=map(tuple, found))


def ids_at(run: Run, paths: Iterable[str]) -> dict[str, str]:
    """The id of the image at each of the paths that is known."""
    text = "MATCH (f:Sgp {key: row})-[:HOLDS]->(i) RETURN collect([f.path, i.id])"
    return dict(collected(run_rows(run, text, [node_key("File", path) for path in paths])))


def read_names(run: Run, ids: Iterable[str]) -> Iterator[tuple[str, str, str, list[str]]]:
    """Id, dataset, that dataset's name for the image, and its paths."""
    text = """MATCH (i:Sgp {key: row})-[m:IN_DATASET]->(d:Sgp)
        WITH [i.id, d.name, m.name, [(i)<-[:HOLDS]-(f:Sgp) | f.path]] AS names RETURN collect(names)"""
    for chunk in in_chunks(ids, 10 * IMAGES_A_READ):
        yield from collected(run_rows(run, text, [node_key("Image", one) for one in chunk]))
