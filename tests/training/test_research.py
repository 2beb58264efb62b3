"""The paper's variants, on made-up features."""

import json

import numpy as np
import pytest
import torch
from support import json_lines, run
from transformers import BertConfig, BertModel, BertTokenizer

from streamer.training.data.batches import Dialogue
from streamer.training.data.corpora import read_labelled
from streamer.training.nets.dialogue_model import DialogueModel
from streamer.training.recipe import Variant
from streamer.training.research.experiment import Experiment
from streamer.training.research.paper_cell import PaperCell, PaperInputs
from streamer.training.stages.supervised import predict

VARIANTS = [
    {},
    {"listener": True},
    {"party_state": False},
    {"emotion_gru": False},
    {"bidirectional": True},
    {"attention": True},
    {"bidirectional": True, "attention": True},
]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_only_variants_that_say_so_look_ahead_and_padding_changes_nothing(options):
    torch.manual_seed(0)
    network = DialogueModel(PaperCell(3, 8, 2, variant := Variant(**options)), 2)
    for parameter in network.requires_grad_(False).parameters():
        parameter += 0.3 * torch.randn_like(parameter)
    features, party = torch.randn(9, 3), torch.arange(9) % 3
    short, long = (Dialogue(PaperInputs(features[:n]), party[:n], party[:n]) for n in (5, 9))
    alone, together = predict(network, [short]), predict(network, [short, long])
    assert torch.allclose(together[:5], alone, atol=1e-5)
    assert torch.allclose(together[5:10], alone, atol=1e-5) != variant.looks_ahead


def made_up(folder, describe, columns):
    """Dialogues whose turns have two random numbers as features."""
    rng, lines = np.random.default_rng(0), [f"call,speaker,features,{columns}"]
    for call in range(120):
        numbers = rng.normal(size=(4, 2))
        for turn, own in enumerate(numbers):
            np.save(folder / f"{call}-{turn}.npy", own)
            lines.append(f"{call},{'AB'[turn % 2]},{call}-{turn}.npy,{describe(numbers, turn)}")
    (folder / "turns.csv").write_text("\n".join(lines))
    return folder / "turns.csv"


def accuracy(path, variant, kind="files", steps=120):
    experiment = Experiment(read_labelled(path), regress=False)
    features = experiment.features([kind], "open", path.parent)
    return experiment.scores(experiment.run(features, variant, steps, 0)["test"])["ua"]


def test_a_label_that_the_next_turn_decides_needs_the_backward_cell(tmp_path):
    path = made_up(tmp_path, lambda numbers, n: numbers[n + 1, 0] > 0 if n < 3 else "", "label")
    assert accuracy(path, Variant()) < 65
    assert accuracy(path, Variant(bidirectional=True)) > 80


def test_a_listener_s_face_reaches_their_next_turn(tmp_path):
    def describe(numbers, turn):
        smiled = int(numbers.sum() * 1e6) % 2  # nothing that the features show
        return f"face{smiled * (turn == 2)}.npy,{smiled if turn == 3 else ''}"

    for smiled in (0, 1):
        np.save(tmp_path / f"face{smiled}.npy", [[0.0] * 7, [3.0 * smiled] * 7])
    path = made_up(tmp_path, describe, "faces,label")
    assert accuracy(path, Variant()) < 70
    assert accuracy(path, Variant(listener=True)) > 90


def test_the_cnn_reads_the_order_of_words(tmp_path):
    def describe(numbers, turn):
        return "good not bad,yes" if numbers[turn, 0] > 0 else "bad not good,no"

    assert accuracy(made_up(tmp_path, describe, "text,label"), Variant(), "cnn", 60) > 95


def test_a_pretrained_text_encoder_gives_features(tmp_path):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad"]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(vocabulary), num_hidden_layers=5, **sizes)
    BertModel(config).save_pretrained(bert := tmp_path / "bert")
    BertTokenizer({word: n for n, word in enumerate(vocabulary)}).save_pretrained(bert)
    path = made_up(tmp_path, lambda x, n: "good,yes" if x[n, 0] > 0 else "bad,no", "text,label")
    assert accuracy(path, Variant(), str(bert), 20) > 95


def test_regression_is_scored_by_mae_and_r_on_made_up_data(tmp_path):
    def describe(numbers, turn):
        first, second = numbers[turn]
        return f"{first:.3f},{-second:.3f},,{(first + second) / 2:.3f}"

    path = made_up(tmp_path, describe, "valence,arousal,expectancy,power")
    options = "--regress", "--features", "files", "--out", tmp_path / "out", "--json"
    (report,) = json_lines(run("train", path, *options).stdout)
    assert report["test"].keys() == {"valence", "arousal", "power"}
    assert all(each["r"] > 0.9 and each["mae"] < 0.45 for each in report["test"].values())
    assert json.loads((tmp_path / "out" / "report.json").read_text()) == report
