"""The readers of research corpora."""

from streamer.training.data.corpora import read_labelled


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_iemocap_s_layout(tmp_path):
    scores = (
        "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n"
        "[9.5000 - 11.0000]\tSes05F_x_F000\tfru\t[2.0000, 3.5000, 3.0000]\nC-E2:\tAnger;\t()\n\n"
        "[2.1000 - 4.0000]\tSes05F_x_M000\txxx\t[3.0000, 2.5000, 2.0000]\n"
    )
    write(tmp_path / "Session5/dialog/EmoEvaluation/Ses05F_x.txt", scores)
    words = "Ses05F_x_M000 [002.1000-004.0000]: Next.\nSes05F_x_F000 [009.5000-011.0000]: Again?\n"
    write(tmp_path / "Session5/dialog/transcriptions/Ses05F_x.txt", words)
    write(clip := tmp_path / "Session5/sentences/wav/Ses05F_x/Ses05F_x_F000.wav", "")
    assert [(t.speaker, t.label, t.text, t.audio, t.split) for t in read_labelled(tmp_path)] == [
        ("Session5 M", None, "Next.", None, "test"),
        ("Session5 F", "frustrated", "Again?", clip, "test"),
    ]


def test_avec_s_layout(tmp_path):
    write(
        tmp_path / "text/devel_transcript003.txt", "0 300 <WELL>\n300 700 <YES>\n2000 2400 <NO>\n"
    )
    write(tmp_path / "labels/labels_wordlevel_devel003_arousal.dat", "0.25\n0.75\n-0.5\n")
    assert [(t.text, t.end, t.values[1], t.split) for t in read_labelled(tmp_path)] == [
        ("WELL YES", 0.7, 0.5, "dev"),
        ("NO", 2.4, -0.5, "dev"),
    ]


def test_meld_s_layout(data):
    rows = read_labelled(data / "text" / "meld")
    assert sum(turn.split == "test" for turn in rows) == 2610
    assert (len({turn.call for turn in rows}), len({turn.label for turn in rows})) == (1432, 7)
