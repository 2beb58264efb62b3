"""Who spoke when on one channel: the error on real recordings, and what it costs.

    python benchmarks/speakers.py DATA/calls [--speakers 2] [--cost] [--alone CORPUS]

The folder has `bank.wav` with `bank.csv`, `auto-repair.wav`, `two-friends.flac` with its RTTM, and
`meetings`. Two-channel calls are mixed down. `auto-repair.wav` has no labels, so its own channels'
turns stand for the truth. `--alone` plays each actor of a corpus in DATA/emotion.csv alone.
"""

import argparse
import csv
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.database.util import load_rttm
from pyannote.metrics.diarization import DiarizationErrorRate

from streamer import Tracker, Turn
from streamer.audio.files import read_audio
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import by_speaker, read_manifest


def annotate(spans: list[tuple[float, float, str]]) -> Annotation:
    annotation = Annotation()
    for track, (start, end, speaker) in enumerate(spans):
        annotation[Segment(start, end), track] = speaker
    return annotation


def track(tracker: Tracker, audio: np.ndarray, rate: int, speakers: int | None) -> Annotation:
    call = tracker.open_call(rate, audio.shape[1], speakers=speakers)
    turns = [event for event in call.push(audio) + call.end() if isinstance(event, Turn)]
    return annotate([(turn.start, turn.end, turn.speaker) for turn in turns])


def recordings(tracker: Tracker, folder: Path) -> Iterator[tuple[str, Path, Annotation]]:
    with (folder / "bank.csv").open() as file:
        rows = [(float(r["start"]), float(r["end"]), r["speaker"]) for r in csv.DictReader(file)]
    yield "bank", folder / "bank.wav", annotate(rows)
    repair = folder / "auto-repair.wav"
    yield "auto-repair", repair, track(tracker, *read_audio(repair), None)
    friends = load_rttm(folder / "two-friends.rttm")["two-friends"]
    yield "two-friends", folder / "two-friends.flac", friends
    for name, truth in load_rttm(folder / "meetings" / "turns.rttm").items():
        if (path := folder / "meetings" / f"{name}.flac").exists():
            yield "meetings", path, truth


def errors(tracker: Tracker, folder: Path, speakers: int | None) -> None:
    metrics: dict[str, tuple[DiarizationErrorRate, DiarizationErrorRate]] = {}
    for name, path, truth in recordings(tracker, folder):
        audio, rate = read_audio(path)
        found = track(tracker, audio.mean(axis=1, keepdims=True), rate, speakers)
        pair = DiarizationErrorRate(), DiarizationErrorRate(skip_overlap=True)
        for metric in metrics.setdefault(name, pair):
            metric(truth, found, uem=Timeline([Segment(0, len(audio) / rate)]))
    for name, (whole, alone) in metrics.items():
        parts = (f"{key} {alone[key] / alone['total']:.1%}" for key in ("correct", "confusion"))
        print(f"{name}: DER {abs(whole):.1%}; of speech that is not overlapped,", ", ".join(parts))


def alone(tracker: Tracker, manifest: Path, corpus: str) -> None:
    """All of an actor's clips, one emotion after another."""
    commonest = total = 0
    for clips in by_speaker(clip for clip in read_manifest(manifest) if clip.corpus == corpus):
        clips.sort(key=lambda clip: (clip.label != "neutral", clip.label))
        audio = np.concatenate([np.pad(load_wave(clip.path), 6000) for clip in clips])
        names = Counter(
            n for *_, n in track(tracker, audio[:, None], 16_000, None).itertracks(True)
        )
        commonest, total = commonest + max(names.values()), total + names.total()
    print(f"{corpus}: {commonest / total:.1%} of {total} turns have their actor's commonest name")


def cost(tracker: Tracker, path: Path) -> None:
    audio, rate = read_audio(path)
    mixed, best = audio.mean(axis=1, keepdims=True), {1: np.inf, None: np.inf}
    for speakers in [*best] * 4:
        began = time.process_time()
        track(tracker, mixed, rate, speakers)
        best[speakers] = min(best[speakers], time.process_time() - began)
    print(f"finding the speakers adds {best[None] / best[1] - 1:.1%} CPU to {best[1]:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--speakers", type=int)
    parser.add_argument("--model", default="default")
    parser.add_argument("--cost", action="store_true")
    parser.add_argument("--alone", metavar="CORPUS")
    args = parser.parse_args()
    tracker = Tracker(args.model)
    if args.cost:
        cost(tracker, args.folder / "auto-repair.wav")
    elif args.alone:
        alone(tracker, args.folder.parent / "emotion.csv", args.alone)
    else:
        errors(tracker, args.folder, args.speakers)


if __name__ == "__main__":
    main()
