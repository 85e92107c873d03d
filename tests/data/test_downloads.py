"""Each public data set is read as it is downloaded."""

import json
import time

import pytest
from label_files import (
    CLASSES,
    SCENE,
    coco_labels,
    scene_of,
    voc_text,
    write,
    write_image,
)

from openwater import datasets
from openwater.data.indexing.image_checks import check_images


def test_seadronessee_download(tmp_path):
    for version, suffix in (("Compressed Version", "jpg"), ("Uncompressed Version", "png")):
        for split, images in {**SCENE, "test_nogt": {"70": [], "9": []}}.items():
            labels = coco_labels(images, file_name="{}.png")
            labels["categories"].insert(0, {"id": 0, "name": "ignored"})
            if split == "test_nogt":
                del labels["annotations"]
                labels["images"] = [
                    i | {"id": int(i["file_name"][:-4]), "source": "mavic"} for i in labels["images"]
                ]
            write(tmp_path / version / "annotations" / f"instances_{split}.json", json.dumps(labels))
            for name in images:
                write_image(tmp_path / version / "images" / split.split("_")[0] / f"{name}.{suffix}")
    for _ in ("with the test list", "without it"):
        dataset = datasets.folder(tmp_path)
        assert (scene_of(dataset), dataset.classes) == (SCENE | {"test": {"9": [], "70": []}}, CLASSES)
        test = dataset.splits["test"]
        assert ([f.id for f in test.frames], test.labelled, test.category_ids) == ([9, 70], False, (1, 2, 3))
        assert test.frames[0].path == tmp_path / "Compressed Version/images/test/9.jpg"
        (tmp_path / "Compressed Version/annotations/instances_test_nogt.json").unlink(missing_ok=True)


def test_official_validation_labels_are_indexed_within_a_second(official_val):
    start = time.process_time()
    dataset = datasets.folder(official_val)
    assert time.process_time() - start < 1
    frames = dataset.split("val").frames
    assert dataset.classes == ("swimmer", "boat", "jetski", "life_saving_appliances", "buoy")
    assert (len(frames), sum(len(frame.boxes) for frame in frames)) == (1547, 9630)
    assert sum(frame.altitude is not None and frame.pitch is not None for frame in frames) == 1030 + 63
    assert (list(dataset.splits), dataset.detection_cap, dataset.repairs) == (["val"], 100, [])


def test_real_frames(mini):
    dataset = datasets.folder(mini)
    assert dataset.split("train").class_counts().tolist() == [574, 62, 5, 2, 7]
    assert dataset.split("val").class_counts().tolist() == [249, 24, 1, 1, 3]
    check_images(dataset.split("val"))


def test_tinyperson(tmp_path):
    for split in ("train", "test"):
        rows = [("sea_person", 1.5, 2.5, 4, 8), *(("earth_person", x, 9, x + 5, 20) for x in (10, 20, 30))]
        labels = coco_labels({"x": rows, "y": []}, "labeled_images/{}.jpg", ("sea_person", "earth_person"))
        for number, flag in enumerate(("none", "ignore", "uncertain", "logo")):
            labels["annotations"][number] |= {"id": number, "ignore": False, "logo": False, flag: True}
        for name in (
            f"tiny_set_{split}.json",
            f"tiny_set_{split}_with_dense.json",
            f"task/tiny_set_{split}.json",
        ):
            write(tmp_path / "tiny_set" / "annotations" / name, json.dumps(labels))
        for name in "xy":
            write_image(tmp_path / "tiny_set" / split / "labeled_images" / f"{name}.jpg")
            write_image(
                tmp_path / "tiny_set/erase_with_uncertain_dataset" / split / "labeled_images" / f"{name}.jpg"
            )
    dataset = datasets.folder(tmp_path)
    frame = dataset.splits["test"].frames[0]
    assert frame.path == tmp_path / "tiny_set/test/labeled_images/x.jpg"
    assert (frame.boxes[0].tolist(), frame.labels.tolist()) == ([1.5, 2.5, 4, 8], [0, -1, -1, -1])
    assert frame.ignored.tolist() == [False, True, True, True]
    assert list(dataset.splits) == ["train", "val", "test"]


@pytest.mark.parametrize("flat", [False, True])
def test_dior(tmp_path, flat):
    for number, split in enumerate(("train", "val", "test"), 1):
        name = f"{number:05}"
        images = "JPEGImages" if flat else f"JPEGImages-{'test' if split == 'test' else 'trainval'}"
        write_image(tmp_path / images / f"{name}.jpg")
        text = voc_text(name, [("ship", number, 2, 30, 40), ("ship", 5, 5, 5, 9)], size=(801, 796))
        text = text.replace("<difficult>0</difficult>", "")
        text = text.replace("<size>", "<source><database>DIOR</database></source><size>")
        write(tmp_path / "Annotations" / ("" if flat else "Horizontal Bounding Boxes") / f"{name}.xml", text)
        if not flat:
            write(
                tmp_path / "Annotations/Oriented Bounding Boxes" / f"{name}.xml", text.replace("bnd", "robnd")
            )
        write(tmp_path / "ImageSets/Main" / f"{split}.txt", f"{name}\r\n")
    dataset = datasets.folder(tmp_path)
    assert scene_of(dataset) == {
        split: {f"{n:05}": [("ship", n, 2, 30, 40)]} for n, split in enumerate(("train", "val", "test"), 1)
    }
    check_images(dataset.splits["val"])
    assert [repair.action for repair in dataset.repairs] == ["dropped: no area"] * 3


def test_nwpu(tmp_path):
    for name in ("001", "002"):
        write_image(tmp_path / "positive image set" / f"{name}.jpg")
        write_image(tmp_path / "negative image set" / f"{name}.jpg")
    write(tmp_path / "ground truth" / "001.txt", "(15,33),( 22,41),8 \r\n\r\n( 1, 2),(30,40),2\r\n")
    write(tmp_path / "ground truth" / "002.txt", "(5,6),(7,8),10")
    write(tmp_path / "readme.txt", "This is a 10-class data set: (x1,y1),(x2,y2),a")
    dataset = datasets.folder(tmp_path, val_fraction=1)
    frames = dataset.split("val").frames
    assert {f.name: ([dataset.classes[i] for i in f.labels], f.boxes.tolist()) for f in frames} == {
        "negative image set/001.jpg": ([], []),
        "negative image set/002.jpg": ([], []),
        "positive image set/001.jpg": (["harbor", "ship"], [[15, 33, 22, 41], [1, 2, 30, 40]]),
        "positive image set/002.jpg": (["vehicle"], [[5, 6, 7, 8]]),
    }


def test_visdrone(tmp_path):
    rows = "1,2,30,40,1,4,0,1,\n5,5,9,9,0,0,0,0\n6,6,9,9,0,11,0,0\n7,7,9,9,0,1,0,0\n8,8,2,2,1,10,1,2\n"
    for number, split in enumerate(("train", "val", "test-dev")):
        name = f"000000{number}_02999_d_0000005"
        write_image(tmp_path / f"VisDrone2019-DET-{split}" / "images" / f"{name}.jpg")
        write(tmp_path / f"VisDrone2019-DET-{split}" / "annotations" / f"{name}.txt", rows)
    dataset = datasets.folder(tmp_path)
    [frame] = dataset.splits["test"].frames
    assert scene_of(dataset)["val"] == {
        "0000001_02999_d_0000005": [("car", 1, 2, 31, 42), ("motor", 8, 8, 10, 10)]
    }
    assert (frame.labels.tolist(), frame.ignored.tolist()) == ([3, -1, -1, 0, 9], [0, 1, 1, 1, 0])
    assert (len(dataset.classes), frame.clip) == (10, "0000002")
