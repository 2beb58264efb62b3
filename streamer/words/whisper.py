"""Greedy Whisper transcripts of single utterances.

Whisper expects 30 s, and loops when it gets less. So the encoder gets only the utterance and a
short pause, and the decoder also gets a few ready-made frames that stand for the remaining silence.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamer.audio.frames import WIDE_RATE
from streamer.features.voice import widen
from streamer.inference import Floats, open_network

ENCODER, DECODER, TABLES = "encoder.onnx", "decoder.onnx", "tables.npz"
EMBEDDINGS, TOKENIZER, GENERATION = "embeddings.npy", "tokenizer.json", "generation_config.json"
WINDOW_FRAMES = 3000  # of 10 ms
SILENT_FRAMES = 75  # each stands for an equal share of the window
_FFT, _HOP = 400, 160
_PAUSE_FRAMES, _MIN_FRAMES = 150, 500
_SPEECH_RMS = 0.05
_TOKENS_PER_SECOND, _SPARE_TOKENS = 8, 8  # more than anyone says
_NO_SPEECH_THRESHOLD, _LOG_PROB_THRESHOLD = (
    0.6,
    -1.0,
)  # Whisper's own test of a segment with no speech
_SURE_NO_SPEECH = 0.9
_UNLIKELY_ENGLISH = -2.0  # log odds
_SOUND_TAGS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*?|[♪♫][^♪♫]*[♪♫]?|^\s*(?:>>|-)")
_REPETITION = re.compile(r"(\b[^\W\d]\D{1,60}?\W+)\1{4,}", re.IGNORECASE)


class Transcript(NamedTuple):
    text: str  # empty if there are no words, or none in English
    english: float | None  # log odds, if it was speech


def log_mel(wave: Floats, bands: int, frames: int) -> Floats:
    """(1, bands, frames) for 16 kHz samples that are followed by silence."""
    padded = np.pad(wave, (_FFT // 2, _FFT))
    windows = sliding_window_view(padded, _FFT)[::_HOP] * np.hanning(_FFT + 1)[:-1]
    # Not a matrix product, which would wake BLAS's threads.
    power = np.square(np.abs(np.fft.rfft(windows))).astype(np.float32)
    power = np.einsum("tf,bf->tb", power, _mel_filters(bands))
    level = np.log10(np.pad(power, ((0, frames - len(power)), (0, 0))).clip(min=1e-10))
    return np.ascontiguousarray((np.maximum(level, level.max() - 8).T[None] + 4) / 4)


@cache
def _mel_filters(bands: int) -> Floats:
    """Slaney's triangles of equal area: evenly spaced up to 1 kHz, then by ratio."""
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.fft.rfftfreq(_FFT, 1 / WIDE_RATE)
    corners = sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, c, (0, 2 / (c[2] - c[0]), 0)) for c in corners], np.float32)


class Whisper:
    """A converted Whisper model. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        # The encoder is most of a long turn's delay, and its matrices are large enough to share.
        self._encoder = open_network(str(folder / ENCODER), threads=2)
        self._decoder = open_network(str(folder / DECODER))
        self._embeddings = np.load(folder / EMBEDDINGS, mmap_mode="r")
        with np.load(folder / TABLES) as tables:
            self._bands, self._positions = int(tables["bands"]), tables["positions"]
            self._silence_cache = list(zip(tables["keys"], tables["values"], strict=True))
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        special = {t.content: n for n, t in self._tokenizer.get_added_tokens_decoder().items()}
        languages = json.loads((folder / GENERATION).read_bytes()).get("lang_to_id", {})
        self._other_languages = [number for name, number in languages.items() if name != "<|en|>"]
        task = ("<|en|>", "<|transcribe|>") if languages else ()
        self._prompt = [
            special[name] for name in ("<|startoftranscript|>", *task, "<|notimestamps|>")
        ]
        self._end, self._no_speech = special["<|endoftext|>"], self._prompt[-1] - 1

    def transcribe(self, samples: Floats, rate: int, min_english: float = 0) -> Transcript:
        """One utterance's text, or none if the log odds of English are under `min_english`."""
        wave = widen(samples, rate)
        feed = self._encode(wave * _SPEECH_RMS / (wave.std() + 1e-9))
        prompt_logits = self._decode(feed, self._prompt, 0)
        log_probs, english = _log_softmax(prompt_logits[0]), 99.0
        if self._other_languages:
            english = log_probs[self._prompt[1]] - np.logaddexp.reduce(
                log_probs[self._other_languages]
            )
        no_speech_prob = np.exp(log_probs[self._no_speech])
        if no_speech_prob > _SURE_NO_SPEECH:
            return Transcript("", None)
        if english < min_english:
            return Transcript("", float(english))

        tokens: list[int] = []
        logits, sum_log_prob = (
            prompt_logits[-1, : self._end],
            0.0,
        )  # the first token may not be the end
        for _ in range(_SPARE_TOKENS + int(_TOKENS_PER_SECOND * len(wave) / WIDE_RATE)):
            best = int(logits.argmax())
            sum_log_prob -= np.log(np.exp(logits - logits[best]).sum())
            if best == self._end:
                break
            position = len(self._prompt) + len(tokens)
            logits = self._decode(feed, [best], position)[0, : self._end + 1]
            tokens.append(best)
        low_confidence = sum_log_prob / (len(tokens) + 1) < _LOG_PROB_THRESHOLD
        if low_confidence and (
            no_speech_prob > _NO_SPEECH_THRESHOLD or english < _UNLIKELY_ENGLISH
        ):
            return Transcript("", None)
        # Whisper may name a sound, as in "[Music]". Forbidding that would make it invent words.
        text = _REPETITION.sub(r"\1", _SOUND_TAGS.sub(" ", self._tokenizer.decode(tokens)) + " ")
        if not any(map(str.isalnum, text)):
            return Transcript("", None)
        return Transcript(" ".join(text.split()), float(english))

    def _encode(self, wave: Floats) -> dict[str, Floats]:
        """The decoder's inputs: a full cross-attention cache, and an empty self-attention one."""
        frames = max(len(wave) // _HOP + _PAUSE_FRAMES, _MIN_FRAMES)
        cross = self._encoder.run(None, {"mel": log_mel(wave, self._bands, frames)})
        share = WINDOW_FRAMES // SILENT_FRAMES
        encoded, first = cross[1].shape[1], -(-frames // share)
        # A ready-made frame draws as much attention as all the frames that it stands for.
        bias = np.repeat((0, np.log(share / 2)), (encoded, SILENT_FRAMES - first))
        feed = {"cross_bias": bias.astype(np.float32)}
        for layer, (keys, values) in enumerate(self._silence_cache):
            k, v = 2 * layer, 2 * layer + 1
            feed[f"cross_cache{k}"] = np.concatenate((cross[k], keys[:, :, first:]), axis=2)
            feed[f"cross_cache{v}"] = np.concatenate((cross[v], values[:, first:]), axis=1)
            feed[f"self_cache{k}"], feed[f"self_cache{v}"] = keys[:, :, :0], values[:, :0]
        return feed

    def _decode(self, feed: dict[str, Floats], tokens: list[int], position: int) -> Floats:
        """Give each token's logits for the next, and add the tokens to the cache in `feed`."""
        end = position + len(tokens)
        feed["embeddings"] = self._embeddings[tokens] + self._positions[position:end]
        feed["causal_mask"] = np.triu(np.full((len(tokens), end), -1e9, np.float32), position + 1)
        logits, *self_cache = self._decoder.run(None, feed)
        feed.update({f"self_cache{index}": array for index, array in enumerate(self_cache)})
        return logits


def _log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max()
    return shifted - np.log(np.exp(shifted).sum())
