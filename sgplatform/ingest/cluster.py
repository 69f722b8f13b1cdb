"""Runs the pipeline on a Ray cluster, as Ray Data actors.

Workers read, hash and predict. Scenes come back to the process that started the run, which alone writes:
database writes are serialised anyway, and so no worker needs its address or its password.
"""

import logging
import os
import pickle
import socket
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from sgplatform.chunks import in_chunks
from sgplatform.dependencies import explain_missing
from sgplatform.errors import InputError, ModelError, SgpError
from sgplatform.images.finding import Failure
from sgplatform.images.paths import ImagePath
from sgplatform.ingest.choice import Choice
from sgplatform.ingest.planning import FILES_A_CHECK, Hashed, hash_files
from sgplatform.scene import Objects, SceneGraph

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
with explain_missing():
    import ray
    import ray.data

FILES_PER_ROUND = 200_000
"""Ray Data wants its input listed beforehand, so a larger run goes in rounds, each with new actors."""
FILES_PER_TASK = {"cuda": 256, "cpu": 16}
_MAX_CORES_PER_WORKER = 4
_ATTEMPTS = 4
"""Ray would repeat a task for ever, even one with a file that crashes every worker."""


@contextmanager
def connect_cluster(
    address: str, choice: Choice, device: str | None, workers_per_device: int
) -> Iterator["Cluster"]:
    """Connect to a Ray cluster. If the program has already called `ray.init`, use that connection."""
    if device not in (None, *FILES_PER_TASK):
        raise InputError(f"on a cluster the device is cpu or cuda, not {device}")
    ours = not ray.is_initialized()
    if ours:
        _connect(address)
    try:
        yield Cluster(choice, device, workers_per_device)
    except ray.exceptions.RayError as error:
        raise ModelError(f"the cluster failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        if ours:
            ray.shutdown()


def _connect(address: str) -> None:
    host, _, port = address.rpartition(":")
    if address != "auto" and ("/" in address or not port.isdigit()):
        raise InputError(f"give a Ray cluster as HOST:PORT of its head, or as auto, not as {address}")
    try:
        if address != "auto":  # Ray itself tries for minutes
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ray.exceptions.RayError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot join the Ray cluster at {address}: {cause}") from error
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    ray.data.DataContext.get_current().enable_progress_bars = False


class Cluster:
    """`workers_per_device` actors per GPU or, without GPUs, per group of cores."""

    def __init__(self, choice: Choice, device: str | None, workers_per_device: int) -> None:
        self._choice = choice
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        gpus = int(sum(node.get("GPU", 0) for node in nodes))
        self._device = device or ("cuda" if gpus else "cpu")
        if not nodes or (self._device == "cuda" and not gpus):
            raise InputError(f"the Ray cluster has no {'GPU' if nodes else 'CPU'}")
        cores = max(min(_MAX_CORES_PER_WORKER, *(node["CPU"] for node in nodes)) // workers_per_device, 1)
        on_gpus = self._device == "cuda"
        self._resources = (
            {"num_cpus": 1, "num_gpus": 1 / workers_per_device} if on_gpus else {"num_cpus": cores}
        )
        self._workers = (
            gpus * workers_per_device if on_gpus else int(sum(node["CPU"] // cores for node in nodes))
        )
        self.description = f"{self._workers} × {self._device}"

    def hash_files(self, files: Iterable[ImagePath]) -> Iterator[Hashed | Failure]:
        task, started = ray.remote(_hash_all), deque[Any]()
        for some in in_chunks(files, FILES_A_CHECK):
            started.append(task.remote([_absolute(path) for path in some]))
            if len(started) > _MAX_CORES_PER_WORKER * self._workers:
                yield from ray.get(started.popleft())
        while started:
            yield from ray.get(started.popleft())

    def scenes(
        self,
        paths: Iterable[ImagePath],
        *,
        boxes: Mapping[str, Objects] | None,
        on_failure: Callable[[Failure], None],
    ) -> Iterator[SceneGraph]:
        """As `Pipeline.scenes`. Ray gives the task of a worker that died to another."""
        spec = _PipelineSpec.of(self._choice, self._device, boxes)
        for files in in_chunks(paths, FILES_PER_ROUND):
            size = min(FILES_PER_TASK[self._device], -(-len(files) // self._workers))
            tasks = [{"files": pickle.dumps(some)} for some in in_chunks(files, size)]
            workers = min(self._workers, len(tasks))
            attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_AttemptCounter).remote()
            predicted = ray.data.from_items(tasks, override_num_blocks=len(tasks)).map_batches(
                _Worker,
                fn_constructor_args=(spec, attempts),
                batch_size=1,
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
                **self._resources,
            )
            for row in predicted.iter_rows():
                for result in pickle.loads(row["results"]):
                    if isinstance(result, SgpError):
                        raise ModelError(f"on a worker: {result}")
                    if isinstance(result, Failure):
                        on_failure(result)
                    else:
                        yield result


@dataclass
class _PipelineSpec:
    """What a worker needs to build the same pipeline, including the files of the store's own models."""

    options: dict[str, Any]
    version: str
    stored_models: list[tuple[Any, dict[Path, bytes]]]
    boxes: Mapping[str, Objects] | None

    @classmethod
    def of(cls, choice: Choice, device: str, boxes: Mapping[str, Objects] | None) -> "_PipelineSpec":
        if choice.profile is choice.pipeline:
            raise InputError("a loaded pipeline cannot go to a cluster; give its profile")
        version = choice.pipeline.version()
        used = [one for one in choice.store.model_versions() if f"{one.name}:{one.version}@" in version]
        options = {**choice.models(), "profile": choice.pipeline.profile, "device": device}
        return cls(options, version, [(model, _contents(model.folder)) for model in used], boxes)


class _AttemptCounter:
    def __init__(self) -> None:
        self._begun: Counter[str] = Counter()

    def begin(self, task: str) -> int:
        self._begun[task] += 1
        return self._begun[task]


class _Worker:
    def __init__(self, spec: _PipelineSpec, attempts: Any) -> None:
        self._spec, self._attempts = spec, attempts
        self._folder = tempfile.TemporaryDirectory(prefix="sgp-models-")

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[bytes]]:
        results: list[SceneGraph | Failure | SgpError] = []
        files = [path for task in batch["files"] for path in pickle.loads(task)]
        if ray.get(self._attempts.begin.remote(str(files[0]))) > _ATTEMPTS:
            cause = f"{_ATTEMPTS} workers died on a batch with this file"
            return {"results": [pickle.dumps([Failure(path, cause) for path in files])]}
        try:
            results += list(self._pipeline.scenes(files, boxes=self._spec.boxes, on_failure=results.append))
        except SgpError as error:
            results.append(error)
        return {"results": [pickle.dumps(results)]}

    @cached_property
    def _pipeline(self) -> Any:
        from sgplatform.ingest.pipeline import Pipeline

        models = []
        for model, contents in self._spec.stored_models:
            models.append(replace(model, folder=Path(self._folder.name, f"{model.name}-{model.version}")))
            for name, content in contents.items():
                (models[-1].folder / name).parent.mkdir(parents=True, exist_ok=True)
                (models[-1].folder / name).write_bytes(content)
        only_models: Any = SimpleNamespace(model_versions=lambda: models)
        pipeline = Pipeline(store=only_models, **self._spec.options)
        if pipeline.version() != self._spec.version:
            raise ModelError(f"its models are {pipeline.version()}, not {self._spec.version}")
        return pipeline


def _hash_all(files: list[ImagePath]) -> list[Hashed | Failure]:
    return list(hash_files(files))


def _absolute(path: ImagePath) -> ImagePath:
    return path.absolute() if isinstance(path, Path) else path


def _contents(folder: Path) -> dict[Path, bytes]:
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
