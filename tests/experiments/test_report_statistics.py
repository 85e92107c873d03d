import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats
from staged_runs import shaken
from support import frame, split

from openwater.boxes import Detections
from openwater.evaluation.breakdowns import CONDITIONS, map50_by_band, precision_at_recalls
from openwater.evaluation.matches import confusion_matrix, list_objects, match_split
from openwater.evaluation.metrics import score
from openwater.evaluation.predictions import to_records
from openwater.experiments.report.significance import difference, spread


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (2, 5), (10, 4)])
@pytest.mark.parametrize("shift", [-0.3, 0.0, 0.01, 0.3])
def test_intervals_and_verdicts_are_scipys_welch_test(seeds, shift):
    random = np.random.default_rng(seeds)
    row, baseline = random.normal(0.4 + shift, 0.02, seeds[0]), random.normal(0.4, 0.005, seeds[1])
    ours, theirs = difference(spread(row), spread(baseline)), stats.ttest_ind(row, baseline, equal_var=False)
    assert spread(row) == pytest.approx((row.mean(), row.std(ddof=1), seeds[0]))
    assert (ours.value - ours.margin, ours.value + ours.margin) == pytest.approx(theirs.confidence_interval())
    real = "better" if theirs.statistic > 0 else "worse"
    assert ours.verdict == (real if theirs.pvalue < 0.05 else "within noise")


def test_one_seed_on_either_side_gives_no_interval():
    one, three = spread([0.9]), spread([0.1, 0.11, 0.12])
    assert difference(one, three).verdict == difference(three, one).verdict == "unknown"


def test_seeds_that_all_score_the_same_do_not_differ():
    assert difference(spread([0.1] * 3), spread([0.1] * 2)).verdict == "within noise"


def test_missing_figures_are_not_zeros():
    assert spread([None, 0.5, float("nan")]) == (0.5, None, 1)
    assert spread([None]) is None


@pytest.fixture(scope="module")
def scenes():
    """Objects lie apart, where the papers' matching and COCO's agree. The third class has none."""
    random, frames = np.random.default_rng(0), []
    for number, altitude in enumerate([10, 19.9, 20, 49, 100, 250, None] * 4, 1):
        corners = np.c_[np.arange(5) * 120 + 10, random.uniform(0, 400, 5)]
        boxes = np.c_[corners, corners + random.uniform(8, 50, (5, 2))]
        frames.append(replace(frame(boxes, random.integers(2, size=5), number=number), altitude=altitude))
    return split(frames), shaken(split(frames), 0.7, seed=0)


def test_precision_curves_are_pycocotools(scenes):
    labelled, detections = scenes
    perfect = [
        Detections(torch.from_numpy(one.boxes), torch.ones(5), torch.from_numpy(one.labels))
        for one in labelled.frames
    ]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": one.id} for one in labelled.frames],
        "categories": [{"id": key} for key in labelled.category_ids],
        "annotations": [
            record | {"id": number, "area": 1, "iscrowd": 0}
            for number, record in enumerate(to_records(labelled, perfect), 1)
        ],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        oracle = COCOeval(truth, truth.loadRes(to_records(labelled, detections)), "bbox")
        oracle.evaluate()
        oracle.accumulate()
    ours = precision_at_recalls(match_split(labelled, detections, 300), list_objects(labelled), 3)
    assert ours[:2] == pytest.approx(oracle.eval["precision"][0, :, :2, 0, -1].T)
    assert np.isnan(ours[2]).all()


def test_a_band_scores_as_its_frames_would_alone(scenes):
    labelled, detections = scenes
    matches, objects = match_split(labelled, detections, 300), list_objects(labelled)
    altitude, pitch = (map50_by_band(matches, objects, labelled, condition) for condition in CONDITIONS)
    for band, heights in ((0, (10, 19.9)), (1, (20, 49)), (3, (100, 250))):
        chosen = [index for index, one in enumerate(labelled.frames) if one.altitude in heights]
        alone = score(split([labelled.frames[i] for i in chosen]), [detections[i] for i in chosen], 100)
        assert altitude[band] == pytest.approx(alone["paper"]["mAP50"])
    assert np.isnan([altitude[2], *pitch]).all()


def test_confusion_of_a_worked_example():
    region, swimmer, boat, buoy, sea = ([x, 0, x + 20, 20] for x in range(0, 500, 100))
    frames = [frame([], []), frame([region, swimmer, boat, buoy], [-1, 0, 1, 2], [True, False, False, False])]
    boxes = torch.tensor([swimmer, swimmer, boat, region, sea], dtype=torch.float64)
    # A hit, its duplicate, a boat taken for a buoy, one in an ignored region, and a boat on open sea.
    found = Detections(boxes, torch.linspace(0.9, 0.5, 5), torch.tensor([0, 0, 2, 0, 1]))
    matches = match_split(split(frames), [Detections(*(values[:0] for values in found)), found], 300)
    assert matches.objects.tolist() == [0, -1, -1, -1, -1]
    assert confusion_matrix(split(frames), matches).tolist() == [
        [1, 0, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [1, 1, 0, 0],
    ]
