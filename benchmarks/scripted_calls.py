"""Alerts on scripted calls that were never trained on: typed, or spoken through a phone line.

    python benchmarks/scripted_calls.py test/test-final.tsv [--model NAME] [--speak FOLDER]

The scripts are a file under models/dialogues, where a call is upset if a turn's mood is; or a chat
file, where it is if its name begins with "upset". `--speak` reads the English ones in Piper's level
voices (`pip install piper-tts`), and keeps the recordings in the folder.
"""

import argparse
import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile
import soxr

from streamer import Tracker, Turn
from streamer.audio.frames import PHONE_RATE, WIDE_RATE
from streamer.evaluation.metrics import roc_auc
from streamer.evaluation.playback import through_phone
from streamer.events import Alert
from streamer.training.data.texts import AGENT, Script, Sentence, read_scripts

VOICES = ("en_US/john/medium", "en_US/ljspeech/medium", "en_GB/cori/high")
PAUSE_S = 0.7


def load_scripts(name: str) -> list[Script]:
    if not name.endswith(".jsonl"):
        return read_scripts(name)
    rows = map(json.loads, Path(name).read_text().splitlines())
    return [
        Script(call, "en", True, [Sentence(r["text"], (), speaker=r["speaker"]) for r in own])
        for call, own in itertools.groupby(rows, lambda row: row["call"])
    ]


def is_upset(script: Script) -> bool:
    return script.name.startswith("upset") or any(s.mood == "upset" for s in script.sentences)


def record(scripts: list[Script], folder: Path) -> None:
    """The customer is on the left. The voices take that part in turn."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice

    voices = []
    for voice in VOICES:
        model = f"en/{voice}/{voice.replace('/', '-')}.onnx"
        files = [hf_hub_download("rhasspy/piper-voices", f) for f in (model, f"{model}.json")]
        voices.append(PiperVoice.load(*files))
    folder.mkdir(parents=True, exist_ok=True)
    for number, script in enumerate(scripts):
        if (path := folder / f"{script.name}.wav").exists():
            continue
        blocks = []
        for sentence in script.sentences:
            channel = int(sentence.speaker == AGENT)
            voice = voices[(number + 1) % 2 if channel else number % len(voices)]
            parts = [part.audio_float_array for part in voice.synthesize(sentence.text)]
            speech = soxr.resample(np.concatenate(parts), voice.config.sample_rate, WIDE_RATE)
            line = through_phone(np.pad(speech / 2, (0, int(PAUSE_S * WIDE_RATE))), "gentle")
            blocks.append(np.outer(line, np.eye(2, dtype=line.dtype)[channel]))
        soundfile.write(path, np.concatenate(blocks), PHONE_RATE)


def hear(tracker: Tracker, path: Path) -> list:
    call = tracker.open_call(PHONE_RATE, 2, roles="customer,agent")
    return call.push(soundfile.read(path, dtype="int16")[0]) + call.end()


def type_in(tracker: Tracker, script: Script) -> list:
    chat = tracker.open_chat()
    return [event for each in script.sentences for event in chat.say(each.speaker, each.text)]


def report_alerts(scripts: list[Script], calls: list[list]) -> None:
    total, alerted = Counter(), Counter()
    for script, events in zip(scripts, calls, strict=True):
        kind = "English" if script.language == "en" else "Other languages", is_upset(script)
        total[kind] += 1
        alerted[kind] += any(isinstance(e, Alert) and e.kind == "emotion" for e in events)
    for (language, upset), count in sorted(total.items()):
        kind = "upset" if upset else "calm"
        print(f"{language}, {kind}: an alert in {alerted[language, upset]} of {count} calls")


def report_turns(scripts: list[Script], calls: list[list]) -> None:
    """How well upset turns rank below the rest, where the words show it and where they do not."""
    turns = [
        (sentence, turn)
        for script, events in zip(scripts, calls, strict=True)
        for sentence, turn in zip(
            script.sentences, (e for e in events if isinstance(e, Turn)), strict=True
        )
        if sentence.mood
    ]
    kinds = {
        "all turns": turns,
        "neutral words": [(s, t) for s, t in turns if s.tones == ("neutral",)],
        "bare assent": [(s, t) for s, t in turns if s.acts == ("assent",)],
    }
    for kind, pairs in kinds.items() if turns else ():
        area = roc_auc(
            [-(t.sentiment or 0) for _, t in pairs], [s.mood == "upset" for s, _ in pairs]
        )
        print(f"ROC AUC for an upset mood, {kind}: {area:.3f} on {len(pairs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts")
    parser.add_argument("--model", default="default")
    parser.add_argument("--speak", type=Path)
    args = parser.parse_args()
    tracker, scripts = Tracker(args.model, words=bool(args.speak)), load_scripts(args.scripts)
    if args.speak:
        scripts = [script for script in scripts if script.spoken and script.language == "en"]
        record(scripts, args.speak)
        report_alerts(scripts, [hear(tracker, args.speak / f"{s.name}.wav") for s in scripts])
    else:
        calls = [type_in(tracker, script) for script in scripts]
        report_alerts(scripts, calls)
        report_turns(scripts, calls)


if __name__ == "__main__":
    main()
