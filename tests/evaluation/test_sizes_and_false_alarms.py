"""AP in size bins against pycocotools, and recall within false alarms against trying every threshold."""

import json
import shutil

import numpy as np
import pytest
from label_files import coco_labels, write, write_image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import frame, result, split, train, trained

import openwater
from openwater import datasets
from openwater.errors import OpenwaterError
from openwater.evaluation.metrics import score_in_full
from openwater.evaluation.predictions import from_records, read_predictions
from openwater.evaluation.size_bins import size_edges


def pycocotools_precision(labels, predictions, ranges, categories):
    """(ranges, thresholds): the mean over the classes that have objects."""
    truth = COCO(labels)
    truth.dataset.setdefault("info", {})
    for annotation in truth.anns.values():
        annotation.setdefault("iscrowd", 0)  # SeaDronesSee's have none
    oracle = COCOeval(truth, truth.loadRes(str(predictions)), "bbox")
    oracle.params.catIds, oracle.params.maxDets = categories, [100]
    oracle.params.areaRng = [[low**2, high**2] for low, high in ranges]
    oracle.evaluate()
    oracle.accumulate()
    return np.ma.masked_less(oracle.eval["precision"][..., 0], 0).mean((1, 2)).T.filled(np.nan)


def assert_equals_pycocotools(metrics, labels, predictions, edges, categories):
    bins = list(zip([0, *edges], [*edges, 1e5], strict=True))
    precision = pycocotools_precision(labels, predictions, [(0, 32), (32, 96), (96, 1e5), *bins], categories)
    assert [metrics[name] for name in ("APs", "APm", "APl")] == pytest.approx(precision[:3].mean(1), abs=1e-9)
    ours = np.array(
        [[own[key] for key in ("AP", "AP50", "AP75")] for own in metrics["by_size"].values()], float
    )
    theirs = np.c_[precision[3:].mean(1), precision[3:, 0], precision[3:, 5]]
    assert ours == pytest.approx(theirs, abs=1e-9, nan_ok=True)


@pytest.fixture
def masks(tmp_path):
    """Labels whose areas are those of masks, with sizes on the edges, crowds, and predictions for them."""
    random, images, found = np.random.default_rng(0), {}, []
    for number in range(1, 7):
        corners, sides = (
            random.integers(300, size=(30, 2)),
            random.choice([4, 8, 12, 16, 32, 40, 120], (30, 1)),
        )
        images[number] = [
            (("boat", "buoy")[n % 2], *box) for n, box in enumerate(np.c_[corners, corners + sides].tolist())
        ]
        for n, box in enumerate(np.c_[corners, sides, sides].tolist() * 2):
            moved = (box + box[2] * random.uniform(-0.15, 0.15, 4)).tolist()
            found.append(
                {"image_id": number, "category_id": n % 2 + 1, "bbox": moved, "score": random.random()}
            )
    labels = coco_labels(images, classes=("boat", "buoy"), size=(500, 500))
    for one in labels["annotations"]:
        one |= {"area": one["bbox"][2] ** 2 * random.choice([1, 0.5]), "iscrowd": int(random.random() < 0.1)}
    file = write(tmp_path / "data" / "instances_val.json", json.dumps(labels))
    return file, write(tmp_path / "found.json", json.dumps(found))


@pytest.mark.parametrize(
    ("words", "edges", "names"),
    [
        ([], [8, 16, 32], "0-8 8-16 16-32 32-inf"),
        (["size_bins=TinyPerson"], [8, 12, 20, 32], "0-8 8-12 12-20 20-32 32-inf"),
        (["size_bins=[0,1,10.5]"], [1, 10.5], "0-1 1-10.5 10.5-inf"),
    ],
)
def test_bins_go_by_the_labels_areas_as_in_pycocotools(masks, tmp_path, words, edges, names):
    labels, found = masks
    keys = {"predictions": found, "data": {"root": labels.parent}, "output": tmp_path / "out"}
    metrics = openwater.evaluate(*words, **keys).metrics
    assert (list(metrics["by_size"]), metrics["size_bins"]) == (names.split(), edges)
    assert_equals_pycocotools(metrics, labels, found, edges, [1, 2])
    (line,) = openwater.read_runs(tmp_path / "out").to_dict("records")
    last = names.split()[-1]
    assert (line[f"AP50_{last}"], line["R_FA1"]) == (metrics["by_size"][last]["AP50"], metrics["R_FA1"])


@pytest.mark.slow
def test_the_official_labels_equal_pycocotools_in_each_bin(official_val, tmp_path):
    found = official_val / "sample_predictions.json"
    metrics = openwater.evaluate(predictions=found, data={"root": official_val}, output=tmp_path).metrics
    assert_equals_pycocotools(
        metrics, official_val / "instances_val.json", found, [8, 16, 32], [1, 2, 3, 4, 5]
    )


def test_an_area_survives_class_maps_and_convert_and_changes_no_fingerprint(tmp_path):
    labels = coco_labels({"a": [("boat", 0, 0, 10, 10 + n) for n in range(8)]})
    write_image(tmp_path / "data" / "a.jpg")
    file = write(tmp_path / "data" / "instances_val.json", json.dumps(labels))
    plain = datasets.folder(file.parent).split("val")
    for one, area in zip(labels["annotations"], [50, "60,5", 0, -1, None, "", float("nan"), []], strict=True):
        one["area"] = area
    write(file, json.dumps(labels))
    assert datasets.folder(file.parent).split("val").fingerprint() == plain.fingerprint()
    copy = openwater.convert(data={"root": file.parent}, format="coco", output=tmp_path / "copy").path
    for dataset in (datasets.folder(file.parent, single_class=True), datasets.folder(copy)):
        assert dataset.split("val").frames[0].areas.tolist() == [50, 60.5, 120, 130, 140, 150, 160, 170]


@pytest.mark.parametrize(
    "bins", [[], [0], [16, 8], [8, 8], [-4, 8], [float("nan")], list(range(1, 18)), "tod"]
)
def test_bins_that_make_no_sense_are_refused(bins):
    with pytest.raises(OpenwaterError, match="size_bins"):
        size_edges(bins)


def test_a_finished_run_is_scored_again_for_other_bins_and_not_trained(tmp_path):
    run = trained(tmp_path / "runs")
    first, weights = result(run), (run / "model.safetensors").stat().st_mtime_ns
    assert trained(tmp_path / "runs", "size_bins=[20]") == run
    assert list(result(run)["metrics"]["by_size"]) == ["0-20", "20-inf"]
    assert trained(tmp_path / "runs") == run
    assert (result(run), (run / "model.safetensors").stat().st_mtime_ns) == (first, weights)
    shutil.move(run / "predictions.json", tmp_path)
    assert (train(tmp_path / "runs", "size_bins=[20]"), result(run)) == (0, first)


def test_recall_within_false_alarms_is_the_best_of_every_threshold():
    random, frames, records, truth = np.random.default_rng(0), [], [], []
    for number in range(1, 31):
        count = random.integers(5)  # of the eight places, the rest are open sea
        boxes, labels = np.array([0, 0, 20, 20]) + 30 * np.arange(8)[:, None], random.integers(2, size=8)
        frames.append(frame(boxes[:count], labels[:count], number=number))
        for place in np.flatnonzero(random.random(8) < 0.8).tolist():
            confidence = round(random.beta(4, 2) if place < count else random.beta(2, 4), 1)  # with many ties
            truth.append((labels[place], confidence, place < count))
            box = [*boxes[place, :2].tolist(), 20, 20]
            records.append(
                {"image_id": number, "category_id": labels[place] + 1, "bbox": box, "score": confidence}
            )
    data = split(frames)
    metrics = score_in_full(data, from_records(records, data), 100, ())
    labels, scores, is_hit = map(np.array, zip(*truth, strict=True))
    for figures, own in ((metrics, [0, 1]), (metrics["per_class"]["boat"], [1])):
        passed = [np.isin(labels, own) & (scores >= least) for least in np.arange(12) / 10]
        for name, alarms in (("R_FA0.1", 3), ("R_FA1", 30)):
            hits = max((kept & is_hit).sum() for kept in passed if (kept & ~is_hit).sum() <= alarms)
            assert 0 < figures[name] == pytest.approx(hits / data.class_counts()[own].sum())
    assert metrics["R_FA0.1"] < metrics["R_FA1"] < 1
    assert metrics["per_class"]["buoy"]["R_FA1"] is None


def test_stored_predictions_are_read_as_any_others(masks):
    labels, file = masks
    data = datasets.folder(labels.parent).split("val")
    records = [one | {"score": round(one["score"], 1)} for one in json.loads(file.read_bytes())[60:]]
    for own in (records, records[::-1], [one | {"category_name": "boat"} for one in records], []):
        read = read_predictions(write(file, json.dumps(own)), data)
        assert [[values.tolist() for values in found] for found in read] == [
            [values.tolist() for values in found] for found in from_records(own, data)
        ]
    for damage in ({"bbox": [0, 0, -1, 5]}, {"bbox": [1, 2]}, {"score": None}, {"image_id": 99}):
        with pytest.raises(OpenwaterError, match="Prediction 2 of"):
            read_predictions(write(file, json.dumps([records[0], records[1] | damage])), data)
