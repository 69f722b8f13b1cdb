"""Converts a torch module to an OpenVINO model, through `torch.export`."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

import torch
from torch import nn

from sgplatform.backbones.device import mixed
from sgplatform.backbones.network_spec import Inputs
from sgplatform.openvino_core import CannotCompileError, import_openvino

_TOLERANCE = 1e-2
_LARGEST = 1e4
"""Stands for infinity, as in masked logits."""


def cpu_options(dtype: torch.dtype) -> dict[str, object]:
    return {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "ENABLE_CPU_PINNING": False,  # several workers would be pinned to the same cores
    }


def exported(core: Any, network: nn.Module, examples: tuple[Inputs, Inputs]) -> Any:
    """Raises if the network does not export, or if the export disagrees with it on the second example."""
    first, second = examples
    shapes = [
        [side if side == other else -1 for side, other in zip(one.shape, two.shape, strict=True)]
        for one, two in zip(first, second, strict=True)
    ]
    dynamic = torch.export.ShapesCollection()
    for tensor, shape in zip(first, shapes, strict=True):
        dynamic[tensor] = {axis: torch.export.Dim.AUTO for axis, side in enumerate(shape) if side < 0}
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
        mixed(torch.device("cpu"), torch.float32),
        _quiet(),
    ):
        expected = network(*second)
        program = torch.export.export(network, first, dynamic_shapes=dynamic)
        model = import_openvino().convert_model(program)
    model.reshape(dict(enumerate(shapes)))
    # An export can silently hold only for the size that it saw.
    compiled = core.compile_model(model, "CPU", cpu_options(torch.float32))
    results = compiled([each.contiguous().numpy() for each in second]).to_tuple()
    for result, reference in zip(map(torch.from_numpy, results), expected, strict=True):
        result, reference = (each.float().clamp(-_LARGEST, _LARGEST) for each in (result, reference))
        if result.ndim == 3:  # a top-k may order near ties among a detector's queries differently
            result, reference = result.sort(dim=1).values, reference.sort(dim=1).values
        if result.shape != reference.shape or not result.dist(reference) <= _TOLERANCE * reference.norm():
            raise CannotCompileError("its export gives other results than torch")
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """A failed export logs, warns and prints its whole graph. A failed conversion leaves logging muted."""
    root = logging.root
    before = root.manager.disable, root.level, root.filters.copy(), root.handlers.copy()
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        disabled, root.level, root.filters, root.handlers = before
        logging.disable(disabled)  # this also clears the loggers' cached levels
