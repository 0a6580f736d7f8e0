"""The layers of a BERT-like transformer as an ONNX graph, built from its weights alone.

Weights are small integers. On a processor, so are the activations that they multiply, with a scale
for each token: the usual one scale for a batch would make a text's vector depend on the others.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

_MAX_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which greater weights would overflow.
_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's fused operators.


class Shape(NamedTuple):
    n_layers: int
    n_heads: int
    epsilon: float
    has_bias: bool  # Whether attention takes a bias for each head and pair of places.


class _Builder:
    def __init__(self, weights: Mapping[str, np.ndarray], shape: Shape, on_gpu: bool) -> None:
        self.weights, self.shape, self.on_gpu = weights, shape, on_gpu
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def products(self, x: str, *names: str) -> list[str]:
        """`x` times each of these layers' weights, without their biases."""
        matrices = [_quantised(self.weights[f"{name}.weight"]) for name in names]
        if self.on_gpu:
            return [self.op("MatMul", x, whole * scales) for whole, scales in matrices]
        greatest = self.op("ReduceMax", self.op("Abs", x), axes=[-1])
        greatest = self.op("Add", greatest, np.float32(1e-20))
        unit = np.float32(1 / 127)
        zero = np.uint8(128)
        small = self.op("QuantizeLinear", self.op("Div", x, greatest), unit, zero)
        products = (
            self.op("MatMulIntegerToFloat", small, whole, unit, scales, zero, domain=_RUNTIME)
            for whole, scales in matrices
        )
        return [self.op("Mul", each, greatest) for each in products]

    def residual(self, x: str, inner: str, dense: str, norm: str) -> str:
        names = f"{norm}.weight", f"{norm}.bias", f"{dense}.bias"
        inputs = *self.products(inner, dense), x, *(self.weights[name] for name in names)
        return self.op(
            "SkipLayerNormalization", *inputs, epsilon=self.shape.epsilon, domain=_RUNTIME
        )

    def layer(self, x: str, n: int) -> str:
        names = [f"{n}.{part}" for part in ("query", "key", "value")]
        biases = np.concatenate([self.weights[f"{name}.bias"] for name in names])
        inputs = *self.products(x, *names), biases, *(["", "bias"] if self.shape.has_bias else [])
        mixed = self.op(
            "MultiHeadAttention", *inputs, num_heads=self.shape.n_heads, domain=_RUNTIME
        )
        x = self.residual(x, mixed, f"{n}.mix", f"{n}.mix_norm")
        wide = self.op(
            "BiasGelu", *self.products(x, f"{n}.up"), self.weights[f"{n}.up.bias"], domain=_RUNTIME
        )
        return self.residual(x, wide, f"{n}.down", f"{n}.down_norm")


def _quantised(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scales = np.abs(matrix).max(axis=1).clip(1e-20) / np.float32(_MAX_WEIGHT)
    return np.rint(matrix.T / scales).astype(np.int8), scales


def build_graph(weights: Mapping[str, np.ndarray], shape: Shape, on_gpu: bool) -> bytes:
    """From "embeddings" of texts of one length, and any "bias", to the last layer's states."""
    graph = _Builder(weights, shape, on_gpu)
    norm = weights["norm.weight"], weights["norm.bias"]
    x = graph.op("LayerNormalization", "embeddings", *norm, epsilon=shape.epsilon)
    for number in range(shape.n_layers):
        x = graph.layer(x, number)
    states: list[Any] = ["texts", "tokens", len(norm[0])]
    sizes: dict[str, list] = {
        "embeddings": states,
        x: states,
        "bias": [1, shape.n_heads, "tokens", "tokens"],
    }
    embeddings, output, bias = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, own) for name, own in sizes.items()
    )
    inputs = [embeddings, bias] if shape.has_bias else [embeddings]
    whole = helper.make_graph(graph.nodes, "encoder", inputs, [output], graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8).SerializeToString()
