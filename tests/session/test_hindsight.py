import asyncio

import numpy as np
import pytest
from support import (
    EXAMPLE,
    PHONE,
    RATE,
    fetch,
    hear,
    json_lines,
    of_type,
    run,
    send_call,
    turns,
    wait_until,
)

from streamer import Tracker
from streamer.evaluation.labelled import read_turns
from streamer.storage.history import History


@pytest.fixture(scope="module")
def afterwards():
    return Tracker(hindsight=True)


def test_the_same_turns_come_at_the_end_with_other_scores(tracker, afterwards, example):
    call = afterwards.open_call(RATE, 2, call="c", roles="customer,agent")
    assert call.push(example) == []
    later, live = call.end(), hear(tracker, example, roles="customer,agent")
    assert [event.seq for event in later] == [*range(1, len(live) + 1)]
    pairs = [*zip(turns(live), turns(later), strict=True)]
    assert all(
        (a.start, a.speaker, not a.emotion) == (b.start, b.speaker, not b.emotion) for a, b in pairs
    )
    assert all(a.probabilities != b.probabilities for a, b in pairs if a.emotion)
    worst = min(turn.sentiment for turn in turns(later) if turn.emotion)
    assert later[-1].summary.speakers[0].worst.sentiment == worst


def test_a_first_turn_depends_on_what_follows(afterwards, example):
    short, whole = (turns(hear(afterwards, audio))[0] for audio in (example[: 5 * RATE], example))
    assert (short.end, short.probabilities != whole.probabilities) == (whole.end, True)
    assert [e.type for e in hear(afterwards, np.zeros((RATE, 2)))] == ["call_start", "call_end"]


def test_a_chat_s_alerts_follow_its_revised_turns(afterwards):
    chat = afterwards.open_chat()
    for _ in range(2):
        assert chat.say("customer", "I have called five times now and nobody ever helps me!") == []
    assert [event.rule for event in chat.end() if event.type == "alert"] == ["sustained anger"]


def test_it_does_not_go_with_a_live_source():
    assert run(EXAMPLE, "--realtime", "--hindsight").returncode == 2


async def test_a_server_gives_it_to_those_who_ask(serve, afterwards, phone_call):
    query = f"{PHONE}&types=hindsight,call_end"
    revised, _ = await send_call(await serve(), phone_call.tobytes(), query)
    expected = turns(hear(afterwards, phone_call, 8000))
    assert [each["sentiment"] for each in revised["turns"]] == [t.sentiment for t in expected]


async def test_corrections_come_out_as_the_csv_that_train_takes(serve, phone_call, tmp_path):
    server = await serve(store=(store := tmp_path / "calls.db"))
    query = f"call=%3Dcall&{PHONE}&roles=customer,agent"
    found = of_type("turn", await send_call(server, phone_call.tobytes(), query))
    await asyncio.to_thread(
        wait_until, lambda: History(store).calls()[:1] and History(store).calls()[0].finished
    )
    scored, unscored = (next(t for t in found if t["role"] == r) for r in ("customer", "agent"))

    async def correct(turn, label):
        path = f"/v1/history/1/corrections/{turn['turn']}?label={label}"
        return (await fetch(server, path, method="PUT"))[0]

    assert [await correct(t, "Fed%20up") for t in (scored, unscored)] == [200, 404]
    exported = run("history", store, "--export", "corrections").stdout
    assert exported.split() == (await fetch(server, "/v1/corrections"))[1].split()
    (tmp_path / "corrections.csv").write_text(exported)
    (tmp_path / "=call.wav").touch()
    rows = read_turns(tmp_path / "corrections.csv", tmp_path)
    assert [(row.audio.name, row.start, row.is_agent, row.label) for row in rows] == [
        ("=call.wav", t["start"], t["role"] == "agent", "fed up" if t is scored else None)
        for t in found
    ]
    assert of_type("turn", json_lines(run("history", store, "--export", "jsonl").stdout)) == found
    await correct(scored, "")
    assert History(store).corrections() == {}
    await correct(scored, "sad")
    deleted = await asyncio.to_thread(History(store).delete, "=call")  # it waits for the server
    assert (deleted, History(store).corrections()) == (1, {})
