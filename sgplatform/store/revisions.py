"""Marks that change with each write, by which a copy of the scenes finds out what it has missed."""

import secrets
from typing import NamedTuple

from sgplatform.store.connection import Run
from sgplatform.store.schema import collected

_HEADER = "MATCH (s:SgpStore:Sgp {key: 'Store'})"
MARK_LENGTH = 12


class Revision(NamedTuple):
    generation: str
    """Changes when any scene may have changed without getting a new `Image.revision`."""
    mark: str


def new_mark() -> str:
    return secrets.token_hex(MARK_LENGTH // 2)


def advance(run: Run) -> None:
    run(f"{_HEADER} SET s.revision = $mark", mark=new_mark())


def start_generation(run: Run) -> None:
    run(f"{_HEADER} SET s.generation = $mark", mark=new_mark())


def current(run: Run) -> Revision:
    found = run(f"{_HEADER} RETURN s.id + coalesce(s.generation, ''), coalesce(s.revision, '')")
    return Revision(*found[0]) if found else Revision("", "")


def of_images(run: Run) -> list[str]:
    """Each image's id, followed by its mark."""
    return collected(run("MATCH (i:Image:Sgp) RETURN collect(i.id + coalesce(i.revision, ''))"))
