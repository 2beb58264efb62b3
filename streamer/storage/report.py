"""The dashboard's call view as one page that needs no server and no network."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from streamer.events import Event, to_json
from streamer.storage.export import call_row
from streamer.storage.overview import Overview

DASHBOARD = Path(__file__).parents[1] / "serve" / "web" / "dashboard"
_MODULES = (
    "words.js",
    "dom.js",
    "call-model.js",
    "timeline.js",
    "turn-list.js",
    "alert-item.js",
    "player.js",
    "call-view.js",
    "report.js",
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline';
  media-src 'self' file:">
<title>Call report</title>
<style>{style}</style>
<main></main>
<script type="application/json" id="events">[{events}]</script>
<script type="application/json" id="about">{about}</script>
<script>{charts}</script>
<script type="module">{code}</script>
</html>
"""


def chart_library() -> str:
    bundle = files("chartkick").joinpath("django/static/chartkick/Chart.bundle.js")
    return bundle.read_text("utf-8")


def write_report(
    events: Iterable[Event],
    path: Path,
    recordings: Mapping[str, Path],
    index: Iterable[Overview] = (),
    failures: Iterable[str] = (),
) -> None:
    """`recordings` has each call's file, which the page plays from where it lies."""
    about = {
        "audio": {call: _address(file, path) for call, file in recordings.items()},
        "index": [call_row(each) | {"started": each.started} for each in index],
        "failures": [*failures],
    }
    # A page from a file cannot import modules, so they are joined into one.
    code = "".join((DASHBOARD / name).read_text("utf-8") for name in _MODULES)
    page = _PAGE.format(
        style=(DASHBOARD / "style.css").read_text("utf-8"),
        events=_embedded(",".join(map(to_json, events))),
        about=_embedded(json.dumps(about)),
        charts=chart_library(),
        code=re.sub(r"^(import .*;\n|export )", "", code, flags=re.MULTILINE),
    )
    path.write_text(page, "utf-8")


def _embedded(text: str) -> str:
    """JSON that cannot close the script element around it."""
    return text.replace("<", "\\u003c")


def _address(file: Path, page: Path) -> str:
    """Relative, so that the two can be moved together."""
    try:
        relative = Path(os.path.relpath(file, page.parent))
    except ValueError:  # on another drive
        return file.absolute().as_uri()
    return quote(os.fsencode(relative.as_posix()))
