"""A jitter buffer: one or two mono tracks, late or with holes, become one interleaved stream."""

import heapq

from streamer.audio.encodings import ENCODINGS
from streamer.audio.vad_events import Lost

LAG_S = 2.0  # how far a track may be behind another before silence stands in for it
_REORDER_S = 0.4  # how long a hole waits, once later audio of its own track has come
_IDLE_LAG_S = 0.06  # for a track that has stopped
_ROUNDING_S = 0.004  # timestamps are whole milliseconds, and jitter a little
_GAP_S = 1.0  # a longer hole in every track is reported, not filled
_MAX_EARLY = 500  # frames


class _Track:
    def __init__(self) -> None:
        self.ready = bytearray()
        self.early: list[tuple[int, bytes]] = []  # a heap of frames that lie beyond a hole
        self.reach = 0  # the end of its latest audio
        self.idle = False


class Tracks:
    """Inside, positions count bytes of one track."""

    def __init__(self, count: int, rate: int, encoding: str) -> None:
        self._silence = ENCODINGS[encoding].silence
        self._rate, self._width = rate, ENCODINGS[encoding].dtype.itemsize
        self._tracks = [_Track() for _ in range(count)]
        self._columns = [  # where each byte of an interleaved frame comes from
            (index * self._width + byte, track.ready, byte)
            for index, track in enumerate(self._tracks)
            for byte in range(self._width)
        ]
        self._done = 0
        self._lag, self._reorder, self._idle_lag, self._rounding, self._gap = (
            self._bytes(s) for s in (LAG_S, _REORDER_S, _IDLE_LAG_S, _ROUNDING_S, _GAP_S)
        )

    @property
    def has_idle(self) -> bool:
        return any(track.idle for track in self._tracks)

    def lead_s(self, index: int) -> float:
        """How much of this track's audio is waiting for the others."""
        return len(self._tracks[index].ready) / self._width / self._rate

    def give_up_on(self, index: int) -> None:
        """Stop waiting for a track, until it sends again."""
        self._tracks[index].idle = True

    def add(self, index: int, data: bytes, at_s: float | None = None) -> list[bytes | Lost]:
        """With no time, `data` follows what the track has. Whatever is too late is dropped."""
        track = self._tracks[index]
        given: list[bytes | Lost] = []
        track.idle, end = False, self._done + len(ready := track.ready)
        start = end if at_s is None else round(at_s * self._rate) * self._width
        if abs(start - end) <= self._rounding and not track.early:
            ready += data
            track.reach = end + len(data)
            other = self._tracks[index - 1]
            if not other.idle and abs(len(ready) - len(other.ready)) <= self._lag:
                # Nearly every frame: both tracks are on time.
                size = min(len(ready), len(other.ready))
                return self._take(size) if size else given
        else:
            if (hole := start - max(each.reach for each in self._tracks)) > self._gap:
                given = [*self.flush(), Lost(hole / self._width / self._rate)]
                self._done = start
                for each in self._tracks:
                    each.reach = start
            heapq.heappush(track.early, (start, data))
            track.reach = max(track.reach, start + len(data))
            self._settle(track, self._reorder)
        return given + self._interleave(self._lag, self._idle_lag)

    def flush(self) -> list[bytes | Lost]:
        for track in self._tracks:
            self._settle(track, -1)
        return self._interleave(0, 0)

    def _settle(self, track: _Track, patience: int) -> None:
        """Move early frames over the holes that have waited long enough."""
        while track.early:
            start, data = track.early[0]
            hole = start - self._done - len(track.ready)
            waiting = track.reach - start <= patience and len(track.early) < _MAX_EARLY
            if hole > self._rounding and waiting:
                return
            heapq.heappop(track.early)
            if abs(hole) > self._rounding:
                data = self._silence * hole + data[max(0, -hole) :]
            track.ready += data

    def _interleave(self, lag: int, idle_lag: int) -> list[bytes | Lost]:
        tracks = self._tracks
        longest = size = max([len(track.ready) for track in tracks])
        for track in tracks:
            if longest - len(track.ready) > lag and not track.idle:
                self._settle(track, -1)
                track.idle = longest - len(track.ready) > lag
            size = min(size, max(len(track.ready), track.idle * (longest - idle_lag)))
        for track in tracks:
            whole = len(track.ready) - len(track.ready) % self._width
            track.ready[whole:whole] = self._silence * (size - size % self._width - whole)
        return self._take(size)

    def _take(self, size: int) -> list[bytes | Lost]:
        """Interleave this much of each track."""
        width, stride = self._width, len(self._columns)
        if not (size := size - size % width):
            return []
        interleaved = bytearray(size // width * stride)
        for column, ready, byte in self._columns:
            interleaved[column::stride] = ready[byte:size:width]
        for track in self._tracks:
            del track.ready[:size]
        self._done += size
        return [bytes(interleaved)]

    def _bytes(self, seconds: float) -> int:
        return round(seconds * self._rate) * self._width
