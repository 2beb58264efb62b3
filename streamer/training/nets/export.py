"""Export of torch networks to the ONNX files that the live path runs."""

import json
import logging
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn

from streamer.features.voice import STEP
from streamer.training.data.batches import CUES
from streamer.training.nets import stored_names as names
from streamer.training.nets.dialogue_model import LookAheadHead
from streamer.training.nets.live_step import LiveStep


def export_network(
    network: nn.Module,
    path: Path,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    metadata: dict[str, str] | None = None,
) -> None:
    """`example` has a tensor for each input port, in the order of the network's arguments."""
    # The tracing exporter, since the newer one stores the source's file paths in the graph.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            tuple(example.values()),
            path,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=free_axes,
            opset_version=20,
            dynamo=False,
        )
    if metadata:
        model = onnx.load(path)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, path)


def export_cell(step: LiveStep, labels: list[str], path: Path) -> None:
    """The labels go into the file, so that a bundle's description can be checked against it."""
    example = dict(zip(names.CELL_INPUTS, step.example_inputs(), strict=False))
    outputs = names.CELL_OUTPUTS if step.cell.rnn.variant.listener else names.CELL_OUTPUTS[:-1]
    free_axes = {port: axes for port, axes in names.CELL_FREE_AXES.items() if port in example}
    export_network(step, path, example, outputs, free_axes, {"labels": json.dumps(labels)})


def export_look_ahead(head: LookAheadHead, labels: int, path: Path) -> None:
    tensors = torch.ones(1, 2, labels), torch.ones(1, 2, head.width)
    example = dict(zip(names.LOOK_AHEAD_INPUTS, tensors, strict=True))
    free_axes = {port: {1: "turns"} for port in example}
    export_network(head, path, example, [names.LOOK_AHEAD_OUTPUT], free_axes)


def export_arousal(network: nn.Module, features: int, path: Path) -> None:
    tensors = torch.zeros(1, features), torch.zeros(1, CUES)
    example = dict(zip(names.AROUSAL_INPUTS, tensors, strict=True))
    export_network(network, path, example, [names.AROUSAL_OUTPUT])


def export_encoder(encoder: nn.Module, path: Path) -> None:
    example = {names.ENCODER_INPUT: torch.ones(1, 8 * STEP)}
    export_quantised(encoder, path, example, names.ENCODER_OUTPUT)


def export_quantised(
    network: nn.Module,
    path: Path,
    example: Mapping[str, Tensor],
    output: str,
    metadata: dict[str, str] | None = None,
) -> None:
    """Export, with int8 weights, a network that takes (1, any length)."""
    with tempfile.TemporaryDirectory() as folder:
        exact, free_axes = Path(folder, "exact.onnx"), {port: {1: "length"} for port in example}
        export_network(network, exact, example, [output], free_axes, metadata)
        model = onnx.load(exact)
    exempt = [
        node.name
        for node in model.graph.node
        if "log_mel" in node.name or (node.op_type == "Gather" and "word_emb" not in node.name)
    ]
    logging.disable(logging.WARNING)
    try:
        # Seven-bit weights cannot overflow on processors without VNNI, so all CPUs agree.
        quantize_dynamic(
            model,
            path,
            op_types_to_quantize=["MatMul", "Gather"],
            nodes_to_exclude=exempt,
            per_channel=True,
            reduce_range=True,
            extra_options={"MatMulConstBOnly": True},
        )
    finally:
        logging.disable(logging.NOTSET)
