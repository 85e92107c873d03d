import os
import pickle

import cv2
import numpy as np
import pytest
from cache_builders import builders
from support import frame, split

from openwater.cli.main import main
from openwater.data import cache, samples
from openwater.data.augment.multiplication import PasteCopies
from openwater.data.samples import IGNORE, DecodedSamples
from openwater.errors import OpenwaterError


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path / "cache"))
    random, made = np.random.default_rng(0), []
    for number, size in enumerate([(200, 120), (90, 160), (200, 120)]):
        path = tmp_path / f"{number}.png"
        cv2.imwrite(path, random.integers(20, 256, (*size[::-1], 3), np.uint8))
        count = number
        made.append(
            frame(
                [[10, 20, 14, 24]] * count,
                [0] * count,
                [False, True][:count],
                number=number,
                size=size,
                path=path,
            )
        )
    return split(made)


def assert_same(a, b):
    assert len(a) == len(b)
    for index in range(len(a)):
        for left, right in zip(a[index], b[index], strict=True):
            np.testing.assert_array_equal(left, right)


@pytest.mark.parametrize("edit", [None, PasteCopies((3, 0, 0))])
def test_the_cache_holds_what_decoding_gives(frames, edit):
    source = DecodedSamples(frames, 100, edit)
    stored = cache.cache_frames(source, 1)
    assert isinstance(stored, cache.CachedSamples)
    assert_same(stored, source)
    assert stored[2].labels[:2].tolist() == [0, IGNORE]
    assert stored[2].boxes[0].tolist() == [5, 10, 7, 12]
    # A spawned worker gets the path, not a copy of the pixels.
    assert len(pickle.dumps(stored)) < 1000
    assert_same(pickle.loads(pickle.dumps(stored)), source)


def test_two_jobs_at_once_decode_each_frame_once(frames, tmp_path):
    for process in builders(2, frames, tmp_path / "log"):
        process.join()
        assert process.exitcode == 0
    assert len((tmp_path / "log").read_text().splitlines()) == 3
    assert cache.bytes_to_build(DecodedSamples(frames, 100)) == 0


def test_a_killed_build_holds_up_nobody(frames, tmp_path):
    (process,) = builders(1, frames, tmp_path / "log")
    process.kill()
    process.join()
    assert cache.entries() == []
    source = DecodedSamples(frames, 100)
    assert_same(cache.cache_frames(source, 1), source)


def test_the_size_is_stated_before_any_frame_is_decoded(frames, monkeypatch):
    events, read = [], samples.read_image
    monkeypatch.setattr(samples, "read_image", lambda path: events.append("decoded") or read(path))
    monkeypatch.setattr(cache.log, "info", events.append)
    stored = cache.cache_frames(DecodedSamples(frames, 2000), 1)
    assert f" {stored.pixels.size / 1e6:.1f} MB" in events[0]


def test_changed_labels_are_noticed(frames):
    cache.cache_frames(DecodedSamples(frames, 100), 1)
    frames.frames[1].boxes[0, 2] = 30
    assert cache.cache_frames(DecodedSamples(frames, 100), 1)[1].boxes[0, 2] == pytest.approx(30 * 56 / 90)


def test_a_changed_file_is_noticed(frames):
    source = DecodedSamples(frames, 100)
    cache.cache_frames(source, 1)
    cv2.imwrite(frames.frames[0].path, np.full((120, 200, 3), 7, np.uint8))
    assert (cache.cache_frames(source, 1)[0].image == 7).all()


def test_what_a_killed_build_left_is_replaced(frames):
    source = DecodedSamples(frames, 100)
    table = cache.cache_frames(source, 1).table
    table.unlink()
    table.with_suffix(".pixels").write_bytes(b"half")
    (table.parent / f".{'0' * 20}.pixels.1.partial").write_bytes(b"half")
    assert_same(cache.cache_frames(source, 1), source)
    assert not list(table.parent.glob("*.partial"))


def test_the_budget_evicts_only_idle_entries(frames):
    first, second = DecodedSamples(frames, 100), DecodedSamples(frames, 96)
    budget = 1.5 * cache.bytes_to_build(first) / 1e9
    table = cache.cache_frames(first, budget).table
    assert cache.cache_frames(second, budget) is second
    os.utime(table, (0, 0))
    assert [cache.cache_frames(second, budget).table] == [entry.table for entry in cache.entries()]


def test_a_damaged_image_is_named_and_leaves_no_entry(frames):
    frames.frames[1].path.write_bytes(b"not an image")
    with pytest.raises(OpenwaterError, match=r"1\.png"):
        cache.cache_frames(DecodedSamples(frames, 100), 1)
    assert cache.entries() == []


def test_the_command_lists_and_clears(frames, capsys):
    cache.cache_frames(DecodedSamples(frames, 100), 1)
    assert main(["cache"]) == 0
    assert "3 val frames at 100 px, from" in capsys.readouterr().out
    assert len(cache.entries()) == 1
    assert main(["cache", "clear=true"]) == 0
    assert cache.entries() == []
