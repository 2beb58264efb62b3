"""Known voices, from a sample of each. Their prints are kept in memory only."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamer.audio.endpointer import BLOCK_S, Endpointer, Utterance
from streamer.errors import InputError
from streamer.speakers.assignment import ROLES, KnownVoice, parse_roles
from streamer.speakers.diarizer import MAX_SPEAKERS
from streamer.speakers.embeddings import SpeakerModel, unit

MAX_NAME = 60
MIN_SPEECH_S, SAMPLE_S = 1.0, 120.0  # later audio is not read


def parse_name(text: str) -> tuple[str, str | None]:
    """`Dana:agent` has a role, and so has plain `agent`."""
    name, colon, role = (part.strip() for part in text.partition(":"))
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise InputError(f"an enrolled name has 1 to {MAX_NAME} printable characters")
    return name, parse_roles([role if colon or name.lower() not in ROLES else name])[0]


def enrol(model: SpeakerModel, samples: Mapping[str, str | Path]) -> list[KnownVoice]:
    names = [parse_name(text)[0] for text in samples]
    if len(set(names)) < len(names) or len(names) >= MAX_SPEAKERS:
        raise InputError(f"enrol at most {MAX_SPEAKERS - 1} voices, each under its own name")
    voices = []
    for text, path in samples.items():
        speech = _find_speech(Path(path))
        if (seconds := sum(each.end - each.start for each in speech)) < MIN_SPEECH_S:
            raise InputError(f"{path}: {seconds:.1f} s of speech; {MIN_SPEECH_S:g} s is the least")
        steps = np.concatenate([model.trace(each.samples, each.rate).steps for each in speech])
        voices.append(KnownVoice(*parse_name(text), unit(steps.sum(axis=0)), seconds))
    return voices


def _find_speech(path: Path) -> list[Utterance]:
    from streamer.audio.files import AudioFile

    with AudioFile(path) as file:
        listener, heard = Endpointer(file.rate, 1), []
        for block in file.blocks(BLOCK_S):
            if not isinstance(block, float):
                heard += listener.push(block.mean(axis=1, keepdims=True))
            if listener.seconds >= SAMPLE_S:
                break
    return [item for item in heard + listener.end() if isinstance(item, Utterance)]
