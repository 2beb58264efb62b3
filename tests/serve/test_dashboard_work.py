"""A supervisor's main paths: acting on an alert, listening, and looking back."""

import re
import shutil

import soundfile
from browsers import MARKUP, Script, shows
from playwright.async_api import expect
from stores import records
from support import EXAMPLE, RATE, run

from streamer.cli.results import Results
from streamer.storage.history import History

POSITION = "String(document.querySelector('audio').currentTime > {} && !document.querySelector('audio').paused)"  # noqa: E501


async def test_an_alert_is_announced_taken_annotated_and_closed_for_all_to_see(page, serve):
    server, other = await serve(), await page.context.new_page()
    await page.add_init_script(
        """window.Notification = class {
          static requestPermission = async () => "granted";
          constructor(title, { body }) { window.notified = `${title} ${body}`; }
        };
        OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => (window.rang = "yes");"""  # noqa: E501
    )
    await other.goto(f"{server.dashboard}#call=c")
    await page.goto(server.dashboard)
    for option in ("Sound", "Notifications"):
        await page.get_by_label(option).check()
    await shows(page, "window.rang", "yes")
    Script(server.hub, "c", queue="billing", agent="desk 7").say("angry", "Cancel it!").alert()
    await expect(page.locator(".feed")).to_contain_text(re.compile("Cancel it!.*billing.*desk 7"))
    await shows(page, "window.notified", "Sustained anger c")
    assert "Cancel" not in await page.evaluate("notified")

    await page.get_by_role("button", name="Take").click()
    await page.get_by_label("Your name").fill("Floor 2")
    await page.keyboard.press("Enter")
    await expect(page.locator(".card")).to_contain_text("Taken by Floor 2")
    await expect(other.locator(".alerts")).to_contain_text("Taken by Floor 2")
    await expect(other.locator(".tags")).to_contain_text("Queue: billing · Agent: desk 7")
    await page.route("**/v1/alerts", lambda route: route.abort(), times=1)
    await page.get_by_role("button", name="Note").click()
    await page.get_by_role("textbox", name="Note").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog")).to_contain_text("not saved")
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="False alarm").click()
    await expect(other.locator(".review")).to_contain_text("Closed as a false alarm by Floor 2")
    await expect(other.locator(".review")).to_contain_text(MARKUP)
    await page.get_by_label("Hide closed").check()
    await expect(page.locator(".feed .alert")).to_have_count(0)


async def test_filters_cover_the_feed_and_counts_and_outlast_back_and_reload(page, serve):
    server = await serve()
    for n in range(80):
        call = Script(server.hub, f"call {n}", queue=("billing", "sales")[n % 2]).say("sad")
        if n < 6:
            call.alert()
    await page.goto(server.dashboard)
    await page.get_by_label("Filter").select_option("Queue: billing")
    await page.locator(".card").nth(30).scroll_into_view_if_needed()
    top = await page.evaluate("scrollY")
    await page.locator(".card").nth(30).click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("call 60")
    for come_back in (page.go_back, page.reload):
        await come_back()
        await expect(page.locator("main .status")).to_have_text("40 live of 803 with an alert")
        await expect(page.locator(".feed .alert")).to_have_count(3)
        await shows(page, f"String(Math.abs(scrollY - {top}) < 5)", "true")
    assert top > 500


async def test_a_dropped_file_that_the_browser_cannot_decode_plays_from_a_turn(
    page, serve, speech, tmp_path
):
    soundfile.write(aiff := tmp_path / "a.aiff", speech, RATE)
    await page.goto((await serve()).dashboard)
    await page.locator("#files").set_input_files(aiff)
    await page.get_by_role("button", name="Nobody is an agent").click()
    await page.get_by_role("button", name="Play from here").click()  # the last turn, after 9 s
    await shows(page, POSITION.format(9), "true", seconds=8)
    assert abs(await page.evaluate("document.querySelector('audio').duration") - 12) < 0.2


async def test_a_report_plays_the_file_beside_it_wherever_both_are_moved(page, tmp_path):
    (made := tmp_path / "made").mkdir()
    named = shutil.copy(EXAMPLE, made / "a #1?.flac")
    assert run(named, "--report", made / "out.html").returncode == 0
    await page.goto((made.rename(tmp_path / "moved") / "out.html").as_uri())
    await page.get_by_role("button", name="Play from here").click()
    await shows(page, POSITION.format(25), "true", seconds=8)


async def test_a_phone_call_s_turn_links_to_the_recorder(page, serve):
    server = await serve(recording_url="https://recorder.example/{Queue}/{call}#t={seconds}")
    Script(server.hub, "a/b&c", queue="top up").say("sad", times=3)
    await page.goto(f"{server.dashboard}#call=a%2Fb%26c&turn=2")
    await expect(page.get_by_role("link", name="Listen")).to_have_attribute(
        "href", "https://recorder.example/top%20up/a%2Fb%26c#t=2"
    )


async def test_trends_lead_to_their_calls_worst_first_and_on_to_an_old_alert(page, serve, tmp_path):
    history = History(store := tmp_path / "calls.db", create=True)
    for name, queue, label, days_ago in (
        ("worst", "billing", "angry", 3),
        ("calm", "billing", "happy", 3),
        ("later", "billing", "sad", 1),
        ("other", "sales", "sad", 3),
    ):
        call = Script(None, name, queue=queue, agent="desk 7").say(label, f"I am {label}.")
        history.add(records((call.alert() if name == "worst" else call).end().events, days_ago))
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.goto(f"{(await serve(store=store)).dashboard}#trends")
    await page.get_by_role("link", name="billing").click()
    await expect(page.get_by_role("link", name="sales")).to_have_count(0)
    await expect(page.locator(".days tbody tr")).to_have_text(
        [re.compile("10%"), re.compile("250%")]
    )
    assert "desk" not in await page.locator("main").inner_text()
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375
    await page.locator("canvas").first.click(position={"x": 60, "y": 60})
    calls = page.locator("tbody a")
    await expect(calls).to_have_text(["worst", "calm"])
    await page.get_by_label("Words said").fill("ANGRY")
    await expect(calls).to_have_text(["worst"])
    async with page.expect_download() as download:
        await page.get_by_role("button", name="Export calls").click()
    assert len((await (await download.value).path()).read_text().splitlines()) == 2

    await calls.click()
    await page.get_by_role("button", name="Real").click()
    await page.get_by_label("Your name").fill("Floor 2")
    await page.keyboard.press("Enter")
    await expect(page.locator(".review")).to_contain_text("Closed as real")
    assert await page.evaluate("document.documentElement.scrollWidth") <= 375
    await page.go_back()
    await expect(page.get_by_label("Words said")).to_have_value("ANGRY")


async def test_a_report_of_many_calls_has_an_index_and_names_the_files_that_failed(page, tmp_path):
    results = Results(None, tmp_path / "out.html")
    for n in range(12):
        results.add(Script(None, f"call {n}").say("angry" if n == 7 else "happy").end().events)
    results.complain(f"{MARKUP}.wav: the file is empty")
    results.write()
    await page.goto((tmp_path / "out.html").as_uri())
    await expect(page.locator(".failure")).to_contain_text(MARKUP)
    await page.locator("#index a").first.click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(["call 7"])
    await page.go_back()
    await expect(page.locator("#index tbody tr")).to_have_count(12)
