"""Files as people have them."""

import av
import numpy as np
import pytest
import soundfile
import soxr
from support import RATE, hear, stretches, turns

from streamer.audio.files import AudioFile, read_audio
from streamer.errors import AudioError


def encode(path, audio, rate, codec):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(audio[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])


def assert_same_times(tracker, path, speech, tolerance_s=0.07):
    found, expected = turns(hear(tracker, *read_audio(path))), turns(hear(tracker, speech))
    np.testing.assert_allclose(stretches(found), stretches(expected), atol=tolerance_s)


@pytest.mark.parametrize(
    ("rate", "container", "subtype"),
    [
        *((rate, "WAV", "PCM_16") for rate in (8000, 11_025, 22_050, 44_100, 48_000, 96_000)),
        *((8000, "WAV", subtype) for subtype in ("ULAW", "ALAW", "GSM610", "IMA_ADPCM")),
        *((RATE, "WAV", subtype) for subtype in ("PCM_24", "PCM_32", "FLOAT", "DOUBLE")),
        *((RATE, container, "PCM_16") for container in ("FLAC", "AIFF", "RF64", "WAVEX")),
        (RATE, "OGG", "VORBIS"),
    ],
)
def test_every_encoding_gives_the_same_times(tracker, speech, tmp_path, rate, container, subtype):
    path = tmp_path / "named as a.wav"
    soundfile.write(path, soxr.resample(speech, RATE, rate), rate, subtype, format=container)
    assert_same_times(tracker, path, speech)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp3", "libmp3lame"), ("m4a", "aac"), ("opus", "libopus"), ("webm", "libopus")],
)
def test_compressed_files_give_the_same_times(tracker, speech, tmp_path, suffix, codec):
    path = tmp_path / f"appel téléphonique.{suffix}"
    encode(path, soxr.resample(speech, RATE, 48_000), 48_000, codec)
    assert_same_times(tracker, path, speech)


@pytest.mark.parametrize("size", [b"\0\0\0\0", b"\xff\xff\xff\xff"])
def test_a_wav_header_with_no_length(speech, tmp_path, size):
    path = tmp_path / "streamed.wav"
    soundfile.write(path, speech, RATE, "PCM_16")
    whole = path.read_bytes()
    path.write_bytes(whole[:4] + size + whole[8:40] + size + whole[44:])
    assert len(read_audio(path)[0]) == len(speech)


@pytest.mark.parametrize("channels", [2, 3, 10])
def test_channels_keep_their_order_and_floats_their_range(tmp_path, channels):
    audio = np.random.default_rng(0).normal(0, 2, (5000, channels)).astype("f")
    soundfile.write(tmp_path / "many.wav", audio, RATE, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "many.wav")[0], audio)


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff"])
def test_a_truncated_file_gives_what_it_has_and_then_says_so(speech, tmp_path, suffix):
    path, blocks = tmp_path / f"cut.{suffix}", []
    soundfile.write(path, speech, RATE)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="truncated"), AudioFile(path) as file:
        for block in file.blocks(1):
            blocks.append(block)
    assert len(blocks) > 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"These are notes, not sound.\n" * 50, "not audio"),
        (b"RIFF\x24\x00\x01\x00WAVEfmt ", "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
    ],
)
def test_what_is_not_audio_is_named(speech, tmp_path, content, message):
    soundfile.write(tmp_path / "other.wav", speech, RATE)
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=f"bad.wav: .*{message}"):
        read_audio(tmp_path / "bad.wav")
