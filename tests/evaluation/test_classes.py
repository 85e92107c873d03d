"""`classes=`, `data.classes` and `nms_iou` wherever a model or another tool's predictions are used."""

import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from inference import spots
from label_files import SCENE, coco_labels, write
from support import job, result

import openwater
from openwater.data.classes import map_classes
from openwater.errors import OpenwaterError
from openwater.inference import search_job
from openwater.inference.class_mapping import mapped_card
from openwater.inference.weights import ModelCard, read_card

TRUST = [spots.__name__]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return spots.write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def weights(*classes, **card):
    return spots.write_weights(Path("spots.safetensors"), classes=classes or spots.CLASSES, **card)


def evaluate(data, *words, **keys):
    return openwater.evaluate(f"data.root={data}", *words, trust=TRUST, speed=False, **keys)


def ap50(evaluation):
    return {name: own["AP50"] for name, own in evaluation.metrics["per_class"].items()}


def two_colours():
    """A red and a green box that overlap by an IoU of 0.76."""
    image = spots.scene(swimmer=None)
    image[60:80, 40:60, 0] = 240
    image[62:78, 40:60:2] = spots.WATER, 200, spots.WATER
    return image


def test_names_match_whatever_their_case(data):
    file = weights("Swimmer", "BOAT", thresholds={"Swimmer": 0.5, "BOAT": 0.3})
    scored = evaluate(data, weights=file)
    assert ap50(scored) == {"boat": 1, "swimmer": 1}
    assert result(scored.path)["stored_thresholds"]["swimmer"]["threshold"] == 0.5
    predictor = openwater.load(file, trust=TRUST, threshold={"swimmer": 0.1})
    assert predictor.thresholds == {"Swimmer": 0.1, "BOAT": 0.3}


def test_a_models_classes_are_scored_under_the_datas_names(data):
    file = weights("person", "ship")
    with pytest.raises(OpenwaterError, match=r"none is shared.*classes=\{person:swimmer\}.*data\.classes"):
        evaluate(data, weights=file)
    assert ap50(evaluate(data, "classes={Person:swimmer,ship:Boat}", weights=file)) == {
        "boat": 1,
        "swimmer": 1,
    }
    assert ap50(evaluate(data, "classes={person:swimmer,*:null}", weights=file)) == {"boat": 0, "swimmer": 1}
    assert len(openwater.read_runs("runs")) == 2


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ({"persn": "swimmer"}, "no class persn. Did you mean person"),
        ({"person": "swimer"}, "the data has no class swimer. Did you mean swimmer"),
        ({"*": None}, "drops every class"),
    ],
)
def test_a_name_that_matches_nothing_is_refused(data, classes, message):
    with pytest.raises(OpenwaterError, match=message):
        evaluate(data, weights=weights("person", "boat"), classes=classes)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("data.single_class=true", {"object": 1}),
        ("data.classes={swimmer:bouée de sauvetage,boat:null}", {"bouée de sauvetage": 1}),
        ("data.classes={swimmer:boat}", {"boat": 1}),
    ],
)
def test_a_model_and_its_predictions_follow_the_datas_map(data, word, expected):
    plain = evaluate(data, weights=weights())
    assert ap50(evaluate(data, word, weights=weights())) == expected
    by_id = openwater.evaluate(f"data.root={data}", word, predictions=plain.path / "predictions.json")
    assert ap50(by_id) == expected


@pytest.mark.parametrize("views", [{}, {"flip": True}])
def test_merged_classes_give_one_box(views):
    def found(**keys):
        return openwater.load(weights(), trust=TRUST, image_size=256, views=views, **keys)(two_colours())

    apart, merged = found(), found(classes={"*": "thing"})
    assert sorted(apart.names) == ["boat", "swimmer"]
    assert (merged.names, merged.scores.tolist()) == (["thing"], [apart.scores.max()])
    assert found(classes={"swimmer": None}).names == ["boat"]


def test_the_nms_iou_can_be_set_and_is_stored(data):
    root = data.parent / "overlapping"
    spots.write_image(root / "images/val/a.png", two_colours())
    (root / "labels/val").mkdir(parents=True)
    (root / "labels/val/a.txt").write_text("0 0.2 0.5 0.08 0.14")

    def scored(**keys):
        keys |= {"weights": weights(), "image_size": 256}
        folder = evaluate(root, "data.single_class=true", **keys).path
        return folder, len(json.loads((folder / "predictions.json").read_bytes()))

    (usual, one), (loose, two) = scored(store=True), scored(store=True, nms_iou=0.9)
    assert (one, two) == (1, 2)
    assert [read_card(folder).architecture["head"]["nms_iou"] for folder in (usual, loose)] == [0.7, 0.9]
    with pytest.raises(OpenwaterError, match="nms_iou is for weights="):
        openwater.evaluate(f"data.root={data}", predictions="found.json", nms_iou=0.5)


def test_thresholds_follow_the_names(data):
    classes = {"person": "swimmer"}
    tuned = evaluate(data, weights=weights("person", "boat"), classes=classes, recall=0.5, store=True).path
    images = sorted((data / "images" / "val").iterdir())
    for keys, expected in (({}, 6), ({"recall": 0.75}, 9), ({"threshold": {"Swimmer": 0.01}}, 12)):
        predictor = openwater.load(tuned, trust=TRUST, classes=classes, **keys)
        assert sum(found.names.count("swimmer") for found in predictor(images)) == expected


def test_merged_classes_take_the_lowest_thresholds():
    table = {"a": [0.9, 0.4], "b": [0.8, 0.7, 0.2], "c": [0.1]}
    card = ModelCard(
        {}, ("a", "b", "c"), 64, thresholds={"a": 0.5, "b": 0.3, "c": 0.1}, recall_thresholds=table
    )
    merged = mapped_card(card, map_classes(card.classes, {"b": "a", "c": None}))
    assert merged == replace(card, classes=("a",), thresholds={"a": 0.3}, recall_thresholds={"a": [0.8, 0.2]})


def test_predict_writes_the_new_names(here):
    spots.write_image(here / "in/a.png", spots.scene(boat=(100, 100, 160, 130)))
    words = ["classes={swimmer:naufragé,boat:null}", "threshold={Naufragé:0.5}", "draw=false"]
    found = openwater.predict(*words, weights=weights(), source="in", trust=TRUST)
    assert (result(found.path)["thresholds"], result(found.path)["detections"]) == (
        {"naufragé": 0.5},
        {"naufragé": 1},
    )


def test_an_export_holds_the_map():
    pytest.importorskip("onnxruntime")
    file = weights(thresholds={"swimmer": 0.4, "boat": 0.3})
    keys = {"classes": {"*": "thing"}, "trust": TRUST, "image_size": 256}
    exported = openwater.load(openwater.export(weights=file, **keys).path, trust=TRUST)
    assert exported.thresholds == {"thing": 0.3}
    assert exported.runtime(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))[1].shape[2] == 1
    found, expected = exported(two_colours()), openwater.load(file, **keys)(two_colours())
    assert found.names == ["thing"]
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.1)


@pytest.mark.parametrize(
    ("key", "names"), [("category_name", ("Person", "surfer", "kite")), ("category_id", (0, 7, 33))]
)
def test_another_tools_classes_merge_without_repeats(data, here, key, names):
    person, surfer, kite = names
    records = [
        {"image_id": 100 + n, key: name, "bbox": [10 + 8 * n + shift, 50, 24, 20], "score": score}
        for n in range(12)
        for name, shift, score in ((person, 0, 0.9), (surfer, 1, 0.8), (kite, 60, 0.95))
    ]
    records.append(records[0] | {"score": 0.1})  # a repeat within a class is the tool's own
    (here / "found.json").write_text(json.dumps(records))
    with pytest.raises(OpenwaterError, match="classes="):
        openwater.evaluate(f"data.root={data}", predictions="found.json")
    word = f"classes={{{person}:swimmer,{surfer}:swimmer,*:null}}"
    scored = openwater.evaluate(f"data.root={data}", word, predictions="found.json")
    assert ap50(scored)["swimmer"] == 1
    stored = json.loads((scored.path / "predictions.json").read_bytes())
    assert sorted((one["category_id"], one["score"]) for one in stored) == [(3, 0.1), *[(3, 0.9)] * 12]


def test_the_keys_change_a_runs_id_only_when_used():
    file = f"weights={weights('person', 'boat')}"
    assert job().id == job("data.classes={}", "~data.single_class").id != job("data.single_class=true").id
    assert job(file, spots.TRUST).id != job(file, spots.TRUST, "classes={person:swimmer}").id
    with pytest.raises(OpenwaterError, match="Did you mean person"):
        job(file, spots.TRUST, "classes={persn:swimmer}")
    with pytest.raises(OpenwaterError, match=r"use data\.classes"):
        job("classes={person:swimmer}")


def test_unused_keys_change_no_request(here):
    write(here / "data/val.json", json.dumps(coco_labels(SCENE["val"])))
    write(here / "found.json", "[]")
    scored = openwater.evaluate("data.root=data", predictions="found.json")
    assert result(scored.path)["request"] == "11c550397e"  # from before there were such keys

    source = spots.write_image(here / "a.png", spots.scene())
    with mock.patch.object(search_job, "digest_request", wraps=search_job.digest_request) as digest:
        openwater.predict(weights=weights(), source=source, trust=TRUST, draw=False)
    assert "classes" not in digest.call_args.args[0]
