import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import frame, split

from openwater.data.index import NO_CLASS
from openwater.evaluation.coco import CocoMetrics, coco_metrics
from openwater.evaluation.metrics import score
from openwater.evaluation.predictions import from_records


def record(box, confidence, label=0, image=1):
    left, top, right, bottom = box
    return {
        "image_id": image,
        "category_id": label + 1,
        "bbox": [left, top, right - left, bottom - top],
        "score": confidence,
    }


def scored(frames, records, cap=100):
    data = split(frames)
    return score(data, from_records(records, data), cap)


def random_case(seed):
    """With crowds, empty frames, frames without detections, and one that passes the cap."""
    random, frames, records = np.random.default_rng(seed), [], []
    for number in range(1, 9):
        count = random.integers(14) if number > 1 else 0
        corners = random.uniform(0, 300, (count, 2))
        boxes = np.hstack([corners, corners + np.exp(random.uniform(1.5, 5, (count, 2)))])
        labels = random.integers(2 + seed % 2, size=count)
        frames.append(frame(boxes, labels, random.random(count) < 0.2, number=number))
        for _ in range({2: 0, 3: 400}.get(number, 20)):
            row = random.integers(count + 1)
            box, label = (
                (boxes[row], labels[row]) if row < count else (np.array([5, 5, 60, 50]), random.integers(3))
            )
            jitter = random.uniform(-0.2, 0.2, 4) * np.tile(box[2:] - box[:2], 2)
            records.append(record((box + jitter).tolist(), round(random.random(), 2), int(label), number))
    return frames, records


def pycocotools_evaluation(frames, records, cap):
    rows = [
        (f.id, *row)
        for f in frames
        for row in zip(f.boxes.tolist(), f.labels.tolist(), f.ignored, strict=True)
    ]
    annotations = [
        record(box, 1, label, image)
        | {"id": number, "iscrowd": int(crowd), "area": (box[2] - box[0]) * (box[3] - box[1])}
        for number, (image, box, label, crowd) in enumerate(rows, 1)
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": f.id} for f in frames],
        "annotations": annotations,
        "categories": [{"id": number} for number in (1, 2, 3)],
    }
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes([dict(item) for item in records]), "bbox")
    evaluation.params.maxDets = [1, 10, cap]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def assert_equals_pycocotools(frames, records):
    ours, theirs = scored(frames, records), pycocotools_evaluation(frames, records, 100)
    names = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100"]
    assert [-1 if ours[name] is None else ours[name] for name in names] == pytest.approx(
        theirs.stats[:9], abs=1e-9
    )
    per_class = [-1 if figures["AP"] is None else figures["AP"] for figures in ours["per_class"].values()]
    assert per_class == pytest.approx(theirs.eval["precision"][:, :, :, 0, 2].mean((0, 1)), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_coco_metrics_equal_pycocotools(seed):
    assert_equals_pycocotools(*random_case(seed))


def test_another_cap_equals_pycocotools():
    frames, records = random_case(1)
    precision = pycocotools_evaluation(frames, records, 500).eval["precision"][..., 0, 2]
    assert scored(frames, records, 500)["AP"] == pytest.approx(precision[precision >= 0].mean(), abs=1e-9)
    assert scored(frames, records, 500)["AP"] != scored(frames, records)["AP"]


A, B, ELSEWHERE = [0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 60, 60]


def test_the_papers_ap_has_its_ramp():
    metrics = scored([frame([A, B], [0, 0])], [record(A, 0.9)])
    assert metrics["AP50"] == pytest.approx(51 / 101)
    assert metrics["paper"]["mAP50"] == pytest.approx(
        0.5 + 0.25
    )  # level to a recall of a half, then down to 0


def test_the_papers_precision_and_recall_are_at_the_best_f1():
    found = [record(A, 0.9), record(A, 0.8), record(B, 0.7), record(ELSEWHERE, 0.1), record(ELSEWHERE, 0.05)]
    paper = scored([frame([A, B], [0, 0])], found)["paper"]
    assert 0.6 < paper["confidence"] < 0.7
    assert paper["R"] == 1
    assert paper["P"] == pytest.approx(np.interp(paper["confidence"], [0.1, 0.7], [2 / 4, 2 / 3]))


def test_each_threshold_has_its_own_matches():
    loose, tight = record([0, 0, 10, 6.2], 0.9), record([0, 0, 10, 9.2], 0.8)
    paper = scored([frame([A], [0])], [loose, tight])["paper"]
    # The loose box matches up to 0.6. From there to 0.9 the tight one does, behind one false alarm.
    assert paper["mAP50_95"] == pytest.approx((3 * 1 + 6 * 0.5) / 10, abs=0.005)


@pytest.mark.parametrize(("region_label", "is_excused"), [(NO_CLASS, True), (0, True), (1, False)])
def test_a_detection_in_an_ignored_region_is_neither_hit_nor_false_alarm(region_label, is_excused):
    labelled = frame([A, [40, 40, 99, 99]], [0, region_label], [False, True])
    without, with_it = (
        scored([labelled], [record(A, 0.5), *more]) for more in ([], [record(ELSEWHERE, 0.9)])
    )
    assert (with_it["AP"] == without["AP"]) == is_excused
    assert (with_it["paper"]["mAP50"] == without["paper"]["mAP50"]) == is_excused
    assert without["AP"] == pytest.approx(1)
    assert without["per_class"]["boat"]["AP"] is None


def test_no_detections_score_zero_and_no_objects_score_nothing():
    missed = scored([frame([A], [0])], [])
    assert (missed["AP"], missed["paper"]["mAP50"], missed["paper"]["R"]) == (0, 0, 0)
    assert scored([frame([], [])], [record(A, 0.5)])["AP"] is None
    assert scored([frame([], [])], [])["paper"]["mAP50"] is None


def test_calling_the_metric_on_each_frame_gives_the_same_total():
    frames, records = random_case(1)
    data = split(frames)
    found, metric = from_records(records, data), CocoMetrics(data.classes, 100)
    for pair in zip(found, frames, strict=True):
        metric(*pair)
    assert metric.compute() == coco_metrics(data, found, 100)


@pytest.mark.parametrize("seed", range(4))
def test_ties_and_boxes_on_a_threshold_or_a_size_limit_equal_pycocotools(seed):
    """On a coarse grid, with many objects for each detection to choose among."""
    random, frames, records = np.random.default_rng(seed), [], []

    def boxes(count):
        corners = 16 * random.integers(3, size=(count, 2))
        return np.hstack([corners, corners + random.choice([0, 16, 32, 48, 64, 96, 112], (count, 2))])

    for number in range(1, 5):
        frames.append(frame(boxes(25), random.integers(2, size=25), random.random(25) < 0.1, number=number))
        records += [
            record(box, round(random.random(), 1), int(random.integers(2)), number)
            for box in boxes(60).tolist()
        ]
    assert_equals_pycocotools(frames, records)
