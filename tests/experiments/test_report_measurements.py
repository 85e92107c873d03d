"""The report's tables over folds, clips, size bins and false alarms."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from staged_runs import stage_evaluation
from support import TINY, frame, result, split

import openwater
from openwater import datasets
from openwater.data.index import Dataset
from openwater.errors import OpenwaterError
from openwater.experiments.report import page
from openwater.experiments.report.cells import difference_cell
from openwater.experiments.report.chart_style import Rendered
from openwater.experiments.report.comparisons import compare
from openwater.experiments.report.measures import ACCURACY
from openwater.experiments.report.notation import Notation
from openwater.experiments.report.significance import difference_over_folds
from openwater.experiments.runs.result import read_labels
from openwater.experiments.runs.stored import FoundRuns, Run, find_runs

STORED = Path(__file__).parents[1] / "stored" / "format1" / "finished"


def tables(runs, **keys):
    """Each table of a report by its name. The figures are laid out, but not rendered."""
    with mock.patch.object(page, "render", return_value=Rendered(b"", "", [])):
        output = openwater.report(runs=runs, examples=0, **keys).path
    return {file.stem.partition("-")[2]: pd.read_csv(file) for file in output.glob("tables/*.csv")}


def flights(clips=12, areas=None):
    random, frames = np.random.default_rng(0), []
    for number in range(24):
        corners = random.uniform(0, 400, (6, 2))
        one = frame(np.c_[corners, corners + random.uniform(5, 60, (6, 1))], [0, 1] * 3, number=number)
        frames.append(replace(one, clip=str(number % clips), stated_areas=areas and areas * one.areas))
    return Dataset("flights", ("swimmer", "boat", "buoy"), {"val": split(frames)})


@pytest.mark.parametrize(("clips", "unit"), [(12, "12 scored clips"), (2, "24 scored images")])
def test_one_seed_gets_an_interval_over_clips(tmp_path, clips, unit):
    for name, skill in (("best", 0.95), ("twin", 0.95), ("poor", 0.3)):
        stage_evaluation(tmp_path / name, flights(clips), name, skill)
    found = tables(tmp_path, columns=["AP", "R_FA1", "AP_16-32", "params"])
    twin, poor = found["bootstrap"].to_dict("records")
    change = result(tmp_path / "poor")["metrics"]["AP"] - result(tmp_path / "best")["metrics"]["AP"]
    assert poor["COCO: Δ AP low"] < poor["COCO: Δ AP"] == pytest.approx(change)
    assert (poor["COCO: Δ AP verdict"], twin["COCO: Δ AP verdict"]) == ("worse", "within noise")
    assert (twin["COCO: Δ AP low"], twin["COCO: Δ AP high"]) == (0, 0)  # only pairing gives this
    best = result(tmp_path / "best")["metrics"]
    assert found["results"].iloc[0].filter(regex="(R@1|16–32)$").tolist() == pytest.approx(
        [best["R_FA1"], best["by_size"]["16-32"]["AP"]]
    )
    assert found["recall"]["boat: 0.1 FA"][0] == pytest.approx(best["per_class"]["boat"]["R_FA0.1"])
    text = (tmp_path / "report" / "report.html").read_text(encoding="utf-8")
    assert all(words in text for words in (unit, "seed noise is unknown", "not training them again"))
    assert ("images were resampled" in text) == (clips == 2)


def test_a_run_of_the_first_release_gets_the_new_tables_and_keeps_its_files(tmp_path):
    run = shutil.copytree(STORED, tmp_path / "runs" / "old")
    assert "by_size" not in result(run)["metrics"]
    data = {"object_scale": 8, "limit": 5}
    keys = {"predictions": run / "predictions.json", "output": tmp_path / "runs" / "new", "name": "new"}
    expected = openwater.evaluate("data=synthetic", data=data, size_bins=[60], **keys).metrics
    found = tables(tmp_path / "runs")
    for name, heading in (("0-60", "0–60"), ("60-inf", "≥ 60")):
        own = expected["by_size"][name]
        assert found["sizes"][f"AP50 by size (px): {heading}"].tolist() == pytest.approx(
            [own["AP50"], own["AP50"], own["objects"]]
        )
    assert found["recall"]["All classes: 1 FA"].tolist() == pytest.approx([expected["R_FA1"]] * 2)
    assert found["bootstrap"]["COCO: Δ AP high"].tolist() == [0]
    assert result(run) == result(STORED)


def test_a_run_that_was_scored_without_the_labels_areas_is_scored_as_the_others(tmp_path):
    old = stage_evaluation(tmp_path / "old", flights(), "old")
    new = stage_evaluation(tmp_path / "new", flights(areas=0.5), "new")
    assert result(old)["metrics"]["APs"] != result(new)["metrics"]["APs"]
    found = tables(tmp_path, size_bins="coco")
    assert found["results"]["COCO: APs"].tolist() == pytest.approx([result(new)["metrics"]["APs"]] * 2)
    assert found["sizes"]["AP by size (px): 0–32"][:2].tolist() == found["results"]["COCO: APs"].tolist()
    with pytest.raises(OpenwaterError, match="no column AP_8-16"):
        tables(tmp_path, size_bins="coco", columns=["AP_8-16"])


@pytest.mark.parametrize("folds", [2, 5, 10])
def test_the_interval_over_folds_is_scipys_paired_one_widened_for_shared_training(folds):
    baseline, change = np.random.default_rng(folds).normal([[0.4], [0.01]], [[0.1], [0.01]], (2, folds))
    ours = difference_over_folds([*(baseline + change), None], [*baseline, 0.9])
    low, high = stats.ttest_rel(baseline + change, baseline).confidence_interval()
    assert ours == pytest.approx((change.mean(), (high - low) / 2 * (1 + folds / (folds - 1)) ** 0.5))


def test_an_interval_ends_where_differences_of_scores_do():
    cell = difference_cell(difference_over_folds([0.9, 0.1], [0.1, 0.5]), Notation())
    assert cell.data == (pytest.approx(0.2), -1, 1, "within noise")


def test_results_on_each_fold_make_one_table(tmp_path):
    scores = {"strong": [], "weak": []}
    for fold in range(3):
        dataset = datasets.synthetic(
            train_images=32, val_images=16, width=160, height=128, folds=3, fold=fold
        )
        for name, skill in (("strong", 0.9), ("weak", 0.6)):
            scored = stage_evaluation(tmp_path / f"{name}{fold}", dataset, name, skill)
            scores[name].append(result(scored)["metrics"]["AP"])
    found = tables(tmp_path)
    assert len(list(tmp_path.glob("report/tables/*-results.csv"))) == 1
    table, expected = found["folds"], np.array([*scores.values()])
    assert table.filter(like="on fold").to_numpy() == pytest.approx(expected)
    assert (
        table["Mean AP"].tolist() == found["results"]["COCO: AP"].tolist() == pytest.approx(expected.mean(1))
    )
    assert table["Mean AP sd"].tolist() == pytest.approx(expected.std(1, ddof=1))
    value, margin = difference_over_folds(scores["weak"], scores["strong"])
    assert (table["Δ AP"][1], table["Δ AP high"][1]) == pytest.approx((value, value + margin))
    objects = sum(read_labels(tmp_path / f"weak{fold}").class_counts()[0] for fold in range(3))
    assert found["classes"]["Objects"][0] == objects

    shutil.rmtree(tmp_path / "weak1")  # its mean over the other two would pass for one over all
    *single, whole = sorted(compare(find_runs(tmp_path), ACCURACY["AP"]), key=lambda one: one.folds)
    assert [entry.label for entry in whole.entries] == ["strong"]
    assert "weak lacks fold 1" in whole.notes[-1]
    assert [len(one.entries) for one in single] == [2, 2]


@pytest.mark.parametrize("table_for_each_fold", [False, True])
def test_a_sweeps_rows_keep_their_labels_and_seeds_are_averaged_within_a_fold(table_for_each_fold):
    runs, rows = [], {0: [], 1: []}
    for neck, base in (("pan", 0.3), ("afpn", 0.4)):
        for fold, seeds in ((0, [0.0, 0.02]), (1, [0.11])):
            data = {"name": "d", "split": "val", "images": 4, "fingerprint": f"f{fold}"}
            data |= {"fold": fold, "folds": 2, "division": "both"}
            shared = {"settings_id": f"{neck}{fold}", "folds_id": neck, "data": data}
            runs += [
                Run(
                    Path(), shared | {"name": f"{neck}-fold{fold}-seed{seed}", "metrics": {"AP": base + gain}}
                )
                for seed, gain in enumerate(seeds)
            ]
            label = f"neck={neck}" if table_for_each_fold else f"data.fold={fold} neck={neck}"
            rows[fold * table_for_each_fold].append({"label": label, "settings_id": f"{neck}{fold}"})
    manifests = [
        {
            "name": "t",
            "title": f"Necks, data.fold={n}",
            "note": None,
            "baseline": own[0]["label"],
            "rows": own,
        }
        for n, own in rows.items()
        if own
    ]
    (comparison,) = compare(FoundRuns(Path(), runs, manifests), ACCURACY["AP"])
    assert (comparison.title, comparison.baseline.label) == ("Necks", "neck=pan")
    assert {entry.label: entry.spread(ACCURACY["AP"]).mean for entry in comparison.entries} == pytest.approx(
        {"neck=pan": 0.36, "neck=afpn": 0.46}
    )


@pytest.mark.slow
def test_a_trained_fold_is_reported_with_the_others_and_never_scored_on_its_training_images(tmp_path, scenes):
    data = [*scenes(lambda labels: None), "data.group_by=image"]
    words = [*TINY, *data, "data.limit=null", "data.folds=2", f"output={tmp_path / 'runs'}"]
    runs = openwater.sweep(*words, "data.fold=0,1")
    assert (runs.data_fold.tolist(), runs.folds_id.nunique(), runs.settings_id.nunique()) == ([0, 1], 1, 2)
    (comparison,) = compare(find_runs(tmp_path / "runs"), ACCURACY["AP"])
    assert [(entry.label, entry.folds) for entry in comparison.entries] == [("yolo11n", [0, 1])]

    run = runs.path[1]
    for number, keys in enumerate([[], ["data.folds=2", "data.fold=1"]]):
        again = openwater.evaluate(*data, *keys, weights=run, speed=False, output=tmp_path / str(number))
        assert again.metrics == result(run)["metrics"]
    assert again.result["data"] == json.loads((run / "result.json").read_bytes())["data"]
    with pytest.raises(OpenwaterError, match=r"not with data\.fold=0 of 2 held out"):
        openwater.evaluate(*data, "data.folds=2", weights=run, output=tmp_path / "leak")
