"""Decode a container's audio tracks into timed frames, and go on after damage."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
from av.container import InputContainer

# Bare sequences of frames. FFmpeg makes up their timestamps by counting, and so misses lost ones.
_UNTIMED = ("mp3", "aac", "ac3", "eac3", "amr", "gsm", "wav", "w64", "aiff", "caf", "au")
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_SEGMENT_TAG_BYTES = 256  # streamed AAC has a small tag before each segment
_MAX_READ_ERRORS = 100  # in a row


class Decoded(NamedTuple):
    track: int  # its place among the chosen tracks
    frame: av.AudioFrame
    time: float | None  # seconds, from any origin
    after_damage: bool


class Decoder:
    """Iterate over it once."""

    def __init__(self, container: InputContainer, tracks: Sequence[av.AudioStream]) -> None:
        self._container, self._tracks = container, tracks
        self._timed = container.format.name not in _UNTIMED
        self._is_adts, self._next_byte = container.format.name == "aac", 0
        self._lost_bytes = [0] * len(tracks)  # since each track's last good frame
        self._read_failed = False
        self.first_time: float | None = None  # of the first packet, if it could not be decoded

    @property
    def ends_in_damage(self) -> bool:
        return self._read_failed or any(self._lost_bytes)

    def __iter__(self) -> Iterator[Decoded]:
        places = {track.index: place for place, track in enumerate(self._tracks)}
        good_bytes, good_s, lost_s = 0, 0.0, 0.0
        for packet in self._packets():
            place = places[packet.stream_index]
            self._lost_bytes[place] += self._skipped_before(packet)
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._lose(place, packet, at_start=not good_s)
                continue
            for frame in frames:
                lost, self._lost_bytes[place] = self._lost_bytes[place], 0
                lost_s += lost * good_s / max(1, good_bytes)  # at the mean bit rate so far
                time = frame.time if self._timed else good_s + lost_s
                good_s += frame.samples / frame.sample_rate
                yield Decoded(place, frame, time, bool(lost))
            good_bytes += packet.size

    def _lose(self, place: int, packet: "av.Packet[av.AudioStream]", *, at_start: bool) -> None:
        if not bytes(packet).startswith(_TAGS):
            self._lost_bytes[place] += packet.size
        if at_start and self._timed and self.first_time is None and packet.pts is not None:
            self.first_time = float(packet.pts * packet.time_base)

    def _skipped_before(self, packet: "av.Packet[av.AudioStream]") -> int:
        """Bytes of bare AAC that FFmpeg passed over, with no error, in search of a frame."""
        if not self._is_adts or packet.pos is None:
            return 0
        skipped = packet.pos - (self._next_byte or packet.pos)
        self._next_byte = packet.pos + packet.size
        return skipped if skipped > _SEGMENT_TAG_BYTES else 0

    def _packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        errors = 0
        while errors < _MAX_READ_ERRORS:
            try:
                for packet in self._container.demux(tuple(self._tracks)):
                    if packet.size:
                        errors, self._read_failed = 0, False
                    yield packet
                return
            except av.FFmpegError:
                errors, self._read_failed = errors + 1, True
