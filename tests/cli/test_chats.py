"""Chat files, through the command."""

import json
import re

import numpy as np
import pytest
import soundfile
from support import END, RATE, dial, json_lines, of_type, read_all, run, turns

CHAT = [
    ("customer", "My parcel, order 55501234, has not come."),
    ("Agent", "I am sorry; let me look."),
    ("customer", "I have asked four times now, and nobody does anything!"),
    ("customer", "That fixed it, thank you so much."),
]
ROWS = [{"call": "c", "speaker": speaker, "text": text} for speaker, text in CHAT]


@pytest.mark.parametrize(
    "name_and_text",
    [
        ("chat.jsonl", "".join(json.dumps(row | {"mood": 1}) + "\r\n\n" for row in ROWS)),
        (
            "CHAT.CSV",
            "Export\nCall;Speaker;Text\n" + "".join(f'c;{s};"{t}"\n;;\n' for s, t in CHAT),
        ),
    ],
)
async def test_a_chat_is_the_same_from_a_file_python_and_the_socket(
    tracker, serve, tmp_path, name_and_text
):
    (path := tmp_path / name_and_text[0]).write_text(name_and_text[1], newline="")
    events = json_lines(run(path, "--json").stdout)
    found = of_type("turn", events)
    assert [turn["emotion"] for turn in found[1:]] == [None, "angry", "happy"]
    assert found[0]["text"] == "My parcel, order [number], has not come."
    assert {(turn["channel"], turn["start"], turn["end"]) for turn in found} == {(None,) * 3}
    chat = tracker.open_chat(call="c")
    from_python = turns([event for row in CHAT for event in chat.say(*row)])
    assert [turn.sentiment for turn in from_python] == [turn["sentiment"] for turn in found]
    async with dial(await serve(), "/v1/text?call=c") as socket:
        for row in ROWS:
            await socket.send(json.dumps(row | {"type": "text"}))
        await socket.send(END)
        assert await read_all(socket) == events


def test_bad_rows_are_named_and_interleaved_chats_keep_their_order(tmp_path):
    rows = [json.dumps(row | {"call": n % 2}) for n, row in enumerate(ROWS)]
    rows[2:2] = ["{", '{"call": 1, "speaker": "x"}', json.dumps(ROWS[0] | {"text": "x" * 30_000})]
    (tmp_path / "chat.jsonl").write_text("\n".join(rows))
    result = run(tmp_path / "chat.jsonl", "--json")
    assert (result.returncode, re.findall(r"line (\d)", result.stderr)) == (1, ["3", "4", "5"])
    assert [turn["call"] for turn in of_type("turn", json_lines(result.stdout))] == list("0101")


def test_the_terminal_shows_words_as_plain_text(tmp_path):
    (tmp_path / "c.jsonl").write_text(json.dumps(ROWS[0] | {"text": "hi \x1b[2J there"}))
    assert r"hi \x1b[2J there" in run(tmp_path / "c.jsonl").stdout


def test_a_stray_quote_or_comma_costs_its_row_alone(tmp_path):
    rows = ["call,speaker,text", '7,Ann,"So slow', "7,Bo,Déjà vu", "7,Ann,Well, no", "8,Cy,€5 off"]
    (tmp_path / "chat.csv").write_text("\r\n".join(rows), "cp1252")
    result = run(tmp_path / "chat.csv", "--json")
    assert (result.returncode, re.findall(r"line (\d)", result.stderr)) == (1, ["2", "4"])
    assert [t["text"] for t in of_type("turn", json_lines(result.stdout))] == ["Déjà vu", "€5 off"]


def test_a_call_id_that_another_file_has_gets_a_suffix(tmp_path):
    soundfile.write(tmp_path / "c.wav", np.zeros(RATE), RATE)
    (tmp_path / "a.csv").write_text("call,speaker,text\nc,Ann,one\nc-2,Ann,two\nc,Ann,three\n")
    (tmp_path / "b.jsonl").write_text(json.dumps({"call": "c", "speaker": "Bo", "text": "four"}))
    result = run(*(tmp_path / name for name in ("a.csv", "c.wav", "b.jsonl")), "--json")
    assert (result.returncode, result.stderr) == (0, "")
    events = json_lines(result.stdout)
    assert [turn["call"] for turn in of_type("turn", events)] == ["c-3", "c-2", "c-3", "c-4"]
    assert [end["call"] for end in of_type("call_end", events)] == ["c-2", "c-3", "c", "c-4"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_role_on_any_row_holds_for_its_speaker_in_that_call(tmp_path, suffix):
    rows = [
        ("1", "Desk", "", "agent"),
        ("1", "Kim", "Customer", "customer"),
        ("1", "DESK", " AGENT ", "agent"),
        ("2", "Desk", "", None),
        ("3", "Lee", "customer", "agent"),  # where rows disagree, staff stay unscored
        ("3", "Lee", "agent", "agent"),
    ]
    keys = ("call", "speaker", "Role", "text")
    cells = [(*row[:3], "I am fed up.") for row in [*rows, ("4", "Max", ""), ("4", "Max", "boss")]]
    lines = (
        map(",".join, [keys, *cells])
        if suffix == "csv"
        else ["", *(json.dumps(dict(zip(keys, row, strict=True))) for row in cells)]
    )
    (path := tmp_path / f"chat.{suffix}").write_text("\n".join(lines))
    result = run(path, "--json")
    found = [(t["role"], bool(t["emotion"])) for t in of_type("turn", json_lines(result.stdout))]
    assert found == [(row[3], row[3] != "agent") for row in rows]
    assert re.findall(r"line (\d).*boss", result.stderr) == ["8", "9"]
    assert [end["call"] for end in of_type("call_end", json_lines(result.stdout))] == list("123")
