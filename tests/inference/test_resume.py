"""What a stopped `predict` leaves behind, and that the same command finishes it."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import cv2
import pytest
from filelock import FileLock
from inference import spots
from inference.footage import ffmpeg
from inference.spots import command
from PIL import Image
from support import result

from openwater.inference import search_job
from openwater.inference.recording import RecordList

PICTURES = 3 + 3 + 60 + 60

# The command, saving after every picture. It waits once it has recorded frame 40 of the last video.
WAITING_COMMAND = """
import sys, time
from openwater.cli.main import main
from openwater.inference import search_job

def record_then_wait(job, prediction, record=search_job.SearchJob._record):
    record(job, prediction)
    if (prediction.picture.source, prediction.picture.frame) == ("b.avi", 40):
        print("waiting", flush=True)
        time.sleep(120)

search_job.CHECKPOINT_SECONDS, search_job.SearchJob._record = 0, record_then_wait
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(search_job, "CHECKPOINT_SECONDS", 0)


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """Photos, one of them damaged, a TIFF of three pages and two videos."""
    root = tmp_path_factory.mktemp("card")
    scenes = [spots.scene(swimmer=(16 * (n % 12), 64, 16 * (n % 12) + 32, 96)) for n in range(60)]
    for number in (0, 2, 3):
        spots.write_image(root / f"{number}.png", scenes[number])
    (root / "1.png").write_bytes(b"nothing")
    first, *rest = map(Image.fromarray, scenes[:3])
    first.save(root / "pages.tif", save_all=True, append_images=rest)
    spots.write_video(root / "a.avi", scenes)
    spots.write_video(root / "b.avi", reversed(scenes))
    return root


@pytest.fixture(scope="module")
def unbroken(weights, card, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken")
    assert command("predict", weights=weights, source=card, output=output) == 1
    assert result(output)["pictures"] == PICTURES
    return contents(output)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def records(folder):
    return json.loads((folder / "predictions.json").read_bytes())


def playable_frames(path):
    played = ffmpeg("-i", path, "-f framecrc -")
    assert not played.stderr
    return sum(not line.startswith(b"#") for line in played.stdout.splitlines())


def assert_resumes(weights, card, output, unbroken, capsys):
    capsys.readouterr()
    assert command("predict", weights=weights, source=card, output=output) == 1
    assert "Resuming after" in capsys.readouterr().out
    assert contents(output) == unbroken


def interrupt_after(count, monkeypatch):
    add, added = RecordList.add, []

    def add_then_interrupt(self, prediction):
        add(self, prediction)
        added.append(prediction.picture.source)
        if len(added) == count:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(RecordList, "add", add_then_interrupt)
    return added


@pytest.mark.parametrize(
    ("count", "redone"), [(1, 1), (3, 1), (5, 1), (10, 4), (66, 12), (70, 16), (100, 10)]
)
def test_a_resumed_search_equals_an_unbroken_one(
    weights, card, unbroken, tmp_path, monkeypatch, capsys, count, redone
):
    added = interrupt_after(count, monkeypatch)
    assert command("predict", weights=weights, source=card, output=tmp_path) == 130
    assert (len(records(tmp_path)), result(tmp_path)["status"]) == (count, "stopped")
    assert_resumes(weights, card, tmp_path, unbroken, capsys)
    assert len(added) == PICTURES + redone  # back to the last fragment of video


@pytest.mark.parametrize("ending", ["kill -9", "closed terminal"])
def test_a_search_outlives_its_process(weights, card, unbroken, tmp_path, capsys, ending):
    terminal, inside = os.openpty()
    arguments = ["predict", spots.TRUST, f"weights={weights}", f"source={card}", f"output={tmp_path}"]
    # As from a shell, also where the tests themselves run under nohup.
    login = f"import os, signal; os.login_tty({inside}); signal.signal(signal.SIGHUP, signal.SIG_DFL)"
    process = subprocess.Popen(
        [sys.executable, "-c", f"{login}\n{WAITING_COMMAND}", *arguments],
        pass_fds=[inside],
        cwd=Path(__file__).parents[1],
    )
    os.close(inside)
    try:
        printed = b""
        while b"waiting" not in printed:
            assert select.select([terminal], [], [], 120)[0]
            printed += os.read(terminal, 4096)
        if ending == "kill -9":
            process.kill()
            process.wait()
        os.close(terminal)
        assert process.wait(60) == {"kill -9": -9, "closed terminal": 129}[ending]
    finally:
        process.kill()
    assert len(records(tmp_path)) == 3 + 3 + 60 + 41
    assert result(tmp_path)["status"] == {"kill -9": "running", "closed terminal": "stopped"}[ending]
    assert playable_frames(tmp_path / "annotated" / "b.avi.mp4") == (24 if ending == "kill -9" else 41)
    assert_resumes(weights, card, tmp_path, unbroken, capsys)


@contextmanager
def files_limited_to(size):
    """Writing past it fails, in OpenCV too, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(("share", "frames"), [(0.25, 0), (0.6, 24)], ids=["encoder", "file"])
def test_a_failed_video_write_is_noticed(weights, card, unbroken, tmp_path, capsys, share, frames):
    video = Path("annotated", "a.avi.mp4")
    with files_limited_to(int(share * len(unbroken[video]))):
        assert command("predict", weights=weights, source=card, output=tmp_path) == 1
    assert "a.avi.mp4" in capsys.readouterr().err
    assert len(records(tmp_path)) >= 6 + 23 + frames
    assert (playable_frames(tmp_path / video) if frames else (tmp_path / video).exists()) == frames
    assert_resumes(weights, card, tmp_path, unbroken, capsys)


def test_a_full_disk_leaves_whole_records(weights, card, unbroken, tmp_path, capsys):
    settings = {"weights": weights, "source": card, "output": tmp_path, "draw": "false"}
    with files_limited_to(5000):
        assert command("predict", **settings) == 1
    assert "Cannot write" in capsys.readouterr().err
    assert 30 < len(records(tmp_path)) == result(tmp_path)["pictures"] < 50
    command("predict", **settings)
    assert (tmp_path / "predictions.json").read_bytes() == unbroken[Path("predictions.json")]


def test_only_the_same_search_resumes(weights, card, unbroken, tmp_path, monkeypatch, capsys):
    source, output = shutil.copytree(card, tmp_path / "card"), tmp_path / "out"
    interrupt_after(40, monkeypatch)
    assert command("predict", weights=weights, source=source, output=output) == 130
    stopped = contents(output)
    other = spots.write_weights(tmp_path / "other.safetensors", classes=("person", "boat"))
    assert command("predict", weights=other, source=source, output=output) == 1
    assert command("predict", weights=weights, source=source, output=output, threshold=0.5) == 1
    with FileLock(output / search_job.LOCK):
        assert command("predict", weights=weights, source=source, output=output) == 1
    assert "Another predict" in capsys.readouterr().err
    (output / search_job.LOCK).unlink(missing_ok=True)
    spots.write_image(source / "0.png", spots.scene())
    assert command("predict", weights=weights, source=source, output=output) == 1
    assert contents(output) == stopped


def test_a_search_whose_files_are_gone_starts_again(weights, card, unbroken, tmp_path, monkeypatch):
    interrupt_after(40, monkeypatch)
    assert command("predict", weights=weights, source=card, output=tmp_path) == 130
    shutil.rmtree(tmp_path / "annotated")
    command("predict", weights=weights, source=card, output=tmp_path)
    assert contents(tmp_path) == unbroken


def test_a_finished_search_is_not_repeated(weights, card, tmp_path, monkeypatch, capsys):
    added = interrupt_after(0, monkeypatch)
    for _ in range(2):
        assert command("predict", weights=weights, source=card / "0.png", output=tmp_path) == 0
    assert ("finished already" in capsys.readouterr().out, added) == (True, ["0.png"])


def test_the_annotated_video_shows_each_frame_at_its_time(unbroken, tmp_path):
    (video := tmp_path / "a.mp4").write_bytes(unbroken[Path("annotated", "a.avi.mp4")])
    capture = cv2.VideoCapture(str(video))
    assert (capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)) == (60, 10)
    for number in (55, 3, 30):
        capture.set(cv2.CAP_PROP_POS_MSEC, 100 * number)
        assert capture.read()[1][80, 16 * (number % 12) + 16, 2] > 200
