"""Synthesise call.flac: a made-up support call, the customer on the left, the agent on the right.

Both voices are Piper's, built from public-domain recordings. They read everything in a level tone.

    pip install piper-tts huggingface-hub soundfile soxr
    python examples/make_call.py
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

RATE = 16_000
PAUSE_S = 0.7
CUSTOMER, AGENT = 0, 1
VOICES = {CUSTOMER: "john", AGENT: "ljspeech"}
SCRIPT = [
    (AGENT, "Thank you for calling the help desk. How can I help you today?"),
    (CUSTOMER, "Hello. I am calling about the lamp that I ordered last month."),
    (AGENT, "Let me look that up for you."),
    (CUSTOMER, "This is the third time I have called and it still has not arrived."),
    (CUSTOMER, "Nobody calls me back and I am tired of being ignored."),
    (AGENT, "I am sorry about that. I will send a new one today and refund the delivery."),
    (CUSTOMER, "That is wonderful. Thank you so much for your help."),
    (AGENT, "You are welcome. Have a good day."),
]


def load_voice(name: str) -> PiperVoice:
    model = f"en/en_US/{name}/medium/en_US-{name}-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", path) for path in (model, f"{model}.json")]
    return PiperVoice.load(*files)


def main() -> None:
    voices = {channel: load_voice(name) for channel, name in VOICES.items()}
    pause = np.zeros((int(PAUSE_S * RATE), 2))
    blocks = [pause]
    for channel, text in SCRIPT:
        voice = voices[channel]
        speech = np.concatenate([part.audio_float_array for part in voice.synthesize(text)])
        speech = soxr.resample(speech, voice.config.sample_rate, RATE)
        blocks += [np.outer(0.5 * speech, np.eye(2)[channel]), pause]
    soundfile.write(Path(__file__).with_name("call.flac"), np.concatenate(blocks), RATE)


if __name__ == "__main__":
    main()
