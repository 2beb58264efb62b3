"""How much of a spoken secret is left in the transcript, through synthetic speech.

    python benchmarks/spoken_secrets.py [--calls 60] [--seed 0] [--language en]
        [--piper VOICE.onnx ...]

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
from typing import NamedTuple

import numpy as np
import soundfile
import soxr
from text_to_num import alpha2digit

RATE = 8000
UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
LENGTHS = {
    "card number": 16,
    "account number": 8,
    "phone number": 10,
    "sort code": 6,
    "PIN": 4,
    "security code": 3,
}
KINDS = [*LENGTHS, "date of birth", "expiry date", "email address", "password"]
DIGIT = re.compile(rf"\d|\b(?:{'|'.join(UNITS)}|ten|eleven|twelve|\w+teen|\w+[nrfxh]ty)\b", re.I)

Line = tuple[int, str]  # the channel, and what is said
Voice = Callable[[str], bytes]  # gives a WAV file


class Phrases(NamedTuple):
    """What is said in one language. "|" divides alternatives."""

    voices: str
    kinds: str  # in the order of KINDS; a national identifier stands in for the sort code
    months: str
    birth_date: str
    names: str
    address: str
    passwords: str
    request: str
    greeting: str
    answers: str
    statement: str
    acknowledgements: str
    read_back: str
    thanks: str


PHRASES = {
    "en": Phrases(
        "en-us|en-gb",
        "|".join(KINDS),
        "January|February|March|April|June|July|August|September|October|November",
        "{month} {day}th, 19 {year}",
        "first dot last|blue river|info|green underscore field",
        "{} at example dot {}",
        "tulip|purple monkey|sunshine",
        "Could I have your {}, please?",
        "How can I help you?",
        "|Sure, it's |Yes, ",
        "My {} is ",
        "Okay.|Yes.|Go on.",
        "So that is {}. Is that right?",
        "Thank you very much.",
    ),
    "es": Phrases(
        "es|es-419",
        "número de tarjeta|número de cuenta|número de teléfono|DNI|PIN|código de seguridad"
        "|fecha de nacimiento|fecha de caducidad|correo electrónico|contraseña",
        "enero|febrero|marzo|abril|junio|julio|agosto|septiembre|octubre|noviembre",
        "{day} de {month} de 19{year}",
        "río punto azul|información|campo guion bajo verde",
        "{} arroba ejemplo punto {}",
        "tulipán|mono morado|girasol",
        "¿Me dice su {}, por favor?",
        "¿En qué puedo ayudarle?",
        "|Claro, es |Sí, ",
        "Mi {} es ",
        "Vale.|Sí.|Siga.",
        "Entonces es {}. ¿Es correcto?",
        "Muchas gracias.",
    ),
    "de": Phrases(
        "de|de+f3",
        "Kartennummer|Kontonummer|Telefonnummer|Steuernummer|PIN|Prüfziffer"
        "|Geburtsdatum|Ablaufdatum|E-Mail-Adresse|Passwort",
        "Januar|Februar|März|April|Juni|Juli|August|September|Oktober|November",
        "{day}. {month} 19 hundert {year}",
        "blauer Punkt Fluss|Info|grünes Unterstrich Feld",
        "{} ät Beispiel Punkt {}",
        "Tulpe|lila Affe|Sonnenschein",
        "Nennen Sie mir bitte Ihre {}.",
        "Wie kann ich Ihnen helfen?",
        "|Gerne, das ist |Ja, ",
        "Meine {} ist ",
        "Okay.|Ja.|Weiter.",
        "Also {}. Ist das richtig?",
        "Vielen Dank.",
    ),
    "pt": Phrases(
        "pt-br|pt",
        "número do cartão|número da conta|número de telefone|CPF|PIN|código de segurança"
        "|data de nascimento|data de validade|e-mail|senha",
        "janeiro|fevereiro|março|abril|junho|julho|agosto|setembro|outubro|novembro",
        "{day} de {month} de 19{year}",
        "rio ponto azul|contato|campo traço verde",
        "{} arroba exemplo ponto {}",
        "tulipa|macaco roxo|girassol",
        "Pode me dizer seu {}, por favor?",
        "Como posso ajudar?",
        "|Claro, é |Sim, ",
        "Meu {} é ",
        "Certo.|Sim.|Pode falar.",
        "Então é {}. Está correto?",
        "Muito obrigado.",
    ),
    "fr": Phrases(
        "fr-fr|fr-be",
        "numéro de carte|numéro de compte|numéro de téléphone|numéro client|code secret"
        "|cryptogramme|date de naissance|date d'expiration|adresse e-mail|mot de passe",
        "janvier|février|mars|avril|juin|juillet|août|septembre|octobre|novembre",
        "{day} {month} 19{year}",
        "rivière point bleue|contact|champ tiret vert",
        "{} arobase exemple point {}",
        "tulipe|singe violet|tournesol",
        "Pouvez-vous me donner votre {} ?",
        "Comment puis-je vous aider ?",
        "|Bien sûr, c'est |Oui, ",
        "Mon {} est ",
        "D'accord.|Oui.|Allez-y.",
        "Donc {}. C'est bien ça ?",
        "Merci beaucoup.",
    ),
}


def say_digits(digits: str, language: str, rng: random.Random) -> str:
    if len(digits) % 2 == 0 and "0" not in digits[::2] and rng.random() < 0.3:
        return ", ".join(re.findall("..", digits))  # which the voice reads as "forty-one"
    if language != "en":
        in_hundreds = len(digits) == 3 and digits[0] != "0" and rng.random() < 0.5
        six = rng.choice(("6", "meia")) if language == "pt" else "6"
        return digits if in_hundreds else ", ".join(digits).replace("6", six)
    words = [rng.choice(("oh", "zero")) if d == "0" else UNITS[int(d)] for d in digits]
    return re.sub(r"\b(\w+) \1\b", r"double \1", rng.choice((" ", ", ")).join(words))


def make_script(kind: str, language: str, rng: random.Random) -> list[Line]:
    def choose(alternatives: str) -> str:
        return rng.choice(alternatives.split("|"))

    phrases = PHRASES[language]
    if kind in LENGTHS:
        digits = "".join(rng.choices("0123456789", k=LENGTHS[kind]))
        size = rng.choice((1, 2, 3, 4, 4, 16))
        groups = [digits[at : at + size] for at in range(0, len(digits), size)]
        parts = [say_digits(group, language, rng) for group in groups]
    elif kind == "date of birth":
        month, day, year = choose(phrases.months), rng.randint(4, 20), rng.randint(40, 99)
        parts = [phrases.birth_date.format(month=month, day=day, year=year)]
    elif kind == "expiry date":
        zero = "oh" if language == "en" else "0,"
        month = rng.choice((choose(phrases.months) + " 20", f"{zero} {rng.randint(1, 9)},"))
        parts = [f"{month} {rng.randint(27, 35)}"]
    elif kind == "email address":
        name = f"{choose(phrases.names)} {rng.randint(10, 99)}"
        parts = [phrases.address.format(name, choose("com|org"))]
    else:
        parts = [f"{choose(phrases.passwords)} {rng.randint(100, 999)}"]
    name = phrases.kinds.split("|")[KINDS.index(kind)]
    asked = rng.random() < 0.6
    lines = [(1, phrases.request.format(name) if asked else phrases.greeting)]
    opening = choose(phrases.answers) if asked else phrases.statement.format(name)
    acknowledged = rng.random() < 0.4
    for part in [opening + parts[0], *parts[1:]]:
        lines += [(0, part), (1, choose(phrases.acknowledgements))][: 1 + acknowledged]
    if rng.random() < 0.4:
        lines.append((1, phrases.read_back.format(", ".join(parts))))
    return [*lines, (0, phrases.thanks)]


def count_digits(text: str, language: str) -> int:
    return len(
        DIGIT.findall(text if language == "en" else alpha2digit(text, language, threshold=0))
    )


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
    parser.add_argument("--language", choices=PHRASES, default="en")
    parser.add_argument("--piper", type=Path, nargs="*", default=[])
    args, options = parser.parse_known_args()  # the rest go to erc-stream, such as --keep-numbers
    rng = random.Random(args.seed)
    voices = [partial(espeak, name) for name in PHRASES[args.language].voices.split("|")]
    voices += map(piper, args.piper)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n} {KINDS[n % len(KINDS)]}.wav") for n in range(args.calls)]
        for path in paths:
            script = make_script(path.stem.partition(" ")[2], args.language, rng)
            record(path, script, rng.sample(voices, 2))
        command = [sys.executable, "-m", "streamer", *paths, "--json", *options]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    calls = defaultdict(list)
    for event in map(json.loads, output.splitlines()):
        if event["type"] == "turn" and event["text"]:
            calls[event["call"]].append(event["text"])
    left = {call: count_digits(" | ".join(texts), args.language) for call, texts in calls.items()}
    for call, texts in calls.items():
        print(left[call], call, " | ".join(texts), sep="\t")
    counts = np.bincount(np.minimum(list(left.values()), 3), minlength=4)
    print(f"Calls with 0, 1, 2, and more digits in clear: {counts.tolist()}")


if __name__ == "__main__":
    main()
