"""CUDA graphs: a network's hundreds of small kernels are launched in one call, which frees the GIL."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

_CALLS_BEFORE_RECORDING = 3
_MOST_GRAPHS = 12
"""Each keeps a copy of its inputs."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class CudaGraphed:
    """A CUDA graph for each frequent input shape. `function` must not copy between host and device."""

    def __init__(self, function: Callable[..., Tensor], enabled: bool) -> None:
        self.function, self._enabled = function, enabled
        self._calls: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": Counter(), "_recordings": {}}

    def __call__(self, *inputs: Tensor) -> Tensor:
        if not (self._enabled and inputs[0].is_cuda):
            return self.function(*inputs)
        shapes = tuple(each.shape for each in inputs)
        self._calls[shapes] += 1
        with torch.cuda.device(inputs[0].device):
            if shapes not in self._recordings:
                if self._calls[shapes] <= _CALLS_BEFORE_RECORDING or len(self._recordings) == _MOST_GRAPHS:
                    return self.function(*inputs)
                self._recordings[shapes] = self._record([each.clone() for each in inputs])
            graph, places, output = self._recordings[shapes]
            for place, each in zip(places, inputs, strict=True):
                place.copy_(each)
            graph.replay()
            return output.clone()  # the graphs share their working memory

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), _side_stream(inputs[0].device)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.function(*inputs)  # libraries set up a stream's workspace on first use
        pool = next((each.graph.pool() for each in self._recordings.values()), None)
        with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
            output = self.function(*inputs)
        return _Recording(graph, inputs, output)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@cache
def constant(values: tuple[Any, ...], device: torch.device) -> Tensor:
    """Sent to the device once. A graph may refer to it, so it is never dropped or changed."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)
