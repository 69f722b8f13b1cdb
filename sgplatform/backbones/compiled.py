"""A network compiled for this CPU by OpenVINO."""

import logging
import platform
import sys
import threading
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from sgplatform.backbones.device import cpu_capabilities
from sgplatform.backbones.export import cpu_options, exported
from sgplatform.backbones.network_spec import NetworkSpec, source_digest
from sgplatform.backbones.quantization import SCALE_OUTPUT, quantize_linear_layers, quantized, weight_limit
from sgplatform.compiled_cache import cached_blob
from sgplatform.errors import first_line
from sgplatform.openvino_core import INT8_LINEAR_OPTIONS, CannotCompileError, import_openvino, shared_core

_FAILED = b"cannot compile: "
"""Starts the entry of a network that does not export, so that no later run tries again."""


class CompiledNetwork:
    """Takes and gives batches like the torch network, and runs one item at a time."""

    def __init__(self, spec: NetworkSpec, dtype: torch.dtype) -> None:
        self._dtype, self.is_int8 = dtype, bool((spec.int8 or spec.int8_linear) and weight_limit())
        self._options = cpu_options(dtype) | (
            INT8_LINEAR_OPTIONS if spec.int8_linear and self.is_int8 else {}
        )
        ov, self._core = import_openvino(), shared_core()
        self._blob = blob = cached_blob(self._key(spec), lambda: self._compile(spec))  # it holds the weights
        if bytes(blob[: len(_FAILED)]) == _FAILED:
            raise CannotCompileError(
                f"OpenVINO cannot run {spec.model} ({bytes(blob[len(_FAILED) :]).decode()})"
            )
        try:
            model = self._core.import_model(ov.Tensor(blob, shared_memory=True), "CPU", self._options)
        except RuntimeError as error:
            raise CannotCompileError(f"OpenVINO cannot load {spec.model} ({_cause(error)})") from error
        self._request, self._lock = model.create_infer_request(), threading.Lock()
        ports = {name: index for index, port in enumerate(model.outputs) for name in port.get_names()}
        scales = [ports.get(SCALE_OUTPUT.format(index)) for index in range(len(model.outputs))]
        self._scales = scales[: scales.count(None)]

    def __del__(self) -> None:
        """The request uses the blob's memory, so it must go first."""
        self._request = None

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        items = [self._infer(item) for item in zip(*(each.split(1) for each in inputs), strict=True)]
        return items[0] if len(items) == 1 else [torch.cat(parts) for parts in zip(*items, strict=True)]

    def _infer(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        arrays = [each.contiguous().numpy() for each in inputs]
        with self._lock:  # the outputs are the request's own buffers until they are copied
            results = self._request.infer(arrays, share_inputs=True, share_outputs=True).to_tuple()
            outputs = list(map(torch.from_numpy, results))
            return [
                output.clone()
                if scale is None
                else output.to(self._dtype).mul_(outputs[scale].to(self._dtype))
                for output, scale in zip(outputs, self._scales, strict=False)
            ]

    def _key(self, spec: NetworkSpec) -> str:
        """Compiled code is specific to a CPU, and machines may share a cache folder."""
        cpu = sorted(name for name, has in cpu_capabilities().items() if has is True) or platform.node()
        libraries = [version(name) for name in ("openvino", "torch", "transformers", "timm")]
        code = [source_digest(each) for each in (exported, quantized, import_openvino)]
        return repr((spec.key(), self._dtype, self.is_int8, cpu, libraries, code))

    def _compile(self, spec: NetworkSpec) -> bytes:
        if sys.stderr.isatty():
            logging.getLogger(__name__).warning("Compiling %s for this CPU, once", spec.model)
        network = spec.module()
        try:
            model: Any = exported(self._core, network, spec.examples)
            if spec.int8 and self.is_int8:
                model = quantized(self._core, model, spec.int8)
            elif self.is_int8:
                quantize_linear_layers(model)
            return self._core.compile_model(model, "CPU", self._options).export_model().getvalue()
        except (MemoryError, OSError):
            raise  # these may pass, so they are not cached
        except Exception as error:
            return _FAILED + _cause(error).encode()


def _cause(error: Exception) -> str:
    """OpenVINO's errors start with a place in its source, and end with the cause."""
    line = first_line(error)
    return (str(error).strip().rpartition("\n")[2].strip("- ") if " src/" in line else line)[:160]
