"""A transformer's layers without torch, whose import would cost more than encoding a few texts."""

import inspect
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sgplatform.compiled_cache import cached_blob
from sgplatform.openvino_core import (
    INT8_LINEAR_OPTIONS,
    CannotCompileError,
    import_openvino,
    int8_weights,
    shared_core,
    wants_openvino,
)
from sgplatform.vector_cache import Vectors

Network = Callable[["Layers", Any], Any]


class Layers:
    """Applies the weights of a given name to states (B, tokens, D), in numpy."""

    def __init__(self, weights: Mapping[str, np.ndarray], heads: int, epsilon: float) -> None:
        self._weights, self._heads, self._epsilon = weights, heads, epsilon

    def weights(self, name: str) -> Vectors:
        return self._weights[name].astype(np.float32, copy=False)

    def linear(self, name: str, states: Any) -> Any:
        return np.tensordot(states, self.weights(f"{name}.weight").T, 1) + self.weights(f"{name}.bias")

    def norm(self, name: str, states: Any) -> Any:
        return self._standardised(states) * self.weights(f"{name}.weight") + self.weights(f"{name}.bias")

    def _standardised(self, states: Any) -> Any:
        spread = np.sqrt(states.var(axis=-1, keepdims=True) + self._epsilon)
        return (states - states.mean(axis=-1, keepdims=True)) / spread

    def attention(self, *query_key_value: Any) -> Any:
        shape = query_key_value[0].shape
        query, key, value = (
            each.reshape(*shape[:2], self._heads, -1).swapaxes(1, 2) for each in query_key_value
        )
        logits = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return (weights @ value / weights.sum(axis=-1, keepdims=True)).swapaxes(1, 2).reshape(shape)

    def tanh_gelu(self, states: Any) -> Any:
        return 0.5 * states * (1 + np.tanh(states * (0.7978845608 + 0.0356774081 * states * states)))

    def last_token(self, states: Any) -> Any:
        return states[:, -1]


class _GraphLayers(Layers):
    """The same as nodes of an OpenVINO graph, with 8-bit weights and inputs to the linear layers."""

    def __init__(self, layers: Layers, width: int) -> None:
        super().__init__(layers._weights, layers._heads, layers._epsilon)
        self._ops, self._width = import_openvino().opset13, width

    def linear(self, name: str, states: Any) -> Any:
        weights = int8_weights(self.weights(f"{name}.weight"))
        return self._ops.matmul(states, weights, False, True) + self.weights(f"{name}.bias")

    def _standardised(self, states: Any) -> Any:
        return self._ops.mvn(states, [2], True, self._epsilon, "inside_sqrt")

    def attention(self, *query_key_value: Any) -> Any:
        ops, swapped, by_head = self._ops, [0, 2, 1, 3], [0, 0, self._heads, self._width // self._heads]
        parts = (ops.transpose(ops.reshape(each, by_head, True), swapped) for each in query_key_value)
        attended = ops.transpose(ops.scaled_dot_product_attention(*parts), swapped)
        return ops.reshape(attended, [0, 0, self._width], True)

    def tanh_gelu(self, states: Any) -> Any:
        return self._ops.gelu(states, "tanh")

    def last_token(self, states: Any) -> Any:
        return self._ops.gather(states, -1, 1)


class _Compiled:
    def __init__(self, network: Network, layers: Layers, shape: Sequence[int], identity: str) -> None:
        ov, core, options = (
            import_openvino(),
            shared_core(),
            INT8_LINEAR_OPTIONS | {"ENABLE_CPU_PINNING": False},
        )

        def compile_network() -> bytes:
            states = ov.opset13.parameter([-1, *shape], np.float32)
            model = ov.Model([network(_GraphLayers(layers, shape[1]), states)], [states])
            return core.compile_model(model, "CPU", options).export_model().getvalue()

        cpu = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        code = [Path(inspect.getfile(each)).read_bytes() for each in (network, Layers, int8_weights)]
        self._blob = cached_blob(repr((identity, ov.get_version(), cpu, code)), compile_network)
        model = core.import_model(ov.Tensor(self._blob, shared_memory=True), "CPU", options)
        self._request, self._lock = model.create_infer_request(), threading.Lock()

    def __del__(self) -> None:
        """The request uses the blob's memory, so it must go first."""
        self._request = None

    def __call__(self, states: Vectors) -> Vectors:
        with self._lock:
            return self._request.infer([states])[0]


def compiled(
    network: Network, layers: Layers, shape: Sequence[int], identity: str
) -> Callable[[Vectors], Vectors]:
    """For states (B, *shape): on OpenVINO, if that is installed. `identity` changes with the weights."""
    with suppress(CannotCompileError):
        if wants_openvino():
            return _Compiled(network, layers, shape, identity)
    return partial(network, layers)
