"""Whisper as two int8 ONNX graphs, built straight from its weights so that no torch is needed.

The encoder takes any length, and gives each decoder layer's keys and values. The decoder takes the
next tokens' embeddings with all earlier keys and values. Heads come first: (heads, 64, time) for
keys, (heads, time, 64) for values.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEAD_SIZE = 64
_CONTRIB = "com.microsoft"
_LARGEST_WEIGHT = 63  # seven-bit weights cannot overflow on processors without VNNI


class _Graph:
    """A builder of ONNX nodes. Each method returns the name of its output."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str | np.ndarray | list[int], **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.int64) if isinstance(value, list) else value
                array = array.astype(np.float32) if array.dtype.kind == "f" else array
                self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
            names.append(value if isinstance(value, str) else self._constants[-1].name)
        self._nodes.append(helper.make_node(kind, names, [f"n{len(self._nodes)}"], **attributes))
        return str(self._nodes[-1].output[0])

    def linear(self, values: str, name: str, factor: float = 1) -> str:
        weight = factor * self.weights[f"{name}.weight"].astype(np.float32).T
        scale = np.abs(weight).max(axis=0).clip(min=1e-9) / _LARGEST_WEIGHT
        bias = factor * self.weights.get(f"{name}.bias", np.zeros_like(scale))
        quantized = np.round(weight / scale).astype(np.int8)
        # Each frame gets its own scale: a few of Whisper's are far larger than the rest.
        peaks = self.op("ReduceMax", self.op("Abs", values), [1])
        scaled = self.op("Div", values, peaks)
        product = self.op("DynamicQuantizeMatMul", scaled, quantized, scale, domain=_CONTRIB)
        return self.op("Add", self.op("Mul", product, peaks), bias)

    def norm(self, values: str, name: str) -> str:
        return self.op("LayerNormalization", values, *self._pair(name))

    def convolve(self, values: str, name: str, stride: int) -> str:
        return self.op(
            "Gelu", self.op("Conv", values, *self._pair(name), pads=[1, 1], strides=[stride])
        )

    def project_heads(self, values: str, name: str, part: str) -> str:
        projected = self.linear(
            values, f"{name}.{part}_proj", HEAD_SIZE**-0.5 if part == "q" else 1
        )
        split = self.op("Reshape", projected, [0, -1, HEAD_SIZE])
        return self.op("Transpose", split, perm=[1, 2, 0] if part == "k" else [1, 0, 2])

    def attend(self, normed: str, name: str, keys: str, values: str, bias: str = "") -> str:
        scores = self.op("MatMul", self.project_heads(normed, name, "q"), keys)
        weights = self.op("Softmax", self.op("Add", scores, bias) if bias else scores)
        context = self.op("Transpose", self.op("MatMul", weights, values), perm=[1, 0, 2])
        return self.linear(self.op("Flatten", context), f"{name}.out_proj")

    def feed_forward(self, states: str, layer: str) -> str:
        wide = self.linear(self.norm(states, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.op("Add", states, self.linear(self.op("Gelu", wide), f"{layer}.fc2"))

    def layers(self, side: str) -> list[str]:
        count = sum(key.startswith(side) and key.endswith("fc1.weight") for key in self.weights)
        return [f"{side}.layers.{number}" for number in range(count)]

    def finish(self, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
        ports = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
            for names in (inputs, outputs)
        )
        graph = helper.make_graph(self._nodes, "whisper", next(ports), next(ports), self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9)

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def build_encoder(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`mel` is (1, bands, frames of 10 ms)."""
    graph = _Graph(weights)
    states = graph.convolve(graph.convolve("mel", "encoder.conv1", 1), "encoder.conv2", 2)
    states = graph.op("Transpose", graph.op("Squeeze", states, [0]))
    length = graph.op("Shape", states, end=1)
    positions = graph.op("Slice", weights["encoder.embed_positions.weight"], [0], length)
    states = graph.op("Add", states, positions)
    for layer in graph.layers("encoder"):
        normed, name = graph.norm(states, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
        attended = graph.attend(
            normed, name, *(graph.project_heads(normed, name, part) for part in "kv")
        )
        states = graph.feed_forward(graph.op("Add", states, attended), layer)
    states = graph.norm(states, "encoder.layer_norm")
    names = [f"{layer}.encoder_attn" for layer in graph.layers("decoder")]
    return graph.finish(
        ["mel"], [graph.project_heads(states, name, p) for name in names for p in "kv"]
    )


def build_decoder(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`causal_mask` is added to the self-attention scores, and `cross_bias` to the cross ones.

    `self_cache0` and `cross_cache0` are the first layer's keys, `...1` its values, and so on.
    """
    graph, states, self_cache = _Graph(weights), "embeddings", []
    for number, layer in enumerate(layers := graph.layers("decoder")):
        normed, name = graph.norm(states, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
        k, v = 2 * number, 2 * number + 1
        keys = graph.op("Concat", f"self_cache{k}", graph.project_heads(normed, name, "k"), axis=2)
        values = graph.op(
            "Concat", f"self_cache{v}", graph.project_heads(normed, name, "v"), axis=1
        )
        self_cache += [keys, values]
        states = graph.op("Add", states, graph.attend(normed, name, keys, values, "causal_mask"))
        normed = graph.norm(states, f"{layer}.encoder_attn_layer_norm")
        cross = f"cross_cache{k}", f"cross_cache{v}", "cross_bias"
        attended = graph.attend(normed, f"{layer}.encoder_attn", *cross)
        states = graph.feed_forward(graph.op("Add", states, attended), layer)
    logits = graph.linear(graph.norm(states, "decoder.layer_norm"), "decoder.embed_tokens")
    caches = [f"{kind}_cache{n}" for kind in ("self", "cross") for n in range(2 * len(layers))]
    return graph.finish(["embeddings", "causal_mask", "cross_bias", *caches], [logits, *self_cache])
