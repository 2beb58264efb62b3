import subprocess
import sys

import soundfile
from support import RATE, hear, json_lines, turns

from streamer.evaluation.composer import ComposedTurn
from streamer.evaluation.playback import ClipResult
from streamer.evaluation.report import make_report
from streamer.events import Turn


def test_scores_of_a_case_worked_by_hand():
    def result(label, previous, predicted, confidence):
        fields = {"call": "c", "seq": 1, "turn": 1, "channel": 0, "speaker": "A", "role": None}
        scores = {"emotion": predicted, "confidence": confidence, "probabilities": {"a": 1.0}}
        return ClipResult(
            ComposedTurn(0, None, label, previous),
            0,
            predicted and Turn(**fields, **scores, start=0, end=1),
        )

    rows = [
        ("a", None, "a", 0.95),
        ("a", "a", "b", 0.95),
        ("b", "a", "b", 0.55),
        ("a", "b", None, 0),
    ]
    report = make_report([result(*row) for row in rows])
    assert report["recall"] == {"a": 33.3, "b": 100}
    assert (report["ua"], report["weighted_f1"], report["at_shifts"]) == (66.7, 54.2, 50)
    assert (report["ece"], report["found"], report["without_ded"]["ua"]) == (0.45, 75, 33.3)


def test_evaluate_needs_nothing_of_training(tracker, example, tmp_path):
    rows = ["path,speaker,role"]
    for n, turn in enumerate(turns(hear(tracker, example))[:4]):
        wave = example[int(turn.start * RATE) : int(turn.end * RATE), turn.channel]
        soundfile.write(tmp_path / f"{n}.wav", wave, RATE)
        rows.append(f"{n}.wav,voice {turn.channel},side {turn.channel}")
    (tmp_path / "clips.csv").write_text("\n".join(rows))
    program = "import sys; sys.modules.update({'torch': None, 'streamer.training': None})\n"
    program += "import streamer.cli; streamer.cli.main()"
    arguments = "evaluate", tmp_path / "clips.csv", "--calls", "1", "--by", "role", "--json"
    result = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    (report,) = json_lines(result.stdout)
    assert (report["turns"], report["found"]) == (4, 100)
    assert report["by"]["role"].keys() == {"side 0", "side 1"}
