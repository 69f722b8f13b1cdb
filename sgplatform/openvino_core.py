"""Loads OpenVINO, the runtime of networks on a CPU, without importing torch."""

import os
import sys
from functools import cache
from typing import Any

import numpy as np

from sgplatform.errors import InputError, first_line

INT8_LINEAR_OPTIONS = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}
"""With `int8_weights`. Inputs are scaled as they come, token by token, so there is nothing to calibrate."""


class CannotCompileError(Exception):
    """OpenVINO is missing, or cannot run a network. Plain torch still can."""


def wants_openvino() -> bool:
    if (choice := os.environ.get("SGP_RUNTIME") or "auto") not in ("auto", "torch"):
        raise InputError(f'SGP_RUNTIME must be "auto" or "torch", not {choice!r}')
    return choice == "auto"


def import_openvino() -> Any:
    """The only way that we import it: on import it sends usage statistics, if its telemetry package loads."""
    hidden = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        import openvino.passes
    except (ImportError, OSError) as error:
        raise CannotCompileError(f"OpenVINO is not available ({first_line(error)})") from error
    finally:
        if hidden:
            sys.modules.pop("openvino_telemetry", None)
    return openvino


@cache
def shared_core() -> Any:
    """One for the process: a core that is destroyed unloads its plugin, which can crash later."""
    return import_openvino().Core()


def int8_weights(exact: np.ndarray) -> Any:
    """A linear layer's weights (outputs, inputs) as a node that OpenVINO runs on 8-bit kernels."""
    ops = import_openvino().opset13
    scales = np.maximum(exact.max(axis=1), -exact.min(axis=1)).clip(min=1e-12)[:, None] / 127
    shifted = exact * (1 / scales)
    shifted += 128.5
    stored, zero = (
        ops.convert(ops.constant(each.astype(np.uint8)), "f32")
        for each in (shifted, np.full_like(scales, 128))
    )
    return (stored - zero) * scales
