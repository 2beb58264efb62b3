"""Audio files of any common kind, decoded by FFmpeg's libraries a block at a time."""

import itertools
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import av
import numpy as np

from streamer.audio.containers import STANDARD_INPUT, MediaFile, choose_tracks
from streamer.audio.decoding import Decoder
from streamer.audio.frames import check_format
from streamer.audio.timeline import MAX_LAG_S, Piece, Stamped, TrackClock, TrackMerger
from streamer.errors import AudioError
from streamer.inference import Floats

MAX_FILLED_SAMPLES = 1 << 26  # of silence that `read_audio` makes up, over all channels: 256 MiB
_MISSING_TOLERANCE_S = 0.5
# One corrupt timestamp can shift a Matroska cluster, of 5 s. A live pipe cannot wait that long.
_CONFIRM_S, _CONFIRM_IF_PIPE_S = 6.0, 1.0
_MAX_PIECE_S, _MAX_HOLD_S = 2, 12  # in a track that goes on, audio waits for 2 + 6 s at most
_OPUS_PAUSE_S = 0.5  # in silence, Opus may send only one packet in 0.4 s; nothing is lost

log = logging.getLogger(__name__)


class AudioFile:
    """A recording, a pipe, or `-` for standard input.

    One audio track keeps its channels. Of several, each is mixed down to one channel.
    """

    def __init__(self, path: Path, stopped: Callable[[], bool] = lambda: False) -> None:
        """Once `stopped` is true, a pipe counts as ended, even if its writer is silent."""
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        with ExitStack() as resources, self._naming_errors():
            self._media = MediaFile(path, resources, stopped)
            self._tracks = choose_tracks(self._media.container, self.name)
            self._decoder = Decoder(self._media.container, self._tracks)
            frames = iter(self._decoder)
            # Headers may leave the format out, or get it wrong; a decoded frame has it.
            if (first := next(frames, None)) is None:
                raise AudioError("the file holds no audio")
            self._frames = itertools.chain([first], frames)
            self.rate: int = max(first.frame.sample_rate, *(t.cctx.rate for t in self._tracks))
            several = len(self._tracks) > 1
            self.channels: int = len(self._tracks) if several else first.frame.layout.nb_channels
            check_format(self.rate, self.channels)
            self._resources = resources.pop_all()
        self.is_pipe = self._media.is_pipe

    @property
    def share_read(self) -> float:
        """How much of the file has been read, from 0 to 1; 0 for a pipe."""
        return self._media.share_read

    def blocks(self, seconds: float) -> Iterator[Floats | float]:
        """Yield (time, channels) samples, at most `seconds` long, or the seconds that are missing.

        A file that is cut short raises only after the audio that it has.
        """
        size, width = max(1, round(seconds * self.rate)), self.channels // len(self._tracks)
        first_time = self._decoder.first_time
        origin = None if first_time is None else round(first_time * self.rate)
        merger = TrackMerger(len(self._tracks), width, self.rate, size, origin)
        reached_s = 0.0

        def merged() -> Iterator[Floats | float]:
            for track, piece in self._pieces(width, min(size, _MAX_PIECE_S * self.rate)):
                yield from merger.push(track, piece)
            yield from merger.flush()

        with self._naming_errors():
            for block in merged():
                reached_s += block if isinstance(block, float) else len(block) / self.rate
                yield block
            if merger.dropped_late:
                raise AudioError(
                    f"its tracks are stored over {MAX_LAG_S:g} s apart, so some audio was left "
                    "out; rewrite it with `ffmpeg -i IN -map 0:a -c copy OUT`"
                )
            if self._cut_short(reached_s):
                raise AudioError(f"the file is truncated or damaged after {reached_s:.1f} s")

    def _pieces(self, width: int, size: int) -> Iterator[tuple[int, Piece]]:
        confirm_s = _CONFIRM_IF_PIPE_S if self.is_pipe else _CONFIRM_S
        tracks = [_Track(each, self.rate, width, size, confirm_s) for each in self._tracks]
        damaged = False
        # Seconds that each track (columns) has decoded since each track (rows) gave a piece.
        waited_s = [[0.0] * len(tracks) for _ in tracks]
        for place, frame, time, after_damage in self._frames:
            if after_damage and not damaged:
                damaged = True
                log.warning("%r is damaged; what cannot be decoded is left out", self.name)
            stamped = Stamped(frame, time, frame.samples / frame.sample_rate, after_damage)
            for other, track in enumerate(tracks):
                waited_s[other][place] += stamped.seconds
                pieces = [*track.push(stamped)] if other == place else []
                # One that has paused or ended must not keep its last samples until too late.
                if overdue := waited_s[other][place] > _MAX_HOLD_S:
                    pieces += track.flush()
                if pieces or overdue:
                    waited_s[other] = [0.0] * len(tracks)
                    yield from ((other, piece) for piece in pieces)
        for place, track in enumerate(tracks):
            for piece in track.flush():
                yield place, piece

    def _cut_short(self, reached_s: float) -> bool:
        if self._decoder.ends_in_damage or not self._media.complete:
            return True
        # Elsewhere a stated length may be only a guess from the bit rate.
        exact = self._media.container.format.name.split(",")[0] in ("flac", "mov")
        stated_s = max(float((t.duration or 0) * t.time_base) for t in self._tracks)
        return exact and reached_s < stated_s - _MISSING_TOLERANCE_S

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (AudioError, OSError, av.FFmpegError) as error:
            reason = str(getattr(error, "strerror", "") or "").lower() or error
            raise AudioError(f"{self.name}: {reason}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()


class _Track:
    """Turns one track's frames, whose format may change, into pieces of one rate and width."""

    def __init__(
        self, stream: av.AudioStream, rate: int, width: int, size: int, confirm_s: float
    ) -> None:
        self._rate, self._width, self._size = rate, width, size
        self._pause_s = _OPUS_PAUSE_S if stream.cctx.codec.canonical_name == "opus" else 0.0
        self._clock = TrackClock[av.AudioFrame](confirm_s)
        self._position: int | None = None
        self._resampler: av.AudioResampler | None = None
        self._format: tuple[str, str, int] | None = None

    def push(self, frame: Stamped[av.AudioFrame]) -> Iterator[Piece]:
        if self._position is None:
            self._position = round((frame.time or 0) * self._rate)
        for hole_s, placed in self._clock.push(frame):
            yield from self._convert(hole_s, placed)

    def flush(self) -> Iterator[Piece]:
        for hole_s, placed in self._clock.flush():
            yield from self._convert(hole_s, placed)
        yield from self._resample(None)
        self._resampler = self._format = None

    def _convert(self, hole_s: float, placed: Stamped[av.AudioFrame]) -> Iterator[Piece]:
        frame = placed.item
        frame_format = frame.format.name, frame.layout.name, frame.sample_rate
        if hole_s or frame_format != self._format:
            yield from self._resample(None)
            # Packed output, since PyAV's planar frames break beyond eight channels.
            self._resampler = av.AudioResampler("flt", frame.layout, self._rate, self._size)
            self._format = frame_format
            missing = round(hole_s * self._rate)
            if hole_s < self._pause_s and not placed.after_damage:
                yield self._next_piece(np.zeros((missing, self._width), np.float32))
            else:
                self._position = (self._position or 0) + missing
        frame.pts = None
        yield from self._resample(frame)

    def _resample(self, frame: av.AudioFrame | None) -> Iterator[Piece]:
        for block in self._resampler.resample(frame) if self._resampler else ():
            samples = np.asarray(block.to_ndarray(), np.float32).reshape(block.samples, -1)
            if samples.shape[1] != self._width:
                samples = _mix_down(samples).repeat(self._width, axis=1)
            yield self._next_piece(samples)

    def _next_piece(self, samples: Floats) -> Piece:
        piece = Piece(self._position or 0, samples)
        self._position = piece.end
        return piece


def _mix_down(samples: Floats) -> Floats:
    """(time, 1): the channels' mean, with any that is the first one inverted turned back."""
    with np.errstate(all="ignore"):  # corrupt floats are silenced later
        power = np.square(samples).sum(axis=0)
        inverted = (samples * samples[:, :1]).sum(axis=0) < -0.9 * np.sqrt(power * power[0])
        return np.where(inverted, -samples, samples).mean(axis=1, keepdims=True)


def read_audio(path: Path) -> tuple[Floats, int]:
    """A whole file as (time, channels) samples, silent where any are missing, and their rate."""
    with AudioFile(path) as file:
        blocks, filled = [], 0
        for block in file.blocks(10):
            if isinstance(block, float):
                missing = round(block * file.rate)
                if (filled := filled + missing * file.channels) > MAX_FILLED_SAMPLES:
                    most_s = MAX_FILLED_SAMPLES / file.channels / file.rate
                    raise AudioError(f"{file.name}: over {most_s:.0f} s of its audio is missing")
                block = np.zeros((missing, file.channels), np.float32)
            blocks.append(block)
        return np.concatenate(blocks), file.rate
