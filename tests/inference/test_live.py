"""Live sources, against a motion-JPEG server of our own on loopback."""

import json
import threading
import time
from contextlib import closing, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import pytest
from inference import spots
from inference.spots import command
from support import result

import openwater
from openwater.data.images import encode_image
from openwater.inference.recording import RecordLines
from openwater.inference.sources import find_sources

SECRETS = ("pilot", "hunter2", "streamkey", "t0ken")


class Camera(BaseHTTPRequestHandler):
    """Each connection takes the next of `server.plan`: a swimmer's place, and how many frames show it."""

    def do_GET(self):
        if not self.server.plan:
            self.send_error(404)
            return
        left, frames = self.server.plan.pop(0)
        jpeg = encode_image(spots.scene(swimmer=(left, 64, left + 32, 96)))
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for _ in range(frames):
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                )
                self.wfile.write(jpeg + b"\r\n")
                time.sleep(0.005)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.url = f"http://pilot:hunter2@127.0.0.1:{server.server_port}/streamkey?token=t0ken"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def lines(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def assert_no_secret(folder, capfd):
    files = [file for file in folder.rglob("*") if file.is_file()]
    everything = "".join([*capfd.readouterr(), *map(str, files)]).encode() + b"".join(
        f.read_bytes() for f in files
    )
    assert not [secret for secret in SECRETS if secret.encode() in everything]
    assert b"127.0.0.1" in everything


def test_a_stream_reconnects_and_gives_up_only_when_told(weights, camera, tmp_path, capfd):
    camera.plan = [(32, 40), (160, 40)]
    assert command("predict", weights=weights, source=camera.url, output=tmp_path, give_up_after=2) == 1
    written = lines(tmp_path)
    places = [line["detections"][0]["bbox"][0] for line in written]
    assert (places[0], places[-1]) == pytest.approx((32, 160), abs=2)
    times = [datetime.fromisoformat(line["time"]) for line in written]
    assert times == sorted(times)
    assert times[0].tzinfo
    assert "gave up" in result(tmp_path)["unreadable"][0]
    assert cv2.VideoCapture(str(tmp_path / "annotated" / "stream.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == len(
        written
    )
    assert_no_secret(tmp_path, capfd)


def test_each_line_is_on_disk_before_the_next_frame(weights, camera, tmp_path, monkeypatch):
    camera.plan, add, on_disk = [(32, 10_000)], RecordLines.add, []

    def add_and_look(self, prediction):
        add(self, prediction)
        on_disk.append(len(lines(tmp_path)))

    monkeypatch.setattr(RecordLines, "add", add_and_look)
    assert (
        command("predict", weights=weights, source=camera.url, output=tmp_path, max_frames=3, draw="false")
        == 0
    )
    assert on_disk == [1, 2, 3]


def test_a_slow_consumer_gets_the_newest_frame(weights, camera):
    camera.plan = [(32, 200), (32, 10_000)]
    with closing(openwater.load(weights, trust=[spots.__name__]).stream(camera.url)) as predictions:
        first = next(predictions).picture.frame
        while camera.plan:  # until the reader, having read all of the first connection, comes back
            time.sleep(0.01)
        assert first < 199 <= next(predictions).picture.frame


def test_a_stream_that_never_opens_stops_at_once(weights, camera, tmp_path, capfd):
    camera.plan = []
    assert command("predict", weights=weights, source=camera.url, output=tmp_path) == 1
    assert_no_secret(tmp_path, capfd)


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://pilot:hunter2@127.0.0.1/streamkey",
        "rtsp://pilot:a@hunter2@127.0.0.1#t0ken",
        "rtsp://pilot:hunter2/?#@127.0.0.1/live",
        "http://127.0.0.1?user=pilot&password=a@hunter2",
    ],
)
def test_no_form_of_url_shows_its_credentials(url):
    (source,) = find_sources(url)
    assert not [secret for secret in SECRETS if secret in f"{source} {source!r} {source.name}"]


def test_a_number_is_a_camera(weights, tmp_path, monkeypatch):
    video, real, opened = spots.write_video(tmp_path / "a.avi", [spots.scene()] * 5), cv2.VideoCapture, []
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: opened.append(number) or real(str(video)))
    assert command("predict", weights=weights, source=2, output=tmp_path / "out", max_frames=1) == 0
    assert opened[0] == 2
    assert lines(tmp_path / "out")[0]["detections"][0]["category_name"] == "swimmer"


def test_the_same_command_adds_to_what_a_killed_one_wrote(weights, camera, tmp_path):
    camera.plan = [(32, 10_000)] * 2
    settings = {"weights": weights, "source": camera.url, "output": tmp_path, "max_frames": 3}
    assert command("predict", **settings) == 0
    first, video = lines(tmp_path), tmp_path / "annotated" / "stream.mp4"
    for path, half in {tmp_path / "predictions.jsonl": b'{"time": "20', video: b"\0\0\1\0moof"}.items():
        path.write_bytes(path.read_bytes() + half)
    assert command("predict", **settings) == 0
    frames = [line["frame"] for line in lines(tmp_path)]
    assert (lines(tmp_path)[:3], frames) == (first, sorted(set(frames)))
    assert result(tmp_path)["pictures"] == cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == 6


def test_frames_per_second_thins_a_live_source(camera, weights, tmp_path):
    camera.plan = [(32, 2000)]
    options = {"frames_per_second": 5, "max_frames": 4, "draw": False}
    assert command("predict", weights=weights, source=camera.url, output=tmp_path, **options) == 0
    times = [datetime.fromisoformat(line["time"]).timestamp() for line in lines(tmp_path)]
    assert len(times) == 4
    assert times[3] - times[0] > 0.39
    assert sum(result(tmp_path)["skipped_frames"].values()) > 0


def test_each_sighting_is_announced_once_and_can_be_reviewed_afterwards(weights, camera, tmp_path, capfd):
    camera.plan = [(16, 60), (208, 60)]
    command("predict", weights=weights, source=camera.url, output=tmp_path, give_up_after=1)
    announced = [line for line in capfd.readouterr().out.splitlines() if line.startswith("New sighting")]
    assert [int(line.partition("at x ")[2].partition(",")[0]) for line in announced] == pytest.approx(
        [32, 224], abs=2
    )
    flight = openwater.sightings(predictions=tmp_path).flight
    assert sum(one.frames for one in flight.sightings) == len(lines(tmp_path)) > 10
    assert len(flight.sightings) == 2
    for sighting in flight.sightings:
        left, top, _, _ = sighting.pictures.region
        close_up = cv2.imread(str(tmp_path / sighting.pictures.close_up))
        assert close_up[80 - top, round(sighting.best.box[0]) + 16 - left, 2] > 200
    assert_no_secret(tmp_path, capfd)
