from browsers import Script
from rich.console import Console

from streamer.cli.live_view import LiveView

WORDS = "I have now called three times about this one parcel, and nobody has ever called me back."


def drawn(events):
    view, console = LiveView("mic", "ws://here", "http://here"), Console(width=60, height=24)
    view.show(events)
    with console.capture() as capture:
        console.print(view)
    return capture.get()


def test_words_wrap_and_the_newest_turn_stays_on_the_screen():
    text = drawn(Script(None, "c").say("sad", WORDS, times=9).say("sad", f"Last. {WORDS}").events)
    assert " ".join(text.split()).endswith(f"Last. {WORDS}")
    assert text.count("\n") < 24


def test_the_summary_is_shown_at_the_end():
    text = drawn(Script(None, "c").say("sad", WORDS, times=9).end().events)
    assert "A (customer): 18 s in 9 turn(s), 100% sad" in text
