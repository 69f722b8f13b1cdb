"""Finds the image that a user means by an id, a name or a file."""

import re
from collections.abc import Iterator

from sgplatform.images.paths import image_path
from sgplatform.images.reading import file_digest
from sgplatform.store import identity, reading
from sgplatform.store.connection import Run
from sgplatform.store.schema import node_key

_ID_START = re.compile(r"[0-9a-f]{6,32}")


def candidates(run: Run, text: str, dataset: str | None) -> list[str]:
    """Ids of the dataset's images that fit the most exact reading of `text` that any fits."""
    for ids in _readings(run, text, dataset):
        stored = reading.read_images(run, ids)
        if found := sorted(one for one in stored if dataset is None or dataset in stored[one].datasets):
            return found
    return []


def _readings(run: Run, text: str, dataset: str | None) -> Iterator[set[str]]:
    yield {text}
    path = image_path(text)
    if path.is_file():
        yield {file_digest(path)}
    yield set(reading.ids_at(run, [str(path.resolve())]).values())
    datasets = [dataset] if dataset else [record[0] for record in run("MATCH (d:Dataset:Sgp) RETURN d.name")]
    aliases = [
        identity.alias(name, text, from_annotations=kind) for name in datasets for kind in (True, False)
    ]
    named = reading.ids_with_alias(run, aliases)
    yield {
        record.id
        for record in reading.read_records(run, sorted(named))
        if any(entry.image.name == text for entry in record.chosen(dataset, None))
    }
    yield named
    if _ID_START.fullmatch(text):
        start = node_key("Image", text)
        found = run(
            "MATCH (i:Sgp) WHERE i.key >= $start AND i.key < $end RETURN i.id", start=start, end=start + "g"
        )
        yield {record[0] for record in found}
