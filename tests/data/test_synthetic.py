"""The generated sea scenes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from openwater import datasets
from openwater.data.generated.cached_folder import generated_folder
from openwater.data.images import read_image
from openwater.errors import OpenwaterError

SMALL = {"train_images": 6, "val_images": 2, "width": 160, "height": 96}


def contents(split):
    return [(frame.path.read_bytes(), frame.boxes.tolist()) for frame in split.frames]


def test_a_seed_gives_the_same_scenes_anywhere_and_a_limit_the_first_of_them(tmp_path, monkeypatch):
    first = contents(datasets.synthetic(**SMALL).splits["train"])
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path))
    assert contents(datasets.synthetic(**SMALL, limit=3).splits["train"]) == first[:3]
    assert len(list(tmp_path.rglob("*.jpg"))) == 3 + 2
    assert contents(datasets.synthetic(**SMALL, seed=1).splits["train"])[0] != first[0]


def test_classes_have_the_real_skew_and_boxes_lie_on_their_objects():
    dataset = datasets.synthetic(train_images=80, val_images=4, width=320, height=192)
    train = dataset.splits["train"]
    counts = train.class_counts()
    np.testing.assert_allclose(counts / counts.sum(), np.array([6206, 2214, 320, 330, 560]) / 9630, atol=0.07)
    widths = {label: [] for label in range(5)}
    for frame in train.frames:
        red = read_image(frame.path)[..., 0]  # every object is far redder than water
        for box, label in zip(frame.boxes.round().astype(int), frame.labels, strict=True):
            assert np.percentile(red[box[1] : box[3], box[0] : box[2]], 80) > np.median(red) + 40
            widths[label].append(box[2] - box[0])
    assert np.median(widths[1]) > np.median(widths[0]) > np.median(widths[4])
    assert all(frame.clip and frame.altitude and frame.pitch for frame in train.frames)
    assert (dataset.repairs, dataset.overlaps) == ([], [])


def test_a_folder_is_generated_once_and_never_half(tmp_path):
    (code := tmp_path / "code.py").touch()
    calls = []

    def write(folder):
        folder.mkdir()
        calls.append(folder)
        (folder / f"{len(calls)}.txt").touch()
        if len(calls) == 1:
            raise OSError(28, "No space left on device")

    with pytest.raises(OpenwaterError, match="No space left"):
        generated_folder("test", "", code, write)
    with ThreadPoolExecutor(4) as pool:
        [folder] = set(pool.map(lambda _: generated_folder("test", "", code, write), range(4)))
    assert ([path.name for path in folder.iterdir()], len(calls)) == (["2.txt"], 2)


@pytest.mark.parametrize("keys", [{"width": 4}, {"train_images": 0}, {"object_scale": 0}, {"limit": -1}])
def test_a_bad_setting_is_refused_by_name(keys):
    with pytest.raises(OpenwaterError, match=f"data.{next(iter(keys))}"):
        datasets.synthetic(**keys)
