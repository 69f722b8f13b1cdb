"""The part of a store that model lookup uses: its list of trained model versions."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class ModelVersion:
    name: str
    version: int
    kind: str
    folder: Path
    created: datetime
    metrics: dict[str, Any]
    is_default: bool


class ModelStore(Protocol):
    def model_versions(self) -> list[ModelVersion]: ...
