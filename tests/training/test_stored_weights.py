"""Stored weights load into today's modules, and come out again as bundle format 1."""

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import EXAMPLE, ROOT, hear, turns

from streamer import Tracker
from streamer.bundle import load_bundle
from streamer.dialogue.cell import CONTEXT_MASK, DialogueState, make_inputs
from streamer.errors import BundleError
from streamer.evaluation.labelled import read_turns
from streamer.features.voice import VoiceFeatures
from streamer.training.adapt.adaptation import adapt
from streamer.training.nets.bundling import read_parts, write_bundle
from streamer.training.recipe import Variant

RELEASED = ROOT / "tests" / "bundles"


def ports(network):
    """Those of format 1 as it was released."""
    names = [port.name for port in (*network.get_inputs(), *network.get_outputs())]
    return [name for name in names if name != CONTEXT_MASK]


def tensors(bundle):
    return load_file(bundle.locate(bundle.description.weights))


def play(cell, count=80):
    """The results and states of every step of one random dialogue."""
    rng, state, outputs = np.random.default_rng(0), DialogueState(cell), []
    sizes = {port.name: port.shape[-1] for port in cell.get_inputs()}
    for _ in range(count):
        vector, words = (rng.standard_normal(sizes[name], "f") for name in ("voice", "words"))
        voice = VoiceFeatures(vector / 4, rng.random(3, "f") * np.float32([-40, 3, 40]), None)
        voice, words = (each if rng.random() < 0.7 else None for each in (voice, words))
        step = state.try_step(party := rng.integers(3), make_inputs(voice, words, 2 * rng.random()))
        state.accept(party, step)
        outputs += [
            output.ravel() for output in step._replace(projected=None) if output is not None
        ]
    return np.concatenate(outputs)


@pytest.mark.parametrize(
    "model", [RELEASED / "0.2.0", "open", "default"], ids=["0.2.0", "open", "default"]
)
def test_stored_weights_export_to_the_network_that_is_stored_beside_them(model, tmp_path):
    stored = load_bundle(model)
    write_bundle(tmp_path, read_parts(stored))
    rewritten = load_bundle(tmp_path)
    assert ports(rewritten.cell) == ports(stored.cell)
    before, after = tensors(stored), tensors(rewritten)
    assert all(name.startswith("cell.joint.") for name in before.keys() ^ after.keys())
    for name, values in before.items():
        # The acts' rows follow the tones'. One variance of the filter may stand for several.
        kept = after[name][: len(values)] if name.startswith("tone.") else after[name]
        np.testing.assert_equal(kept, np.broadcast_to(values, kept.shape))
    np.testing.assert_allclose(play(rewritten.cell), play(stored.cell), atol=1e-3, rtol=1e-3)


def test_a_released_bundle_adapts_and_keeps_its_names(example, tmp_path):
    stored, rows = (
        load_bundle(RELEASED / "0.2.0-look-ahead"),
        read_turns(EXAMPLE.parent / "labelled.csv"),
    )
    adapt(rows, stored, Variant(listener=True, bidirectional=True, attention=True), 2, 0, tmp_path)
    adapted = load_bundle(tmp_path)
    assert tensors(adapted).keys() >= tensors(stored).keys()
    for name in ("cell", "backward", "review"):
        assert ports(getattr(adapted, name)) == ports(getattr(stored, name))
    found = turns(hear(Tracker(tmp_path, hindsight=True), example))
    assert found[0].probabilities.keys() == {"neutral", "frustrated"}


def test_a_bundle_with_no_weights_says_so():
    with pytest.raises(BundleError, match=r"no dialogue\.safetensors"):
        read_parts(load_bundle(RELEASED / "0.1.0"))
