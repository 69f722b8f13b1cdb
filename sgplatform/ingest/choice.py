"""The models that a user asked for. They are loaded only when a file needs them, as torch takes seconds."""

from __future__ import annotations

import hashlib
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sgplatform
from sgplatform.errors import InputError
from sgplatform.locations import bundled

if TYPE_CHECKING:
    from sgplatform.ingest.pipeline import Pipeline
    from sgplatform.ingest.profile import ProfileLike
    from sgplatform.models.detectors.loading import DetectorLike
    from sgplatform.models.relations.base import RelationModel
    from sgplatform.scene import Objects
    from sgplatform.store import Store

_RUNS_SEARCHED = 50


@dataclass
class Choice:
    store: Store
    profile: ProfileLike | Pipeline
    detector: DetectorLike
    classes: Sequence[str]
    model: RelationModel | str | Path | None
    device: str | None

    @cached_property
    def pipeline(self) -> Pipeline:
        from sgplatform.ingest.pipeline import Pipeline

        options: dict[str, Any] = {**self.models(), "device": self.device}
        if not isinstance(self.profile, Pipeline):
            return Pipeline(self.profile, store=self.store, **options)
        if any(options.values()):
            raise InputError("a loaded pipeline has its own models and device")
        return self.profile

    def models(self) -> dict[str, Any]:
        return {"detector": self.detector, "classes": self.classes, "model": self.model}

    def version(self, given: Objects | None = None) -> str:
        """The `predicted_by` of a finished image."""
        if given is None and "pipeline" not in vars(self) and self._same_run:
            return self._same_run["results"]["predicted_by"]
        return self.pipeline.version(given)

    def description(self) -> tuple[str, dict[str, Any]]:
        """The relation model's version and the settings, for the catalog."""
        if self._same_run:
            return self._same_run["model"], self._same_run["settings"]
        settings = asdict(self.pipeline.profile) | {"device": str(self.pipeline.device)}
        return self.pipeline.model.version, settings | {"fingerprint": self._fingerprint}

    @cached_property
    def _same_run(self) -> dict[str, Any] | None:
        runs = self.store.catalog.runs(_RUNS_SEARCHED, "ingest") if self._fingerprint else []
        same = (run for run in runs if run["settings"].get("fingerprint") == self._fingerprint)
        return next((run for run in same if "predicted_by" in run["results"]), None)

    @cached_property
    def _fingerprint(self) -> str | None:
        """Changes with any file that these names can stand for. None where users' own files have a part."""
        names = (self.profile, self.detector, self.model)
        if not all(name is None or _is_plain_name(name) for name in names):
            return None
        stored = self.store.catalog.models()
        folders = [bundled("ingest"), bundled("models"), *(model.folder for model in stored)]
        files = [*Path(sgplatform.__file__).parent.rglob("*.py")]
        files += [file for folder in folders for file in folder.rglob("*")]
        stamps = [(file, (about := file.stat()).st_size, about.st_ctime_ns) for file in sorted(files)]
        device = self.device, platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES")
        everything = repr((names, list(self.classes), device, stored, stamps))
        return hashlib.sha256(everything.encode()).hexdigest()[:16]


def _is_plain_name(name: object) -> bool:
    return isinstance(name, str) and ":" not in name and not Path(name).expanduser().exists()
