"""Tables of whole detectors: how each was trained, whether it is comparable, and the test split."""

import shutil
from dataclasses import replace

import pytest
from experiments.test_report_tables import BASE, OTHER, comparisons, full_size_entry, paper_table
from staged_runs import settings_id, shaken, stage_manifest, stage_run
from support import result, settings

from openwater import datasets
from openwater.experiments.report.comparability import find_departures
from openwater.experiments.report.comparison_tables import results_sheet
from openwater.experiments.report.published import published_sheet
from openwater.experiments.report.training_columns import TRAINING_COLUMNS
from openwater.experiments.runs.result import record_scores, write_predictions
from openwater.experiments.runs.stored import StoredSettings, read_runs
from openwater.experiments.sweeps.tables import Row, Table
from openwater.outputs import write_result


def texts(sheet):
    return {row[0].text: [cell.text for cell in row[1:]] for row in sheet.rows}


def test_a_named_optimiser_is_shown():
    config = settings("recipe=adamw", "recipe.optim._target_=torch.optim.RMSprop")
    assert TRAINING_COLUMNS["Optimiser"](StoredSettings.from_config(config)) == "RMSprop, rate 0.003, batch 8"


def test_each_row_shows_how_it_was_trained():
    tables = (replace(paper_table(name), whole_models=True) for name in ("mfef_table7", "dflm_table9"))
    rows = {label: cells[:4] for table in tables for label, cells in texts(results_sheet(table)).items()}
    assert rows["MFEF-YOLO"] == ["SGD, rate 0.01, batch 64", "200 epochs, linear", "640 px", "none"]
    assert rows["YoloOW"] == ["SGD, rate 0.01, batch 64", "300 epochs, cosine", "1280 px", "none"]
    assert rows["Faster R-CNN"] == [
        "SGD, rate 0.02, batch 16",
        "12 epochs, steps after 8 and 11",
        "1344 px",
        "backbone resnet50.tv_in1k",
    ]
    assert rows["RT-DETR-R18"][:2] == ["AdamW, rate 0.0001, batch 16", "72 epochs, constant"]
    assert rows["Improved-yolov8 (not built)"] == ["–"] * 4


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [((), None), (("backbone.pretrained=false",), "not pretrained"), (("epochs=200",), "200, not 12")],
)
def test_a_detector_is_held_to_its_own_recipe(overrides, reason):
    found = find_departures(full_size_entry(Row("row", "faster_rcnn"), *overrides))
    assert [reason in text for text in found] == ([True] if reason else [])


def test_what_the_paper_leaves_open_is_never_called_comparable():
    rows = texts(published_sheet(paper_table("mfef_table7")))
    assert [rows[label][0] for label in ("YOLO11n", "TOOD", "YOLOX")] == ["yes", "unknown", "unknown"]
    assert rows["Improved-yolov8 (not built)"][:3] == ["–", "–", "46.6"]
    sheet = published_sheet(replace(paper_table("mfef_table7"), data="tpdnv"))
    assert {cells[0] for cells in texts(sheet).values()} == {"no", "–"}
    assert "never released" in sheet.warning


def test_a_table_on_the_test_split_shows_no_validation_scores(tmp_path):
    scenes, unseen = datasets.synthetic(limit=5), datasets.synthetic(limit=3)
    test = replace(unseen.split("val"), name="test")

    def score(run, weights):
        scores = record_scores(
            run / "test", unseen, test, write_predictions(run / "test", test, shaken(test, 1, 0))
        )
        write_result(run / "test", {"name": run.name, "source": str(run / weights), **scores})

    first = tmp_path / "first"
    scored, _ = (stage_run(first, scenes, BASE, seed) for seed in (0, 1))
    score(scored, "model.safetensors")
    score(stage_run(first, scenes, OTHER), "last.safetensors")
    table = Table("t", [Row("base"), Row("other")], baseline="base", split="test")
    stage_manifest(first, table, [settings_id(scenes, row) for row in (BASE, OTHER)])
    expected = result(scored / "test")["metrics"]["AP"]
    assert expected != result(scored)["metrics"]["AP"]

    moved = shutil.move(first, tmp_path / "moved")
    comparison, _ = comparisons(moved)  # and a ranking, for the evaluation of other weights
    (run,) = comparison.entries[0].runs
    assert (run.get("metrics", "AP"), run.settings.seed, len(run.history)) == (expected, 0, 4)
    sheet = results_sheet(comparison)
    assert list(texts(sheet)) == ["base", "other (not scored)"]
    assert "base lacks seed 1 (not scored on test)." in sheet.notes
    assert [line.data_split for line in read_runs(moved).itertuples() if line.sweeps] == ["test"]
