"""Our int8 Whisper graphs and our decoding, against the reference in transformers."""

import re

import numpy as np
import pytest
from support import RATE, unavailable

from streamer.errors import NetworkError
from streamer.inference import open_network
from streamer.words import whisper
from streamer.words.whisper_files import REVISIONS, prepare_whisper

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
        decoder = model.get_decoder()
        embeddings = decoder.embed_tokens(tokens[0]) + decoder.embed_positions(tokens)
    # In our layout: each layer's keys as (heads, 64, time), and its values as (heads, time, 64).
    layers = output.past_key_values.cross_attention_cache.layers
    return {
        "mel": mel.numpy(),
        "cross_cache": [t.numpy() for each in layers for t in (each.keys[0].mT, each.values[0])],
        "embeddings": embeddings.reshape(tokens.shape[1], -1).numpy(),
        "logits": output.logits[0].numpy(),
        "text": tokenizer.decode(words),
    }


def relative_error(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def test_the_spectrogram_is_the_reference_s(reference, wave):
    ours = whisper.log_mel(wave, 80, whisper.WINDOW_FRAMES)
    # The reference pads the start by reflection, and we with silence.
    np.testing.assert_allclose(ours[..., 2:], reference["mel"][..., 2:], atol=1e-3)


def test_the_encoder_gives_the_reference_s_keys_and_values(reference, folder):
    encoder = open_network(str(folder / whisper.ENCODER))
    ours = encoder.run(None, {encoder.get_inputs()[0].name: reference["mel"]})
    errors = [relative_error(*pair) for pair in zip(ours, reference["cross_cache"], strict=True)]
    assert max(errors) < 0.2  # seven-bit weights cost 0.07 to 0.13


@pytest.mark.parametrize("at_once", [1, 4])
def test_the_decoder_gives_the_reference_s_next_tokens(reference, folder, at_once):
    decoder, cross = open_network(str(folder / whisper.DECODER)), reference["cross_cache"]
    ports, embeddings = [port.name for port in decoder.get_inputs()], reference["embeddings"]
    cache = [each[:, :0] if n % 2 else each[:, :, :0] for n, each in enumerate(cross)]
    no_bias, found = np.zeros(cross[0].shape[2], np.float32), []
    for start in range(0, len(embeddings), at_once):
        new = embeddings[start : start + at_once]
        mask = np.triu(np.full((len(new), start + len(new)), -1e9, np.float32), start + 1)
        feed = dict(zip(ports, (new, mask, no_bias, *cache, *cross), strict=True))
        logits, *cache = decoder.run(None, feed)
        found.append(logits)
    ours, theirs = np.concatenate(found), reference["logits"]
    assert relative_error(ours, theirs) < 0.05  # seven-bit weights cost 0.025
    assert ours.argmax(axis=1).tolist() == theirs.argmax(axis=1).tolist()


def test_a_transcript_at_true_length_has_the_reference_s_words(reference, folder, wave):
    ours = whisper.Whisper(folder).transcribe(wave, RATE).text
    words, expected = (re.findall(r"\w+", text.lower()) for text in (ours, reference["text"]))
    assert len(expected) > 8
    assert words == expected
