"""H.264 over RTSP, from a server of our own on loopback."""

import base64
import re
import socketserver
import struct
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from inference.footage import FPS, H264, encode, number_of

from openwater.inference.sources import find_sources
from openwater.inference.video import feeds, reader

SLICES, PARAMETER_SETS = (1, 5), (7, 8)  # kinds of H.264 unit


class Drone(socketserver.StreamRequestHandler):
    """Sends RTP inside the RTSP connection. `server.mishap(connection, frame, unit)` gives what to send."""

    def handle(self):
        self.server.connections += 1
        with suppress(OSError):
            while request := self.read_request():
                self.answer(request)
                if request.startswith("PLAY"):
                    self.play(self.server.connections)

    def read_request(self):
        request = ""
        while (line := self.rfile.readline().decode()).strip():
            request += line
        return request

    def answer(self, request):
        headers, body = [re.search(r"CSeq: \d+", request)[0], "Session: 1"], ""
        if request.startswith("DESCRIBE"):
            sets = [unit for unit in self.server.units if unit[0] & 31 in PARAMETER_SETS][:2]
            body = (
                "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
                f"a=fmtp:96 sprop-parameter-sets={b','.join(map(base64.b64encode, sets)).decode()}\r\n"
            )
        elif request.startswith("SETUP"):
            headers.append("Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
        self.wfile.write(
            "\r\n".join(["RTSP/1.0 200 OK", *headers, f"Content-Length: {len(body)}", "", body]).encode()
        )

    def play(self, connection):
        for number, unit in enumerate(unit for unit in self.server.units if unit[0] & 31 in SLICES):
            header = struct.pack(">BBHII", 0x80, 0x80 | 96, number, 1000 + number * 90_000 // FPS, 1)
            packet = header + self.server.mishap(connection, number, unit)
            self.wfile.write(b"$\0" + len(packet).to_bytes(2) + packet)
            time.sleep(0.002)
        self.server.done.wait()


@pytest.fixture
def drone(tmp_path):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Drone) as server:
        stream = encode(tmp_path / "a.h264", f"{H264} -bf 0").read_bytes()
        server.units = re.split(b"\0?\0\0\1", stream)[1:]
        server.connections, server.done = 0, threading.Event()
        (server.source,) = find_sources(f"rtsp://127.0.0.1:{server.server_address[1]}/live")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()


def watch(drone, last=130):
    """What each frame shows and when it is said to have arrived, with none dropped for being stale."""
    seen = []
    with closing(reader.Video(drone.source)) as stream:
        assert stream.is_live
        for arrival in stream.grab_live():
            seen.append((number_of(stream.convert()), arrival))
            if seen[-1][0] == last:
                break
    return seen


def test_a_bad_packet_does_not_end_the_connection(drone):
    drone.mishap = lambda _, number, unit: unit[:1] + b"\x80\x00\x01" * 9 if number == 74 else unit
    assert [number for number, _ in watch(drone)] == [*range(74), *range(75, 131)]


def stall(drone, seconds):
    """The first connection falls silent before frame 80."""
    stalled = []

    def mishap(connection, number, unit):
        if (connection, number) == (1, 80):
            time.sleep(0.3)  # for the frames on their way
            stalled.append(datetime.now(UTC))
            drone.done.wait(seconds)
        return unit

    drone.mishap = mishap
    return stalled


def test_a_stall_ends_at_the_first_timeout_and_flushes_no_old_frame(drone, monkeypatch):
    monkeypatch.setattr(reader, "TIMEOUT", 3)
    stalled = stall(drone, 60)
    seen = watch(drone)
    assert 60 < len(seen) <= 80
    assert max(arrival for _, arrival in seen) < stalled[0]


def test_frames_held_through_a_short_stall_keep_their_time(drone):
    stalled = stall(drone, 1.5)
    seen = watch(drone)
    assert [number for number, arrival in seen if arrival < stalled[0]] == list(range(80))


def test_a_stalled_stream_is_opened_again(drone, monkeypatch):
    monkeypatch.setattr(reader, "TIMEOUT", 3)
    stalled = stall(drone, 60)
    with closing(feeds.live(reader.Video(drone.source), None, 0)) as pictures:
        next(picture for picture in pictures if stalled and picture.time > stalled[0])
    assert drone.connections == 2
