"""The paired bootstrap: against scoring the resampled frames themselves, and its coverage by simulation."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import torch
from staged_runs import shaken
from support import frame, split

from openwater import datasets
from openwater.boxes import Detections, sizes
from openwater.evaluation import bootstrap
from openwater.evaluation.bootstrap import Resampling, resample_metrics
from openwater.evaluation.coco_matching import CocoMatches
from openwater.evaluation.curves import FALSE_ALARM, HIT
from openwater.evaluation.matches import match_split
from openwater.evaluation.metrics import score_in_full
from openwater.evaluation.predictions import read_predictions
from openwater.experiments.report.significance import difference_over_resamples


def scenes(clips, seed=0):
    """`clips` names each frame's. Buoys are in the first frame alone, so that some resamples have none."""
    random, frames = np.random.default_rng(seed), []
    for number, clip in enumerate(clips, 1):
        corners = random.uniform(0, 400, (6, 2))
        boxes = np.c_[corners, corners + random.uniform(8, 60, (6, 2))]
        labels = [0, 0, 0, 1, 1, 2 if number == 1 else 0]
        frames.append(replace(frame(boxes, labels, np.arange(6) == number, number=number), clip=clip))
    return split(frames)


@pytest.mark.parametrize("clips", [list("aabbbcddeeffgghhijjkkll"), [None] * 12])
def test_each_resample_scores_as_its_frames_would(clips):
    labelled = scenes(clips)
    found, resampling = shaken(labelled, 0.8, seed=0), Resampling.of(labelled)
    matches = match_split(labelled, found, 300)
    ours = resample_metrics(labelled, resampling, CocoMatches.of(labelled, found, 100), matches, 0.4)
    has_buoys = set()
    for number, weights in enumerate(resampling.weights[:6]):
        chosen = np.arange(len(found)).repeat(weights[resampling.of_frame].astype(int))
        drawn, its_own = split([labelled.frames[i] for i in chosen]), [found[i] for i in chosen]
        scored = score_in_full(drawn, its_own, 100, ())
        expected = scored | scored["paper"]
        confident = (again := match_split(drawn, its_own, 300)).where(again.scores >= 0.4)
        counts = drawn.class_counts()
        hits, alarms = (
            np.bincount(confident.labels[confident.outcomes == outcome], minlength=3)[counts > 0]
            for outcome in (HIT, FALSE_ALARM)
        )
        expected["R"] = np.mean(hits / counts[counts > 0])
        expected["P"] = np.mean(np.where(hits + alarms, hits / np.maximum(hits + alarms, 1), 1))
        assert {name: values[number] for name, values in ours.items()} == pytest.approx(
            {name: expected[name] for name in ours}, abs=1e-9
        )
        has_buoys.add(bool(counts[2]))
    assert has_buoys == {True, False}


@pytest.mark.parametrize(
    ("clips", "unit", "units"),
    [
        (list("abcdefghijkl") * 2, "clips", 12),
        ([*"abcdefghijkl" * 2, None, None], "clips", 14),
        (list("abc") * 8, "images", 24),
        (["long"] * 40 + list("abcdefghijkl"), "images", 52),
        ([None] * 5, "images", 5),
    ],
)
def test_clips_are_resampled_unless_a_few_hold_nearly_everything(clips, unit, units):
    resampling = Resampling.of(scenes(clips))
    assert (resampling.unit, resampling.units) == (unit, units)
    assert (resampling.weights.sum(1) == units).all()


def simulated_flights(random, clips):
    """Two detectors on clips of unequal length. Each clip is easy or hard, and suits one of the two more."""
    frames, detections = [], ([], [])
    for clip in range(clips):
        ease, edge = random.normal(0, 0.6, 2)
        for _ in range(2):
            count = random.integers(4, 12) * (1 + 3 * (clip % 5 == 0))
            boxes = np.array([0.0, 0, 20, 20]) + 30 * np.arange(2 * count)[:, None]  # objects, then open sea
            frames.append(replace(frame(boxes[:count], [0] * count, number=len(frames)), clip=str(clip)))
            for found, skill in zip(detections, (1 + ease, 1.3 + ease + edge), strict=True):
                scores = random.normal(np.repeat([skill, 0], count))
                order = np.argsort(-scores)
                found.append(Detections(*map(torch.from_numpy, (boxes[order], scores[order], 0 * order))))
    return split(frames, ("swimmer",)), detections


def difference_in_ap50(labelled, detections, resampling):
    values, resampled = [], []
    for found in detections:
        coco = CocoMatches.of(labelled, found, 100)
        frames, outcomes = coco.outcomes(0, "")
        objects = resampling.count(coco.object_frames(0, ""))
        resampled.append(bootstrap._average_precision(resampling, frames, outcomes[:, 0], objects))
        values.append(coco.metrics()["AP50"])
    change = resampled[1] - resampled[0]
    return difference_over_resamples(values[1] - values[0], change, resampling.effective_units("AP50"))


@pytest.mark.parametrize("trials", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_interval_over_clips_holds_the_true_difference_and_one_over_images_does_not(trials):
    random = np.random.default_rng(0)
    everything, detections = simulated_flights(random, 10 * trials)
    base, other = (CocoMatches.of(everything, found, 100).metrics()["AP50"] for found in detections)
    covered = {"clips": 0, "images": 0}
    for _ in range(trials):
        labelled, detections = simulated_flights(random, 15)
        loose = split([replace(one, clip=None) for one in labelled.frames], labelled.classes)
        for resampling in map(Resampling.of, (labelled, loose)):
            value, margin = difference_in_ap50(labelled, detections, resampling)
            covered[resampling.unit] += abs(value - (other - base)) <= margin
    print(f"Of {trials} intervals, so many hold it: {covered}")
    assert covered["clips"] / trials == pytest.approx(0.95, abs=2.3 * (0.95 * 0.05 / trials) ** 0.5)
    assert covered["images"] < covered["clips"] - 0.03 * trials


@pytest.mark.slow
def test_equally_good_detectors_seldom_differ_on_the_official_clips(official_val):
    """Each detector shakes the sample predictions by an amount of its own in each clip."""
    val, random, detectors = datasets.folder(official_val).split("val"), np.random.default_rng(0), []
    sample, resampling = read_predictions(official_val / "sample_predictions.json", val), Resampling.of(val)
    for _ in range(24):
        shakes, found = random.uniform(0, 0.12, resampling.units)[resampling.of_frame], []
        for own, shake in zip(sample, shakes, strict=True):
            moves = sizes(own.boxes).repeat(1, 2) * torch.from_numpy(random.normal(0, shake, own.boxes.shape))
            found.append(own._replace(boxes=own.boxes + moves))
        coco = CocoMatches.of(val, found, 100)
        resampled = resample_metrics(val, resampling, coco, match_split(val, found, 300), 0.5)
        detectors.append((coco.metrics(), resampled))
    for name in ("AP", "AP50", "APs"):
        units = resampling.effective_units(name)
        differences = [
            difference_over_resamples(a[name] - b[name], of_a[name] - of_b[name], units)
            for (a, of_a), (b, of_b) in combinations(detectors, 2)
        ]
        coverage = np.mean([one.verdict == "within noise" for one in differences])
        print(f"{name}: {coverage:.1%} of {len(differences)} intervals hold zero")
        assert 0.9 < coverage < 0.995


def test_one_image_gives_no_interval():
    units = Resampling.of(scenes([None])).effective_units("AP")
    assert difference_over_resamples(0.1, np.full(400, 0.1), units) is None


def test_the_interval_of_small_objects_rests_on_the_clips_that_hold_them():
    frames = [
        replace(frame([[0, 0, side, side]], [0], number=number), clip=str(number // 2))
        for number, side in enumerate([10] * 6 + [50] * 14)
    ]
    resampling = Resampling.of(split(frames))
    assert (resampling.effective_units("AP"), resampling.effective_units("APs")) == (10, 3)
