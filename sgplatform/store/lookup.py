"""Finds the image that a user means by an id, a name or a file."""

import re
from collections.abc import Iterable, Iterator

from sgplatform.errors import InputError, NotFoundError
from sgplatform.images import matching
from sgplatform.images.decoding import file_digest
from sgplatform.images.paths import ImagePath, image_path, refuse_credentials
from sgplatform.store import identity, record_reader
from sgplatform.store.connection import Run
from sgplatform.store.schema import node_key

_ID_START = re.compile(r"[0-9a-f]{6,32}")
_MOST_LISTED = 5


def image_id(run: Run, text: str, dataset: str | None, *, indexed: bool) -> str:
    """A store of an earlier format is not `indexed` by name, and is searched."""
    refuse_credentials(text)
    where = f"dataset {dataset}" if dataset else "the store"
    if _listed(run, [text], dataset):
        return text
    path = image_path(text)
    last_there = _listed(run, record_reader.ids_at(run, [str(path.resolve())]).values(), dataset)
    if _is_file(path):
        for found in _listed(run, [file_digest(path)], dataset):
            return found
        others = last_there or _by_name(run, path.name, dataset, indexed)
        what = "before it was changed, it was" if last_there else "its name is that of"
        hint = f"; {what} {', '.join(others[:_MOST_LISTED])}" if others else ""
        raise NotFoundError(f"no image in {where} is the file {text}{hint}")
    ids = last_there or _by_name(run, text, dataset, indexed) or _listed(run, _beginning(run, text), dataset)
    if not ids:
        raise NotFoundError(f"no image {text} in {where}")
    if len(ids) > 1:
        stored = record_reader.read_images(run, ids[:_MOST_LISTED])
        choices = ", ".join(
            f"{one[:8]} ({its.image.uri or 'no file'})" for one, its in sorted(stored.items())
        )
        raise InputError(f"{text} names {len(ids)} images; give a file, a dataset or an id: {choices}")
    return ids[0]


def _is_file(path: ImagePath) -> bool:
    try:
        return path.is_file()
    except OSError:  # too long for a path
        return False


def _listed(run: Run, ids: Iterable[str], dataset: str | None) -> list[str]:
    stored = record_reader.read_images(run, ids)
    return sorted(one for one in stored if dataset is None or dataset in stored[one].datasets)


def _by_name(run: Run, name: str, dataset: str | None, indexed: bool) -> list[str]:
    found: list[tuple[matching.Fit | None, str]] = []
    for ids in _candidates(run, name, dataset) if indexed else [_scanned(run, name)]:
        found = [
            (_fit(name, its_name, paths), one)
            for one, its_dataset, its_name, paths in record_reader.read_names(run, ids)
            if dataset in (None, its_dataset)
        ]
        if any(fit and fit.same_name for fit, _ in found):
            break
    return sorted(set(matching.best(found)))


def _fit(name: str, its_name: str, paths: list[str]) -> matching.Fit | None:
    """A file that is called just so ties with a stored name, however its annotations spelt it."""
    fit = matching.fit_picture(name, its_name, paths)
    if (
        fit
        and fit.same_file_name
        and fit.same_folders
        and matching.name_key(name) == matching.name_key(its_name)
    ):
        return fit._replace(same_name=True)
    return fit


def _candidates(run: Run, name: str, dataset: str | None) -> Iterator[set[str]]:
    """The cheap look-up first, since nothing fits better than the very name."""
    datasets = [dataset] if dataset else [record[0] for record in run("MATCH (d:Dataset:Sgp) RETURN d.name")]
    names = [(one, name) for one in datasets]
    yield identity.ids_named(run, names)
    yield identity.ids_fitting(run, names)


def _scanned(run: Run, name: str) -> set[str]:
    part = max(re.findall("[a-z0-9]*", identity.stem_key(name)), key=len)
    text = "MATCH (:Dataset:Sgp)<-[m:IN_DATASET]-(i:Sgp) WHERE toLower(m.name) CONTAINS $part RETURN i.id"
    return {record[0] for record in run(text, part=part)}


def _beginning(run: Run, text: str) -> list[str]:
    if not _ID_START.fullmatch(text):
        return []
    start = node_key("Image", text)
    found = run(
        "MATCH (i:Sgp) WHERE i.key >= $start AND i.key < $end RETURN i.id", start=start, end=start + "g"
    )
    return [record[0] for record in found]
