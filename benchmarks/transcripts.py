"""Word error rate and CPU of our transcripts, beside the same Whisper run the standard way.

    python benchmarks/transcripts.py DATA [--only ours]

The standard way is faster-whisper: int8, greedy, told that it is English, and padded to 30 s. It
gets each Common Voice `test` clip whole, and each labelled turn of the bank call. Ours is the whole
tracker, which finds the turns itself.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jiwer
import numpy as np
import soxr
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from streamer import Tracker, Turn
from streamer.audio.files import read_audio
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import read_manifest

Span = tuple[float, float | None]
Case = tuple[np.ndarray, int, list[Span], str]
Transcriber = Callable[[np.ndarray, int, list[Span]], str]


def cases(data: Path) -> dict[str, list[Case]]:
    clips = read_manifest(data / "ordinary.csv")
    clips = [clip for clip in clips if (clip.corpus, clip.split) == ("common-voice", "test")]
    audio, rate = read_audio(data / "calls" / "bank.wav")
    with (data / "calls" / "bank.csv").open() as file:
        rows = list(csv.DictReader(file))
    bank = []
    for channel, role in enumerate(("customer", "agent")):
        own = [row for row in rows if row["speaker"] == role]
        spans = [(float(row["start"]), float(row["end"])) for row in own]
        bank.append((audio[:, channel], rate, spans, " ".join(row["text"] for row in own)))
    read = [(load_wave(c.path), 16_000, [(0, None)], c.columns["text"]) for c in clips]
    return {"bank call": bank, "Common Voice": read}


def ours() -> Transcriber:
    tracker = Tracker(words=True, mask=False)

    def transcribe(wave: np.ndarray, rate: int, _: list[Span]) -> str:
        call = tracker.open_call(rate, speakers=1)
        return " ".join(
            e.text for e in call.push(wave) + call.end() if isinstance(e, Turn) and e.text
        )

    return transcribe


def standard() -> Transcriber:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    with tempfile.TemporaryDirectory() as folder:
        converter = TransformersConverter("openai/whisper-base", copy_files=["tokenizer.json"])
        model = WhisperModel(
            converter.convert(folder, quantization="int8", force=True), cpu_threads=1
        )
    options = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}

    def transcribe(wave: np.ndarray, rate: int, spans: list[Span]) -> str:
        wave = soxr.resample(wave, rate, 16_000)
        parts = (wave[int(start * 16_000) : end and int(end * 16_000)] for start, end in spans)
        return " ".join(s.text for part in parts for s in model.transcribe(part, **options)[0])

    return transcribe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("ours", "standard"))
    args = parser.parse_args()
    normalise, sets = EnglishTextNormalizer({}), cases(args.data)
    for make in (ours, standard):
        if args.only not in (None, make.__name__):
            continue
        transcribe = make()
        for name, rows in sets.items():
            began = time.process_time()
            heard = [normalise(transcribe(*row[:3])) for row in rows]
            seconds = time.process_time() - began
            error = jiwer.wer([normalise(row[3]) for row in rows], heard)
            print(f"{make.__name__}, {name}: WER {error:.1%}, {seconds:.1f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
