"""Whisper's transcripts of utterances, each heard after the same speaker's earlier ones."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamer.audio.frames import WIDE_RATE
from streamer.features.voice import widen
from streamer.inference import Floats
from streamer.words.languages import SUPPORTED
from streamer.words.spoken_language import LanguageBelief
from streamer.words.whisper_decoder import Decoder, Decoding
from streamer.words.whisper_encoder import FRAME, Encoded, Encoder, Window

ENCODER, DECODER, SILENCE = "encoder.onnx", "decoder.onnx", "silence.npz"
EMBEDDINGS, POSITIONS = "embeddings.npy", "positions.npy"
TOKENIZER, GENERATION = "tokenizer.json", "generation_config.json"
_SPEECH_RMS = 0.1
_GAP = 20 * FRAME  # samples of silence between utterances
# A context that grows past the first starts again, with the last utterances that fit the second.
_MAX_CONTEXT_S, _CARRIED_S = 10, 5
_TOKENS_PER_SECOND, _SPARE_TOKENS = 8, 8  # more than anyone says
_NO_SPEECH, _LOW_LOG_PROB = 0.6, -1.0  # together, Whisper's own test of a segment with no speech
_SURE_NO_SPEECH = 0.9
_OTHER_LANGUAGE = -2.0  # log odds of the speaker's language, in one turn
_CLOSING_MARKS = ".,;:?!… "  # at the start, they belong to the utterance before
_ISO_CODES = {"jw": "jv"}  # where Whisper's differ
_SOUND_TAGS = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*?|[♪♫][^♪♫]*[♪♫]?|^\s*(?:>>|-)")
_REPETITION = re.compile(r"(\b[^\W\d]\D{1,60}?\W+)\1{4,}", re.IGNORECASE)


class Said(NamedTuple):
    wave: Floats
    tokens: list[int]


class Context(NamedTuple):
    """What Whisper knows of a speaker. It never changes: each transcript comes with the next."""

    belief: LanguageBelief = LanguageBelief()
    said: tuple[Said, ...] = ()
    encoded: Encoded | None = None  # of all that was said; without it, that is encoded again


class Speech(NamedTuple):
    samples: Floats
    rate: int
    context: Context = Context()

    def same_as(self, other: "Speech") -> bool:
        """Whether they are sure to get the same transcript."""
        return self.context is other.context and np.array_equal(self.samples, other.samples)


class Transcript(NamedTuple):
    text: str | None  # None if there are no words, or they are in a language that is not supported
    language: str | None  # None if there are no words
    context: Context


class _Heard(NamedTuple):
    """An utterance that is ready to be decoded."""

    speech: Speech
    wave: Floats
    context: Context  # with this utterance's language, and before its words
    suspect: bool  # it may well be a noise, or in another language
    decoding: Decoding


class Whisper:
    """A converted Whisper model. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {token.content.strip("<|>"): number for number, token in added.items()}
        languages = json.loads((folder / GENERATION).read_bytes()).get("lang_to_id", {})
        codes = {name.strip("<|>"): number for name, number in languages.items()}
        self._languages = {_ISO_CODES.get(code, code): number for code, number in codes.items()}
        self._encoder = Encoder(folder / ENCODER, folder / SILENCE)
        self._decoder = Decoder(
            folder / DECODER, folder / EMBEDDINGS, folder / POSITIONS, self._special["endoftext"]
        )

    def transcribe(self, batch: Sequence[Speech]) -> list[Transcript]:
        """Each gets the transcript that it would get in a batch of its own."""
        heard = [self._hear(speech) for speech in batch]
        self._decoder.complete([each.decoding for each in heard if isinstance(each, _Heard)])
        return [self._read(each) if isinstance(each, _Heard) else each for each in heard]

    def _hear(self, speech: Speech) -> _Heard | Transcript:
        """Encode it and find its language, which may show that there is nothing to decode."""
        wave, (belief, said, _) = widen(speech.samples, speech.rate), speech.context
        seconds = len(wave) / WIDE_RATE
        wave = np.pad(wave * _SPEECH_RMS / (wave.std() + 1e-9), (0, _GAP))
        window = self._encode(wave, speech.context)
        # This step sees the utterance alone, so that earlier speech does not vouch for it.
        log_probs = self._decoder.predict(window.utterance, self._special["startoftranscript"])
        no_speech = float(np.exp(log_probs[self._special["notimestamps"] - 1]))
        if no_speech > _SURE_NO_SPEECH and not said:
            return Transcript(None, None, speech.context)
        found = {code: float(log_probs[token]) for code, token in self._languages.items()}
        if found:  # or else the model knows only English
            belief = belief.after(found, seconds)
        if belief.language not in SUPPORTED:
            return Transcript(None, belief.language, Context(belief))
        if said and belief.language != speech.context.belief.language:
            said, window = (), self._encode(wave, Context())
        prompt = self._prompt(belief.language) + [token for each in said for token in each.tokens]
        max_tokens = _SPARE_TOKENS + int(_TOKENS_PER_SECOND * seconds)
        decoding = Decoding(window.whole, prompt, max_tokens)
        odds = found[belief.language] - max(found.values()) if found else 0
        suspect = no_speech > _NO_SPEECH or odds < _OTHER_LANGUAGE
        return _Heard(speech, wave, Context(belief, said, window.kept), suspect, decoding)

    def _encode(self, wave: Floats, context: Context) -> Window:
        again = [] if context.encoded else [each.wave for each in context.said]
        return self._encoder.encode(
            np.concatenate((*again, wave)), context.encoded, sum(map(len, again))
        )

    def _prompt(self, language: str) -> list[int]:
        task = (language, "transcribe") if self._languages else ()
        return [self._special[name] for name in ("startoftranscript", *task, "notimestamps")]

    def _read(self, heard: _Heard) -> Transcript:
        """Its words, unless they are those of a noise."""
        decoding, (belief, said, _), speech = heard.decoding, heard.context, heard.speech
        text, looped = _clean(self._tokenizer.decode(decoding.tokens))
        looped |= len(decoding.tokens) == decoding.max_tokens
        unsure = decoding.log_prob / (len(decoding.tokens) + 1) < _LOW_LOG_PROB
        wordless = not text or (unsure and heard.suspect)
        if said and (wordless or looped):
            # After earlier speech Whisper may stop short, loop, or make words of a noise.
            (alone,) = self.transcribe([speech._replace(context=Context(speech.context.belief))])
            if alone.text and (looped or not text):
                return alone
            wordless = not alone.text
        if wordless:
            return Transcript(None, None, speech.context)
        # A loop that is given back as a prefix goes on in every later utterance.
        context = Context(belief) if looped else self._remember(heard, text)
        return Transcript(text, belief.language, context)

    def _remember(self, heard: _Heard, text: str) -> Context:
        tokens = self._tokenizer.encode(f" {text}", add_special_tokens=False).ids
        said = (*heard.context.said, Said(heard.wave, tokens))
        if _seconds(said) <= _MAX_CONTEXT_S:
            return heard.context._replace(said=said)
        while _seconds(said) > _CARRIED_S:
            said = said[1:]
        return Context(heard.context.belief, said)


def _clean(text: str) -> tuple[str, bool]:
    """The words alone, if there are any, and whether a phrase was repeated over and over."""
    # Whisper may name a sound, as in "[Music]". Forbidding that would make it invent words.
    text, loops = _REPETITION.subn(r"\1", _SOUND_TAGS.sub(" ", text) + " ")
    text = " ".join(text.split()).lstrip(_CLOSING_MARKS)
    return text if any(map(str.isalnum, text)) else "", loops > 0


def _seconds(said: Sequence[Said]) -> float:
    return sum(len(each.wave) for each in said) / WIDE_RATE
