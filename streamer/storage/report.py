"""The dashboard's call view as one page that needs no server and no network."""

import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from streamer.events import Event, to_json

DASHBOARD = Path(__file__).parents[1] / "serve" / "web" / "dashboard"
_MODULES = (
    "words.js",
    "dom.js",
    "call-model.js",
    "timeline.js",
    "turn-list.js",
    "alert-item.js",
    "call-view.js",
    "report.js",
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>Call report</title>
<style>{style}</style>
<main></main>
<script type="application/json" id="events">[{events}]</script>
<script>{charts}</script>
<script type="module">{code}</script>
</html>
"""


def chart_library() -> str:
    bundle = files("chartkick").joinpath("django/static/chartkick/Chart.bundle.js")
    return bundle.read_text("utf-8")


def write_report(events: Iterable[Event], path: Path) -> None:
    # A page from a file cannot import modules, so they are joined into one.
    code = "".join((DASHBOARD / name).read_text("utf-8") for name in _MODULES)
    page = _PAGE.format(
        style=(DASHBOARD / "style.css").read_text("utf-8"),
        events=",".join(map(to_json, events)).replace("<", "\\u003c"),
        charts=chart_library(),
        code=re.sub(r"^(import .*;\n|export )", "", code, flags=re.MULTILINE),
    )
    path.write_text(page, "utf-8")
