"""Where the samples of a WAV, AIFF or CAF file really end.

A recorder that crashes, or that writes to a pipe, leaves a wrong length in the header. FFmpeg
either believes it, or ignores it and then decodes trailing tags as sound. So it is handed a header
with no length, followed by the samples alone.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from streamer.audio.byte_reader import ByteReader

_PIECE = 1 << 16
_MAX_HEADER = 1 << 24  # bytes before the samples; also the most that an unknown chunk may have
_PLACEHOLDERS = range(0x7F000000, 1 << 32)  # lengths that streaming writers give for "unknown"
_MIN_EXTRA = 256  # fewer bytes than this after the stated end are padding, or an ID3v1 tag
_CAF_FORMAT_END = 52  # its format chunk comes first, and has a fixed size
_CHUNK_ID = re.compile(rb"\w[\w ]{3}")
# Signatures that are too long to occur in samples by chance.
_NOT_SAMPLES = re.compile(
    rb"LIST....(?:INFO|adtl)|(?:id3|ID3) ....ID3|RIFF....WAVE"
    rb"|(?P<tag>ID3[\2-\4]\0[\0\x10\x40\x80][\0-\x7f]{4}|APETAGEX)",
    re.DOTALL,
)
_SIGNATURE_SIZE, _MAX_CHUNK_HEADER = 12, 24


class Layout(NamedTuple):
    """How one family of files writes its chunks. All sizes are in bytes."""

    magic: bytes  # a pattern for the start of the file
    first_chunk: int
    format_id: bytes
    data_id: bytes
    byte_order: Literal["little", "big"]
    id_size: int
    length_size: int
    alignment: int
    no_length: int
    length_counts_header: bool = False

    @property
    def header_size(self) -> int:
        return self.id_size + self.length_size

    def length(self, header: bytes) -> int:
        stated = int.from_bytes(header[self.id_size : self.header_size], self.byte_order)
        if stated in _PLACEHOLDERS or stated >> 62:
            return 0
        return max(0, stated - self.header_size * self.length_counts_header)

    def without_length(self, header: bytes) -> bytes:
        unknown = self.no_length.to_bytes(self.length_size, self.byte_order)
        return header[: self.id_size] + unknown + header[self.header_size :]


_LAYOUTS = (
    Layout(rb"(RIFF|RF64|BW64)....WAVE", 12, b"fmt ", b"data", "little", 4, 4, 2, 2**32 - 1),
    Layout(rb"riff.{20}wave", 40, b"fmt ", b"data", "little", 16, 8, 8, 2**60, True),
    Layout(rb"FORM....AIF[FC]", 12, b"COMM", b"SSND", "big", 4, 4, 2, 2**32 - 2),
    Layout(rb"caff.{24}(lpcm|ulaw|alaw)", 8, b"desc", b"data", "big", 4, 8, 1, 2**64 - 1),
)


class ChunkedAudio:
    """One file's bytes as FFmpeg should see them. Made by `find_samples`."""

    def __init__(
        self, reader: ByteReader, layout: Layout, data_at: int, chunks: dict[bytes, bytes]
    ) -> None:
        self._reader, self._layout, self._data_at, self._chunks = reader, layout, data_at, chunks
        self.complete = True  # known once `pieces` has ended

    def pieces(self) -> Iterator[bytes]:
        layout, opening = self._layout, self._reader.take(self._data_at)
        header = self._reader.take(layout.header_size)
        if layout.data_id == b"SSND":  # FFmpeg looks for chunks only within the outer length
            opening = layout.without_length(opening)
        elif layout.format_id == b"desc":  # in a CAF stream, it cannot skip the chunks it ignores
            opening = opening[:_CAF_FORMAT_END]
        yield opening + layout.without_length(header)
        # RF64 keeps its lengths in a chunk of their own.
        length = int.from_bytes(self._chunks.get(b"ds64", b"")[8:16], "little")
        yield from self._stated_samples(length or layout.length(header))
        while len(ahead := self._reader.peek(_MIN_EXTRA)) >= layout.header_size:
            signature = _NOT_SAMPLES.match(ahead)
            if signature and signature["tag"]:
                return
            if signature and ahead.startswith(b"RIFF"):  # files that were joined end to end
                self._reader.take(_SIGNATURE_SIZE)
            elif signature or self._is_chunk(ahead):
                yield from self._later_chunk()
            elif len(ahead) == _MIN_EXTRA:
                yield from self._unstated_samples()
            else:
                return
            if not self.complete:
                return

    def _later_chunk(self) -> Iterator[bytes]:
        layout = self._layout
        header = self._reader.take(layout.header_size)
        length = layout.length(header)
        if header.startswith(layout.data_id):
            yield from self._stated_samples(length)
            return
        if header.startswith(layout.format_id):
            self.complete = self._reader.peek(length) == self._chunks[layout.format_id]
        for _ in self._copy(length):
            pass
        self._skip_padding(length)

    def _stated_samples(self, length: int) -> Iterator[bytes]:
        copied = 0
        for piece in self._copy(length):
            copied += len(piece)
            yield piece
        self.complete = copied + 64 >= length  # some writers count the header in
        self._skip_padding(length)
        if not length and not self._is_chunk(self._reader.peek(self._layout.header_size)):
            yield from self._unstated_samples()

    def _unstated_samples(self) -> Iterator[bytes]:
        while ahead := self._reader.peek(2 * _SIGNATURE_SIZE, at_most=_PIECE):
            if signature := _NOT_SAMPLES.search(ahead):
                yield self._reader.take(signature.start())
                return
            is_last = len(ahead) < 2 * _SIGNATURE_SIZE
            yield self._reader.take(len(ahead) - (0 if is_last else _SIGNATURE_SIZE))

    def _copy(self, length: int) -> Iterator[bytes]:
        while length and (piece := self._reader.read(min(length, _PIECE))):
            length -= len(piece)
            yield piece

    def _skip_padding(self, length: int) -> None:
        """After a stale length there is none, and some writers leave it out."""
        padding = -length % self._layout.alignment
        ahead = self._reader.peek(padding + _MAX_CHUNK_HEADER) if padding else b""
        after = ahead[padding:]
        if not any(ahead[:padding]) and (self._is_chunk(after) or _NOT_SAMPLES.match(after)):
            self._reader.take(padding)

    def _is_chunk(self, ahead: bytes) -> bool:
        layout = self._layout
        stated = int.from_bytes(ahead[layout.id_size : layout.header_size], layout.byte_order)
        plausible = bool(_CHUNK_ID.match(ahead)) and stated < _MAX_HEADER
        return plausible or ahead.startswith(layout.data_id)


def find_samples(reader: ByteReader) -> ChunkedAudio | None:
    """None, with nothing consumed, unless the file has chunks and its format precedes its data."""
    start = reader.peek(40)
    layout = next((each for each in _LAYOUTS if re.match(each.magic, start, re.DOTALL)), None)
    if layout is None:
        return None
    at, chunks = layout.first_chunk, dict[bytes, bytes]()
    while at < _MAX_HEADER:
        header = reader.peek(layout.header_size, offset=at)
        if not _CHUNK_ID.match(header):
            break
        if header.startswith(layout.data_id):
            return ChunkedAudio(reader, layout, at, chunks) if layout.format_id in chunks else None
        at, length = at + layout.header_size, layout.length(header)
        if header[:4] in (layout.format_id, b"ds64"):
            chunks[header[:4]] = reader.peek(min(length, _PIECE), offset=at)
        at += length + -length % layout.alignment
    return None
