"""Where the shipped ONNX networks are, and the one way that networks are opened."""

import os
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import InferenceSession

Floats = NDArray[np.float32]
Session: TypeAlias = InferenceSession

# Some builds report usage to their maker unless told not to.
onnxruntime.disable_telemetry_events()


def shipped_folder() -> Path:
    """Inside the package when installed from a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / "models" if (package / "models").is_dir() else package.parent / "models"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def open_network(model: bytes | str, threads: int = 1) -> Session:
    """Open a network that runs on the calling thread; several threads may share it.

    Utterances are small jobs, so cores are mostly better spent on one each than on splitting them.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    # A memory plan would be cached for every utterance length that is met.
    options.enable_mem_pattern = False
    return Session(model, options, providers=["CPUExecutionProvider"])
