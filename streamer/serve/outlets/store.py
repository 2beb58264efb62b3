"""Write the hub's events to the history file, and apply its deletions and retention to the hub."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from streamer.errors import HistoryError
from streamer.serve import metrics
from streamer.serve.outlets.alert_feed import FEED_S, FEED_SIZE
from streamer.serve.outlets.call_log import start_time
from streamer.serve.outlets.hub import Hub
from streamer.serve.outlets.store_outbox import StoreOutbox
from streamer.storage.database import HistoryLockedError
from streamer.storage.deletion import Deletions, Writer, covers, digest, prune_tombstones
from streamer.storage.history import EventRecord, History
from streamer.storage.stored_alerts import latest_alerts

SHUTDOWN_WAIT_S = 30.0  # for a lock, once the last call has ended
_WRITE_EVERY_S, _RETRY_S, _POLL_EVERY_S, _SWEEP_EVERY_S = 0.2, 1.0, 0.25, 600.0
_BATCH = 1000  # events in one transaction

log = logging.getLogger(__name__)


def forget_deleted(hub: Hub, deletions: Deletions) -> set[str]:
    """Remove deleted calls from the hub. Give the ids of those that are still live."""
    return hub.forget(lambda call, run: covers(deletions, call, start_time(run)))


@asynccontextmanager
async def storing(
    hub: Hub,
    path: Path,
    retention_days: float | None,
    on_deletion: Callable[[Deletions], None] | None = None,
) -> AsyncIterator[History]:
    """Store the hub's events. Raises at the end if some could not be written."""
    history = await _open(path, retention_days)
    hub.retention_s = history.retention.period_s()
    await _sweep(hub, history)
    await _restore_alerts(hub, history)
    writer = Writer(history.database)
    with (
        writer.registered(),
        # An idle connection, or else SQLite would make and remove its log at every poll.
        history.database.connect() as idle,
        hub.attach(StoreOutbox()) as outbox,
    ):
        idle.execute("PRAGMA user_version").fetchone()
        metrics.store_backlog.set_function(lambda: outbox.backlog)
        writing = asyncio.create_task(_write(history, outbox))
        upkeep = [
            asyncio.create_task(_follow_deletions(hub, history, writer, on_deletion)),
            asyncio.create_task(_keep_sweeping(hub, history)),
        ]
        try:
            yield history
        finally:
            outbox.close()
            try:
                await writing
            finally:
                for task in upkeep:
                    task.cancel()


async def _restore_alerts(hub: Hub, history: History) -> None:
    """Put the alerts from before a restart back in the feed."""
    for status in await asyncio.to_thread(latest_alerts, history.database, FEED_S, FEED_SIZE):
        hub.alerts.merge(status)


async def _open(path: Path, retention_days: float | None) -> History:
    """Open the file and set its retention period, waiting out any lock."""
    warned = False
    while True:
        try:
            history = await asyncio.to_thread(History, path, create=True)
            if retention_days is not None:
                await asyncio.to_thread(history.retention.set_days, retention_days)
            return history
        except HistoryLockedError as error:
            if not warned:
                log.warning("%s; waiting", error)
            warned = True
            await asyncio.sleep(_RETRY_S)


async def _write(history: History, outbox: StoreOutbox) -> None:
    """A full disk or a locked file holds events back, and never holds up the audio."""
    failing, give_up_at = False, math.inf
    while await outbox.next_batch(_BATCH):
        try:
            await _write_batch(history, outbox)
        except HistoryError as error:
            locked = isinstance(error, HistoryLockedError)
            if outbox.closed:
                give_up_at = min(give_up_at, time.monotonic() + locked * SHUTDOWN_WAIT_S)
            if time.monotonic() >= give_up_at:
                unstored = outbox.backlog + outbox.dropped
                raise HistoryError(f"{error}; {unstored} event(s) were not stored") from None
            if not locked:
                outbox.fail(error)
            if not failing:
                log.warning("%s; trying again", error)
            failing = True
            metrics.store_failing.set(1)
            await asyncio.sleep(_RETRY_S)
            continue
        if failing:
            log.info("%s is being written again", history.database.name)
        failing, give_up_at = False, math.inf
        metrics.store_failing.set(0)
        if outbox.backlog < _BATCH:
            _report_losses(history, outbox)
            await asyncio.sleep(0 if outbox.closed else _WRITE_EVERY_S)


async def _write_batch(history: History, outbox: StoreOutbox) -> None:
    records = [
        EventRecord(message.call, start_time(message.run), message.type, message.seq, message.text)
        for message in outbox.in_flight
    ]
    await asyncio.to_thread(history.add, records)
    outbox.acknowledge()


def _report_losses(history: History, outbox: StoreOutbox) -> None:
    name = history.database.name
    if outbox.dropped:
        log.warning("%s: %d event(s) were dropped; their calls have a gap", name, outbox.dropped)
    if outbox.lost_calls:
        log.error("%s: %d call(s) are missing or unfinished", name, outbox.lost_calls)
    outbox.dropped = outbox.lost_calls = 0


async def _follow_deletions(
    hub: Hub, history: History, writer: Writer, on_deletion: Callable[[Deletions], None] | None
) -> None:
    """Act on what other processes do to the file: deletions, and a new retention period."""
    while True:
        # After a failure the tombstones stay unconfirmed, which the deleting process reports.
        with suppress(HistoryError):
            hub.retention_s = await asyncio.to_thread(history.retention.period_s)
            if tombstones := await asyncio.to_thread(writer.unconfirmed):
                deletions = {each.digest: each.deleted for each in tombstones}
                if on_deletion:
                    on_deletion(deletions)
                # A live call's own state holds its latest words until it ends.
                live = set(map(digest, forget_deleted(hub, deletions)))
                if forgotten := [each for each in tombstones if each.digest not in live]:
                    await asyncio.to_thread(writer.confirm, forgotten)
        await asyncio.sleep(_POLL_EVERY_S)


async def _keep_sweeping(hub: Hub, history: History) -> None:
    while True:
        await asyncio.sleep(_SWEEP_EVERY_S)
        await _sweep(hub, history)


async def _sweep(hub: Hub, history: History) -> None:
    cutoff = time.time() - hub.retention_s
    hub.forget(lambda _, run: start_time(run) < cutoff)
    try:
        await asyncio.to_thread(history.retention.sweep)
        await asyncio.to_thread(history.refresh_index)
        await asyncio.to_thread(prune_tombstones, history.database)
    except HistoryError as error:
        log.warning("%s; expired calls are hidden, and not yet deleted", error)
