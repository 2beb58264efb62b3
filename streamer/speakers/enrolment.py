"""Speaker enrolment: known voices, from a sample of each. Their embeddings stay in memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.audio.endpointer import BLOCK_S, Endpointer
from streamer.audio.vad_events import Utterance
from streamer.errors import InputError
from streamer.inference import Floats
from streamer.speakers.diarizer import MAX_SPEAKERS
from streamer.speakers.embeddings import SpeakerModel, unit
from streamer.speakers.roles import parse_roles, role_in_name

MAX_NAME = 60
MIN_SPEECH_S, SAMPLE_S = 1.0, 120.0  # later audio is not read


class KnownVoice(NamedTuple):
    name: str
    role: str | None
    embedding: Floats
    seconds: float


def parse_name(text: str) -> tuple[str, str | None]:
    """`Dana:agent` has a role, and so has plain `agent`."""
    name, colon, role = (part.strip() for part in text.partition(":"))
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise InputError(f"an enrolled name has 1 to {MAX_NAME} printable characters")
    return name, parse_roles([role])[0] if colon else role_in_name(name)


def enrol(model: SpeakerModel, samples: Mapping[str, str | Path]) -> list[KnownVoice]:
    names = [parse_name(text)[0] for text in samples]
    if len(set(names)) < len(names) or len(names) >= MAX_SPEAKERS:
        raise InputError(f"enrol at most {MAX_SPEAKERS - 1} voices, each under its own name")
    voices = []
    for text, path in samples.items():
        speech = _find_speech(Path(path))
        if (seconds := sum(each.end - each.start for each in speech)) < MIN_SPEECH_S:
            raise InputError(f"{path}: {seconds:.1f} s of speech; {MIN_SPEECH_S:g} s is the least")
        steps = np.concatenate([model.embed(each.samples, each.rate).steps for each in speech])
        voices.append(KnownVoice(*parse_name(text), unit(steps.sum(axis=0)), seconds))
    return voices


def _find_speech(path: Path) -> list[Utterance]:
    """Channels are not averaged, since an inverted copy would cancel; a copy counts once."""
    from streamer.audio.files import AudioFile

    with AudioFile(path) as file:
        endpointer, found = Endpointer(file.rate, file.channels), []
        for block in file.blocks(BLOCK_S):
            if not isinstance(block, float):
                found += endpointer.push(block)
            if endpointer.seconds >= SAMPLE_S:
                break
    return [event for event in found + endpointer.end() if isinstance(event, Utterance)]
