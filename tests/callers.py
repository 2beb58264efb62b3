"""A voice agent's callers: what they say, as 16-bit bytes at 16 kHz and as a transcript."""

import csv
import importlib.util

import numpy as np
import soxr
from support import RATE, ROOT

from streamer.audio.files import read_audio

CALM = ["Hello, I have a question about my heater.", "It is the white one.", "Tuesday is fine."]
UPSET = [
    "This is the third time I have called!",
    "I am sick of this, it is a disgrace!",
    "You people are useless!",
    "I am absolutely furious with you!",
    "Stop wasting my time!",
]


def utterances(data, upset):
    """One actor's calm sentences, and then perhaps their angry ones; each with a pause around."""
    with (data / "emotion.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "test"]
    own = [row for row in rows if row["speaker"] == rows[0]["speaker"]]
    said = []
    for emotion, texts in (("neutral", CALM), ("angry", UPSET * upset)):
        clips = sorted(own, key=lambda row: -int(row[f"votes_{emotion}"]))
        for row, text in zip(clips, texts, strict=False):
            audio, rate = read_audio(data / row["path"])
            wide = np.pad(soxr.resample(audio[:, 0], rate, RATE), RATE // 2).clip(-1, 1)
            said.append(((wide * 32767).astype("<i2").tobytes(), text))
    return said


def frames(audio):
    return [audio[at : at + 640] for at in range(0, len(audio), 640)]


def load_example(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "examples" / f"{name}.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
