"""The speech encoder is Whisper's, and its export computes what it does."""

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperFeatureExtractor
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from streamer.inference import open_network
from streamer.training.nets.export import export_encoder
from streamer.training.nets.speech_encoder import SPEECH_RMS, SpeechEncoder


@pytest.fixture(scope="module")
def whisper():
    torch.manual_seed(0)
    sizes = {"d_model": 128, "encoder_attention_heads": 2, "encoder_ffn_dim": 512}
    config = WhisperConfig(**sizes, encoder_layers=2, max_source_positions=100, init_std=0.1)
    return WhisperEncoder(config).eval().requires_grad_(False)


def test_the_encoder_is_whisper_s(whisper, speech):
    wave = speech[16_000:48_000] - speech[16_000:48_000].mean()
    wave *= SPEECH_RMS / wave.std()
    encoder = SpeechEncoder(whisper.state_dict(), taps=[2]).requires_grad_(False)
    ours = encoder.log_mel(torch.from_numpy(wave)[None]).transpose(1, 2)
    # Our frames are centred half a hop later than Whisper's.
    theirs = WhisperFeatureExtractor()(wave[80:], sampling_rate=16_000).input_features[0]
    np.testing.assert_allclose(ours[0, :, 2:198], theirs[:, 2:198], atol=2e-3)
    (frames,) = encoder.tap(torch.from_numpy(wave)[None])
    np.testing.assert_allclose(frames, whisper(ours).last_hidden_state, atol=2e-3)


@pytest.mark.parametrize("steps", [1, 7, 126])
def test_the_int8_encoder_follows_torch_at_any_length(whisper, speech, tmp_path, steps):
    weights = whisper.state_dict() | {"embed_positions.weight": torch.zeros(1500, 128)}
    encoder = SpeechEncoder(weights, taps=[1, 2], halve_before=[1, 2]).requires_grad_(False)
    export_encoder(encoder, tmp_path / "encoder.onnx")
    wave = speech[None, 16_000 : 16_000 + 1280 * steps]
    (pooled,) = open_network(str(tmp_path / "encoder.onnx")).run(None, {"wave": wave})
    assert np.corrcoef(pooled[0], encoder(torch.from_numpy(wave))[0])[0, 1] > 0.99
