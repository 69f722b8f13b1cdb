"""Runs a frozen network: compiled by OpenVINO on a CPU, and in plain torch elsewhere."""

import logging
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from sgplatform.backbones.compiled import CompiledNetwork
from sgplatform.backbones.device import mixed
from sgplatform.backbones.network_spec import NetworkSpec
from sgplatform.openvino_core import CannotCompileError, wants_openvino


class Runtime:
    """Loads at the first call. A copy for a worker process loads again."""

    def __init__(self, spec: NetworkSpec, device: torch.device, dtype: torch.dtype) -> None:
        self.spec, self.device, self.dtype = spec, device, dtype

    def __reduce__(self) -> tuple[Any, ...]:
        return Runtime, (self.spec, self.device, self.dtype)

    @property
    def name(self) -> str:
        """What runs the network, such as "openvino int8" or "torch float16"."""
        precision = "int8" if self._compiled and self._compiled.is_int8 else str(self.dtype).split(".")[1]
        return f"{'openvino' if self._compiled else 'torch'} {precision}"

    @torch.no_grad()
    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        if self._compiled:
            return self._compiled(*inputs)
        network = self.module
        with mixed(self.device, self.dtype):
            return list(network(*(each.to(self.device, non_blocking=True) for each in inputs)))

    @cached_property
    def module(self) -> Any:
        """The network in plain torch."""
        return self.spec.module().to(self.device).to(memory_format=torch.channels_last)

    @cached_property
    def _compiled(self) -> CompiledNetwork | None:
        if not wants_openvino() or self.device.type != "cpu" or not self.spec.exportable:
            return None
        try:
            return CompiledNetwork(self.spec, self.dtype)
        except CannotCompileError as error:
            _warn_once(f"{error}; using plain torch, which is slower")
            return None


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
