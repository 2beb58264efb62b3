"""The cell and its parts, and their export."""

import copy

import numpy as np
import onnx
import pytest
import torch

from streamer.dialogue.cell import HISTORY, DialogueState, compact_inputs, make_inputs
from streamer.features.voice import VoiceFeatures
from streamer.inference import open_network
from streamer.training.data.batches import TEXT_FEATURES, Dialogue, TurnInputs, collate, map_fields
from streamer.training.data.texts import TONES
from streamer.training.nets.cell import Cell
from streamer.training.nets.export import export_cell
from streamer.training.nets.fusion import Fusion
from streamer.training.nets.live_step import LiveStep
from streamer.training.recipe import Variant

TURNS, FEATURES, LABELS = HISTORY + 20, 12, 4


@pytest.fixture(
    scope="module",
    params=[{}, {"listener": True}, {"party_state": False}, {"emotion_gru": False}],
    ids=str,
)
def step(request):
    torch.manual_seed(0)
    layers = (torch.nn.Linear(FEATURES, size) for size in (5, 1, TEXT_FEATURES))
    step = LiveStep(*layers, Cell(torch.randn(LABELS, 5), 16, Variant(**request.param)))
    for parameter in step.requires_grad_(False).parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    return step.eval()


def draw_turns(seed, count=TURNS):
    """Unprojected inputs; about a quarter have no voice, and half no words of a scored party."""
    torch.manual_seed(seed)
    voice_mask, text_mask = (torch.rand(2, count, 1) > torch.tensor([[[0.25]], [[0.5]]])).float()
    cues = torch.rand(count, 3) * torch.tensor([-40, 3, 40])
    voice, text = torch.randn(2, count, FEATURES)
    pause = 2 * torch.rand(count, 1)
    context_mask = (1 - voice_mask) * (1 - text_mask)
    masked = voice * voice_mask, cues * voice_mask
    return TurnInputs(*masked, pause, voice_mask, text, text_mask, context_mask)


def unroll(cell, inputs, party):
    return cell.unroll(collate([Dialogue(inputs, party, party)])).outputs[0].exp()


def whole_pass(step, inputs, party):
    projected = inputs._replace(
        voice_features=step.voice_projection(inputs.voice_features),
        text_features=step.text_projection(inputs.text_features),
    )
    return unroll(step.cell, projected, party)


def replace_turns(inputs, which):
    """The turns where `which` is true get other voices and words."""
    others = draw_turns(2, len(which))
    return map_fields(lambda new, old: torch.where(which[:, None], new, old), others, inputs)


def test_exported_steps_equal_torch_s_pass_over_the_whole_dialogue(step, tmp_path):
    export_cell(step, list("abcd"), path := tmp_path / "cell.onnx")
    state, inputs = DialogueState(open_network(str(path))), draw_turns(1)
    parties, stepped, replayed = torch.randint(4, (TURNS,)), [], []
    for party, *parts in zip(parties.tolist(), *(part.numpy() for part in inputs), strict=True):
        turn = TurnInputs(*parts)
        voice = VoiceFeatures(turn.voice_features, turn.cues, None) if turn.voice_mask else None
        words = turn.text_features if turn.text_mask or turn.context_mask else None
        feed = make_inputs(voice, words, turn.pause.item(), scored=not turn.context_mask)
        result = state.try_step(party, feed)
        replayed.append(state.try_step(party, compact_inputs(feed, result)).probabilities[0])
        state.accept(party, result)
        stepped.append(result.probabilities[0])
    np.testing.assert_allclose(stepped, whole_pass(step, inputs, parties), atol=1e-4)
    np.testing.assert_allclose(replayed, stepped, atol=1e-6)

    # The live path cuts out the speech gate, which therefore may need no other input.
    model = onnx.load(path)
    gate = onnx.utils.Extractor(model).extract_model(["voice"], [model.graph.output[1].name])
    voice = inputs.voice_features[:1] + 1
    (speech,) = open_network(gate.SerializeToString()).run(None, {"voice": voice.numpy()})
    np.testing.assert_allclose(speech, step.speech_gate(voice).sigmoid(), atol=1e-6)


def test_a_turn_never_changes_earlier_results(step):
    inputs, party = draw_turns(1), torch.arange(TURNS) % 3
    expected = whole_pass(step, inputs, party)
    new_ending = whole_pass(step, replace_turns(inputs, torch.arange(TURNS) >= 30), party)
    assert torch.equal(new_ending[:30], expected[:30])
    assert (new_ending[30:] - expected[30:]).abs().max() > 0.1


def test_one_party_s_turns_reach_another_s_results_through_dialogue_rnn_alone(step):
    """All else in the cell sees one party only, so the baseline filter cannot pass this."""
    inputs, party = draw_turns(1, 24), torch.arange(24) % 2
    changed = replace_turns(inputs, party == 0)

    def effect_on_the_other(step):
        before, after = (whole_pass(step, each, party)[party == 1] for each in (inputs, changed))
        return (after - before).abs().max()

    assert effect_on_the_other(step) > 0.01
    without_rnn = copy.deepcopy(step)
    for parameter in without_rnn.cell.rnn.parameters():
        parameter.zero_()
    assert effect_on_the_other(without_rnn) == 0


def test_of_an_unscored_party_s_words_only_the_act_counts(step):
    inputs, party = draw_turns(1, 24), torch.arange(24) % 2
    staff = (party == 0)[:, None].float()
    inputs = inputs._replace(
        voice_features=torch.randn(24, 5),
        text_features=torch.randn(24, TEXT_FEATURES),
        voice_mask=1 - staff,
        text_mask=1 - staff,
        context_mask=staff,
    )

    def effect_of(columns):
        changed = inputs.text_features.clone()
        changed[party == 0, columns] *= -3
        after = unroll(step.cell, inputs._replace(text_features=changed), party)
        return (after - unroll(step.cell, inputs, party))[party == 1].abs().max()

    assert effect_of(slice(len(TONES))) == 0
    assert effect_of(slice(len(TONES), None)) > 1e-3


def test_a_party_s_state_survives_packing(step):
    vector = torch.randn(2, step.cell.party_size)
    assert torch.equal(step.cell.layout.unpack(vector).pack(), vector)


@torch.no_grad()
def test_the_filter_reads_a_voice_against_its_speaker_s_own_baseline():
    """An untrained cell is its filter. A quiet person is upset where a loud one is calm."""
    offset = torch.tensor([4.0, 0.0])
    cell = Cell(torch.stack((0 * offset, offset)), 4, Variant())
    cell.filter.log_initial_variance.fill_(2.0)  # people differ a lot
    cell.filter.log_observation_noise.fill_(-2.0)

    def last_turn_is_upset(*levels):
        features, ones = torch.tensor(levels)[:, None] * offset, torch.ones(len(levels), 1)
        inputs = TurnInputs.voice_only(features, ones.expand(-1, 3), 9 * ones, ones)
        return unroll(cell.eval(), inputs, torch.zeros(len(levels), dtype=torch.long))[-1, 1]

    assert last_turn_is_upset(-0.5, -0.5, -0.5, 0.5) > 0.9
    assert last_turn_is_upset(1.5, 1.5, 1.5, 0.5) < 0.1


def test_fusion_shares_out_only_what_the_voice_gives_to_neutral():
    torch.manual_seed(0)
    voice, text, ones = *(4 * torch.randn(2, 500, LABELS)), torch.ones(500, 1)

    def fuse(voice_mask, text_mask):
        return Fusion(LABELS)(
            voice, text, TurnInputs(None, None, None, voice_mask, None, text_mask, None)
        )

    torch.testing.assert_close(fuse(ones, 0 * ones), voice.softmax(1))
    torch.testing.assert_close(fuse(0 * ones, ones), text.softmax(1))
    both = fuse(ones, ones)
    torch.testing.assert_close(both.sum(1), ones[:, 0])
    torch.testing.assert_close(both[:, 0], voice.softmax(1)[:, 0] * text.softmax(1)[:, 0])
