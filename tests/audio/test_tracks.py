"""Files with several audio tracks."""

import numpy as np
import pytest
from av.stream import Disposition
from media import Track, gaps, pitch, tone, write_media

from streamer.audio.files import read_audio
from streamer.errors import AudioError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "pcm_s16le"), ("mp4", "aac"), ("ts", "aac")])
def test_tracks_are_channels_whatever_their_rate_layout_and_start(tmp_path, suffix, codec):
    inverted = np.column_stack((tone(700, 2, 48_000), -tone(700, 2, 48_000)))
    tracks = Track([(0, tone(300, 11, 8000))], 8000, codec), Track([(10, inverted)], 48_000, codec)
    audio, rate = read_audio(write_media(tmp_path / f"a.{suffix}", *tracks))
    heard = [[pitch(side, rate, at, at + 0.5) for at in (9.2, 10.3, 11.4)] for side in audio.T]
    assert heard == [[300, 300, 0], [0, 700, 700]]


@pytest.mark.parametrize(("suffix", "codec"), [("mka", "pcm_s16le"), ("ts", "mp2")])
def test_a_track_may_pause_or_end_long_before_another(tmp_path, suffix, codec):
    brief = Track([(0, tone(700, 3)), (50, tone(500, 1.5))], codec=codec)
    path = write_media(tmp_path / f"a.{suffix}", Track([(0, tone(300, 100))], codec=codec), brief)
    audio, rate = read_audio(path)
    times = (2.2, 30, 50.7, 99)
    heard = [[pitch(side, rate, at, at + 0.5) for at in times] for side in audio.T]
    assert heard == [[300] * 4, [700, 0, 500, 0]]


def test_a_gap_is_only_where_every_track_has_a_hole(tmp_path):
    first = Track([(0, tone(300, 1)), (8, tone(300, 1))])
    second = Track([(0, tone(700, 3)), (6, tone(700, 3))])
    np.testing.assert_allclose(gaps(write_media(tmp_path / "a.mka", first, second)), [(3, 3)])


@pytest.mark.parametrize(
    "marks",
    [{"disposition": Disposition.comment}, {"disposition": Disposition.dub}, {"language": "spa"}],
)
def test_an_alternative_track_is_left_out_and_named(tmp_path, caplog, marks):
    main = Track([(0, tone(300, 1))], language="eng", disposition=Disposition.default)
    path = write_media(tmp_path / "a.mka", Track([(0, tone(700, 1))], **marks), main)
    audio, rate = read_audio(path)
    assert [pitch(side, rate, 0, 1) for side in audio.T] == [300]
    assert "track 1 is an alternative" in caplog.text


def test_more_tracks_than_a_call_can_have_are_refused(tmp_path):
    path = write_media(tmp_path / "a.mka", *[Track([(0, tone(300, 0.1))])] * 17)
    with pytest.raises(AudioError, match=r"a\.mka: there are 17 channels"):
        read_audio(path)
