"""A report judges runs by what their sweep stored, whatever `conf/` holds by then."""

import json
import shutil
from dataclasses import asdict

import pytest
from experiments.test_report_tables import comparisons
from staged_runs import settings_id, stage_manifest, stage_run
from support import settings

from openwater import datasets
from openwater.config.composing import Configs
from openwater.experiments.report.protocols import PAPERS_RECIPE, read_protocol
from openwater.experiments.report.published import published_sheet
from openwater.experiments.runs.stored import Run, find_runs
from openwater.experiments.sweeps.protocol import compose_protocol, manifest_protocols
from openwater.experiments.sweeps.tables import Row, Table, load_tables
from openwater.files import write_json

PUBLISHED = {"mAP50": 0.5}
ARGUMENTS = ("experiment=yoloow", "epochs=50")


def stage_sweep(folder):
    """As 0.1.0 would have left it. Returns the manifest's path and the table."""
    scenes = datasets.synthetic(limit=3)
    stage_run(folder, scenes, ARGUMENTS)
    table = Table("t", [Row("row", "yoloow", published=PUBLISHED)], baseline="row")
    stage_manifest(folder, table, [settings_id(scenes, ARGUMENTS)])
    return next(folder.glob("sweeps/*.json")), table


def add_protocols(manifest, protocols):
    write_json(manifest, json.loads(manifest.read_bytes()) | {"protocols": protocols})


def test_the_verdict_follows_the_manifest_and_composes_nothing(tmp_path, monkeypatch):
    manifest, table = stage_sweep(tmp_path)
    protocols = manifest_protocols(table)
    monkeypatch.delattr(Configs, "compose")

    def warning():
        return published_sheet(*comparisons(tmp_path)).warning

    assert warning().endswith("; epochs is 50, not 300.")
    add_protocols(manifest, protocols)
    assert warning().endswith("; epochs is 50, not 300.")
    add_protocols(
        manifest, {"row": protocols["row"] | {"recipe": protocols["row"]["recipe"] | {"epochs": 70}}}
    )
    assert warning().endswith("; epochs is 50, not 70.")


def test_a_sweep_that_two_releases_stored_is_one_table(tmp_path):
    manifest, table = stage_sweep(tmp_path / "new")
    shutil.copytree(tmp_path / "new", tmp_path / "old")
    add_protocols(manifest, manifest_protocols(table))
    assert len(comparisons(tmp_path)) == 1


def test_the_default_recipe_is_the_papers():
    assert PAPERS_RECIPE.items() <= settings()["recipe"].items()


@pytest.mark.parametrize("sweep", ["mfef_table6", "mfef_table7", "dflm_table1", "dflm_table9"])
def test_the_first_release_s_tables_keep_their_protocols(sweep):
    """A failure means that a published row is now trained otherwise. The record of 0.1.0 stays as it is."""
    (table,) = load_tables(Configs(), sweep)
    protocols = {row.label: read_protocol({}, row) for row in table.rows}
    assert {label: asdict(found) for label, found in protocols.items() if found} == manifest_protocols(table)


@pytest.mark.parametrize(
    ("experiment", "overrides"),
    [
        (None, ["epochs=5"]),
        ("mine", []),
        ("yolo11n", ["augmentation=weather"]),
        ("yolo11n", ["augmentation=mine"]),
        ("dflm_full", ["augmentation.hsv=[0,0,0]", "augmentation.multiplication.copies.boat=3"]),
    ],
)
def test_so_do_the_rows_of_its_users(experiment, overrides):
    row = Row("row", experiment, overrides, PUBLISHED)
    assert read_protocol({}, row) == compose_protocol(row)


def test_a_run_shows_its_metrics_history_and_settings(tmp_path):
    folder = stage_run(tmp_path, datasets.synthetic(limit=3), ARGUMENTS, seed=2, epochs=4)
    (run,) = find_runs(tmp_path).runs
    assert run.metrics == json.loads((folder / "result.json").read_bytes())["metrics"]
    assert repr(run) == f"<Run yoloow-seed2: finished, AP {run.metrics['AP']:.3f}, in {folder}>"
    assert run.history.index.tolist() == [1, 2, 3, 4]
    assert (run.settings.seed, run.settings.epochs, run.settings.image_size) == (2, 50, 1280)
    failed = Run(tmp_path, {"name": "doomed", "status": "failed"})
    assert (failed.metrics, failed.history.empty, failed.settings) == ({}, True, None)
