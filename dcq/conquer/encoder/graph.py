"""The layers of a BERT-like transformer as an ONNX graph, built from its weights alone.

Weights are quantised to small integers. On a CPU, so are the activations that they multiply, with a
scale for each token: the usual one scale for a batch would make a text's vector depend on the other
texts.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

_MAX_WEIGHT = 63  # AVX2 adds pairs of products in 16 bits, which greater weights would overflow.
_RUNTIME = "com.microsoft"  # The domain of ONNX Runtime's fused operators.

type _Input = str | np.ndarray | np.generic  # The name of a value in the graph, or a constant.


class Shape(NamedTuple):
    n_layers: int
    n_heads: int
    epsilon: float
    has_bias: bool  # Whether attention takes a bias for each head and pair of positions.


class _Builder:
    def __init__(self, weights: Mapping[str, np.ndarray], shape: Shape, on_gpu: bool) -> None:
        self.weights, self.shape, self.on_gpu = weights, shape, on_gpu
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def op(self, kind: str, *inputs: _Input, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def products(self, x: str, *names: str) -> list[str]:
        """Multiply `x` by each of these layers' weights, without adding their biases."""
        matrices = [_quantised(self.weights[f"{name}.weight"]) for name in names]
        if self.on_gpu:
            return [self.op("MatMul", x, integers * scales) for integers, scales in matrices]
        greatest = self.op("ReduceMax", self.op("Abs", x), axes=[-1])
        greatest = self.op("Add", greatest, np.float32(1e-20))
        unit = np.float32(1 / 127)
        zero = np.uint8(128)
        quantised = self.op("QuantizeLinear", self.op("Div", x, greatest), unit, zero)
        products = (
            self.op(
                "MatMulIntegerToFloat", quantised, integers, unit, scales, zero, domain=_RUNTIME
            )
            for integers, scales in matrices
        )
        return [self.op("Mul", product, greatest) for product in products]

    def residual(self, x: str, inner: str, dense: str, norm: str) -> str:
        names = f"{norm}.weight", f"{norm}.bias", f"{dense}.bias"
        inputs: list[_Input] = [*self.products(inner, dense), x]
        inputs += [self.weights[name] for name in names]
        return self.op(
            "SkipLayerNormalization", *inputs, epsilon=self.shape.epsilon, domain=_RUNTIME
        )

    def layer(self, x: str, n: int) -> str:
        names = [f"{n}.{part}" for part in ("query", "key", "value")]
        biases = np.concatenate([self.weights[f"{name}.bias"] for name in names])
        inputs: list[_Input] = [*self.products(x, *names), biases]
        if self.shape.has_bias:
            inputs += ["", "bias"]  # The empty name skips an optional input.
        mixed = self.op(
            "MultiHeadAttention", *inputs, num_heads=self.shape.n_heads, domain=_RUNTIME
        )
        x = self.residual(x, mixed, f"{n}.mix", f"{n}.mix_norm")
        wide = self.op(
            "BiasGelu", *self.products(x, f"{n}.up"), self.weights[f"{n}.up.bias"], domain=_RUNTIME
        )
        return self.residual(x, wide, f"{n}.down", f"{n}.down_norm")


def _quantised(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a weight matrix as integers, transposed, and the scale of each output."""
    scales = np.abs(matrix).max(axis=1).clip(1e-20) / np.float32(_MAX_WEIGHT)
    return np.rint(matrix.T / scales).astype(np.int8), scales


def build_graph(weights: Mapping[str, np.ndarray], shape: Shape, on_gpu: bool) -> bytes:
    """Build the graph from the embeddings of texts of one length to the last layer's states.

    Its inputs are named "embeddings" and, if attention takes one, "bias".
    """
    graph = _Builder(weights, shape, on_gpu)
    norm = weights["norm.weight"], weights["norm.bias"]
    x = graph.op("LayerNormalization", "embeddings", *norm, epsilon=shape.epsilon)
    for number in range(shape.n_layers):
        x = graph.layer(x, number)
    states: list[str | int] = ["texts", "tokens", len(norm[0])]
    sizes: dict[str, list] = {
        "embeddings": states,
        x: states,
        "bias": [1, shape.n_heads, "tokens", "tokens"],
    }
    embeddings, output, bias = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, size) for name, size in sizes.items()
    )
    inputs = [embeddings, bias] if shape.has_bias else [embeddings]
    whole = helper.make_graph(graph.nodes, "encoder", inputs, [output], graph.constants)
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(_RUNTIME, 1)]
    return helper.make_model(whole, opset_imports=versions, ir_version=8).SerializeToString()
