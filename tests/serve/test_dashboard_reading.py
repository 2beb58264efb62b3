"""The dashboard shows the whole of what it is asked for, and does not fight its reader."""

import asyncio
import json
import re

import soundfile
from browsers import WATCH, Script
from playwright.async_api import expect
from stores import is_finished, until
from support import EXAMPLE, RATE, dial, hear, turns

from streamer.audio.files import read_audio
from streamer.events import from_json
from streamer.serve.outlets import hub
from streamer.storage.report import write_report


async def redrawn(page, call):
    """Add a turn, and wait for it."""
    await expect(page.locator(".turns button")).to_have_count(call.say("sad", "More.").turns)


async def test_a_long_call_has_its_first_alert_and_says_which_turns_it_lacks(page, serve):
    server = await serve()
    Script(server.hub, "c").say("angry", "Get me a manager.").alert().say("sad", times=1100)
    await page.goto(f"{server.dashboard}#call=c&turn=1")
    await expect(page.locator(".alerts")).to_contain_text(re.compile("still holds.*a manager"))
    await expect(page.locator("blockquote")).to_have_text("Get me a manager.")
    await expect(page.locator(".turns button")).to_have_count(1001)
    await expect(page.locator(".unlisted")).to_contain_text("100 earlier turns of 1101")


async def test_a_report_lists_every_turn_and_names_other_languages(page, tmp_path):
    call = Script(None, "c").say("sad", times=150, language="en").say("sad", "Hola", language="es")
    write_report(call.end().events, tmp_path / "out.html", {})
    await page.goto((tmp_path / "out.html").as_uri())
    await expect(page.locator(".turns button")).to_have_count(151)
    await expect(page.locator(".turns .hint")).to_have_text([" · Spanish"])


async def test_a_link_to_a_forgotten_call_opens_it_from_history(page, serve, tmp_path, monkeypatch):
    server = await serve(store=(store := tmp_path / "calls.db"))
    Script(server.hub, "c").say("angry", "First.").say("sad", "Second.").end()
    await until(lambda: is_finished(store, "c"))
    monkeypatch.setattr(hub, "ENDED_CALL_S", 0)
    await page.goto(f"{server.dashboard}#call=c&turn=1")
    await expect(page.locator("main .state")).to_have_text("Ended")
    await expect(page.locator("blockquote")).to_have_text("First.")
    Script(server.hub, "c").say("happy", "Another call.")
    await expect(page.locator("blockquote")).to_have_text("Another call.")


async def test_dropped_files_are_heard_as_the_command_hears_them(
    page, serve, tracker, speech, tmp_path
):
    server = await serve()
    soundfile.write(aiff := tmp_path / "a.aiff", speech[: 5 * RATE], RATE)
    soundfile.write(gsm := tmp_path / "b.GSM", speech[: 5 * RATE : 2], 8000, "GSM610", format="RAW")
    (cut := tmp_path / "cut.flac").write_bytes(EXAMPLE.read_bytes()[:100_000])
    (text := tmp_path / "notes.txt").write_text("words")
    await page.goto(server.dashboard)
    await page.locator("#files").set_input_files([text, cut, aiff, gsm])
    await page.get_by_role("button", name="Neither is an agent").click()
    for path in (aiff, gsm):
        await page.get_by_role("button", name="Nobody is an agent").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text(path.name)
    await until(lambda: not server.engine.calls)
    await expect(page.locator("#problem span")).to_have_text(
        [re.compile("^cut.flac: the file is truncated"), re.compile("^notes.txt: not audio")]
    )
    for path in (aiff, gsm):
        (log,) = [log for log in server.hub.logs() if log.call.startswith(path.name)]
        heard = turns(from_json(message.text) for message in log.recent)
        expected = turns(hear(tracker, *read_audio(path), roles="none"))
        assert [t.probabilities for t in heard] == [t.probabilities for t in expected] != []


async def test_a_wrong_token_is_explained_and_signing_out_leaves_nothing(page, serve):
    server = await serve(watch_token=WATCH)
    Script(server.hub, "c").say("sad", "A private matter.")
    await page.goto(f"{server.dashboard}#call=c")
    for token in ("wrong", WATCH):
        await expect(page.get_by_text("token is wrong")).to_have_count(int(token == WATCH))
        await page.get_by_label("watch token").fill(token)
        await page.keyboard.press("Enter")
    await expect(page.locator("blockquote")).to_be_visible()
    await page.get_by_role("button", name="Sign out").click()
    assert "private" not in await page.content()
    assert await page.evaluate("sessionStorage.length") == 0
    await until(lambda: not server.hub.subscriptions())

    await page.get_by_role("button", name="Sign in").click()
    await page.get_by_label("watch token").fill(WATCH)
    await page.keyboard.press("Enter")
    await expect(page.locator("blockquote")).to_be_visible()
    await page.evaluate("sessionStorage.setItem('erc-watch-token', 'revoked')")
    await server.hub.close(1)
    await expect(page.get_by_label("watch token")).to_be_visible()
    assert "private" not in await page.content()


async def test_redraws_keep_the_scroll_position_and_a_click_that_is_under_way(page, serve):
    server = await serve()
    call = Script(server.hub, "c").say("sad", "Again.", times=40)
    await page.goto(f"{server.dashboard}#call=c")
    listed, row = page.locator(".turns"), page.locator(".turns button").nth(5)
    await expect(page.locator(".turns button")).to_have_count(40)
    await row.scroll_into_view_if_needed()
    await row.hover()
    top = await listed.evaluate("list => list.scrollTop")
    await page.mouse.down()
    await redrawn(page, call)
    await page.mouse.up()
    await expect(row).to_have_attribute("aria-current", "true")
    await page.locator(".turns button").nth(4).dblclick()
    await redrawn(page, call)
    await expect(page.locator('.turns [aria-current="true"] time')).to_have_text("0:08")
    assert await listed.evaluate("list => list.scrollTop") == top


async def test_the_filter_s_list_does_not_change_while_it_is_in_use(page, serve):
    server = await serve()
    Script(server.hub, "one", queue="sales")
    await page.goto(server.dashboard)
    await expect(page.locator(".card")).to_have_count(1)
    await page.get_by_label("Filter").focus()
    Script(server.hub, "two", queue="billing")
    await expect(page.locator(".card")).to_have_count(2)
    choices = page.get_by_label("Filter").locator("option")
    await expect(choices).to_have_count(5)
    await page.get_by_label("Filter").blur()
    await expect(choices).to_have_count(6)


async def test_a_slow_save_keeps_the_label_that_is_being_typed(page, serve, tmp_path):
    server = await serve(store=(store := tmp_path / "calls.db"))
    Script(server.hub, "c").say("sad", times=2).end()
    await until(lambda: is_finished(store, "c"))
    await page.goto(f"{server.dashboard}#past=1")
    held = asyncio.Queue()
    await page.route("**/corrections/2?*", lambda route: held.put_nowait(route))
    await page.get_by_label("The right label").fill("calm")
    await page.keyboard.press("Enter")
    await page.locator(".turns button").first.click()
    await page.get_by_label("The right label").press_sequentially("frustra")
    await (await held.get()).continue_()
    await expect(page.locator(".turns")).to_contain_text("Corrected: calm")
    await page.keyboard.type("ted\n")
    await expect(page.locator(".turns")).to_contain_text("Corrected: frustrated")


async def test_a_chat_shows_no_clock_times(page, serve, tmp_path):
    server = await serve(store=(store := tmp_path / "calls.db"))
    angry = "This is outrageous, I am furious, you people are useless and I am sick of it!"
    async with dial(server, "/v1/text?call=c") as chat:
        for _ in range(4):
            await chat.send(json.dumps({"type": "text", "speaker": "customer", "text": angry}))
    await until(lambda: is_finished(store, "c"))
    for address, part in (("call=c", ".summary"), ("", ".feed"), ("history", "tbody")):
        await page.goto(f"{server.dashboard}#{address}")
        await expect(page.locator(part)).to_contain_text(re.compile("turn", re.IGNORECASE))
        text = await page.locator("main").inner_text()
        assert not re.search(r"\b0:\d\d(?!\s[AP]M)", text)
