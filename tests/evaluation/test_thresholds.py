import numpy as np
import pytest
import torch
from support import frame, split

from openwater.boxes import Detections
from openwater.errors import OpenwaterError
from openwater.evaluation.thresholds import (
    DEFAULT_THRESHOLD,
    look_up,
    recall_curves,
    recall_table,
    thresholds_of,
)

OBJECT, ELSEWHERE = [10, 10, 30, 30], [100, 100, 120, 120]


def choose_thresholds(data, detections, recall=None):
    return thresholds_of(recall_curves(data, detections), recall)


def case(hits, false_alarms, objects):
    """A frame for each swimmer. The first frames find theirs, and the first has every false alarm."""
    rows = [[(score, OBJECT)] for score in hits] + [[] for _ in range(objects - len(hits))]
    rows[0] += [(score, ELSEWHERE) for score in false_alarms]
    found = []
    for row in rows:
        table = torch.tensor([[score, *box] for score, box in sorted(row, reverse=True)], dtype=torch.float64)
        table = table.view(-1, 5)
        found.append(Detections(table[:, 1:], table[:, 0], torch.zeros(len(row), dtype=torch.long)))
    return split([frame([OBJECT], [0], number=number) for number in range(objects)]), found


def random_scores(seed):
    random = np.random.default_rng(seed)  # rounded, so that some are equal
    return (random.beta(a, b, count).round(2).clip(0.01) for a, b, count in ((3, 2, 45), (1, 4, 150)))


@pytest.mark.parametrize("seed", range(5))
def test_default_has_the_best_f2_of_any_threshold(seed):
    hits, false_alarms = random_scores(seed)

    def f2(threshold):
        found, wrong = (hits >= threshold).sum(), (false_alarms >= threshold).sum()
        precision, recall = found / (found + wrong), found / 50
        return 5 * precision * recall / (4 * precision + recall)

    chosen = choose_thresholds(*case(hits, false_alarms, 50))["swimmer"]
    assert f2(chosen) == pytest.approx(max(map(f2, hits)))


@pytest.mark.parametrize("recall", [0.02, 0.14, 0.5, 0.9])
def test_a_target_recall_is_met_with_the_fewest_false_alarms(recall):
    hits, false_alarms = random_scores(0)
    arguments = case(hits, false_alarms, 50)
    chosen = choose_thresholds(*arguments, recall)["swimmer"]
    highest = np.sort(hits)[-round(50 * recall)]
    curves = recall_curves(*arguments)
    point = curves["swimmer"].at(chosen)
    assert point["recall"] == (hits >= highest).sum() / 50 >= recall
    assert point["false_alarms_per_frame"] == (false_alarms >= highest).sum() / 50
    assert look_up(recall_table(curves), recall)["swimmer"] == chosen


def test_a_recall_out_of_reach_keeps_every_hit_and_no_more():
    assert 0.2 < choose_thresholds(*case([0.9, 0.3], [0.2, 0.1], 20), 0.95)["swimmer"] <= 0.3


def test_classes_with_too_little_to_go_by_take_the_default():
    thresholds = choose_thresholds(*case([0.002], [], 1))
    assert thresholds == dict.fromkeys(("swimmer", "boat", "buoy"), DEFAULT_THRESHOLD)


def test_a_detection_in_an_ignored_region_is_no_false_alarm():
    _, found = case([0.9], [0.95], 1)
    curves = recall_curves(split([frame([OBJECT, ELSEWHERE], [0, -1], [False, True])]), found)
    assert curves["swimmer"].at(0.5) == {
        "threshold": 0.5,
        "recall": 1,
        "precision": 1,
        "false_alarms_per_frame": 0,
    }


@pytest.mark.parametrize("recall", [95, -0.1, "high", True])
def test_a_recall_that_is_no_fraction_is_refused(recall):
    with pytest.raises(OpenwaterError, match="recall is a number"):
        choose_thresholds(*case([0.9], [], 1), recall)
