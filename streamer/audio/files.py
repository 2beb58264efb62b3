"""Audio files of any common kind, decoded by FFmpeg's libraries a block at a time."""

import struct
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self

import av
import numpy as np

from streamer.audio.frames import check_format
from streamer.errors import AudioError
from streamer.inference import Floats

# Containers that hold their own audio. Playlists are left out: they would open other files or URLs.
_CONTAINERS = "wav,w64,aiff,au,caf,flac,mp3,aac,ac3,mov,ogg,matroska,asf,amr,nistsphere,wv,avi,gsm"
_MISSING_TOLERANCE_S = 0.5
_UNKNOWN_WAV_SIZE = 0x7FFF0000  # from here up, a streaming writer's way to say "no length"


class AudioFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = path.open("rb")
        except OSError as error:
            reason = "it is a folder" if path.is_dir() else str(error.strerror).lower()
            raise AudioError(f"{path}: {reason}") from None
        try:
            self._open()
        except BaseException:
            self._file.close()
            raise

    def _open(self) -> None:
        self._header = self._file.peek(12)[:12]
        if not self._header:
            raise AudioError(f"{self.path}: the file is empty")
        try:
            self._container = av.open(
                self._file, "r", container_options={"format_whitelist": _CONTAINERS}
            )
        except (av.FFmpegError, OSError):
            raise AudioError(f"{self.path}: not audio, or too damaged to open") from None
        streams = self._container.streams.audio
        if not streams or streams[0].codec_context is None:
            raise AudioError(f"{self.path}: the file has no audio track that can be decoded")
        self._stream = streams[0]
        self.rate: int = self._stream.codec_context.sample_rate
        self.channels: int = self._stream.codec_context.layout.nb_channels
        try:
            check_format(self.rate, self.channels)
        except AudioError as error:
            raise AudioError(f"{self.path}: {error}") from None

    @property
    def seconds(self) -> float | None:
        """The length that the file states, if it does."""
        stream = self._stream
        return (
            float(stream.duration * stream.time_base)
            if stream.duration and stream.time_base
            else None
        )

    def blocks(self, seconds: float) -> Iterator[Floats]:
        """Yield (time, channels) samples. Damage raises only after the audio before it."""
        size, decoded = max(1, round(seconds * self.rate)), 0
        # Packed output, since PyAV's planar frames break beyond eight channels.
        layout = self._stream.codec_context.layout
        converter = av.AudioResampler("flt", layout, self.rate, frame_size=size)
        damaged = False

        def frames() -> Iterator[av.AudioFrame]:
            nonlocal damaged
            try:
                for frame in self._container.decode(self._stream):
                    frame.pts = None
                    yield from converter.resample(frame)
            except (av.FFmpegError, OSError, ValueError):
                damaged = True
            yield from converter.resample(None)

        for frame in frames():
            decoded += frame.samples
            yield np.asarray(frame.to_ndarray(), np.float32).reshape(-1, self.channels)
        if not decoded:
            raise AudioError(f"{self.path}: the file holds no audio")
        if damaged or self._cut_short(decoded / self.rate):
            at = decoded / self.rate
            raise AudioError(f"{self.path}: the file is truncated or damaged after {at:.1f} s")

    def _cut_short(self, decoded_s: float) -> bool:
        if self._header.startswith(b"RIFF") and self._file.seekable():
            # FFmpeg trims a WAV's stated length to what is there, so ask the header itself.
            (stated,) = struct.unpack_from("<I", self._header, 4)
            return bool(self.path.stat().st_size + 64 < stated < _UNKNOWN_WAV_SIZE)
        # Elsewhere a stated length may be only a guess from the bit rate.
        exact = self._container.format.name.split(",")[0] in ("flac", "mov", "aiff")
        return exact and decoded_s < (self.seconds or 0) - _MISSING_TOLERANCE_S

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._container.close()
        self._file.close()


def read_audio(path: Path) -> tuple[Floats, int]:
    """A whole file as (time, channels) samples, and their rate."""
    with AudioFile(path) as file:
        return np.concatenate(list(file.blocks(10))), file.rate
