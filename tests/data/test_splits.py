"""Clips, the validation split that is made from them, background frames and `data.limit`."""

import json
import shutil

import cv2
import numpy as np
import pytest
from label_files import SCENE, coco_labels, edit_json, label_file, noise, save, scene_of, write, write_image

from openwater import datasets
from openwater.data.indexing import similarity
from openwater.errors import OpenwaterError

BOAT = [("boat", 1, 2, 30, 40)]
CLIPS, LENGTH = 10, 4


def video_frame(clip, step):
    scene = cv2.resize(noise(clip, (24, 16)), (120, 80), interpolation=cv2.INTER_CUBIC)
    return np.ascontiguousarray(scene[:64, step : step + 96])


def flights(root, pattern, metadata=False, alike=False):
    """Unsplit frames. Each one's id gives its true clip, which only the chosen clue reveals."""
    keys = [(clip, step) for step in range(LENGTH) for clip in range(CLIPS)]
    names = [pattern.format(clip=clip, step=step, n=n) for n, (clip, step) in enumerate(keys)]
    labels = coco_labels(dict.fromkeys(names, BOAT))
    for image, name, (clip, step) in zip(labels["images"], names, keys, strict=True):
        write_image(root / "images" / f"{name}.jpg", pixels=video_frame(clip, step) if alike else noise(name))
        if metadata:
            image["source"] = {"video": f"{clip}.mp4"}
    write(root / "labels.json", json.dumps(labels))
    return root


def true_clips(split):
    return {(frame.id - 1) % CLIPS for frame in split.frames}


CLUES = {
    "metadata": ({"pattern": "{n}", "metadata": True}, "auto"),
    "folders": ({"pattern": "flight {clip}/frame_{step}"}, "auto"),
    "file names": ({"pattern": "DJI_00{clip}_frame{step}"}, "auto"),
    "Roboflow's names": ({"pattern": "GX{clip}_mp4-{step}_jpg.rf.ab{n}f"}, "auto"),
    "Roboflow's copies": ({"pattern": "IMG_{clip}_jpg.rf.ab{n}f"}, "auto"),
    "Label Studio's names": ({"pattern": "a{n:07}-bay{clip}_{step}"}, "auto"),
    "near-duplicates": ({"pattern": "IMG_{n}", "alike": True}, "auto"),
    "an expression": ({"pattern": "{step}_{clip}"}, r"_(\d+)\."),
}


@pytest.mark.parametrize("clue", CLUES)
def test_a_made_up_split_keeps_clips_whole_and_says_so(tmp_path, clue):
    layout, group_by = CLUES[clue]
    dataset = datasets.folder(flights(tmp_path, **layout), group_by=group_by)
    train, val = dataset.splits.values()
    assert (len(train.frames), len(val.frames)) == (32, 8)
    assert not true_clips(train) & true_clips(val)
    assert "no validation split" in dataset.notes[0]
    assert "10 found" in dataset.notes[0]


def test_the_split_depends_on_its_seed_and_not_on_the_folder(tmp_path):
    here = flights(tmp_path / "here", "{n}", metadata=True)
    there = shutil.copytree(here, tmp_path / "there")
    prints = [datasets.folder(here, split_seed=seed).splits["val"].fingerprint() for seed in range(4)]
    assert datasets.folder(there).splits["val"].fingerprint() == prints[0]
    assert len(set(prints)) > 2


def test_a_rare_class_lands_on_both_sides_if_it_can(tmp_path):
    def rare(labels):
        for position, category in ((0, 2), (1, 2), (2, 3)):
            labels["annotations"][position]["category_id"] = category

    edit_json(flights(tmp_path, "{n}", metadata=True) / "labels.json", rare)
    for seed in range(5):
        dataset = datasets.folder(tmp_path, split_seed=seed)
        assert [split.class_counts()[1:].tolist() for split in dataset.splits.values()] == [[1, 1], [1, 0]]
        assert "Val has no swimmer" in dataset.notes[-1]


def test_one_long_clip_is_cut_in_time(tmp_path):
    dataset = datasets.folder(flights(tmp_path, "video_{n}"), group_by="name")
    assert [frame.name for frame in dataset.splits["val"].frames] == [f"video_{n}.jpg" for n in range(32, 40)]
    assert "cut in time" in dataset.notes[0]


@pytest.mark.parametrize("clue", ["metadata", "file names", "near-duplicates"])
def test_a_supplied_split_that_shares_clips_is_reported_and_can_be_regrouped(tmp_path, clue):
    file = flights(tmp_path, **CLUES[clue][0]) / "labels.json"
    labels = json.loads(file.read_bytes())
    file.unlink()
    for split, rows in (("train", slice(30)), ("val", slice(30, None))):
        own = labels | {key: labels[key][rows] for key in ("images", "annotations")}
        write(tmp_path / f"{split}.json", json.dumps(own))
    supplied = datasets.folder(tmp_path)
    assert [overlap.frames for overlap in supplied.overlaps] == [{"train": 3, "val": 1}] * CLIPS
    assert "share 10 clips" in supplied.notes[0]
    assert "data.regroup=true" in supplied.notes[0]
    regrouped = datasets.folder(tmp_path, regroup=True)
    assert not true_clips(regrouped.splits["train"]) & true_clips(regrouped.splits["val"])
    assert (regrouped.overlaps, sum(len(s.frames) for s in regrouped.splits.values())) == ([], 40)


def test_a_copied_image_is_found_under_another_name(tmp_path):
    shutil.copy(save("yolo", tmp_path) / "images/train/b.jpg", tmp_path / "images/val/d.jpg")
    [overlap] = datasets.folder(tmp_path, group_by="image").overlaps
    assert (overlap.kind, overlap.name) == ("image", "train/b.jpg = val/d.jpg")


def test_val_that_is_train_again_is_reported(tmp_path):
    write(save("yolo", tmp_path) / "data.yaml", "train: images/train\nval: images/train\nnames: [a, b, c]")
    assert any("share 3 images" in note for note in datasets.folder(tmp_path).notes)
    assert sum(len(split.frames) for split in datasets.folder(tmp_path, regroup=True).splits.values()) == 3


def test_near_duplicates_are_found_far_apart_in_a_set_of_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "BLOCK", 16)
    paths = [
        write_image(tmp_path / f"{n}.{kind}", pixels=video_frame(n, 0))
        for kind in ("png", "jpg")
        for n in range(30)
    ]
    assert {tuple(sorted(pair)) for pair in similarity.near_duplicates(paths)} == {
        (n, n + 30) for n in range(30)
    }


def test_real_videos_are_never_taken_for_one_another(mini):
    frames = datasets.folder(mini).splits["val"].frames
    pairs = list(similarity.near_duplicates([frame.path for frame in frames]))
    assert len(pairs) > 10
    assert all(frames[a].clip == frames[b].clip for a, b in pairs)


@pytest.mark.parametrize("folder", ["data/calm", "elsewhere"])
def test_empty_sea_joins_a_split_without_changing_its_ids(tmp_path, folder):
    root = save("coco", tmp_path / "data")
    write_image(tmp_path / folder / "d.jpg", size=(40, 30))
    dataset = datasets.folder(root, background={"train": None, "val": tmp_path / folder})
    assert [(f.id, f.name, f.width, len(f.boxes)) for f in dataset.splits["val"].frames] == [
        (1, "d.jpg", 96, 3),
        (2, "background/d.jpg", 40, 0),
    ]
    assert scene_of(dataset)["train"] == SCENE["train"]


def test_a_limit_spreads_over_the_split_and_keeps_objects(tmp_path):
    save("coco", tmp_path, {"val": {str(n): BOAT if n % 10 == 5 else [] for n in range(40)}})
    kept = {n: list(scene_of(datasets.folder(tmp_path, limit=n))["val"]) for n in (1, 4, 39, 99)}
    assert kept[1] == ["5"]
    assert kept[4] == ["0", "5", "20", "25"]
    assert (len(kept[39]), len(kept[99])) == (39, 40)


def test_image_ids_that_are_not_numbers_are_replaced_and_reported(tmp_path):
    def lettered(labels):
        labels["images"][0]["id"] = "x7"
        for entry in labels["annotations"]:
            entry["image_id"] = "x7"

    edit_json(label_file("coco", save("coco", tmp_path), split="val"), lettered)
    assert scene_of(datasets.folder(tmp_path)) == SCENE
    assert any("image ids of val" in note for note in datasets.folder(tmp_path).notes)


@pytest.mark.parametrize(
    "keys",
    [
        {"limit": 0},
        {"limit": "all"},
        {"val_fraction": 20},
        {"group_by": "foldr"},
        {"drawn_on": "x"},
        {"images": "x"},
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, keys):
    with pytest.raises(OpenwaterError, match=f"data.{next(iter(keys))}"):
        datasets.folder(save("coco", tmp_path), **keys)


def test_a_holdout_is_the_end_of_each_training_clip_and_never_val(tmp_path):
    root = flights(tmp_path, "flight {clip}/frame_{step}")
    usual, choosing = datasets.folder(root), datasets.folder(root, holdout=0.25)
    train, held = ({frame.path for frame in choosing.split(name).frames} for name in ("train", "val"))
    assert train | held == {frame.path for frame in usual.split("train").frames}
    assert held == {path for path in train | held if path.stem == f"frame_{LENGTH - 1}"}


def uneven_clips(root, lengths, rare=()):
    """The first clips each have one of the `rare` classes beside their boats."""
    images = {
        f"bay{clip}_{step}": BOAT + [(name, 50, 2, 60, 9) for name in rare[clip : clip + 1]]
        for clip, length in enumerate(lengths)
        for step in range(length)
    }
    write(root / "labels.json", json.dumps(coco_labels(images)))
    return root


def test_each_seed_has_its_own_split_until_the_clips_run_out(tmp_path):
    root = uneven_clips(tmp_path, [10, 9, 11, 8, 12])
    held = [
        {frame.clip for frame in datasets.folder(root, split_seed=seed).split("val").frames}
        for seed in range(5)
    ]
    assert held[0] == {"bay0"}  # exactly a fifth, which every seed would otherwise find
    assert sorted(clip for (clip,) in held) == [f"bay{n}" for n in range(5)]
    for seed in (5, 10**9):
        with pytest.raises(OpenwaterError, match=r"would repeat.*5 splits, for seeds 0 to 4"):
            datasets.folder(root, split_seed=seed)


def test_a_share_far_from_the_fraction_is_explained(tmp_path):
    dataset = datasets.folder(uneven_clips(tmp_path, [30, 17, 3], rare=("buoy", "swimmer")))
    assert any("Val is 6% of the images, far from data.val_fraction=0.2" in note for note in dataset.notes)
    with pytest.raises(OpenwaterError, match="one split"):
        datasets.folder(tmp_path, split_seed=1)
    assert not any("far from" in note for note in datasets.folder(uneven_clips(tmp_path, [10] * 5)).notes)


def test_the_default_seed_keeps_the_split_of_the_first_release(mini):
    assert datasets.folder(mini, regroup=True).split("val").fingerprint() == "e2151b5c1e99f9b6"


def test_a_seed_that_would_change_nothing_is_refused(tmp_path):
    with pytest.raises(OpenwaterError, match=r"Add data\.regroup=true"):
        datasets.folder(save("coco", tmp_path), split_seed=1)
