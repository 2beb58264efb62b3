"""One call's speed and size: file throughput, the encoder, start-up, and memory over hours.

All of it is for voice alone.

    python benchmarks/single_call.py RECORDING [--model open] [--hours 10] [--device pulse]

Linux only. It pins itself, and what it starts, to one core.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil

from streamer import Tracker
from streamer.audio.files import read_audio
from streamer.inference import open_network, shipped_folder

COMMAND = [sys.executable, "-m", "streamer", "--json", "--no-words"]
MB = 1e6


def peak_memory(process: subprocess.Popen) -> float:
    """Read from /proc while it lives: the kernel's own count for a child includes its parent's."""
    peak = 0.0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                peak = int(line.split()[1]) * 1024 / MB
        time.sleep(0.02)
    return peak


def file_command(path: Path, model: str, seconds: float) -> None:
    began = time.perf_counter()
    process = subprocess.Popen([*COMMAND, path, "--model", model], stdout=subprocess.DEVNULL)
    memory = peak_memory(process)
    speed = seconds / (time.perf_counter() - began)
    print(f"command, start-up included: {speed:.0f} times real time, at most {memory:.0f} MB")


def microphone(model: str, device: str | None) -> None:
    began = time.perf_counter()
    arguments = [
        "--mic",
        "--port",
        "0",
        "--model",
        model,
        *(["--device", device] if device else []),
    ]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        if not process.stdout.readline():  # `call_start` comes once the device is recording
            print("microphone: not measured, since it did not open")
            return
        ready_s = time.perf_counter() - began
        time.sleep(5)
        memory = psutil.Process(process.pid).memory_info().rss / MB
        process.send_signal(signal.SIGINT)
        process.communicate()
    print(f"microphone: listening after {ready_s:.2f} s, in {memory:.0f} MB")


def encoder() -> None:
    network = open_network(str(shipped_folder() / "encoder.onnx"))
    feed, times = {"wave": np.random.default_rng(0).normal(size=(1, 64_000)).astype("f")}, []
    for _ in range(50):
        began = time.process_time()
        network.run(None, feed)
        times.append(time.process_time() - began)
    print(f"shipped encoder, 4 s of sound: {1000 * np.median(times):.1f} ms")


def long_call(audio: np.ndarray, rate: int, model: str, hours: float) -> None:
    call = Tracker(model).open_call(rate, audio.shape[1])
    for share in (0.1, 0.5, 1.0):
        began, heard = time.process_time(), call.seconds
        while call.seconds <= max(heard, share * hours * 3600):
            call.push(audio)
        speed = (call.seconds - heard) / (time.process_time() - began)
        memory = psutil.Process().memory_info().rss / MB
        at = call.seconds / 3600
        print(f"Python API, to hour {at:.1f}: {speed:.0f} times real time, {memory:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--hours", type=float, default=0.5)
    parser.add_argument("--device")
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    audio, rate = read_audio(args.recording)
    file_command(args.recording, args.model, len(audio) / rate)
    microphone(args.model, args.device)
    encoder()
    long_call(audio, rate, args.model, args.hours)


if __name__ == "__main__":
    main()
