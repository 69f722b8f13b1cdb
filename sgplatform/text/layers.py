"""A transformer's layers without torch, whose import would cost more than encoding a few texts."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from sgplatform.openvino_core import (
    INT8_LINEAR_OPTIONS,
    CannotCompileError,
    import_openvino,
    int8_weights,
    shared_core,
    wants_openvino,
)
from sgplatform.vector_cache import Vectors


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


def compiled(
    network: Callable[[Layers, Any], Any], layers: Layers, tokens: int, width: int
) -> Callable[[Vectors], Vectors]:
    """On OpenVINO, at three times the speed, wherever that is installed."""
    with suppress(CannotCompileError):
        if wants_openvino():
            ov, lock = import_openvino(), threading.Lock()
            states = ov.opset13.parameter([-1, tokens, width], np.float32)
            model = ov.Model([network(_GraphLayers(layers, width), states)], [states])
            options = INT8_LINEAR_OPTIONS | {"ENABLE_CPU_PINNING": False}
            request = shared_core().compile_model(model, "CPU", options).create_infer_request()

            def run(inputs: Vectors) -> Vectors:
                with lock:
                    return request.infer([inputs])[0]

            return run
    return lambda inputs: network(layers, inputs)
