"""Real conversations as training data."""

import numpy as np
import pytest
import soundfile
from support import RATE

from streamer.errors import InputError
from streamer.training.data.conversations import read_sides
from streamer.training.data.recordings import Recording
from streamer.training.data.synthesis import DialogueSynthesiser
from streamer.training.recipe import CallerRecipe, DialogueRecipe, ProjectionRecipe
from streamer.training.stages.projection import fit_projection

MANIFEST = """path,split,mood,turns
a.wav,train,calm,a.csv
missing.wav,test,calm,missing.csv
missing.wav,train,complaint,missing.csv
a.wav,train,calm,
"""


def test_only_calm_recordings_of_the_split_are_opened_and_a_side_is_one_voice(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.repeat([0.25, 0.5, 0.25], 10 * RATE), RATE)
    (tmp_path / "all.csv").write_text(MANIFEST)
    (tmp_path / "a.csv").write_text("start,end,channel,speaker\n1,3,0,x\n12,13,0,y\n25,26,0,x\n")
    first, second, whole = (side.load() for side in read_sides(tmp_path / "all.csv", "train"))
    assert (set(first.round(2)), set(second.round(2))) == ({0, 0.25}, {0, 0.5})
    assert len(whole) / RATE == pytest.approx(2 + 30)
    assert len(first) / RATE == pytest.approx(2 + 2.3 + 2 + 1.3)
    (tmp_path / "a.csv").write_text("start,end,channel,speaker\n1,soon,0,x\n")
    with pytest.raises(InputError, match=r"a\.csv, line 2"):
        read_sides(tmp_path / "all.csv", "train")


@pytest.fixture(scope="module")
def recordings():
    """Anger moves the first two features alike. Calm conversation moves the first, too."""
    rng, made = np.random.default_rng(0), []
    for speaker in range(16):
        acted = speaker < 8
        label = np.arange(40) % 2 if acted else np.full(40, -1)
        vectors = rng.normal(size=(40, 3)) * (0.2 if acted else (2, 0.2, 0.2))
        vectors += np.outer(label.clip(0), (1, 1, 0))
        rest = np.ones((40, 3)), np.arange(40), np.arange(40.0), np.zeros(40, bool), label
        made.append(Recording(vectors.astype("f"), *rest, str(speaker), "c", not acted))
    return made


def test_the_projection_turns_away_from_what_varies_in_conversation(recordings):
    def ratio(conversation):
        recipe = ProjectionRecipe(size=1, conversation=conversation, shrinkage=0.01)
        weight = fit_projection(recordings, recipe)[0].weight[0]
        return abs(float(weight[0] / weight[1]))

    assert (ratio(0) > 0.7, ratio(1) < 0.1) == (True, True)


def test_callers_keep_their_own_order_of_turns_and_are_mostly_calm(recordings):
    recipe = DialogueRecipe(callers=CallerRecipe(share=1, calm=0.6, steady=0, calm_start=1))
    synthesiser = DialogueSynthesiser(recordings, {"calm": 0, "angry": -1}, recipe)
    batch, calm = synthesiser.draw(np.random.default_rng(0), 200, 12), []
    for row, party in enumerate(batch.party):
        own = party == party[0]
        assert set(batch.inputs.pause[row, own, 0].diff().tolist()) <= {1, -39}
        assert batch.targets[row, 0, 1] == 0
        calm.append(not batch.targets[row, own, 1].any())
    assert 0.55 < np.mean(calm) < 0.8
