"""Make media files for tests, and read back what `AudioFile` gives."""

import os
import threading
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from streamer.audio.files import AudioFile


class Track(NamedTuple):
    parts: list  # (start in seconds, samples), flat or (time, 2)
    rate: int = 16_000
    codec: str = "pcm_s16le"
    language: str | None = None
    disposition: int = 0


def tone(hertz, seconds, rate=16_000):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype("f")


def pitch(samples, rate, start, end):
    """The strongest frequency between two times, to the nearest 10 Hz; 0 for silence."""
    part = samples[round(start * rate) : round(end * rate)]
    peak = np.abs(np.fft.rfft(part)).argmax() * rate / len(part)
    return round(peak, -1) if part.std() > 0.05 else 0


def write_media(path, *tracks, title=None, **details):
    with av.open(path, "w", **details) as container:
        if title:
            container.metadata["title"] = title
        streams, frames = [], []
        for track in tracks:
            layout = "mono" if track.parts[0][1].ndim == 1 else "stereo"
            streams.append(stream := container.add_stream(track.codec, track.rate, layout=layout))
            stream.disposition = av.stream.Disposition(track.disposition)
            if track.language:
                stream.metadata["language"] = track.language
            for start, samples in track.parts:
                for at in range(0, len(samples), size := track.rate // 50):
                    piece = np.ascontiguousarray(samples[at : at + size]).reshape(1, -1)
                    frame = av.AudioFrame.from_ndarray(piece, "flt", layout)
                    frame.sample_rate, frame.time_base = track.rate, Fraction(1, track.rate)
                    frame.pts = round(start * track.rate) + at
                    frames.append((frame, stream))
        for frame, stream in sorted(frames, key=lambda pair: pair[0].time):
            container.mux(stream.encode(frame))
        for stream in streams:
            container.mux(stream.encode(None))
    return path


def gaps(path):
    """(time, seconds) of each hole."""
    found, clock = [], 0
    with AudioFile(path) as file:
        for block in file.blocks(1):
            if isinstance(block, float):
                found.append((clock, block))
            clock += block if isinstance(block, float) else len(block) / file.rate
    return found


def through_a_pipe(path):
    """A named pipe, with the same suffix, that gives the file's bytes once."""

    def write():
        with suppress(BrokenPipeError):
            pipe.write_bytes(path.read_bytes())

    os.mkfifo(pipe := path.with_stem("pipe"))
    threading.Thread(target=write, daemon=True).start()
    return pipe
