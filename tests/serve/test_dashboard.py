"""The dashboard, the widget, the report and the example page, in real headless Chromium."""

import asyncio
import json
import re
import shutil
from urllib.parse import quote, urlsplit

import pytest
from browsers import MARKUP, SEND, WATCH, scripted
from playwright.async_api import expect
from stores import records, scripted_call
from support import (
    EXAMPLE,
    PHONE,
    dial,
    free_port,
    of_type,
    play,
    read_all,
    run,
    send_call,
)

from streamer.serve.auth import sign_token
from streamer.serve.engine import words_queue
from streamer.serve.server import serving
from streamer.serve.settings import Settings
from streamer.storage.history import History


async def test_the_wall_puts_the_most_urgent_first_and_keeps_names_as_text(page, serve, tracker):
    server = await serve()
    scripted(server, tracker, "calm", "neutral")
    await page.goto(server.dashboard)
    scripted(server, tracker, "low", "sad")
    scripted(server, tracker, MARKUP, "angry", alert=True)
    names = page.locator(".card .name")
    await expect(names).to_have_text([MARKUP, "low", "calm"])
    await expect(page.locator(".card").first).to_contain_text("sounds angry")
    await expect(page.get_by_role("log")).to_contain_text(MARKUP)
    await page.set_viewport_size({"width": 375, "height": 700})
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375
    await page.get_by_label("Find a call").fill("LO")
    await expect(names).to_have_text(["low"])
    await page.get_by_label("Find a call").fill("")
    await page.get_by_label("Filter").select_option("With an alert")
    await expect(names).to_have_text([MARKUP])
    await page.get_by_label("Filter").press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(page.locator(".alerts")).to_contain_text(MARKUP)
    assert await page.locator("main img").count() == 0


async def test_the_call_view_follows_a_live_call(page, serve, phone_call):
    server = await serve()
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.goto(f"{server.dashboard}#call=c")
    await expect(page.locator("main .state")).to_have_text("Waiting")
    async with dial(server, f"/v1/audio?call=c&{PHONE}") as call:
        playing = asyncio.create_task(play(call, phone_call))
        await expect(page.locator(".partial")).to_be_visible()
        await expect(page.locator(".summary")).to_contain_text("Nobody spoke for")
        await playing
        turns = of_type("turn", await read_all(call))
    await expect(page.locator("main .state")).to_have_text("Ended")
    rows = page.locator(".turns button")
    await expect(rows).to_have_count(len(turns))
    await rows.last.press("ArrowUp")
    chances = [f"{int(100 * chance + 0.5)}%" for chance in turns[-2]["probabilities"].values()]
    await expect(page.locator(".chance > :last-child")).to_have_text(
        [c.replace("100", ">99") for c in chances]
    )
    drawn = "[...document.querySelectorAll('canvas')].map(c => Chart.getChart(c).data.datasets.flatMap(d => d.data).length)"  # noqa: E501
    assert await page.evaluate(drawn) == [len(turns)] * 2
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375


async def test_the_browser_s_microphone(page, serve):
    server = await serve()
    await page.goto(server.dashboard)
    await page.get_by_role("button", name="Use my microphone").click()
    await expect(page.locator(".turns button").first).to_contain_text(re.compile("sounds|may be"))
    await page.get_by_role("button", name="Stop my microphone").click()
    await expect(page.locator("main .state")).to_have_text("Ended")
    await expect(page.get_by_role("button", name="Use my microphone")).to_be_visible()


async def test_with_tokens_a_recording_is_sent_stored_reopened_and_exported(page, serve, tmp_path):
    server = await serve(send_token=SEND, watch_token=WATCH, store=tmp_path / "calls.db")
    await page.goto(server.dashboard)
    await page.get_by_label("watch token").fill(WATCH)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("No live calls")).to_be_visible()
    await page.evaluate(
        """() => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File(["words"], "notes.txt"));
          document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }"""
    )
    await page.get_by_label("send token").fill(SEND)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("notes.txt: not audio")
    await page.locator("#files").set_input_files(EXAMPLE)
    await page.get_by_role("button", name="Customer left").click()
    await expect(page.locator("main .state")).to_have_text("Ended")
    turns = await page.locator(".turns button").all_text_contents()
    assert {"not scored" in turn for turn in turns if "Agent" in turn} == {True}
    await asyncio.sleep(0.5)
    await page.get_by_role("link", name="History").click()
    await page.get_by_role("link", name="call.flac").click()
    await expect(page.locator(".turns button")).to_have_text(turns)
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Export CSV").click()
    assert len((await (await download.value).path()).read_text().splitlines()) == 1 + len(turns)


async def test_a_restart_is_shown_and_the_page_catches_up(page, tracker):
    settings = Settings(port=free_port())
    async with serving(settings, tracker) as server:
        scripted(server, tracker, "before", "neutral")
        await page.goto(server.dashboard)
        await expect(page.locator(".card")).to_have_count(1)
    await expect(page.locator("#connection")).to_have_text("Disconnected")
    await expect(page.locator("#offline")).to_be_visible()
    async with serving(settings, tracker) as server:
        scripted(server, tracker, "after", "angry", alert=True)
        await expect(page.locator("#connection")).to_have_text("Connected")
        await expect(page.locator(".card")).to_have_text(
            [re.compile("^after.*!"), re.compile("^beforeLost")]
        )


async def test_the_widget_on_another_origin_sees_only_its_call(
    page, serve, tracker, other_origin, tmp_path
):
    server = await serve(watch_token=WATCH, allow_origin=(other_origin,))
    token = sign_token(WATCH, "c7", 60)
    (tmp_path / "site" / "desk.html").write_text(
        f'<script type="module" src="{server.dashboard}widget.js"></script>'
        f'<erc-cue call="c7" token="{token}"></erc-cue>'
        f'<erc-cue call="c8" token="{token}"></erc-cue>'
    )
    await page.goto(f"{other_origin}/desk.html")
    own, other = page.locator("erc-cue div").first, page.locator("erc-cue div").last
    await expect(own).to_contain_text("Waiting for the call")
    for name in ("c7", "c8"):
        scripted(server, tracker, name, "sad")
    await expect(own).to_contain_text("Customer sounds sad")
    scripted(server, tracker, "c7", "angry", alert=True)
    await expect(own.get_by_role("status")).to_have_text(f"Customer: {MARKUP}")
    await expect(other).to_contain_text("Not connected")


async def test_a_report_needs_no_server(page, tmp_path):
    name = "<!--<script><img src=x>"
    named = shutil.copy(EXAMPLE, tmp_path / f"{name}.flac")
    assert run(EXAMPLE, named, "--report", tmp_path / "out.html").returncode == 0
    await page.goto((tmp_path / "out.html").as_uri())
    await expect(page.get_by_role("heading", level=1)).to_have_text(["call", name])
    await page.locator(".turns button").first.click()
    await expect(page.locator(".detail").first).to_contain_text("0:00")
    assert await page.evaluate("Object.keys(Chart.instances).length") == 4


@pytest.mark.parametrize("allowed", [True, False])
async def test_the_example_page(page, serve, phone_call, other_origin, allowed):
    server = await serve(allow_origin=(other_origin,) * allowed)
    await page.goto(f"{other_origin}/subscribe.html?port={urlsplit(server.url).port}")
    await expect(page.get_by_role("status")).to_contain_text(
        "Connected" if allowed else "--allow-origin"
    )
    events = await send_call(server, phone_call.tobytes(), f"call={quote(MARKUP)}&{PHONE}")
    cells = page.locator("tbody td:first-child")
    await expect(cells).to_have_text([MARKUP] * len(of_type("turn", events)) * allowed)


async def test_a_chat_shows_its_words_as_text_and_its_queue_is_a_filter(page, serve, tracker):
    server = await serve()
    scripted(server, tracker, "other", "neutral")
    await page.goto(server.dashboard)
    async with dial(server, "/v1/text?call=chat&queue=billing") as chat:
        await chat.send(json.dumps({"type": "text", "speaker": "customer", "text": MARKUP}))
        await page.get_by_label("Filter").select_option("Queue: billing")
        await expect(page.locator(".card")).to_have_count(1)
        await expect(page.locator(".card")).to_contain_text(MARKUP)
        await page.locator(".card").click()
        await expect(page.locator("blockquote")).to_have_text(MARKUP)
        await expect(page.locator(".turns time")).to_have_text(["#1"])
        server.hub.lose("chat")
        await expect(page.locator(".notes")).to_contain_text("was lost")


async def test_a_stored_call_can_be_seen_in_hindsight_and_corrected(
    page, serve, phone_call, tmp_path
):
    server = await serve(store=tmp_path / "calls.db")
    await send_call(server, phone_call.tobytes())
    await asyncio.sleep(1)
    await page.goto(f"{server.dashboard}#past=1")
    chances = page.locator(".chance")
    await expect(chances).to_have_count(6)
    live = await chances.all_text_contents()
    await page.get_by_role("button", name="Hindsight").click()
    await expect(chances).not_to_have_text(live)
    await page.get_by_label("The right label").fill("Fed up")
    await page.keyboard.press("Enter")
    await expect(page.locator(".turns")).to_contain_text("Corrected: fed up")
    await page.reload()
    await expect(page.get_by_label("The right label")).to_have_value("fed up")
    await page.get_by_role("link", name="History").click()
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Export corrections").click()
    assert '"fed up"' in (await (await download.value).path()).read_text()


async def test_a_call_cut_off_by_a_crash_reopens_with_its_summary(page, serve, tmp_path):
    store = tmp_path / "calls.db"
    History(store, create=True).add(records(scripted_call("cut off", 5)[:-1]))
    await page.goto(f"{(await serve(store=store)).dashboard}#history")
    await expect(page.locator("tbody tr")).to_contain_text("0:11 (unfinished)")
    await page.get_by_role("link", name="cut off").click()
    await expect(page.locator("main .state")).to_have_text("Unfinished")
    await expect(page.locator(".summary")).to_contain_text("Nobody spoke for 0:06 of 0:11")


async def test_a_banner_says_when_words_are_being_skipped(
    page, reading, phone_call, busy_whisper, monkeypatch
):
    async with serving(Settings(port=0), reading) as server:
        await page.goto(server.dashboard)
        await expect(page.locator("#connection")).to_have_text("Connected")
        banner = page.get_by_text("skipping the words")
        await expect(banner).to_be_hidden()
        async with busy_whisper(server), dial(server, f"/v1/audio?{PHONE}") as socket:
            await play(socket, phone_call[: 3 * 8000])
            await expect(banner).to_be_visible()
        monkeypatch.setattr(words_queue, "_SKIPPING_SHOWN_S", 0)
        await expect(banner).to_be_hidden()
