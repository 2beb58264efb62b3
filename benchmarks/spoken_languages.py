"""Which language each turn is given, in real speech brought down to 8 kHz.

    python benchmarks/spoken_languages.py DATA

Each speaker's first five clips are one call, so a fifth of the turns have no earlier evidence.
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import soxr

from streamer import Tracker, Turn
from streamer.audio.frames import PHONE_RATE, WIDE_RATE
from streamer.evaluation.clips import load_wave
from streamer.evaluation.labelled import read_manifest

CORPORA = {
    "speechocean762": "English, by learners",
    "speech-commands": "English, single words",
    "crema-d": "English, acted",
    "emodb": "German",
    "nemo": "Polish",
    "bangla": "Bangla",
}
SPEAKERS, CLIPS = 20, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data, tracker = parser.parse_args().data, Tracker(words=True)
    clips = read_manifest(data / "ordinary.csv") + read_manifest(data / "emotion.csv")
    for corpus, description in CORPORA.items():
        voices, found = defaultdict(list), Counter[str | None]()
        for clip in clips:
            if clip.corpus == corpus:
                voices[clip.speaker].append(clip.path)
        for paths in [*voices.values()][-SPEAKERS:]:
            waves = [np.pad(load_wave(path), WIDE_RATE // 2) for path in paths[:CLIPS]]
            call = tracker.open_call(PHONE_RATE, speakers=1)
            events = call.push(soxr.resample(np.concatenate(waves), WIDE_RATE, PHONE_RATE))
            found.update(e.language for e in events + call.end() if isinstance(e, Turn))
        print(f"{corpus} ({description}): {dict(found.most_common())}", flush=True)


if __name__ == "__main__":
    main()
