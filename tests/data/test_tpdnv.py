"""The reconstruction of TPDNV, from small stand-ins for its three sources."""

import json

import numpy as np
import pytest
from label_files import coco_labels, noise, snapshot, voc_text, write, write_image

from openwater import datasets
from openwater.data.images import read_image
from openwater.errors import OpenwaterError

LARGE = (50, 20, 94, 62)
CHANNELS = {"sea_person": 0, "earth_person": 1, "ship": 2}


def paint(path, rows):
    """Each object is a bright patch in its class's channel."""
    pixels = noise(path.parts[-2:]) // 8
    for name, left, top, right, bottom in rows:
        if name in CHANNELS:
            pixels[top:bottom, left:right, CHANNELS[name]] = 255
    write_image(path, pixels=pixels)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    root = tmp_path_factory.mktemp("sources")
    people = {
        f"p{chr(97 + n)}": [("sea_person", 4 + n, 6, 16 + n, 24), ("earth_person", 60, 40, 78, 52)]
        for n in range(10)
    }
    labels = coco_labels(people, "labeled_images/{}.png", ("sea_person", "earth_person"))
    write(root / "tiny_set/annotations/tiny_set_train.json", json.dumps(labels))
    for name, rows in people.items():
        paint(root / f"tiny_set/train/labeled_images/{name}.png", rows)
    for n in range(10):
        rows = [("ship", *LARGE), ("harbor", 1, 1, 9, 9)] + [("ship", 8, 30 + n, 28, 44 + n)] * (n < 8)
        paint(root / f"DIOR/JPEGImages/{n:05}.png", rows)
        write(root / f"DIOR/Annotations/{n:05}.xml", voc_text(f"{n:05}", rows, size=(800, 800)))
    for n in range(3):
        paint(
            root / f"NWPU VHR-10 dataset/positive image set/{n:03}.png", [("ship", 10, 12, 30, 26)] * (n < 2)
        )
        write(root / f"NWPU VHR-10 dataset/ground truth/{n:03}.txt", f"(10,12),(30,26),{2 if n < 2 else 1}\n")
    return root


def source_of(frame):
    return frame.path.stem.split("_", 1)[1]


def test_three_classes_split_by_source_image_with_totals_beside_the_papers(sources):
    before = snapshot(sources)
    dataset = datasets.tpdnv(sources)
    assert dataset.classes == ("sea_person", "earth_person", "ship")
    used = [{source_of(frame) for frame in split.frames} for split in dataset.splits.values()]
    assert [len(names) for names in used] == [14, 2, 4]
    assert len(set.union(*used)) == 10 + 8 + 2  # those with no small object of the three classes are out
    assert "80 images (2,368); train 56 (1,664), val 8 (232), test 16 (472)" in dataset.notes[0]
    assert "reconstruction" in dataset.notes[0]
    assert snapshot(sources) == before


def test_large_objects_are_ignored_and_other_classes_are_background(sources):
    for threshold, ignored in ((32, [True, False]), (64, [False, False])):
        frames = datasets.tpdnv(sources, views=1, max_object_size=threshold).splits["train"].frames
        frame = next(frame for frame in frames if "dior" in frame.name)
        assert (tuple(frame.boxes[0]), frame.labels.tolist(), frame.ignored.tolist()) == (
            LARGE,
            [2, 2],
            ignored,
        )


@pytest.mark.parametrize("seed", range(3))
def test_every_view_keeps_boxes_on_their_pixels(sources, seed):
    frames = datasets.tpdnv(sources, seed=seed).splits["train"].frames
    for frame in frames:
        image = read_image(frame.path)
        outside = np.ones(image.shape[:2], bool)
        for box, label, ignored in zip(frame.boxes, frame.labels, frame.ignored, strict=True):
            left, top, right, bottom = box.round().astype(int)
            assert ignored or image[top:bottom, left:right, label].mean() > 170
            outside[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
        assert image[outside].max() < 110
    assert any(frame.height > frame.width for frame in frames)
    assert len({frame.width for frame in frames}) > 10


def test_it_is_seeded(sources, tmp_path, monkeypatch):
    def built(seed):
        return datasets.tpdnv(sources, source_images=10, views=2, seed=seed).splits["train"].fingerprint()

    first = built(0)
    monkeypatch.setenv("OPENWATER_CACHE", str(tmp_path))
    assert built(0) == first != built(1)


def test_a_missing_or_wrong_source_is_named(sources, tmp_path):
    with pytest.raises(OpenwaterError, match=r"data.dior=FOLDER"):
        datasets.tpdnv(tmp_path, tinyperson=sources / "tiny_set")
    with pytest.raises(OpenwaterError, match="should be nwpu, but has no ship"):
        datasets.tpdnv(sources, nwpu="tiny_set")


def test_its_classes_can_be_merged_and_dropped(sources):
    plain = datasets.tpdnv(sources).split("train").class_counts()
    mapped = datasets.tpdnv(sources, classes={"ship": None}, single_class=True).split("train")
    assert mapped.class_counts().tolist() == [plain[:2].sum()]
