"""The reader of manifests and of tables of turns."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import InputError
from streamer.evaluation.labelled import MAX_TURN_S, read_manifest, read_turns


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "clip.wav").touch()
    return tmp_path


def written(folder, text):
    (folder / "rows.csv").write_text(text)
    return folder / "rows.csv"


def test_a_clip_is_a_turn_that_is_a_call_of_its_own(folder):
    shared, cells = "speaker,split,corpus,text,votes_fed_up", "Ann,Dev,Ours,Not again.,3"
    (clip,) = read_manifest(written(folder, f"path,emotion,{shared}\nclip.wav,Fed Up,{cells}"))
    (turn,) = read_turns(
        written(folder, f"call,audio,label,{shared}\nclip.wav,clip.wav,Fed Up,{cells}")
    )
    assert replace(clip, columns={}) == replace(turn, columns={})
    assert (clip.label, clip.split, clip.corpus) == ("fed up", "dev", "ours")
    assert (clip.path, clip.votes) == (folder / "clip.wav", {"fed_up": 3})


def test_a_manifest_s_other_columns_are_free_for_grouping(folder):
    text = "path,split,channel,role,start,valence\nclip.wav,fold 1,phone,caller,May,high"
    (clip,) = read_manifest(written(folder, text))
    assert (clip.speaker, clip.label, clip.split) == ("clip.wav", None, "fold 1")
    assert (clip.channel, clip.columns["channel"]) == (None, "phone")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Speaker;Emotion\r\nclip.wav;s0;Calm\r\n;;\r\n",
        "My clips\n\npath\t speaker\temotion\n\nclip.wav \ts0\tcalm",
        'Label,"path",speaker,,\ncalm, "clip.wav",s0,,\n',
    ],
)
def test_manifests_as_spreadsheets_save_them(folder, text):
    (folder / "saved.csv").write_text(text, newline="")
    (clip,) = read_manifest(folder / "saved.csv")
    assert (clip.path.name, clip.speaker, clip.label) == ("clip.wav", "s0", "calm")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"file,emotion\n", "no header row with the columns path"),
        (b"path,emotion\n\ngone.wav,calm", "line 3: there is no file 'gone.wav'"),
        (b"path,emotion\n,calm", "line 2: the path is empty"),
        (b"path,emotion\nclip.wav,", "line 2: the emotion is empty"),
        (b"path,emotion\nclip.wav,calm,extra", "line 2: more cells"),
        (b"path,votes_calm\nclip.wav,nan", "line 2: votes"),
        (b"path\n\x81\x8d", "UTF-8"),
    ],
)
def test_a_bad_manifest_is_named_by_line(folder, text, cause):
    (folder / "bad.csv").write_bytes(text)
    with pytest.raises(InputError, match=cause):
        read_manifest(folder / "bad.csv")


CELL = st.sampled_from(["", "clip.wav", "agent", "dev"]) | st.text("019:.,-eE =+'x/", max_size=8)


@given(st.sampled_from(["audio", "start", "end", "channel", "role", "split", "power"]), CELL)
def test_any_cell_gives_a_valid_turn_or_an_error_with_its_line(tmp_path_factory, column, cell):
    folder = tmp_path_factory.mktemp("cells")
    (folder / "clip.wav").touch()
    try:
        (turn,) = read_turns(
            written(folder, f"call\tspeaker\tlabel\ttext\t{column}\nc\tA\tx\thi\t{cell}")
        )
    except InputError as error:
        assert "rows.csv, line 2: " in str(error)
    else:
        assert turn.audio is None or turn.audio.is_file()
        assert turn.end is None or 0 < turn.end <= MAX_TURN_S
        assert turn.split in ("", "dev")
