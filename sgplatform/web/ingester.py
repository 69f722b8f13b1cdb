"""Ingests uploads in a process of its own, so that torch neither slows the server nor takes it down."""

import json
import sys
from contextlib import suppress

import anyio

from sgplatform import subprocesses
from sgplatform.errors import InputError, ModelError, SgpError
from sgplatform.images.paths import ImagePath


class Ingester:
    """Starts the process on first use. It keeps the models loaded, and ends when its input does."""

    def __init__(self, location: str, profile: str | None, device: str | None) -> None:
        self._arguments = location, profile or "", device or ""
        self._process: subprocesses.Child | None = None
        self.turn = anyio.CapacityLimiter(1)

    def ingest(self, path: ImagePath, dataset: str) -> None:
        """The caller must have the `turn`."""
        if not self._process or self._process.poll() is not None:
            self.close()
            self._process = subprocesses.start(f"{__name__}:work", *self._arguments)
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        with suppress(BrokenPipeError):
            requests.write(json.dumps([str(path), dataset]).encode() + b"\n")
            requests.flush()
        if not (answer := answers.readline()):
            self.close()
            raise ModelError("the ingest stopped unexpectedly; the output of `sgp serve` may say why")
        if problem := json.loads(answer):
            raise InputError(problem)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            subprocesses.stop(process)


def work(location: str, profile: str, device: str) -> None:
    answers = subprocesses.replies()

    from sgplatform.ingest import Pipeline, ingest_images
    from sgplatform.store import open_store

    pipeline, loaded_with = None, None
    with open_store(location) as store:
        for line in sys.stdin:
            path, dataset = json.loads(line)
            try:
                models = store.catalog.models()  # a new version or default counts from the next upload on
                if pipeline is None or models != loaded_with:
                    pipeline = Pipeline(profile or None, device=device or None, store=store)
                    loaded_with = models
                report = ingest_images(store, [path], dataset=dataset, profile=pipeline)
                problem = "; ".join(f"{failure.path}: {failure.cause}" for failure in report.failures)
            except SgpError as error:
                problem = str(error)
            answers.write(json.dumps(problem).encode() + b"\n")
            answers.flush()
