"""How much of a spoken secret is left in the transcript, through synthetic speech.

    python benchmarks/spoken_secrets.py [--calls 60] [--seed 0] [--piper VOICE.onnx ...]

Each call is two channels at 8 kHz. The agent asks for a secret, the customer says it in random
groups, and the agent may acknowledge each group or read it all back. Nothing else that is said has
a number in it, so every figure or number word in the output counts as a digit in clear. The voices
are espeak-ng's, and Piper's if given (`pip install piper-tts`).
"""

import argparse
import io
import json
import random
import re
import subprocess
import sys
import tempfile
import wave
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 8000
UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
MONTHS = "January February March April June July August September October November".split()  # noqa: SIM905
NUMBERS = {
    "card number": 16,
    "account number": 8,
    "phone number": 10,
    "sort code": 6,
    "PIN": 4,
    "security code": 3,
}
DIGIT = re.compile(rf"\d|\b(?:{'|'.join(UNITS)}|ten|eleven|twelve|\w+teen|\w+[nrfxh]ty)\b", re.I)

Line = tuple[int, str]  # the channel, and what is said
Voice = Callable[[str], bytes]  # gives a WAV file


def say_digits(digits: str, rng: random.Random) -> str:
    if len(digits) % 2 == 0 and "0" not in digits[::2] and rng.random() < 0.3:
        return ", ".join(re.findall("..", digits))  # which the voice reads as "forty-one"
    words = [rng.choice(("oh", "zero")) if d == "0" else UNITS[int(d)] for d in digits]
    return re.sub(r"\b(\w+) \1\b", r"double \1", rng.choice((" ", ", ")).join(words))


def make_script(kind: str, rng: random.Random) -> list[Line]:
    if kind in NUMBERS:
        digits = "".join(rng.choices("0123456789", k=NUMBERS[kind]))
        size = rng.choice((1, 2, 3, 4, 4, 16))
        parts = [say_digits(digits[at : at + size], rng) for at in range(0, len(digits), size)]
    elif kind == "date of birth":
        parts = [f"{rng.choice(MONTHS)} {rng.randint(4, 20)}th, 19 {rng.randint(40, 99)}"]
    elif kind == "expiry date":
        month = rng.choice((rng.choice(MONTHS) + " 20", f"oh {rng.randint(1, 9)},"))
        parts = [f"{month} {rng.randint(27, 35)}"]
    elif kind == "email address":
        name = rng.choice(("first dot last", "blue river", "info", "green underscore field"))
        parts = [f"{name} {rng.randint(10, 99)} at example dot {rng.choice(('com', 'org'))}"]
    else:
        parts = [f"{rng.choice(('tulip', 'purple monkey', 'sunshine'))} {rng.randint(100, 999)}"]
    asked = rng.random() < 0.6
    lines = [(1, f"Could I have your {kind}, please?" if asked else "How can I help you?")]
    opening = rng.choice(("", "Sure, it's ", "Yes, ")) if asked else f"My {kind} is "
    acknowledged = rng.random() < 0.4
    for part in [opening + parts[0], *parts[1:]]:
        lines += [(0, part), (1, rng.choice(("Okay.", "Yes.", "Go on.")))][: 1 + acknowledged]
    if rng.random() < 0.4:
        lines.append((1, f"So that is {', '.join(parts)}. Is that right?"))
    return [*lines, (0, "Thank you very much.")]


def espeak(name: str, text: str) -> bytes:
    command = ["espeak-ng", "--stdout", "-s", "150", "-v", name, text]
    return subprocess.run(command, capture_output=True, check=True).stdout


def piper(path: Path) -> Voice:
    from piper import PiperVoice

    model = PiperVoice.load(path)

    def speak(text: str) -> bytes:
        with wave.open(data := io.BytesIO(), "wb") as file:
            model.synthesize_wav(text, file)
        return data.getvalue()

    return speak


def record(path: Path, script: list[Line], voices: list[Voice]) -> None:
    blocks = []
    for channel, text in script:
        samples, rate = soundfile.read(io.BytesIO(voices[channel](text)))
        speech = np.pad(soxr.resample(samples, rate, RATE) / 2, RATE // 2)
        blocks.append(np.outer(speech, np.eye(2)[channel]))
    soundfile.write(path, np.concatenate(blocks), RATE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--piper", type=Path, nargs="*", default=[])
    args, options = parser.parse_known_args()  # the rest go to erc-stream, such as --keep-numbers
    rng = random.Random(args.seed)
    voices = [partial(espeak, "en-us"), partial(espeak, "en-gb"), *map(piper, args.piper)]
    kinds = [*NUMBERS, "date of birth", "expiry date", "email address", "password"]
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n} {kinds[n % len(kinds)]}.wav") for n in range(args.calls)]
        for path in paths:
            record(path, make_script(path.stem.partition(" ")[2], rng), rng.sample(voices, 2))
        command = [sys.executable, "-m", "streamer", *paths, "--json", *options]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    calls = defaultdict(list)
    for event in map(json.loads, output.splitlines()):
        if event["type"] == "turn" and event["text"]:
            calls[event["call"]].append(event["text"])
    left = {call: len(DIGIT.findall(" ".join(texts))) for call, texts in calls.items()}
    for call, texts in calls.items():
        print(left[call], call, " | ".join(texts), sep="\t")
    counts = np.bincount(np.minimum(list(left.values()), 3), minlength=4)
    print(f"Calls with 0, 1, 2, and more digits in clear: {counts.tolist()}")


if __name__ == "__main__":
    main()
