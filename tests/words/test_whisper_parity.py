"""Our int8 Whisper graphs and our decoding, against the reference in transformers."""

import re

import numpy as np
import pytest
from support import RATE, unavailable

from streamer.errors import NetworkError
from streamer.inference import open_network
from streamer.words import whisper
from streamer.words.whisper_decoder import Decoder, Decoding
from streamer.words.whisper_encoder import WINDOW
from streamer.words.whisper_files import REVISIONS, prepare_whisper
from streamer.words.whisper_mel import log_mel
from streamer.words.whisper_memory import Memory

SIZE = "base"


@pytest.fixture(scope="module")
def folder():
    try:
        return prepare_whisper(SIZE)
    except NetworkError as error:
        unavailable(str(error))


@pytest.fixture(scope="module")
def wave(example):
    """One sentence of the example's customer."""
    return example[int(16.5 * RATE) : int(20.5 * RATE), 0].copy()


@pytest.fixture(scope="module")
def reference(folder, wave):
    """What transformers makes of the sentence, in a whole window of 30 s, decoding greedily."""
    try:
        import torch
        from tokenizers import Tokenizer
        from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

        model = WhisperForConditionalGeneration.from_pretrained(
            f"openai/whisper-{SIZE}", revision=REVISIONS[SIZE]
        )
    except (ImportError, OSError) as error:
        unavailable(f"the reference needs the `train` extra and the network: {error}")
    mel = WhisperFeatureExtractor()(wave, sampling_rate=RATE, return_tensors="pt").input_features
    tokenizer = Tokenizer.from_file(str(folder / whisper.TOKENIZER))
    prompt = ["startoftranscript", "en", "transcribe", "notimestamps"]
    with torch.no_grad():
        encoded = model.get_encoder()(mel)
        words = model.generate(encoder_outputs=encoded, language="en", task="transcribe")[
            0
        ].tolist()
        tokens = torch.tensor(
            [[*(tokenizer.token_to_id(f"<|{name}|>") for name in prompt), *words]]
        )
        output = model(encoder_outputs=encoded, decoder_input_ids=tokens)
    # In our layout: each layer's keys as (heads, 64, time), and its values as (heads, time, 64).
    layers = output.past_key_values.cross_attention_cache.layers
    return {
        "mel": mel.numpy(),
        "cross_cache": [t.numpy() for each in layers for t in (each.keys[0].mT, each.values[0])],
        "tokens": tokens[0].tolist(),
        "end": tokenizer.token_to_id("<|endoftext|>"),
        "logits": output.logits[0].numpy(),
        "text": tokenizer.decode(words),
    }


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def test_the_spectrogram_is_the_reference_s(reference, wave):
    ours = log_mel(wave, 80, 2 * WINDOW)
    # The reference pads the start by reflection, and we with silence.
    np.testing.assert_allclose(ours[..., 2:], reference["mel"][..., 2:], atol=1e-3)


def test_the_encoder_gives_the_reference_s_keys_and_values(reference, folder):
    encoder = open_network(str(folder / whisper.ENCODER))
    theirs = Memory.of(reference["cross_cache"])
    feed = Memory(theirs.part(0, 0).arrays, theirs.bias).inputs("self0")
    ours = encoder.run(None, feed | {"mel": reference["mel"], "positions": np.arange(WINDOW)})
    errors = [*map(relative_error, ours[-len(theirs.arrays) :], theirs.arrays)]
    assert max(errors) < 0.2  # seven-bit weights cost 0.07 to 0.13


@pytest.mark.parametrize("at_once", [1, 4])
def test_the_decoder_gives_the_reference_s_next_tokens(reference, folder, at_once):
    files = (folder / name for name in (whisper.DECODER, whisper.EMBEDDINGS, whisper.POSITIONS))
    decoder, tokens = Decoder(*files, reference["end"]), reference["tokens"]
    decoding, found = Decoding(Memory.of(reference["cross_cache"]), [], len(tokens)), []
    for end in range(at_once, len(tokens) + 1, at_once):
        decoding.tokens = tokens[:end]
        found.append(decoder.step([decoding]))
    ours, theirs = np.concatenate(found), reference["logits"][at_once - 1 :: at_once]
    assert relative_error(ours, theirs) < 0.05  # seven-bit weights cost 0.025
    assert ours.argmax(axis=1).tolist() == theirs.argmax(axis=1).tolist()


def test_a_transcript_at_true_length_has_the_reference_s_words(reference, folder, wave):
    ours = whisper.Whisper(folder).transcribe([whisper.Speech(wave, RATE)])[0].text
    words, expected = (re.findall(r"\w+", text.lower()) for text in (ours, reference["text"]))
    assert len(expected) > 8
    assert words == expected
