"""Find the speech in many calls' chunks at once. It runs on the VAD's thread."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from streamer.audio.vad import Activity, Job, detect
from streamer.serve.engine.sessions import Chunk, End, LiveCall, VadResult

_PARTIAL_EVERY_S = 0.5

log = logging.getLogger(__name__)


class BatchItem(NamedTuple):
    live: LiveCall
    chunk: Chunk
    wants_partial: bool
    wants_closing: bool


def find_speech(batch: Sequence[BatchItem]) -> dict[LiveCall, VadResult]:
    """A call that fails has no result, and the others are unharmed."""
    results: dict[LiveCall, VadResult] = {}
    jobs: dict[LiveCall, Job] = {}
    for live, chunk, *_ in batch:
        try:
            if isinstance(chunk, bytearray):
                jobs[live] = live.call.prepare_vad(live.encoding.decode(chunk, live.call.channels))
            elif isinstance(chunk, End):
                results[live] = VadResult(live.call.control("end"), chunk)
            else:
                results[live] = VadResult(live.call.control(chunk))
        except Exception:
            log.exception("the call %r failed", live.call.id)
    activities: dict[LiveCall, Activity] = {}
    with suppress(Exception):  # each call is then tried alone, which finds the one at fault
        activities = dict(zip(jobs, detect([*jobs.values()]), strict=True))
    for live, _, wants_partial, wants_closing in batch:
        if live in jobs:
            try:
                events = live.call.endpoint(activities.get(live) or detect([jobs[live]])[0])
                if ongoing := live.call.ongoing() if wants_partial else []:
                    live.next_partial_s = live.call.seconds + _PARTIAL_EVERY_S
                closing = live.call.closing() if wants_closing else []
                results[live] = VadResult(events, None, ongoing, closing)
            except Exception:
                log.exception("the call %r failed", live.call.id)
    return results
