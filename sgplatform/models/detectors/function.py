"""A user's Python callable as a detector: it takes a PIL image, and returns boxes in that image's pixels."""

import hashlib
import inspect
import pkgutil
import re
import runpy
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from logging import Logger
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image

from sgplatform.errors import InputError, ModelError
from sgplatform.hub.download import loading
from sgplatform.models.detectors.base import Detections, Detector, Picture, without_features
from sgplatform.models.detectors.function_output import objects_from
from sgplatform.models.detectors.settings import LONGEST_SIDE, DetectorSettings
from sgplatform.names import normalise

Function = Callable[[Image.Image], Any]
REFERENCE = re.compile(r"(?P<place>.+\.py|[^\W\d][\w.]*):(?P<name>[^\W\d][\w.]*)")
_STATE_DEPTH = 4


def function_named(reference: re.Match[str]) -> Function:
    """A module may lie in the working folder, and a file may import its neighbours."""
    place, name = reference["place"], reference["name"]
    file = Path(place).expanduser().resolve() if place.endswith(".py") else None
    if (folder := str(file.parent if file else Path.cwd())) not in sys.path:
        sys.path.append(folder)
    with loading(reference[0]):
        found = runpy.run_path(str(file))[name] if file else pkgutil.resolve_name(reference[0])
        found = found() if inspect.isclass(found) else found
    if not callable(found):
        raise ModelError(f"{reference[0]} is a {type(found).__name__}, which cannot be called")
    return found


class FunctionDetector(Detector):
    """The callable may have `labels`, which name its class numbers, and a `version`."""

    def __init__(self, settings: DetectorSettings, function: Function) -> None:
        self.settings, self._function = settings.filled(LONGEST_SIDE, LONGEST_SIDE, 0), function
        names = getattr(function, "labels", ())
        numbered = names.items() if isinstance(names, Mapping) else enumerate(names)
        self._names = {int(number): normalise(name) for number, name in numbered}
        self.labels = list(self._names.values())
        self.version = _version(function)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        short, long = sorted((width, height))
        scale = min(self.settings.short_side / short, self.settings.long_side / long, 1)
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        return list(map(self._detect, pictures))

    def _detect(self, picture: Picture) -> Detections:
        image = Image.fromarray(picture.pixels)
        try:
            answer = self._function(image)
        except torch.OutOfMemoryError:
            raise  # the pipeline answers it with a smaller batch
        except Exception as error:
            raise ModelError(f"{self.version} failed on {picture.image.name}: {error!r}") from error
        try:
            boxes, labels, scores = objects_from(answer, self._names, image.size)
        except InputError as error:
            raise ModelError(f"the answer of {self.version} for {picture.image.name}: {error}") from error
        return without_features(picture, self.best_objects(picture, boxes / (image.size * 2), labels, scores))


def _version(function: Function) -> str:
    """A hash of the source file, and of the callable's own `version` or else of its state."""
    plain: Any = function.func if isinstance(function, partial) else function
    body = plain if inspect.isroutine(plain) else getattr(plain, "forward", plain.__call__)
    file = Path(body.__code__.co_filename if hasattr(body, "__code__") else "")
    digest = hashlib.sha256(file.read_bytes() if file.is_file() else b"")
    own = getattr(function, "version", None)
    for part in _state(function, _STATE_DEPTH) if own is None else [repr(own).encode()]:
        digest.update(part)
    return f"{getattr(plain, '__name__', type(plain).__name__).strip('<>')}@{digest.hexdigest()[:8]}"


def _state(value: Any, depth: int) -> Iterator[bytes]:
    """The code, constants and weights that a value leads to, alike in every process."""
    parts: Sequence[Any] = ()
    if isinstance(value, str | bytes | int | float | Path | None):
        yield repr(value).encode()
    elif isinstance(value, torch.Tensor):
        yield value.detach().cpu().flatten().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif isinstance(value, CodeType):
        for part in (value.co_code, *value.co_names, *value.co_consts):
            yield from _state(part, 2)
    elif isinstance(value, set | frozenset):
        yield from sorted(b"".join(_state(each, 0)) for each in value)
    elif isinstance(value, Mapping | list | tuple):
        parts = [*value, *value.values()] if isinstance(value, Mapping) else value
    elif isinstance(value, partial):
        parts = [value.func, *value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__]
        parts += [each for _, each in sorted((dict(used.globals) | dict(used.nonlocals)).items())]
    elif isinstance(value, torch.nn.Module):
        parts = [type(value).forward, *value.state_dict().values()]
        parts += [each for name, each in vars(value).items() if not name.startswith("_")]
    elif not isinstance(value, ModuleType | type | Logger):
        parts = [vars(type(value)).get("__call__"), *getattr(value, "__dict__", {}).values()]
    for part in parts if depth else ():
        yield from _state(part, depth - 1)
