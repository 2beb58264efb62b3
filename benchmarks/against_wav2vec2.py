"""The CPU that wav2vec2-base needs for a call's utterances, over ours for the whole call.

    python benchmarks/against_wav2vec2.py RECORDING

wav2vec2-base is the network of the usual speech emotion classifiers. It is given the utterances
ready cut, and no head; our side decodes the file, finds the speech and scores both parties.
Everything runs on one thread. It downloads the weights.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import soxr
import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import Wav2Vec2Model

from streamer import Tracker
from streamer.audio.endpointer import BLOCK_S, Endpointer
from streamer.audio.files import AudioFile, read_audio
from streamer.audio.vad_events import Utterance
from streamer.inference import open_network


def cpu_seconds(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def track(tracker: Tracker, path: Path) -> None:
    with AudioFile(path) as file:
        call = tracker.open_call(file.rate, file.channels)
        for block in file.blocks(BLOCK_S):
            call.skip(block) if isinstance(block, float) else call.push(block)
        call.end()


def as_int8(network: torch.nn.Module):
    with tempfile.TemporaryDirectory() as folder:
        exact, small = Path(folder, "exact.onnx"), Path(folder, "int8.onnx")
        names = {"input_names": ["wave"], "dynamic_axes": {"wave": {1: "samples"}}}
        torch.onnx.export(network, (torch.zeros(1, 16_000),), exact, dynamo=False, **names)
        quantize_dynamic(exact, small, op_types_to_quantize=["MatMul"])
        return open_network(str(small))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    path = parser.parse_args().recording
    torch.set_num_threads(1)
    audio, rate = read_audio(path)
    listener = Endpointer(rate, audio.shape[1])
    waves = [
        soxr.resample(heard.samples, heard.rate, 16_000)[None]
        for heard in listener.push(audio) + listener.end()
        if isinstance(heard, Utterance)
    ]
    network = Wav2Vec2Model.from_pretrained("facebook/wav2vec2-base-960h").eval()
    int8, theirs = as_int8(network), {}
    runners = {
        "torch": torch.inference_mode()(lambda wave: network(torch.from_numpy(wave))),
        "int8 ONNX": lambda wave: int8.run(None, {"wave": wave}),
    }
    for name, runner in runners.items():
        runner(waves[0])
        theirs[name] = sum(cpu_seconds(partial(runner, wave)) for wave in waves)
        print(f"wav2vec2-base, {name}: {theirs[name]:.2f} s for {len(waves)} utterances")
    for model in ("default", "open"):
        tracker = Tracker(model)
        tracker.warm_up()
        ours = cpu_seconds(partial(track, tracker, path))
        ratios = ", ".join(f"{cost / ours:.1f} times less than {n}" for n, cost in theirs.items())
        print(f"erc-stream, {model}: {ours:.2f} s; {ratios}")


if __name__ == "__main__":
    main()
