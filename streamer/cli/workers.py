"""Hear many files at once. Threads would wait for the interpreter, so each core has a process."""

import logging
import multiprocessing
import queue
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from streamer.cli import set_up_logging
from streamer.cli.hearing import Heard, Hearing, Recording
from streamer.tracker import Tracker

_AHEAD = 16  # files for each worker that may be done while an earlier, longer one is not
_POLL_S = 0.1

Hear = Callable[[Recording], Heard | None]


class Workers:
    """This process is one of the `jobs`. Each of the others joins in once it has loaded its models.

    Make it on the main thread.
    """

    def __init__(
        self,
        jobs: int,
        hearing: Hearing,
        tracker: Tracker,
        tracker_options: Mapping[str, Any],
        stop: threading.Event,
    ) -> None:
        self._jobs, self._stop = jobs, stop
        self._idle: queue.SimpleQueue[Hear] = queue.SimpleQueue()
        self._idle.put(lambda recording: hearing.whole(tracker, recording, stop.is_set))
        self._threads = ThreadPoolExecutor(jobs, "hear")
        # Ctrl-C reaches the whole process group, and a child inherits that it is ignored.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self._children = [_Child(hearing, tracker_options, stop) for _ in range(jobs - 1)]
        finally:
            signal.signal(signal.SIGINT, handler)
        for child in self._children:
            threading.Thread(target=self._admit, args=[child], daemon=True).start()

    def hear(self, recordings: Iterable[Recording]) -> Iterator[tuple[Recording, Heard | None]]:
        """In the order given. After a stop, only the files that were finished have a result."""
        pending: deque[tuple[Recording, Future[Heard | None]]] = deque()
        for recording in recordings:
            if self._stop.is_set():
                break
            pending.append((recording, self._threads.submit(self._hear_one, recording)))
            if len(pending) >= _AHEAD * self._jobs:
                oldest, future = pending.popleft()
                yield oldest, future.result()
        while pending:
            oldest, future = pending.popleft()
            yield oldest, future.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._stop.set()
        for child in self._children:
            child.close()
        self._threads.shutdown(cancel_futures=True)

    def _admit(self, child: "_Child") -> None:
        if child.wait_until_ready():
            self._idle.put(child)

    def _hear_one(self, recording: Recording) -> Heard | None:
        worker = self._idle.get()
        try:
            return None if self._stop.is_set() else worker(recording)
        finally:
            if not isinstance(worker, _Child) or worker.alive:
                self._idle.put(worker)


class _Child:
    def __init__(self, hearing: Hearing, options: Mapping[str, Any], stop: threading.Event) -> None:
        context = multiprocessing.get_context("spawn")  # onnxruntime's threads survive no fork
        self.alive, self._stop = True, stop
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_work, args=(theirs, hearing, options), daemon=True)
        self._process.start()
        theirs.close()

    def wait_until_ready(self) -> bool:
        with suppress(EOFError, OSError):
            return self._pipe.recv()
        return False

    def __call__(self, recording: Recording) -> Heard | None:
        self.alive = False  # until it has answered
        try:
            self._pipe.send(recording)
            while not self._pipe.poll(_POLL_S):
                if self._stop.is_set():
                    return None
            heard, self.alive = self._pipe.recv(), True
        except (EOFError, OSError):
            died = f"{recording.path}: its process died; if memory is short, lower --jobs"
            return None if self._stop.is_set() else Heard([], died)
        return heard

    def close(self) -> None:
        self._process.terminate()
        self._process.join()


def _work(pipe: Connection, hearing: Hearing, tracker_options: Mapping[str, Any]) -> None:
    """A child's whole life. It ends when the pipe closes, even if its parent was killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()  # the parent has given any warning about the options
    tracker = Tracker(**tracker_options)
    logging.disable(logging.NOTSET)
    set_up_logging()
    with suppress(EOFError, ConnectionError):
        pipe.send(True)
        while True:
            # Nothing is sent while a file is being heard, so a pipe that is readable has closed.
            pipe.send(hearing.whole(tracker, pipe.recv(), pipe.poll))
