"""`frames_per_second` searches fewer frames, and all that is said of them stays true."""

import json

import imageio_ffmpeg
import pytest
from inference import spots
from inference.footage import FPS, FRAMES, H264, encode, number_of
from inference.spots import command
from support import result

import openwater
from openwater.errors import OpenwaterError
from openwater.inference import search_job
from openwater.inference.video.reader import Video
from openwater.inference.video.thinning import Thinning


@pytest.fixture(scope="module")
def predictor(weights):
    return openwater.load(weights, trust=[spots.__name__])


@pytest.mark.parametrize(
    ("name", "rate", "frames"),
    [
        ("a.mp4", 5, range(0, FRAMES, 5)),
        ("a.mkv", 2, [0, 13, 25, 38, 50, 63, 75, 88, 100, 113, 125, 138]),
        ("a.ts", 0.5, [0, 50, 100]),
        ("a.mp4", 60, range(FRAMES)),
    ],
)
def test_only_so_many_frames_are_converted_and_searched(predictor, tmp_path, monkeypatch, name, rate, frames):
    converted, convert = [], Video.convert
    monkeypatch.setattr(Video, "convert", lambda video: converted.append(1) or convert(video))
    pictures = [found.picture for found in predictor.stream(encode(tmp_path / name), frames_per_second=rate)]
    assert [picture.frame for picture in pictures] == [number_of(one.image) for one in pictures] == [*frames]
    assert [picture.seconds for picture in pictures] == pytest.approx([n / FPS for n in frames], abs=1e-3)
    assert len(converted) == len(frames)


def test_times_rounded_to_the_millisecond_skip_nothing_at_the_full_rate():
    thinning = Thinning(30)
    assert all(thinning.takes(round(number / 30, 3)) for number in range(300))


def test_damage_is_reported_as_without_it(predictor, tmp_path):
    video, errors = encode(tmp_path / "a.mp4", f"{H264} -movflags faststart"), []
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    for rate in (None, 1):
        list(predictor.stream(video, errors.append, frames_per_second=rate))
    assert errors[0].lost
    assert (errors[0].lost, errors[0].smeared) == (errors[1].lost, errors[1].smeared)


@pytest.mark.parametrize("rate", [0, -1, "5", True])
def test_a_bad_rate_is_refused(predictor, tmp_path, rate):
    with pytest.raises(OpenwaterError, match="frames_per_second is a number"):
        next(predictor.stream(tmp_path, frames_per_second=rate))


def test_a_resumed_search_writes_the_same_files_and_the_video_keeps_its_duration(
    weights, tmp_path, monkeypatch
):
    video = spots.write_video(tmp_path / "a.avi", [spots.scene()] * 200)  # 20 seconds
    options = {"weights": weights, "source": video, "frames_per_second": 3}
    assert command("predict", **options, output=tmp_path / "whole") == 0
    record, searched = search_job.SearchJob._record, []

    def stop_once(job, prediction):
        searched.append(prediction.picture.frame)
        if len(searched) == 30:
            raise KeyboardInterrupt
        record(job, prediction)

    monkeypatch.setattr(search_job, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(search_job.SearchJob, "_record", stop_once)
    with pytest.raises(KeyboardInterrupt):
        command("predict", **options, output=tmp_path / "resumed")
    assert command("predict", **options, output=tmp_path / "resumed") == 0
    assert searched[30] == 80  # after one fragment
    for name in ("predictions.json", "annotated/a.avi.mp4", "result.json"):
        assert (tmp_path / "resumed" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()

    written = result(tmp_path / "whole")
    assert (written["pictures"], written["skipped_frames"]) == (60, {"a.avi": 140})
    rows = json.loads((tmp_path / "whole" / "predictions.json").read_bytes())
    assert [(row["frame"], row["seconds"]) for row in rows[:4]] == [(0, 0), (4, 0.4), (7, 0.7), (10, 1)]
    reader = imageio_ffmpeg.read_frames(str(tmp_path / "whole" / "annotated" / "a.avi.mp4"))
    assert next(reader)["duration"] == pytest.approx(20, abs=0.02)
    assert sum(1 for _ in reader) == 60
