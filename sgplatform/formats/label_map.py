"""Renames, merges and drops labels, predicates and attributes."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from sgplatform import file_io
from sgplatform.errors import InputError
from sgplatform.formats import files
from sgplatform.names import normalise

KINDS = ("labels", "predicates", "attributes")
_BUNDLED = Path(__file__).parent / "label_maps"


class LabelMap:
    """`{"labels": {"man": "person"}, "predicates": ..., "attributes": ...}`. An empty new name drops rows.

    An entry outside those tables applies to all three kinds. Renaming happens once, so names can be swapped.
    """

    def __init__(self, tables: Mapping[str, Any] | None = None, origin: str = "the label map") -> None:
        self.origin = origin
        self.renames: dict[str, dict[str, str]] = {kind: {} for kind in KINDS}
        for key, value in (tables or {}).items():
            if isinstance(value, Mapping):
                for old, new in value.items():
                    self._add([key], old, new)
            else:
                self._add(KINDS, key, value)

    @classmethod
    def load(cls, name_or_path: str | Path) -> Self:
        """A TOML, JSON or CSV file, or the name of a bundled map."""
        path = Path(name_or_path)
        if not path.is_file():
            bundled = {file.stem: file for file in _BUNDLED.glob("*.toml")}
            if str(name_or_path).lower() not in bundled:
                raise InputError(f"{path}: no such file, nor a bundled label map ({', '.join(bundled)})")
            path = bundled[str(name_or_path).lower()]
        if path.suffix.lower() == ".json":
            return cls(dict(files.json_members(path)), str(name_or_path))
        if path.suffix.lower() in (".csv", ".tsv"):
            label_map = cls(origin=str(name_or_path))
            for _, row in files.csv_records(path, ("from", "to")):
                label_map._add([row["kind"]] if row.get("kind") else KINDS, row.get("from"), row.get("to"))
            return label_map
        try:
            return cls(tomllib.loads("".join(file_io.text_lines(path))), str(name_or_path))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{path}: not TOML: {error}") from error

    def _add(self, kinds: Iterable[str], old: Any, new: Any) -> None:
        if not (isinstance(old, str) and old.strip() and isinstance(new, str)):
            raise InputError(f"{self.origin}: {old!r} → {new!r} does not map a name to a name")
        new = new.strip() and normalise(new)
        for kind in kinds:
            table = self.renames.get(kind.lower().removesuffix("s") + "s")
            if table is None:
                raise InputError(f"{self.origin}: {kind!r} is none of {', '.join(KINDS)}")
            if table.setdefault(normalise(old), new) != new:
                raise InputError(f"{self.origin}: {old!r} maps to both {table[normalise(old)]!r} and {new!r}")
