"""`data.classes` and `data.single_class`, and how any class name is written in such a key."""

import json

import pytest
from label_files import SCENE, save, scene_of, write
from support import job

import openwater
from openwater import datasets
from openwater.config.invocation import read_invocation
from openwater.data.index import NO_CLASS
from openwater.errors import OpenwaterError
from openwater.experiments.sweeps.expansion import expand
from openwater.transforms import SmallObjectMultiplication


def given(*words, **keys):
    return read_invocation("evaluate", words, keywords=keys).config()


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_classes_are_renamed_merged_and_dropped(tmp_path, format):
    dataset = datasets.folder(
        save(format, tmp_path), classes={"BUOY": "Thing", "swimmer": "thing", "boat": None}
    )
    assert dataset.classes == ("Thing",)
    assert scene_of(dataset)["val"] == {"d": [("Thing", 3, 4, 9, 11), ("Thing", 20, 40, 24, 45)]}
    (frame,) = dataset.split("val").frames
    assert frame.boxes[frame.ignored].tolist() == [[50, 33, 96, 64]]
    assert frame.labels[frame.ignored].tolist() == [NO_CLASS]


def test_a_single_class_leaves_out_what_was_dropped(tmp_path):
    dataset = datasets.folder(save("coco", tmp_path), classes={"boat": None}, single_class=True)
    assert (dataset.classes, dataset.split("val").class_counts().tolist()) == (("object",), [2])


def test_names_can_be_swapped_and_a_box_labelled_twice_counts_once(tmp_path):
    root = save("coco", tmp_path, {"val": {"a": [("boat", 1, 1, 9, 9), ("buoy", 1, 1, 9, 9)]}})
    swapped = datasets.folder(root, classes={"boat": "swimmer", "swimmer": "boat"})
    assert [row[0] for row in scene_of(swapped)["val"]["a"]] == ["swimmer", "buoy"]
    merged = datasets.folder(root, classes={"boat": "buoy"})
    assert scene_of(merged)["val"]["a"] == [("buoy", 1, 1, 9, 9)]
    assert merged.split("val").category_ids == (2, 3)


def test_no_map_moves_an_image_between_splits(tmp_path):
    images = {f"{n}": [("swimmer" if n in (3, 7) else "boat", 1, 1, 9, 9)] for n in range(20)}
    root = save("coco", tmp_path, {"train": images})
    plain, single = (scene_of(datasets.folder(root, single_class=one))["val"] for one in (False, True))
    assert list(plain) == list(single)


@pytest.mark.parametrize("data", ["synthetic", "demo", "tpdnv", "seadronessee"])
def test_every_kind_of_data_has_the_keys(data):
    config = given(f"data={data}", "data.classes={boat:null}", "data.single_class=true")["data"]
    assert (config["classes"], config["single_class"]) == ({"boat": None}, True)


def test_training_inspect_and_convert_see_the_new_classes(tmp_path):
    assert job("data.classes={swimmer:swimmer,*:other}").card.classes == ("swimmer", "other")
    data = {"root": save("yolo", tmp_path / "data"), "classes": {"swimmer": "naufragé", "boat": None}}
    openwater.convert(data=data, format="coco", output=tmp_path / "copy")
    copy = datasets.folder(tmp_path / "copy")
    assert copy.classes == ("buoy", "naufragé")
    assert copy.split("val").frames[0].ignored.sum() == 1
    inspected = openwater.inspect(data=data, samples=0, output=tmp_path / "seen")
    assert json.loads((inspected.path / "result.json").read_bytes())["classes"] == ["buoy", "naufragé"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"classes": {"bouy": "boat"}}, "data.classes: there is no class bouy. Did you mean buoy"),
        ({"classes": {"boat": "a", "Boat": "b"}}, "twice"),
        ({"classes": {"boat": ["a"]}}, "one new name"),
        ({"classes": {"boat": " "}}, "one new name"),
        ({"classes": {"boat": "ignore"}}, "write null"),
        ({"classes": ["boat"]}, "is written as"),
        ({"single_class": "boat"}, "true or false"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, keys, message):
    with pytest.raises(OpenwaterError, match=message):
        datasets.folder(save("coco", tmp_path, SCENE), **keys)


NAMES = [
    "life raft",
    "bouée",
    "船",
    "🛟",
    "007",
    "1.10",
    "null",
    "true",
    "man's boat",
    'a "b"',
    "a,b:{c}",
    "a\\",
    "$5",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_written(name):
    expected = {name: name, "car": None}
    assert given(classes=expected, data={"classes": expected})["data"]["classes"] == expected
    assert given(f"classes={{car:{quoted(name)}}}")["classes"] == {"car": name}
    assert given(f"classes={{{quoted(name)}: {quoted(name)}, car: null}}")["classes"] == expected


def quoted(name):
    return f"'{name}'" if '"' in name else f'"{name}"'


@pytest.mark.parametrize(
    "words",
    [
        ["classes={life raft:bouée,007:man's boat,car:null}"],
        [r"classes={ life\ raft: bouée, 007: man's boat, car: None, }"],
        ["classes='{life raft:bouée,007:man's boat,car:null}'"],
        ["classes=life raft:bouée", "classes=007:man's boat", "classes=car:null"],  # as a shell expands it
    ],
)
def test_names_need_no_quotes(words):
    assert given(*words)["classes"] == {"life raft": "bouée", "007": "man's boat", "car": None}


@pytest.mark.parametrize(("word", "message"), [("{a:b,a:c}", "twice"), ("{a,b}", "Write it as")])
def test_a_map_that_cannot_be_read_is_refused(word, message):
    with pytest.raises(OpenwaterError, match=message):
        given(f"classes={word}")


def test_a_given_map_replaces_that_of_a_config_file(tmp_path):
    write(tmp_path / "data/mine.yaml", "defaults: [seadronessee, _self_]\nclasses: {ship: boat}")
    invocation = read_invocation("inspect", ["data=mine", "data.classes={car:null}"], tmp_path)
    assert invocation.config()["data"]["classes"] == {"car": None}


def test_numbers_by_class_are_written_alike():
    words = ["class_loss=focal", "head.class_loss.class_weights={life raft:2,bouée:1e-5}"]
    weights = read_invocation("train", words).config()["head"]["class_loss"]["class_weights"]
    assert weights == {"life raft": 2, "bouée": 1e-5}


def test_maps_can_be_swept():
    invocation = read_invocation("train", ["data.classes=null,{a:b,c:null},{é:b,c:d}"])
    (table,) = expand(invocation.configs, invocation.overrides, multirun=True).tables
    maps = [config.settings.data["classes"] for (config,) in table.configs.values()]
    assert maps == [None, {"a": "b", "c": None}, {"é": "b", "c": "d"}]


def test_copies_of_small_objects_are_counted_whatever_the_case(tmp_path):
    train = datasets.folder(save("coco", tmp_path), classes={"boat": "Boat"}).split("train")
    assert SmallObjectMultiplication({"boat": 2, "BUOY": 3}).for_split(train).copies == (2, 3, 0)
