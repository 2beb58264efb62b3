"""Open a file, a pipe or standard input as an FFmpeg container, and choose its audio tracks."""

import io
import logging
import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from streamer.audio.byte_reader import ByteReader, read_file, read_pipe
from streamer.audio.chunks import find_samples
from streamer.errors import AudioError

STANDARD_INPUT = Path("-")

# Containers that hold their own audio. Playlists are left out: they would open other files or URLs.
_CONTAINERS = (
    "wav,w64,aiff,au,caf,flac,mp3,aac,ac3,eac3,mov,ogg,matroska,asf,amr,nistsphere,wv,avi,gsm,"
    "mpegts,mpeg,flv"
)
# Telephony files have no header, so the suffix gives FFmpeg's format, and the rate if it may vary.
_SLIN_RATES = {"": 8000, "44": 44_100} | {str(k): k * 1000 for k in (12, 16, 24, 32, 48, 96, 192)}
_RAW: dict[str, tuple[str, int | None]] = {
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), ("alaw", 8000)),
    **{f"{s}{k}": ("s16le", rate) for s in (".sln", ".slin") for k, rate in _SLIN_RATES.items()},
    **dict.fromkeys((".g722", ".722"), ("g722", None)),
    ".gsm": ("gsm", None),
}
_HEADERS = (b"RIFF", b"RF64", b"FORM", b".snd", b"caff", b"fLaC", b"OggS", b"NIST", b"ID3")
_NO_TRACK_LIST = (b"FLV", b"\0\0\1\xba")  # FLV and MPEG-PS: tracks are found by reading ahead
_MAX_TAG = 1 << 24  # bytes
_ALTERNATIVE = (
    Disposition.dub
    | Disposition.comment
    | Disposition.karaoke
    | Disposition.hearing_impaired
    | Disposition.visual_impaired
    | Disposition.clean_effects
    | Disposition.descriptions
    | Disposition.dependent
)

log = logging.getLogger(__name__)


class _File(io.FileIO):
    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        """FFmpeg tries impossible places in a damaged file, and expects -1; PyAV would print."""
        try:
            return super().seek(offset, whence)
        except OSError:
            return -1


class MediaFile:
    """An open container. Errors do not name the file; `resources` closes what is opened."""

    def __init__(self, path: Path, resources: ExitStack, stopped: Callable[[], bool]) -> None:
        self._file = _open_bytes(path)
        status = os.fstat(self._file.fileno())
        self._size, self.is_pipe = status.st_size, not stat.S_ISREG(status.st_mode)
        if self.is_pipe:
            closed = threading.Event()
            resources.callback(closed.set)
            pieces = read_pipe(self._file, lambda: closed.is_set() or stopped())
        else:
            pieces = read_file(resources.enter_context(self._file))
        reader = ByteReader(pieces, path.name)
        if not (start := reader.peek(40)):
            raise AudioError("the file is empty")

        self._chunked = find_samples(reader)
        raw = None if start.startswith(_HEADERS) else _RAW.get(path.suffix.lower())
        raw_format, rate = raw or (None, None)
        options = {"format_whitelist": raw_format or _CONTAINERS, "protocol_whitelist": "none"}
        if rate:
            options["sample_rate"] = str(rate)
        if self._chunked and start[8:12] == b"WAVE":
            options["ignore_length"] = "1"
        if self.is_pipe and not start.startswith(_NO_TRACK_LIST):
            options["analyzeduration"] = "1000000"  # microseconds; a live pipe would wait for 5 s
        if not raw and _is_adts(reader):  # its parser would hide where bytes were skipped
            options["fflags"] = "+noparse+nofillin"

        source: ByteReader | BinaryIO = reader
        if self._chunked:
            source = ByteReader(self._chunked.pieces())
        elif not self.is_pipe:
            source = self._file
            source.seek(0)
        elif _needs_seeking(reader):
            source = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(reader, source)
            source.seek(0)
        try:
            container = av.open(source, "r", raw_format, container_options=options)
        except av.FFmpegError:
            raise AudioError("not audio, or too damaged to open") from None
        self.container = resources.enter_context(container)

    @property
    def share_read(self) -> float:
        """How much of the file has been read, from 0 to 1; 0 for a pipe."""
        return 0 if self.is_pipe else min(1, self._file.tell() / max(1, self._size))

    @property
    def complete(self) -> bool:
        """After reading: whether all the samples that its chunks state could be read."""
        return not self._chunked or self._chunked.complete


def choose_tracks(container: InputContainer, name: str) -> list[av.AudioStream]:
    """The audio tracks that play together. Those that stand in for another are left out."""
    every = list(container.streams.audio)
    tracks = [track for track in every if track.cctx is not None]
    if not tracks:
        raise AudioError("the file has no audio track that can be decoded")
    tracks = [track for track in tracks if not track.disposition & _ALTERNATIVE] or tracks[:1]
    for program in container.programs:  # a broadcast may carry several stations
        indices = {stream.index for stream in program.streams}
        if tracks[0].index in indices:
            tracks = [track for track in tracks if track.index in indices]
            break
    languages = {track.language for track in tracks} - {None, "und"}
    if len(languages) > 1:
        main = max(tracks, key=lambda track: bool(track.disposition & Disposition.default))
        tracks = [track for track in tracks if track.language == main.language]
    for number, track in enumerate(every, 1):
        if track not in tracks:
            reason = "cannot be decoded" if track.cctx is None else "is an alternative to another"
            log.warning("%r: audio track %d %s, and is left out", name, number, reason)
    return tracks


def _open_bytes(path: Path) -> BinaryIO:
    if path.is_dir():
        raise AudioError("it is a folder")
    if path != STANDARD_INPUT:
        return _File(path)
    if os.isatty(0):
        raise AudioError("it is a terminal; pipe audio into it, or name a file")
    return _File(0, closefd=False)


def _is_adts(reader: ByteReader) -> bool:
    """Whether it is bare AAC, perhaps after an ID3 tag."""
    start, offset = reader.peek(10), 0
    if start.startswith(b"ID3"):  # its size has seven bits to a byte
        offset = 10 + sum((byte & 127) << 7 * n for n, byte in enumerate(reversed(start[6:])))
    sync = reader.peek(2, offset=min(offset, _MAX_TAG))
    return int.from_bytes(sync) & 0xFFF6 == 0xFFF0


def _needs_seeking(reader: ByteReader) -> bool:
    """Whether it is of a kind that may keep its index, or its tags, after the audio."""
    start = reader.peek(8)
    if start[4:] == b"ftyp":  # MP4
        return b"moov" not in reader.peek(128)
    return start.startswith((b"caff", b"wvpk"))
