"""Tables and text as spreadsheets and people write them."""

import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.errors import InputError
from streamer.tables import read_table, read_text

COLUMNS = ("call", "speaker", "text")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


def read(path, text):
    """Each good row's text by line, and the lines of the bad rows."""
    path.write_text(text, "utf-8", newline="")
    errors = []
    rows = {line: row["text"] for line, row in read_table(path, COLUMNS, errors.append)}
    return rows, [int(re.search(r", line (\d+): ", str(error))[1]) for error in errors]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text", ["", "é", "£5", "\x1b£", "It\u2019s 5 €…", "Zoë,¿Qué?", "ü" * 9000]
)
def test_even_the_shortest_text_is_decoded_right(path, encoding, text):
    path.write_bytes(f"{text}\r\n".encode(encoding))
    assert read_text(path) == f"{text}\n"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")),
    st.sampled_from([("", "utf-8"), *(("\ufeff", e) for e in ("utf-8", "utf-16-le", "utf-16-be"))]),
)
def test_unicode_is_never_taken_for_anything_else(path, text, form):
    path.write_bytes((form[0] + text).encode(form[1]))
    assert read_text(path) == text


def test_one_accent_at_the_end_of_a_long_file(path):
    text = "1,Ann,plain words\n" * 100_000 + "café"
    for encoding in ("utf-8", "cp1252"):
        path.write_bytes(text.encode(encoding))
        assert read_text(path)[-5:] == "\ncafé"


def test_bytes_that_are_no_text_are_refused(path):
    path.write_bytes(b"\x81\x8d\xff")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_text(path)


PROSE = st.lists(
    st.sampled_from(["Well, ", "no", "\n", '"', "1, ", "Ann", "; ", " 5"]), min_size=1
).map(lambda parts: f"So {''.join(parts)}.")


@given(
    st.lists(PROSE, max_size=8),
    st.permutations(COLUMNS),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(path, texts, columns, separator, quoting):
    writer = csv.DictWriter(out := io.StringIO(), columns, delimiter=separator, quoting=quoting)
    writer.writeheader()
    writer.writerows({"call": 1, "speaker": "Ann", "text": text} for text in texts)
    rows, bad = read(path, out.getvalue())
    assert (list(rows.values()), bad) == (texts, [])


CELLS = {  # as written, and as read; None if it spoils its row
    "Fine": "Fine",
    '"Yes, please"': "Yes, please",
    '"Dear all,\nred, green, blue\nBye"': "Dear all,\nred, green, blue\nBye",
    'It is 27"': 'It is 27"',
    '"Never again': None,
    "Well, no": None,
    '"Two\nlines",extra': None,
}


@given(st.lists(st.sampled_from(list(CELLS)), max_size=12), st.booleans())
def test_a_fault_costs_its_own_row_and_no_other(path, cells, last_line_ends):
    text, good, bad = "call,speaker,text", {}, []
    for number, cell in enumerate(cells):
        line = text.count("\n") + 2
        text += f"\n{number // 3},Ann,{cell}"
        if CELLS[cell] is None:
            bad.append(line)
        else:
            good[line] = CELLS[cell]
    assert read(path, text + "\n" * last_line_ends) == (good, bad)


@pytest.mark.parametrize(
    "text",
    [
        'text,call,speaker\n"Bad,1,Ann\nGood,1,Bo\nA 5",1,Ann\n',
        'call, speaker, text\n1, Ann, "Bad\n1, Bo, Good\n1, Ann, A 5"\n',
        'call,speaker,text\n"1","Ann","Bad\n"1","Bo","Good"\n"1","Ann","A 5"""\n',
        'call,speaker,text,note\n1,Ann,Bad, too,\n1,Bo,Good,\n1,Ann,A 5",seen\n',
        'call,speaker,text\n1,Ann,Bad, too,\n1,Bo,Good,\n1,Ann,A 5",\n',
        "call,speaker,text\n1,Ann," + "x" * 200_000 + '\n1,Bo,Good\n1,Ann,A 5"\n',
    ],
    ids=["text first", "spaced", "all quoted", "empty last cell", "ending commas", "vast cell"],
)
def test_faults_in_other_shapes_of_table(path, text):
    assert read(path, text) == ({3: "Good", 4: 'A 5"'}, [2])


def test_a_bad_row_raises_unless_the_caller_takes_it(path):
    path.write_text('call,speaker,text\n1,Ann,Fine\n1,Ann,"Bad\n1,Ann,Fine\n')
    with pytest.raises(InputError, match="line 3: a quote is opened"):
        list(read_table(path, COLUMNS))
