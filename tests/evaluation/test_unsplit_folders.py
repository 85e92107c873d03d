"""What `evaluate` scores of a folder that names no split, and how it reads ids that are file numbers."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from inference import spots
from label_files import coco_labels, edit_json, write, write_image
from support import frame, result, split, trained

import openwater
from openwater.errors import OpenwaterError
from openwater.evaluation.predictions import import_predictions, to_records
from openwater.experiments.runs.result import read_labels
from openwater.inference.weights import read_card, read_weights, save_weights

NAMES = "abcdefghij"


def unsplit(root, names=NAMES):
    images = {name: [("boat", 5 + n, 10, 45 + n, 40)] for n, name in enumerate(names)}
    for name in images:
        write_image(root / f"{name}.jpg")
    write(root / "dataset.json", json.dumps(coco_labels(images, classes=("boat",))))
    return root


def evaluate(root, *words, **keys):
    return openwater.evaluate(f"data.root={root}", *words, **keys)


def scored_images(folder):
    return [frame.name for frame in read_labels(folder).frames]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    top = tmp_path_factory.mktemp("unsplit")
    words = [
        "data=seadronessee",
        f"data.root={unsplit(top / 'data')}",
        "data.limit=null",
        "data.split_seed=3",
    ]
    return trained(top / "runs", *words)


def data_of(run):
    return run.parents[1] / "data"


def test_all_of_it_is_scored_unless_a_share_is_asked_for(here):
    root = unsplit(here / "data")
    found = [
        {"image_id": n + 1, "category_id": 1, "bbox": [5 + n, 10, 40, 30], "score": 0.9} for n in range(10)
    ]
    scored = evaluate(root, predictions=write(here / "found.json", json.dumps(found)))
    assert (scored.metrics["AP"], result(scored.path)["data"]["images"]) == (pytest.approx(1), 10)
    file = spots.write_weights(here / "spots.safetensors")
    for words, images in (([], 10), (["data.val_fraction=0.2"], 2)):
        scored = evaluate(root, *words, weights=file, trust=[spots.__name__], speed=False)
        assert result(scored.path)["data"]["images"] == images


def test_a_run_repeats_its_own_validation(run):
    for keys in ({"weights": run, "speed": False}, {"predictions": run / "predictions.json"}):
        again = result(evaluate(data_of(run), **keys).path)
        assert (again["metrics"], again["data"]) == (result(run)["metrics"], result(run)["data"])
    assert result(run)["data"]["images"] == 2


def test_weights_on_their_own_know_their_images_in_a_folder_that_has_moved_and_grown(run, here):
    root = unsplit(here / "moved", "klm" + NAMES)
    shutil.copytree(data_of(run), root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.json"))
    file = shutil.copy(run / "model.safetensors", here)
    assert scored_images(evaluate(root, weights=file, speed=False).path) == scored_images(run)


def test_a_run_of_the_first_release_is_recognised_by_its_folder(run, here):
    old = shutil.copytree(run, here / "old")
    state, card = read_weights(old)
    save_weights(old / "model.safetensors", state, replace(card, validated_on=()))
    moved = shutil.copytree(data_of(run), here / "moved")
    tuned = evaluate(moved, weights=old, speed=False, store=True).path
    assert not read_card(tuned).validated_on
    again = evaluate(moved, weights=tuned, speed=False).path
    assert scored_images(tuned) == scored_images(again) == scored_images(run)


def test_training_images_are_scored_only_on_request_and_with_a_warning(run, caplog):
    assert (
        len(scored_images(evaluate(data_of(run), "data.val_fraction=1", weights=run, speed=False).path)) == 10
    )
    assert "was trained on, so scores read high" in caplog.text
    other_seed = evaluate(data_of(run), "data.split_seed=0", weights=run, speed=False)
    assert scored_images(other_seed.path) == scored_images(run)


def test_another_folder_with_the_same_names_is_scored_whole(run, here):
    root = unsplit(here / "other")
    edit_json(root / "dataset.json", lambda labels: [one["bbox"].reverse() for one in labels["annotations"]])
    assert len(scored_images(evaluate(root, weights=run, speed=False).path)) == 10


def test_a_run_that_regrouped_is_not_scored_on_the_supplied_val(here):
    for split_name, names in (("train", "abcdefgh"), ("val", "ij")):
        unsplit(here / "data" / split_name, names)
    words = ["data=seadronessee", "data.root=data", "data.limit=null", "data.regroup=true"]
    run = trained(here / "runs", *words)
    assert {Path(name).stem for name in scored_images(run)} != {"i", "j"}
    assert result(evaluate("data", weights=run, speed=False).path)["data"] == result(run)["data"]


def numbered(stems, step=25, folders=None):
    """Images with the ids 1, 2 and so on, and a perfect box for each under its file's number."""
    names = [
        f"{folder}{stem:04}.jpg" for folder, stem in zip(folders or [""] * len(stems), stems, strict=True)
    ]
    frames = [
        replace(frame([[step * n, 20, step * n + 18, 32]], [0], number=n, path=Path(name)), name=name)
        for n, name in enumerate(names, 1)
    ]
    by_id = [
        {"image_id": f.id, "category_id": 1, "bbox": [f.boxes[0, 0], 20, 18, 12], "score": 0.9}
        for f in frames
    ]
    return split(frames), by_id, [one | {"image_id": stem} for one, stem in zip(by_id, stems, strict=True)]


def imported(data, records):
    return to_records(data, import_predictions(write(Path("found.json"), json.dumps(records)), data))


@pytest.mark.parametrize("stems", [[4, 1, 6, 2, 3, 5], [0, 1, 2, 3, 4, 5], [120, 340, 560], [1, 2, 3]])
def test_ids_and_file_numbers_both_find_their_images(stems):
    data, by_id, by_number = numbered(stems)
    assert imported(data, by_id) == imported(data, by_number) == by_id


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (numbered([2, 3, 4, 1], step=1), "not beyond doubt"),  # as neighbours in a video
        (numbered([1, 2, 3, 1, 2, 3], folders=["a/"] * 3 + ["b/"] * 3), "a/0001.jpg and b/0001.jpg"),
    ],
)
def test_file_numbers_in_doubt_are_refused(case, cause):
    data, by_id, by_number = case
    assert imported(data, by_id) == by_id
    with pytest.raises(OpenwaterError, match=f"{cause}.*file_name"):
        imported(data, by_number)


def test_another_splits_ids_are_not_taken_for_file_numbers():
    data, _, by_number = numbered([7, 8, 9])
    with pytest.raises(OpenwaterError, match="no image with id 7"):
        imported(data, [one | {"bbox": [300, 300, 9, 9]} for one in by_number])
