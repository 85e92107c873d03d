"""Recordings, healthy and damaged. What a frame shows is the reference for its number and its time."""

import math
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest
from inference.footage import FPS, FRAMES, H264, HEVC, encode, ffmpeg, number_of
from inference.spots import command
from support import result

from openwater.inference.sources import Unsearched, find_sources
from openwater.inference.video.reader import Video
from openwater.inference.video.timeline import Declared, Packet, Timeline

CONTAINERS = ["mp4", "mov", "mkv", "ts"]
STREAMABLE = {"mp4": "-movflags faststart", "mov": "-movflags faststart"}  # the index survives a cut
FRAGMENTED = "-movflags frag_keyframe+empty_moov"
SLOWING = "-vf select='lt(n,60)+not(mod(n,3))' -fps_mode vfr"
PAUSED = "-vf setpts='PTS+gte(N,70)*5/TB' -fps_mode vfr"


def read(path, most=None):
    pictures, video = [], Video(find_sources(path)[0])
    try:
        pictures.extend(video.pictures(most=most))
    except Unsearched as error:
        return pictures, error
    return pictures, None


def within(spans, seconds):
    return any(start - 0.001 <= seconds < end - 0.001 for start, end in spans)


def assert_true_account(pictures, error, count=FRAMES):
    """Each frame is either searched or within a lost span, and those not called smeared are what they say."""
    searched = {picture.frame for picture in pictures}
    assert [n for n in range(count) if within(error.lost, n / FPS)] == sorted(set(range(count)) - searched)
    assert [one.seconds for one in pictures] == pytest.approx([one.frame / FPS for one in pictures], abs=1e-3)
    sound = [one for one in pictures if not within(error.smeared, one.seconds)]
    assert [number_of(one.image) for one in sound] == [one.frame for one in sound]


def overwrite(path, start, content):
    data = bytearray(path.read_bytes())
    data[start : start + len(content)] = content
    path.write_bytes(data)


def packet_positions(path):
    """Where the samples of an MP4 without audio start: each is a chain of units that state their lengths."""
    listing = ffmpeg("-i", path, "-c copy -f framecrc -").stdout.decode()
    sizes = [int(line.split(",")[4]) for line in listing.splitlines() if not line.startswith("#")]
    return path.read_bytes().index(b"mdat") + 4 + np.cumsum([0, *sizes])


@pytest.mark.parametrize("suffix", [*CONTAINERS, "avi"])
@pytest.mark.parametrize(
    ("options", "shown", "last_seconds"),
    [
        (H264, range(FRAMES), 5.96),
        (f"{SLOWING} {H264}", [*range(60), *range(60, FRAMES, 3)], 5.88),
        (f"{PAUSED} {H264}", range(FRAMES), 10.96),
        (f"-f lavfi -i sine=d=10 {H264} -c:a aac", range(FRAMES), 5.96),
    ],
    ids=["plain", "variable rate", "pause", "longer audio"],
)
def test_a_healthy_recording_is_not_called_damaged(tmp_path, suffix, options, shown, last_seconds):
    pictures, error = read(encode(tmp_path / f"a.{suffix}", options))
    assert error is None
    assert [(one.frame, number_of(one.image)) for one in pictures] == list(enumerate(shown))
    assert (pictures[0].seconds, pictures[-1].seconds) == pytest.approx((0, last_seconds))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", HEVC),
        ("a.mp4", f"{H264} {FRAGMENTED}"),
        ("a.mp4", f"{H264} -r 30000/1001 -frames:v {FRAMES}"),
        ("a.mkv", f"{H264} -live 1"),
        ("a.m2ts", H264),
        ("a.ts", f"{H264} -flags +ildct+ilme -output_ts_offset 95440"),  # its clock wraps around
        ("a.h264", H264),
        ("a.flv", H264),
        ("a.webm", "-c:v libvpx-vp9 -deadline realtime -pix_fmt yuv420p"),
        ("a.mpg", ""),
        ("a.vob", "-bf 2"),
        ("a.mxf", "-pix_fmt yuv420p"),
        ("a.wmv", ""),
    ],
)
def test_other_formats_are_read_whole(tmp_path, name, options):
    pictures, error = read(encode(tmp_path / name, options))
    assert (error, [picture.frame for picture in pictures]) == (None, list(range(FRAMES)))


@pytest.mark.parametrize("options", [H264, f"{SLOWING} {H264}", f"{PAUSED} {H264}"])
def test_an_edit_list_trims_without_damage(tmp_path, options):
    ffmpeg("-ss 1.4 -i", encode(tmp_path / "a.mp4", options), "-c copy", trimmed := tmp_path / "b.mp4")
    pictures, error = read(trimmed)
    assert (error, number_of(pictures[0].image), pictures[0].seconds) == (None, 35, 0)

    data = trimmed.read_bytes()  # and its end too, as editors do that do not encode again
    scale = int.from_bytes(data[data.index(b"mvhd") + 16 :][:4])
    for box, offset in {b"elst": 12, b"tkhd": 24, b"mvhd": 20}.items():
        overwrite(trimmed, data.index(box) + offset, round(0.8 * scale).to_bytes(4))
    pictures, error = read(trimmed)
    assert (error, len(pictures)) == (None, 20)


def test_joined_transport_streams_and_a_cameras_trailer_are_healthy(tmp_path):
    joined, trailed = encode(tmp_path / "a.ts"), encode(tmp_path / "a.mp4")
    joined.write_bytes(2 * joined.read_bytes())
    trailed.write_bytes(trailed.read_bytes() + b"a camera's own data")
    pictures, error = read(joined)
    assert (error, pictures[-1].frame, pictures[-1].seconds) == (None, 299, pytest.approx(11.96))
    assert read(trailed)[1] is None


def test_one_bad_packet_costs_one_frame(weights, tmp_path, capsys):
    video = encode(tmp_path / "flight.mp4", f"{H264} -bf 0")
    overwrite(video, packet_positions(video)[48], b"\xff" * 8)
    assert command("predict", weights=weights, source=video, output=tmp_path / "out", draw="false") == 1
    assert re.search(r"flight.mp4 is damaged.*Not searched: 1.92 to 1.96 s", capsys.readouterr().err)
    written = result(tmp_path / "out")
    (problem,) = written["unsearched"]
    assert (written["status"], written["pictures"]) == ("incomplete", FRAMES - 1)
    assert (problem["lost_seconds"], problem["smeared_seconds"]) == ([[1.92, 1.96]], [[1.88, 2.0]])
    assert read(video, most=20)[1] is None  # damage beyond what was asked for is no fault


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.ts", "a.m2ts", "a.avi", "hevc.mp4"])
@pytest.mark.parametrize("filling", ["zeros", "noise"])
def test_reading_goes_on_past_a_hole(tmp_path, name, filling):
    options = {"a.avi": "-c:v mjpeg", "hevc.mp4": HEVC}.get(name, H264)
    video = encode(tmp_path / name, options)
    size = video.stat().st_size
    hole = bytes(size // 20) if filling == "zeros" else np.random.default_rng(0).bytes(size // 20)
    overwrite(video, size * 2 // 5, hole)
    pictures, error = read(video)
    assert_true_account(pictures, error)
    assert len(pictures) > 100
    assert not within(error.lost + error.smeared, 1)
    assert not within(error.lost + error.smeared, 5)


@pytest.mark.parametrize("suffix", ["mkv", "ts"])
def test_a_pause_far_from_damage_is_not_a_loss(tmp_path, suffix):
    video = encode(tmp_path / f"a.{suffix}", f"{PAUSED} {H264}")
    overwrite(video, video.stat().st_size // 5, bytes(3000))
    pictures, error = read(video)
    assert error.lost[-1][1] <= 2
    assert (pictures[-1].frame, pictures[-1].seconds) == (FRAMES - 1, pytest.approx(10.96))


@pytest.mark.parametrize("suffix", [*CONTAINERS, "avi", "flv", "wmv", "mpg"])
def test_a_recording_that_lost_its_last_frames_says_so(tmp_path, suffix):
    codec = {"avi": "-c:v mjpeg", "wmv": "", "mpg": ""}.get(suffix, H264)
    video = encode(tmp_path / f"a.{suffix}", f"{codec} {STREAMABLE.get(suffix, '')}")
    video.write_bytes(video.read_bytes()[: int(video.stat().st_size * 0.965)])
    pictures, error = read(video)
    assert 130 < len(pictures) < FRAMES
    searched = {picture.frame for picture in pictures}
    assert all(within(error.lost, n / FPS) for n in range(FRAMES) if n not in searched)


def test_a_lost_start_and_a_blank_end_are_named(tmp_path):
    video = encode(tmp_path / "a.mp4", f"{H264} -bf 0")
    positions = packet_positions(video)
    overwrite(video, positions[0], bytes(int(positions[3] - positions[0])))
    overwrite(video, positions[-4], bytes(int(positions[-1] - positions[-4])))
    pictures, error = read(video)
    assert_true_account(pictures, error)
    assert (error.lost[0][0], error.lost[-1]) == (0, (5.88, 6))


def test_a_lost_fragment_that_ends_the_reading_has_no_known_end(tmp_path):
    video = encode(tmp_path / "a.mp4", f"{H264} {FRAGMENTED}")
    third = [match.start() for match in re.finditer(b"moof", video.read_bytes())][2]
    overwrite(video, third - 4, bytes(2000))
    assert read(video)[1].lost == [(2, math.inf)]


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
def test_damage_inside_a_frame_that_still_decodes_is_named(tmp_path, suffix):
    video = encode(tmp_path / f"a.{suffix}", f"{H264} -bf 0 -crf 5")
    if suffix == "mp4":
        overwrite(video, packet_positions(video)[60] + 500, bytes(200))
    else:  # a radio link dropped one packet
        rows = np.fromfile(video, np.uint8).reshape(-1, 188)
        starts = np.flatnonzero((rows[:, 1] == 0x41) & (rows[:, 2] == 0))
        np.delete(rows, starts[60] + 2, axis=0).tofile(video)
    pictures, error = read(video)
    assert (len(pictures), error.lost, error.smeared) == (FRAMES, [], [(2.4, 3)])


def test_frames_can_be_skipped_without_converting_them(tmp_path, monkeypatch):
    video, converted = Video(find_sources(encode(tmp_path / "a.mp4"))[0]), []
    monkeypatch.setattr(cv2, "cvtColor", lambda image, *_: converted.append(number_of(image)) or image)
    assert [picture.frame for picture in video.pictures(first=147)] == converted == [147, 148, 149]


def test_a_packet_for_each_field_of_an_interlaced_frame_is_no_loss():
    fields = (Packet(n / 50, n % 50 == 0, True, 0) for n in range(100))
    timeline = Timeline(Declared(50, 100, math.inf), fields, iter(()))
    assert [timeline.place(n / 25, 0, n % 25 == 0) for n in range(50)] == [(n, n / 25) for n in range(50)]
    timeline.finish()
    assert timeline.damage() == ([], [])


def test_a_recording_at_a_url_is_read_past_damage_and_its_cut_is_noticed(tmp_path, monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    video = encode(tmp_path / "a.mp4", f"{H264} -bf 0 -movflags faststart")
    positions, handler = packet_positions(video), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.mp4"
        healthy = read(url)
        overwrite(video, positions[48], b"\xff" * 8)
        video.write_bytes(video.read_bytes()[: positions[145]])
        pictures, error = read(url)
        server.shutdown()
    assert (len(healthy[0]), healthy[1]) == (FRAMES, None)
    assert (pictures[-1].frame, error.lost) == (144, [(1.92, 1.96), (5.8, 6)])
