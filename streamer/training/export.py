"""Write torch networks as the ONNX files that the live path runs."""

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

from streamer.dialogue.cell import Step
from streamer.features.voice import STEP
from streamer.training.network import LiveStep


def export_network(
    network: nn.Module,
    path: Path,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[str, Mapping[int, str]] | None = None,
    about: dict[str, str] | None = None,
) -> None:
    # The tracing exporter, since the newer one stores the source's file paths in the graph.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network.cpu().eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=free_axes,
            opset_version=20,
            dynamo=False,
        )
    if about:
        model = onnx.load(path)
        onnx.helper.set_model_props(model, about)
        onnx.save(model, path)


def export_cell(step: LiveStep, labels: list[str], path: Path) -> None:
    """The labels go into the file, so that a bundle's description can be checked against it."""
    example = step.example()
    outputs = [f"next_{name}" for name in Step._fields[: None if "listeners" in example else -1]]
    axes: dict[str, dict[int, str]] = {
        name: {1: f"{name}_count"} for name in ("history", "listeners") if name in example
    }
    about = {"labels": json.dumps(labels)}
    export_network(step, path, example, outputs, axes, about)


def export_encoder(encoder: nn.Module, path: Path) -> None:
    export_quantised(encoder, path, {"wave": torch.ones(1, 8 * STEP)}, "pooled")


def export_quantised(
    network: nn.Module,
    path: Path,
    example: Mapping[str, Tensor],
    output: str,
    about: dict[str, str] | None = None,
) -> None:
    """For networks that take (1, any length)."""
    with tempfile.TemporaryDirectory() as folder:
        exact = Path(folder, "exact.onnx")
        export_network(
            network, exact, example, [output], {n: {1: "length"} for n in example}, about
        )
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
