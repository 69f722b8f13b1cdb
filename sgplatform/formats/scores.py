"""Tells a file of predictions from one of human labels, where rows do not name their source."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

Table = Literal["objects", "relations", "attributes"]


def looks_predicted(row: Mapping[str, Any]) -> bool:
    """Annotation tools write a score of 1 or none."""
    return row.get("score") not in (None, 1) and not row.get("source")


class ScoredRows:
    def __init__(self) -> None:
        self._rows: Counter[Table] = Counter()
        self._scored: Counter[Table] = Counter()

    def add(self, table: Table, row: Any) -> None:
        is_record = isinstance(row, dict)
        self._rows[table] += not (is_record and row.get("source"))
        self._scored[table] += is_record and looks_predicted(row)

    @property
    def are_majority(self) -> bool:
        """Whether most objects are scored or, as on given boxes, most of several relations or attributes."""
        return any(
            2 * scored > self._rows[table] and (table == "objects" or scored > 1)
            for table, scored in self._scored.items()
        )
