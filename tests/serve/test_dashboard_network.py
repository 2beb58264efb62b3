"""The screen stays true when the network or the server fails. Faults go through a real relay."""

import asyncio
import re

import pytest
from browsers import WATCH, Relay, Script, firefox, shows
from playwright.async_api import expect
from stores import until

from streamer.serve.auth import sign_token
from streamer.serve.outlets import hub

CUE = "document.querySelector('erc-cue').shadowRoot?.textContent"
TEXT = "document.body.innerText"
ADD_CUE = """import("./widget.js").then(() => {
  document.body.append(Object.assign(document.createElement("erc-cue"), { call: "c" }));
})"""
ADD_CLIENT = """import("./client.js").then(({ subscribe }) => {
  window.got = [];
  subscribe({ call: "c", onEvent: (event) => got.push(event.seq ?? event.type) });
})"""


async def stall_and_recover(page, server):
    calm, over = Script(server.hub, "calms down"), Script(server.hub, "c")
    for call in (calm, over):
        call.say("angry").alert()
    async with Relay(server) as relay:
        await page.goto(relay.dashboard)
        await page.evaluate(ADD_CUE)
        await shows(page, TEXT, "2 with an alert")
        await shows(page, CUE, "sustained anger")
        relay.stall()
        calm.say("neutral").alert("cleared")
        over.end()
        await shows(page, TEXT, "may be out of date", seconds=10)
        await shows(page, CUE, "Not connected", seconds=4)
        relay.resume()
        await shows(page, CUE, "The call has ended")
        await shows(page, TEXT, "Ended ·")
        text = await page.evaluate(TEXT)
    assert "cleared at 0:04" in text
    assert not re.search("Lost|still holds|out of date|with an alert", text)


async def test_a_silent_link_is_noticed_and_what_happened_meanwhile_is_shown(page, serve):
    await stall_and_recover(page, await serve())


async def test_so_it_is_in_firefox(serve, tmp_path):
    async with firefox(tmp_path / "profile") as browser:
        await stall_and_recover(browser, await serve())


async def test_the_warning_and_errors_are_in_view_at_the_foot_of_the_page(page, serve, tmp_path):
    server = await serve(store=tmp_path / "calls.db")
    await page.set_viewport_size({"width": 375, "height": 500})
    Script(server.hub, "c").say("sad").end()
    async with Relay(server) as relay:
        await page.goto(f"{relay.dashboard}#history")
        await page.route("**/v1/corrections?*", lambda route: route.abort())
        await page.get_by_role("button", name="Export corrections").click()
        await page.evaluate("location.hash = 'call=c'")
        await page.get_by_text("These are estimates").scroll_into_view_if_needed()
        relay.cut()
        await expect(page.locator("#offline")).to_be_in_viewport()
        await expect(page.get_by_text("The export failed")).to_be_in_viewport()
        assert await page.evaluate("scrollY") > 200


async def test_a_new_server_s_call_is_not_joined_to_the_old_one_with_its_id(page, serve):
    first, second = await serve(), await serve()
    Script(first.hub, "c").say("angry", times=2).alert()
    async with Relay(first) as relay:
        await page.goto(f"{relay.dashboard}#call=c")
        await page.evaluate(ADD_CUE)
        await page.evaluate(ADD_CLIENT)
        await expect(page.locator(".alerts")).to_contain_text("still holds")
        await shows(page, CUE, "sustained anger")
        await shows(page, "got.join()", "1,3,4")
        relay.cut()
        Script(second.hub, "c").say("happy", times=5)
        relay.server = second
        relay.resume()
        await shows(page, CUE, "sounds happy")
        await shows(page, "got.join()", "1,3,4,gap,1,2,3,4,5,6")
        await expect(page.locator(".turns .chip")).to_have_text(["★sounds happy"] * 5)
        await expect(page.locator(".alerts")).to_have_text("None.")


async def test_a_newcomer_sees_what_a_watcher_sees(page, serve, monkeypatch):
    server = await serve()
    await page.goto(server.dashboard)
    await expect(page.get_by_text("No live calls")).to_be_visible()
    Script(server.hub, "long over", queue="sales").say("angry", "Enough!").alert().end()
    calls = [Script(server.hub, name).say("sad", times=30) for name in "bac"]
    calls[1].say("angry").alert().say("neutral", times=3).alert("cleared")
    calls[2].say(None, times=8).say("angry").alert()
    await expect(page.locator(".card .top .name")).to_have_text(["c", "b", "a", "long over"])
    watched = """[...document.querySelectorAll(".card:not(.ended), .feed .alert")]
      .map((each) => each.outerHTML.replace(/<time>.*?<.time>/, ""))"""
    before = await page.evaluate(watched)
    monkeypatch.setattr(hub, "ENDED_CALL_S", 0)
    await page.reload()
    await expect(page.locator(".card")).to_have_count(3)
    assert await page.evaluate(watched) == before
    await expect(page.locator(".card").first.locator(".trend i")).to_have_count(16)
    await expect(page.locator(".feed .alert").last).to_contain_text(re.compile("Enough!.*sales"))


async def test_a_call_s_clock_runs_in_silence(page, serve):
    server = await serve()
    Script(server.hub, "c").say("sad")
    await page.goto(server.dashboard)
    await expect(page.locator(".card time")).not_to_have_text("0:02")
    await page.locator(".card").click()
    await expect(page.locator("main .status")).to_have_text(re.compile(r"Live0:(?!0[0-3])"))


async def test_stop_frees_the_microphone_while_the_network_hangs(page, serve):
    server = await serve()
    await page.add_init_script(
        """const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
        navigator.mediaDevices.getUserMedia = async (what) => (window.mic = await open(what));"""
    )
    async with Relay(server) as relay:
        await page.goto(relay.dashboard)
        await page.get_by_role("button", name="Use my microphone").click()
        await expect(page.locator("main .state")).to_have_text("Live")
        relay.stall()
        await page.get_by_role("button", name="Stop my microphone").click()
        assert await page.evaluate("mic.getTracks()[0].readyState") == "ended"
        await expect(page.get_by_role("button", name="Use my microphone")).to_be_visible()
        relay.resume()
        await until(lambda: not server.engine.calls)


@pytest.mark.parametrize("early", [True, False])
async def test_the_widget_takes_properties_and_reports_an_expired_token(
    page, serve, other_origin, tmp_path, early
):
    server = await serve(watch_token=WATCH, allow_origin=(other_origin,))
    Script(server.hub, "c7").say("sad")
    (tmp_path / "site" / "desk.html").write_text(
        f'<script type="module" src="{server.dashboard}widget.js"></script><erc-cue></erc-cue>'
        f"""<script {"" if early else "type=module"}>
          const cue = document.querySelector("erc-cue");
          Object.assign(cue, {{ token: "{sign_token(WATCH, "c7", -60)}", call: "c7" }});
          addEventListener("erc-refused", ({{ detail }}) => {{
            document.title = detail.status;
            cue.token = "{sign_token(WATCH, "c7", 600)}";
          }});
        </script>"""
    )
    await page.goto(f"{other_origin}/desk.html")
    await asyncio.gather(shows(page, CUE, "sounds sad"), expect(page).to_have_title("403"))
