"""Finds the stored images that a name or a file may mean, for `images.matching` to choose among."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache

from sgplatform.images.matching import name_key, shorter_keys
from sgplatform.store.connection import Run
from sgplatform.store.schema import collected

Names = Collection[tuple[str, str]]
"""Datasets and names."""


def stem_key(name: str) -> str:
    """`File.stem`, and `Image.stem` of an image without a file."""
    return shorter_keys(name)[0]


@lru_cache(maxsize=1 << 15)
def _alias(dataset: str, key: str, has_pixels: bool) -> str:
    """The two kinds are kept apart, since any number of files can share a name."""
    return hashlib.sha256(f"{has_pixels}\t{dataset}\t{key}".encode()).hexdigest()[:16]


def alias_of(dataset: str, name: str, *, has_pixels: bool) -> str:
    """`IN_DATASET.alias`."""
    return _alias(dataset, name_key(name), has_pixels)


def ids_named(run: Run, names: Names) -> set[str]:
    """Images whose name differs from one of these at most in spelling or suffix."""
    return _with_alias(run, {alias_of(*name, has_pixels=kind) for name in names for kind in (True, False)})


def ids_without_pixels(run: Run, paths: Names) -> set[str]:
    """Images known only from annotations, in whose name one of these paths ends."""
    return _with_alias(run, _shorter_aliases(paths))


def ids_ending_in(run: Run, names: Names) -> set[str]:
    """Images with a path that ends in one of these names or, if they have no path, with such a name."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for dataset, name in names:
        wanted[dataset].add(name_key(name))
    stems, ids = list({stem_key(name) for _, name in names}), set()
    for match, known in (
        ("(f:File) WHERE f.stem IN $stems MATCH (f)-[:HOLDS]->(i:Sgp)", "f.path"),
        ("(i:Image) WHERE i.stem IN $stems", "m.name"),
    ):
        text = f"""MATCH {match} MATCH (i)-[m:IN_DATASET]->(d:Sgp) WHERE d.name IN $datasets
            RETURN collect([i.id, d.name, {known}])"""
        for image_id, dataset, path in (
            collected(run(text, stems=stems, datasets=list(wanted))) if stems else ()
        ):
            if not wanted[dataset].isdisjoint(shorter_keys(path)):
                ids.add(image_id)
    return ids


def ids_fitting(run: Run, names: Names) -> set[str]:
    named = {alias_of(*name, has_pixels=True) for name in names}
    return _with_alias(run, named | _shorter_aliases(names)) | ids_ending_in(run, names)


def _shorter_aliases(names: Names) -> set[str]:
    return {_alias(dataset, key, False) for dataset, name in names for key in shorter_keys(name)}


def _with_alias(run: Run, aliases: set[str]) -> set[str]:
    # Labels on the end nodes would make ArcadeDB pass over the index.
    text = "MATCH (i)-[m:IN_DATASET]->() WHERE m.alias IN $aliases RETURN i.id, 'Sgp' IN labels(i)"
    return {image_id for image_id, ours in run(text, aliases=list(aliases)) if ours} if aliases else set()
