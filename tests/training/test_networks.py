"""The exported networks compute what the torch ones do."""

import numpy as np
import pytest
import torch
from transformers import WhisperConfig, WhisperFeatureExtractor
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from streamer.dialogue.cell import HISTORY, DialogueState, make_inputs
from streamer.features.voice import VoiceFeatures
from streamer.inference import open_network
from streamer.training.encoder import SPEECH_RMS, Encoder
from streamer.training.export import export_cell, export_encoder
from streamer.training.network import Cell, Dialogues, LiveStep
from streamer.training.recipe import Variant
from streamer.training.texts import TONES

TURNS, FEATURES, LABELS = HISTORY + 20, 12, 4


@pytest.fixture(
    scope="module",
    params=[{}, {"listener": True}, {"party_state": False}, {"emotion_gru": False}],
    ids=str,
)
def step(request):
    torch.manual_seed(0)
    layers = (torch.nn.Linear(FEATURES, size) for size in (5, 1, len(TONES)))
    step = LiveStep(*layers, Cell(torch.randn(LABELS, 5), 16, Variant(**request.param)))
    for parameter in step.requires_grad_(False).parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    return step.eval()


def draw_dialogue(seed):
    torch.manual_seed(seed)
    party = torch.randint(4, (1, TURNS))
    heard, read = (party != 1).float()[..., None], torch.randint(2, (1, TURNS, 1)).float()
    cues = torch.rand(1, TURNS, 3) * torch.tensor([-40, 3, 40])
    voices, words = torch.randn(2, 1, TURNS, FEATURES)
    pause = 2 * torch.rand(1, TURNS, 1)
    return Dialogues(voices * heard, cues * heard, pause, heard, words, read, party, party)


def whole_pass(step, dialogue):
    projected = {"features": step.project(dialogue.features), "tones": step.tone(dialogue.tones)}
    return step.cell.score(dialogue._replace(**projected)).exp()[0]


def test_exported_steps_equal_torch_s_pass_over_the_whole_dialogue(step, tmp_path):
    export_cell(step, list("abcd"), tmp_path / "cell.onnx")
    state = DialogueState(open_network(str(tmp_path / "cell.onnx")))
    dialogue, stepped = draw_dialogue(1), []
    for vector, cues, pause, heard, words, read, party, _ in zip(
        *(part[0].numpy() for part in dialogue), strict=True
    ):
        voice = VoiceFeatures(vector, cues, None) if heard else None
        result = state.try_step(party, make_inputs(voice, words if read else None, pause.item()))
        state.accept(party, result)
        stepped.append(result.probabilities[0])
    np.testing.assert_allclose(stepped, whole_pass(step, dialogue), atol=1e-4)


def test_a_turn_changes_later_results_and_never_earlier_ones(step):
    one, other = draw_dialogue(1), draw_dialogue(2)

    def splice(*pieces):
        return Dialogues(*(torch.cat([d[n][:, at] for d, at in pieces], 1) for n in range(8)))

    expected = whole_pass(step, one)
    new_ending = whole_pass(step, splice((one, slice(30)), (other, slice(30, None))))
    assert torch.equal(new_ending[:30], expected[:30])
    new_opening = whole_pass(step, splice((other, slice(30)), (one, slice(30, None))))
    assert (new_opening[30:] - expected[30:]).abs().max() > 0.001


@pytest.fixture(scope="module")
def whisper():
    torch.manual_seed(0)
    sizes = {"d_model": 128, "encoder_attention_heads": 2, "encoder_ffn_dim": 512}
    config = WhisperConfig(**sizes, encoder_layers=2, max_source_positions=100, init_std=0.1)
    return WhisperEncoder(config).eval().requires_grad_(False)


def test_the_encoder_is_whisper_s(whisper, speech):
    wave = speech[16_000:48_000] - speech[16_000:48_000].mean()
    wave *= SPEECH_RMS / wave.std()
    encoder = Encoder(whisper.state_dict(), taps=[2]).requires_grad_(False)
    ours = encoder.log_mel(torch.from_numpy(wave)[None]).transpose(1, 2)
    # Our frames are centred half a hop later than Whisper's.
    theirs = WhisperFeatureExtractor()(wave[80:], sampling_rate=16_000).input_features[0]
    np.testing.assert_allclose(ours[0, :, 2:198], theirs[:, 2:198], atol=2e-3)
    (frames,) = encoder.tap(torch.from_numpy(wave)[None])
    np.testing.assert_allclose(frames, whisper(ours).last_hidden_state, atol=2e-3)


@pytest.mark.parametrize("steps", [1, 7, 126])
def test_the_int8_encoder_follows_torch_at_any_length(whisper, speech, tmp_path, steps):
    weights = whisper.state_dict() | {"embed_positions.weight": torch.zeros(1500, 128)}
    encoder = Encoder(weights, taps=[1, 2], halve_before=[1, 2]).requires_grad_(False)
    export_encoder(encoder, tmp_path / "encoder.onnx")
    wave = speech[None, 16_000 : 16_000 + 1280 * steps]
    (pooled,) = open_network(str(tmp_path / "encoder.onnx")).run(None, {"wave": wave})
    assert np.corrcoef(pooled[0], encoder(torch.from_numpy(wave))[0])[0, 1] > 0.99
