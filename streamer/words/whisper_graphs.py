"""Whisper as two int8 ONNX graphs, built straight from its weights so that no torch is needed.

Both take any number of new frames or tokens, with a `Memory` of the earlier ones. The decoder has
slots for several utterances, which share the products with its weights and nothing else.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from streamer.words.whisper_decoder import SLOTS
from streamer.words.whisper_memory import HEAD_SIZE

_CONTRIB = "com.microsoft"
_INDICES = ("positions", "counts", "rows")  # the inputs that are not floats
_LARGEST_WEIGHT = 63  # seven-bit weights cannot overflow on processors without VNNI
_STEP, _ZERO = np.array(1 / 127), np.array(128, np.uint8)  # of activations in ±1, as bytes


class _Graph:
    """A builder of ONNX nodes. Each method returns the name of its output."""

    def __init__(self, weights: Mapping[str, np.ndarray], slots: int) -> None:
        self.weights, self.slots = weights, range(slots)
        self.grown: list[list[str]] = [[] for _ in self.slots]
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
        # Each frame gets its own scale: a few of Whisper's are far larger than the rest. It also
        # keeps a result from depending on what else is in the batch.
        peaks = self.op("ReduceMax", self.op("Abs", values), [1])
        scaled = self.op("QuantizeLinear", self.op("Div", values, peaks), _STEP, _ZERO)
        product = self.op(
            "MatMulIntegerToFloat", scaled, quantized, _STEP, scale, _ZERO, domain=_CONTRIB
        )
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

    def split_heads(self, values: str, name: str, part: str) -> list[str]:
        """Project the rows of all slots together, and give each slot's."""
        heads = self.project_heads(values, name, part)
        if len(self.slots) == 1:
            return [heads]
        outputs = [f"{heads}_{slot}" for slot in self.slots]
        axis = 2 if part == "k" else 1
        self._nodes.append(helper.make_node("Split", [heads, "counts"], outputs, axis=axis))
        return outputs

    def attend(self, normed: str, name: str, memories: Sequence[Sequence[str]]) -> str:
        """Each slot's rows attend to its own keys and values, with its bias on the scores."""
        contexts = []
        for queries, (keys, values, bias) in zip(
            self.split_heads(normed, name, "q"), memories, strict=True
        ):
            weights = self.op("Softmax", self.op("Add", self.op("MatMul", queries, keys), bias))
            contexts.append(self.op("MatMul", weights, values))
        context = self.op("Transpose", self.op("Concat", *contexts, axis=1), perm=[1, 0, 2])
        return self.linear(self.op("Flatten", context), f"{name}.out_proj")

    def attend_to_self(self, states: str, layer: str, number: int) -> str:
        """Each slot's cache, followed by the new keys and values, is added to `grown`."""
        normed, name = self.norm(states, f"{layer}.self_attn_layer_norm"), f"{layer}.self_attn"
        memories = []
        for slot, keys, values in zip(
            self.slots, *(self.split_heads(normed, name, part) for part in "kv"), strict=True
        ):
            old_keys, old_values, bias = _layer_ports(f"self{slot}", number)
            grown = (
                self.op("Concat", old_keys, keys, axis=2),
                self.op("Concat", old_values, values, axis=1),
            )
            self.grown[slot] += grown
            memories.append((*grown, bias))
        return self.op("Add", states, self.attend(normed, name, memories))

    def feed_forward(self, states: str, layer: str) -> str:
        wide = self.linear(self.norm(states, f"{layer}.final_layer_norm"), f"{layer}.fc1")
        return self.op("Add", states, self.linear(self.op("Gelu", wide), f"{layer}.fc2"))

    def layers(self, side: str) -> list[str]:
        count = sum(key.startswith(side) and key.endswith("fc1.weight") for key in self.weights)
        return [f"{side}.layers.{number}" for number in range(count)]

    def finish(self, outputs: list[str]) -> onnx.ModelProto:
        """The inputs are the names that are read and never made."""

        def port(name: str) -> onnx.ValueInfoProto:
            kind = onnx.TensorProto.INT64 if name in _INDICES else onnx.TensorProto.FLOAT
            return helper.make_tensor_value_info(name, kind, None)

        made = {name for node in self._nodes for name in node.output}
        made |= {constant.name for constant in self._constants}
        inputs = sorted({name for node in self._nodes for name in node.input} - made)
        ports = [*map(port, inputs)], [*map(port, outputs)]
        graph = helper.make_graph(self._nodes, "whisper", *ports, self._constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=9)

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]


def _layer_ports(memory: str, layer: int) -> tuple[str, str, str]:
    return f"{memory}_{2 * layer}", f"{memory}_{2 * layer + 1}", f"{memory}_bias"


def build_encoder(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`mel` is (1, bands, frames of 10 ms), and `positions` has a place for each pair of them.

    The outputs are the longer memory `self0`, then the new frames' memory for the decoder.
    """
    graph = _Graph(weights, slots=1)
    states = graph.convolve(graph.convolve("mel", "encoder.conv1", 1), "encoder.conv2", 2)
    states = graph.op("Transpose", graph.op("Squeeze", states, [0]))
    positions = graph.op("Gather", weights["encoder.embed_positions.weight"], "positions")
    states = graph.op("Add", states, positions)
    for number, layer in enumerate(graph.layers("encoder")):
        states = graph.feed_forward(graph.attend_to_self(states, layer, number), layer)
    states = graph.norm(states, "encoder.layer_norm")
    names = [f"{layer}.encoder_attn" for layer in graph.layers("decoder")]
    cross = [graph.project_heads(states, name, part) for name in names for part in "kv"]
    return graph.finish(graph.grown[0] + cross)


def build_decoder(weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    """`embeddings` has the new tokens of each slot in turn, and `counts` how many those are.

    The outputs are the logits that follow its `rows`, then the longer `self0`, `self1` and so on.
    """
    graph, states = _Graph(weights, SLOTS), "embeddings"
    for number, layer in enumerate(graph.layers("decoder")):
        states = graph.attend_to_self(states, layer, number)
        normed = graph.norm(states, f"{layer}.encoder_attn_layer_norm")
        sounds = [_layer_ports(f"cross{slot}", number) for slot in graph.slots]
        attended = graph.attend(normed, f"{layer}.encoder_attn", sounds)
        states = graph.feed_forward(graph.op("Add", states, attended), layer)
    states = graph.norm(graph.op("Gather", states, "rows"), "decoder.layer_norm")
    logits = graph.linear(states, "decoder.embed_tokens")
    return graph.finish([logits, *(name for cache in graph.grown for name in cache)])
