"""Files as people have them."""

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from media import Track, gaps, pitch, through_a_pipe, tone, write_media
from support import RATE, hear, stretches, turns

from streamer.audio.files import AudioFile, read_audio
from streamer.errors import AudioError

# Nothing here may use what PyAV deprecates, or give it an option that it ignores.
pytestmark = pytest.mark.filterwarnings("error")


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
    write_media(path, Track([(0, soxr.resample(speech, RATE, 48_000))], 48_000, codec))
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


@pytest.mark.parametrize("suffix", ["wav", "flac", "aiff", "w64", "rf64", "caf"])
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
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\nother.wav\n#EXT-X-ENDLIST\n", "not audio"),
    ],
)
def test_what_is_not_audio_is_named(speech, tmp_path, content, message):
    soundfile.write(tmp_path / "other.wav", speech, RATE)
    (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(AudioError, match=f"bad.wav: .*{message}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *(("ts", "aac"), ("flv", "aac"), ("mpg", "mp2"), ("m4a", "aac"), ("aac", "aac")),
        *(("mp3", "libmp3lame"), ("webm", "libopus"), ("flac", "flac"), ("wav", "pcm_s16le")),
    ],
)
def test_containers_open_from_a_file_and_from_a_pipe(tmp_path, suffix, codec, piped):
    path = write_media(tmp_path / f"a.{suffix}", Track([(0, tone(440, 12))], codec=codec))
    audio, rate = read_audio(through_a_pipe(path) if piped else path)
    assert len(audio) / rate == pytest.approx(12, abs=0.15)
    assert pitch(audio[:, 0], rate, 11, 12) == 440


@pytest.mark.parametrize(
    ("suffix", "muxer", "codec", "rate"),
    [
        *((suffix, "mulaw", "pcm_mulaw", 8000) for suffix in ("ul", "ULAW")),
        *((suffix, "alaw", "pcm_alaw", 8000) for suffix in ("Al", "alaw")),
        ("sln", "s16le", "pcm_s16le", 8000),
        ("SLN16", "s16le", "pcm_s16le", 16_000),
        ("sln44", "s16le", "pcm_s16le", 44_100),
        ("G722", "g722", "g722", 16_000),
        ("ul", "wav", "pcm_s16le", 16_000),  # a header beats the suffix
    ],
)
def test_raw_telephony_files_are_known_by_suffix(tmp_path, suffix, muxer, codec, rate):
    track = Track([(0, tone(440, 2, rate))], rate, codec)
    audio, found = read_audio(write_media(tmp_path / f"a.{suffix}", track, format=muxer))
    assert (audio.shape, found, pitch(audio[:, 0], rate, 0, 2)) == ((2 * rate, 1), rate, 440)
    assert audio.std() == pytest.approx(0.3 / 2**0.5, rel=0.05)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("wav", "pcm_s16le"), ("mp3", "libmp3lame"), ("m4a", "aac")]
)
def test_tags_and_names_in_latin_1(tmp_path, suffix, codec):
    path = write_media(
        tmp_path / f"a.{suffix}", Track([(0, tone(440, 1))], codec=codec), title="CafX"
    )
    whole = path.read_bytes()
    assert b"CafX" in whole
    (path := path.with_stem("caf\udce9")).write_bytes(whole.replace(b"CafX", b"Caf\xe9"))
    assert pitch(read_audio(path)[0][:, 0], RATE, 0, 1) == 440


LIST = b"LIST\xf4\x01\0\0INFOICMT\xe8\x01\0\0" + b"note" * 122
ID3 = b"ID3\3\0\0\0\0\3\0" + b"U" * 384
TRAILERS = [b"", LIST, b"id3 \x8a\1\0\0" + ID3, ID3, LIST + b"cue \4\0\0\0\0\0\0\0"]


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("container", ["WAV", "RF64", "W64", "AIFF", "CAF"])
@pytest.mark.parametrize("stated", [0, 4000])
def test_audio_past_a_stale_header_is_read(speech, tmp_path, container, stated, piped):
    path = tmp_path / "crashed"
    soundfile.write(path, speech, RATE, "PCM_16", format=container)
    whole, expected = path.read_bytes(), read_audio(path)[0]
    soundfile.write(path, speech[:stated], RATE, "PCM_16", format=container)
    path.write_bytes((early := path.read_bytes()) + whole[len(early) :])
    assert len(expected) == len(speech)
    np.testing.assert_array_equal(read_audio(through_a_pipe(path) if piped else path)[0], expected)


@given(
    st.sampled_from(["ULAW", "ALAW", "PCM_16", "PCM_24"]),
    st.integers(0, 2000) | st.none(),
    st.integers(2300, 80_000),
    st.sampled_from(TRAILERS),
)
def test_a_wav_gives_all_its_samples_and_none_of_its_tags(
    speech, tmp_path_factory, subtype, stated, length, trailer
):
    path = tmp_path_factory.getbasetemp() / "tagged.wav"
    soundfile.write(path, speech[RATE : RATE + length], RATE, subtype)
    expected, whole = soundfile.read(path, dtype="float32")[0], path.read_bytes()
    if stated is not None:
        at = whole.index(b"data") + 4
        size = int.from_bytes(whole[at : at + 4], "little")
        whole = whole[:at] + stated.to_bytes(4, "little") + whole[at + 4 : at + 4 + size]
    path.write_bytes(whole + trailer)
    np.testing.assert_array_equal(read_audio(path)[0][:, 0], expected)


def test_wavs_joined_end_to_end_are_read_while_their_format_holds(tmp_path):
    first, second, other = (
        write_media(tmp_path / "a.wav", Track([(0, tone(hertz, 1, rate))], rate)).read_bytes()
        for hertz, rate in ((300, RATE), (500, RATE), (500, 8000))
    )
    (path := tmp_path / "joined.wav").write_bytes(first + second)
    audio = read_audio(path)[0][:, 0]
    assert (len(audio), pitch(audio, RATE, 0, 1), pitch(audio, RATE, 1, 2)) == (2 * RATE, 300, 500)
    path.write_bytes(first + other)
    with pytest.raises(AudioError, match=r"damaged after 1\.0 s"):
        read_audio(path)


@pytest.mark.parametrize("filling", [bytes, np.random.default_rng(0).bytes], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *(("mp3", "libmp3lame"), ("aac", "aac"), ("m4a", "aac"), ("flac", "flac")),
        *(("opus", "libopus"), ("webm", "libopus"), ("ts", "aac"), ("flv", "aac")),
    ],
)
def test_decoding_goes_on_after_damage_with_the_clock_right(tmp_path, suffix, codec, filling):
    hiss = np.random.default_rng(0).normal(0, 0.02, 20 * RATE).astype("f")
    sound = np.concatenate((tone(300, 18), tone(700, 2))) + hiss
    path = write_media(tmp_path / f"a.{suffix}", Track([(0, sound)], codec=codec))
    whole, seconds = path.read_bytes(), np.divide(len((intact := read_audio(path))[0]), intact[1])
    at, size = len(whole) // 3, len(whole) // 20
    path.write_bytes(whole[:at] + filling(size) + whole[at + size :])
    found, (audio, rate) = gaps(path), read_audio(path)
    assert found and all(5 < time < 9 for time, _ in found)
    assert len(audio) / rate == pytest.approx(seconds, abs=0.15)
    assert [pitch(audio[:, 0], rate, at, at + 0.5) for at in (17.3, 18.2)] == [300, 700]


def test_damage_at_the_very_start_keeps_the_clock_too(tmp_path):
    path = write_media(tmp_path / "a.m4a", Track([(0, tone(300, 5))], codec="aac"))
    whole, seconds = path.read_bytes(), len(read_audio(path)[0]) / RATE
    at, size = whole.index(b"mdat") + 4, len(whole) // 4
    path.write_bytes(whole[:at] + bytes(size) + whole[at + size :])
    assert gaps(path)[0][0] == 0
    assert len(read_audio(path)[0]) / RATE == pytest.approx(seconds, abs=0.1)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("webm", "libopus"), ("mka", "pcm_s16le"), ("ts", "aac"), ("flv", "aac")]
)
def test_a_hole_in_the_timestamps_is_a_gap(tmp_path, suffix, codec):
    parts = [(0, tone(300, 3.2)), (33.2, tone(700, 2))]
    path = write_media(tmp_path / f"a.{suffix}", Track(parts, codec=codec))
    np.testing.assert_allclose(gaps(path), [(3.2, 30)], atol=0.35 if suffix == "ts" else 0.1)
    audio, rate = read_audio(path)
    assert [pitch(audio[:, 0], rate, at, at + 1) for at in (1, 20, 34)] == [300, 0, 700]


def test_pauses_in_which_opus_sends_nothing_are_silence_and_no_gap(tmp_path):
    parts = [(0, tone(300, 1)), (1.4, tone(300, 0.2)), (2, tone(700, 1))]
    path = write_media(tmp_path / "a.webm", Track(parts, codec="libopus"))
    audio, rate = read_audio(path)
    assert (gaps(path), len(audio) / rate) == ([], pytest.approx(3, abs=0.03))


def test_a_vast_hole_is_not_filled_in_memory(tmp_path):
    path = write_media(tmp_path / "a.mka", Track([(0, tone(300, 1)), (1e6, tone(300, 1))]))
    assert gaps(path) == [pytest.approx((1, 1e6 - 1))]
    with pytest.raises(AudioError, match="of its audio is missing"):
        read_audio(path)


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mp3", "libmp3lame"), ("aac", "aac"), ("ts", "mp2")]
)
@pytest.mark.parametrize("order", [1, -1])
def test_rate_and_layout_may_change_in_mid_file(tmp_path, suffix, codec, order):
    stereo = np.column_stack([tone(700, 8, 48_000)] * 2)
    tracks = [Track([(0, tone(300, 8))], RATE, codec), Track([(0, stereo)], 48_000, codec)][::order]
    path = tmp_path / f"a.{suffix}"
    path.write_bytes(b"".join(write_media(path, track).read_bytes() for track in tracks))
    audio, rate = read_audio(path)
    assert len(audio) / rate == pytest.approx(16, abs=0.4)
    assert [pitch(audio[:, -1], rate, at, at + 1) for at in (6, 14)] == [300, 700][::order]
