"""The clock of a track, and the merging of tracks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.audio.timeline import MAX_LAG_S, Piece, Stamped, TrackClock, TrackMerger

FRAME_S, RATE = 0.02, 10


def holes(times):
    clock = TrackClock(confirm_s=2)
    placed = [each for n, t in enumerate(times) for each in clock.push(Stamped(n, t, FRAME_S))]
    placed += clock.flush()
    assert [frame.item for _, frame in placed] == list(range(len(times)))
    return {frame.item: hole for hole, frame in placed if hole}


@given(st.lists(st.none() | st.floats(-1e6, 1e6), max_size=300))
def test_no_timestamps_lose_a_frame_or_turn_the_clock_back(times):
    assert all(hole > 0 for hole in holes(times).values())


@given(st.dictionaries(st.integers(1, 399), st.floats(0.15, 5000), max_size=6), st.floats(-9, 9))
def test_every_hole_is_found_at_its_place(made, origin):
    times = origin + np.cumsum([FRAME_S + made.get(n, 0) for n in range(400)])
    assert holes(times.tolist()) == pytest.approx(made)


@given(st.integers(1, 200), st.integers(1, 90), st.floats(1.1, 1e6), st.sampled_from([-1, 1]))
def test_a_run_of_corrupt_timestamps_is_not_believed(first, count, size, sign):
    times = np.arange(400) * FRAME_S + np.random.default_rng(first).uniform(0, 0.05, 400)
    times[first : first + count] += sign * size
    assert holes(times.tolist()) == {}


def test_holes_are_still_found_after_the_timestamps_start_again():
    times = np.arange(400) * FRAME_S
    assert holes([*times, *times, *times + 13]) == pytest.approx({800: 5})


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 40)), max_size=30), max_size=4),
    st.integers(1, 50),
)
def test_merged_tracks_have_each_sample_at_its_time(tracks, block_size):
    pieces, expected = [], np.zeros((17_000, len(tracks)), "f")
    for track, spans in enumerate(tracks):
        end = 0
        for pause, length in spans:
            start, end = end + pause, end + pause + length
            expected[start:end, track] = 1 + np.arange(start, end)
            pieces.append((track, Piece(start, expected[start:end, [track]])))
    merger, blocks = TrackMerger(len(tracks), 1, RATE, block_size, origin=0), [expected[:0]]
    pieces.sort(key=lambda pair: pair[1].start)
    for block in [*(block for pair in pieces for block in merger.push(*pair)), *merger.flush()]:
        if isinstance(block, float):
            block = np.zeros((round(block * RATE), len(tracks)))
        else:
            assert len(block) <= block_size
            assert block.any(axis=1).all()
        blocks.append(block)
    end = max((piece.end for _, piece in pieces), default=0)
    np.testing.assert_array_equal(np.concatenate(blocks), expected[:end])
    assert not merger.dropped_late


def test_a_missing_track_holds_little_back_and_its_late_audio_is_reported():
    merger, second = TrackMerger(2, 1, RATE, RATE), np.ones((RATE, 1), "f")
    given_out = [block for at in range(1000) for block in merger.push(0, Piece(at * RATE, second))]
    assert len(given_out) == 1000 - MAX_LAG_S
    assert not list(merger.push(1, Piece(0, second)))
    assert merger.dropped_late
