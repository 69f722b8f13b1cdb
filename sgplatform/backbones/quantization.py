"""Post-training int8 quantisation of an OpenVINO model's convolutions, or of its linear layers.

Each input channel of a convolution has its own scale, which is folded into the next layer's weights.
NNCF gives a tensor one scale, which on DETR makes half as much error again, and more in the encoder.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from sgplatform.backbones.device import cpu_capabilities
from sgplatform.backbones.export import cpu_options
from sgplatform.backbones.network_spec import Int8Plan
from sgplatform.openvino_core import import_openvino, int8_weights

SCALE_OUTPUT = "scale_of_output_{}"
"""Names the extra output that dequantises an output of bytes."""
_HEADROOM = 1.3
_OWN_SHARE = 0.4
"""A range is a geometric mean of the channel's peak and the tensor's: few photos leave channels idle."""
_CHANNELS = (1, -1, 1, 1)
_BYTES, _SIGNED_BYTES = np.array([[0, 255], [-128, 127]], np.float32)

Array = NDArray[np.float32]


def weight_limit() -> int:
    """The largest int8 weight, or 0 without AVX2. Without VNNI, a sum of two products must fit 16 bits."""
    cpu = cpu_capabilities()
    return 127 if cpu.get("avx512_vnni") or cpu.get("avx_vnni") else 63 if cpu.get("avx2") else 0


def quantized(core: Any, model: Any, plan: Int8Plan) -> Any:
    """Changes the model. Outputs that are quantised anyway come out as bytes, each with a `SCALE_OUTPUT`."""
    ov = import_openvino()
    ov.passes.ConstantFolding().run_on_model(model)
    nodes, results = model.get_ordered_ops(), list(map(_name, model.get_results()))
    layers = [node for node in nodes if _kind(node) == "Convolution"][plan.float_layers :]
    chosen = set(map(_name, layers))
    # A projection shortcut is quantised too, so that the sum can be fused into the other convolution.
    sums = [node for node in nodes if _kind(node) == "Add" and all(map(_is_layer, _sources(node)))]
    shortcuts = [_sources(node)[1] for node in sums if _name(_sources(_sources(node)[1])[0]) in chosen]
    tensors = list(
        {_name(node): node for node in [*(_sources(its)[0] for its in layers), *shortcuts]}.values()
    )
    readers = [node.output(0).get_target_inputs() for node in tensors]

    outputs = {}
    for node, ports, statistics in zip(tensors, readers, _calibrate(core, model, tensors, plan), strict=True):
        integers, scales = _fake_quantize(ov, node, statistics)
        for port in ports:
            source, reader = integers, port.get_node()
            if _name(reader) in chosen:
                _quantize_weights(ov, reader, scales, statistics[2])
            elif _name(reader) in results:
                outputs[results.index(_name(reader))] = scales
                # Quantising again changes nothing, but keeps OpenVINO from passing the bytes through float32.
                source = ov.opset13.fake_quantize(integers, *_BYTES, *_BYTES, 256)
            else:
                source = ov.opset13.multiply(integers, scales.reshape(_CHANNELS))
            port.replace_source_output(source.output(0))

    for index, scales in sorted(outputs.items()):
        constant = ov.opset13.constant(scales.reshape(_CHANNELS))
        constant.output(0).get_tensor().set_names({SCALE_OUTPUT.format(index)})
        model.add_results([ov.opset13.result(constant)])
    model.validate_nodes_and_infer_types()
    steps = ov.preprocess.PrePostProcessor(model)
    for index in outputs:
        steps.output(index).tensor().set_element_type(ov.Type.u8)
    return steps.build()


def quantize_linear_layers(model: Any) -> None:
    import_openvino().passes.ConstantFolding().run_on_model(model)
    for node in model.get_ordered_ops():
        if (
            _kind(node) == "MatMul"
            and _kind(weights := _sources(node)[1]) == "Constant"
            and weights.data.ndim == 2
        ):
            exact = weights.data if node.get_attributes()["transpose_b"] else weights.data.T
            node.set_attribute("transpose_b", True)
            node.input(1).replace_source_output(int8_weights(np.ascontiguousarray(exact)).output(0))
    model.validate_nodes_and_infer_types()


def _calibrate(core: Any, model: Any, tensors: list[Any], plan: Int8Plan) -> list[Array]:
    """For each tensor, (3, C): the minimum, maximum and mean of each channel."""
    ov = import_openvino()
    reductions = ov.opset13.reduce_min, ov.opset13.reduce_max, ov.opset13.reduce_mean
    probes = [reduce(node, [0, 2, 3]) for node in tensors for reduce in reductions]
    compiled = core.compile_model(ov.Model(probes, model.get_parameters()), "CPU", cpu_options(torch.float32))
    runs = [compiled([each.numpy() for each in inputs]).to_tuple() for inputs in plan.calibration()]
    seen = [np.stack(each) for each in zip(*runs, strict=True)]
    return [
        np.stack([low.min(axis=0), high.max(axis=0), mean.mean(axis=0)])
        for low, high, mean in zip(seen[::3], seen[1::3], seen[2::3], strict=True)
    ]


def _fake_quantize(ov: Any, node: Any, statistics: Array) -> tuple[Any, Array]:
    """The tensor as integers, and each channel's scale."""
    peaks = np.abs(statistics[:2]).max(axis=0)
    peaks = peaks.clip(min=0.7 * np.median(peaks) + 1e-6)
    low, high = _BYTES if _kind(node) == "Relu" else _SIGNED_BYTES
    scales = _HEADROOM * peaks**_OWN_SHARE * peaks.max() ** (1 - _OWN_SHARE) / high
    ranges = (end * scales.reshape(_CHANNELS) for end in (low, high))
    return ov.opset13.fake_quantize(node, *ranges, low, high, 256), scales


def _quantize_weights(ov: Any, layer: Any, input_scales: Array, input_means: Array) -> None:
    """Symmetric, for each output channel. The bias makes up for the mean rounding error."""
    weights = _sources(layer)[1].data * input_scales.reshape(_CHANNELS)
    scales = (np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / weight_limit()).clip(min=1e-12)
    integers = (weights / scales).round()
    stored = ov.opset13.convert(ov.opset13.constant(integers.astype(np.int8)), "f32")
    layer.input(1).replace_source_output(ov.opset13.multiply(stored, scales).output(0))
    error = (weights - integers * scales).sum(axis=(2, 3)) @ (input_means / input_scales)
    (port,) = layer.output(0).get_target_inputs()
    bias = _sources(port.get_node())[1].data + error.reshape(_CHANNELS)
    port.get_node().input(1).replace_source_output(ov.opset13.constant(bias).output(0))


def _is_layer(node: Any) -> bool:
    """Whether it adds the bias to a convolution."""
    return _kind(node) == "Add" and _kind(_sources(node)[0]) == "Convolution"


def _sources(node: Any) -> list[Any]:
    return [value.get_node() for value in node.input_values()]


def _kind(node: Any) -> str:
    return node.get_type_name()


def _name(node: Any) -> str:
    return node.get_name()
