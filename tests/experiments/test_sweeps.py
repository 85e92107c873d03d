import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from filelock import FileLock
from support import job, result, run_folders, train

from openwater import hardware, read_runs
from openwater.cli.main import main
from openwater.config.composing import Configs
from openwater.experiments.runs.folder import RunFolder
from openwater.experiments.runs.train_job import run_job
from openwater.experiments.sweeps.expansion import expand
from openwater.experiments.sweeps.launch import gpus_for

FRAGILE = """
import os
from openwater.parts import PAN

class Fragile(PAN):
    \"\"\"Survives the trial before the sweep, which only trains.\"\"\"

    def __init__(self, in_channels, levels, family, fault):
        super().__init__(in_channels, levels, family)
        self.fault = fault

    def forward(self, features):
        if not self.training and self.fault == "raises":
            raise ValueError("a bug of mine")
        if not self.training and self.fault == "dies":
            os.kill(os.getpid(), 9)
        return None if self.fault == "at_once" else super().forward(features)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)

    return write


def test_all_ablations_are_28_runs_and_seeds_multiply_them():
    request = expand(Configs(), ["sweep=all"], multirun=True)
    jobs = [job for table in request.tables for (job,) in table.configs.values()]
    assert len(request.tables) == 11
    assert len({json.dumps(job.settings.as_config()) for job in jobs}) == 28 + 1  # and the textbook DSConv
    (table,) = expand(Configs(), ["sweep=mfef_table4", "seed=0,1,2"], multirun=True).tables
    assert [[job.settings.seed for job in row] for row in table.configs.values()] == [[0, 1, 2]] * 3


def test_published_figures_stay_with_their_architecture():
    def published(override):
        return (
            expand(Configs(), ["sweep=mfef_table4", override], multirun=True)
            .tables[0]
            .table.rows[0]
            .published
        )

    assert published("epochs=5")["mAP50"] == 0.685
    assert published("model.width=0.5") == {}


def test_a_table_names_its_data_and_pretraining_can_be_left_out(project):
    rows = "[{label: a, experiment: yolo11n}, {label: b, experiment: faster_rcnn, published: {mAP50: 0.5}}]"
    project("conf/sweep/mine.yaml", f"data: tpdnv\nrows: {rows}")

    def expanded(*overrides):
        (table,) = expand(Configs((Path("conf").resolve(),)), ["sweep=mine", *overrides], True).tables
        assert table.table.rows[1].published
        return [
            (job.choices["data"], job.settings.backbone.get("pretrained"))
            for (job,) in table.configs.values()
        ]

    assert expanded() == [("tpdnv", None), ("tpdnv", True)]
    assert expanded("data=demo", "backbone.pretrained=false") == [("demo", None), ("demo", False)]


def test_a_row_that_tables_share_is_trained_once(project, capsys):
    project(
        "conf/sweep/one.yaml",
        "rows: [{label: plain, experiment: yolo11n}, {label: '[b]x', not_built: unknown}]",
    )
    project(
        "conf/sweep/two.yaml",
        "rows: [{label: rfb, overrides: [pooling=rfb]}, {label: sppf, overrides: [pooling=sppf]}]",
    )
    assert train("runs", "-m", "sweep=one,two", "jobs=2") == 0
    assert "[b]x (not built)" in capsys.readouterr().out
    folders = run_folders("runs")
    assert len(folders) == 2
    assert all(result(folder)["profile"]["fps"] for folder in folders)  # timed afterwards, one at a time
    rows = {
        row["label"]: row
        for file in Path("runs/sweeps").glob("*.json")
        for row in json.loads(file.read_bytes())["rows"]
    }
    assert rows["plain"]["settings_id"] == rows["sppf"]["settings_id"] != rows["rfb"]["settings_id"]

    written = [(folder / "result.json").stat().st_mtime_ns for folder in folders]
    assert train("runs", "-m", "sweep=two", "workers=1") == 0
    assert "2 of 2 runs finished" in capsys.readouterr().out
    assert [(folder / "result.json").stat().st_mtime_ns for folder in run_folders("runs")] == written


def test_a_failed_job_does_not_stop_the_others(project, capsys):
    project("fragile.py", FRAGILE)
    project("conf/neck/fragile.yaml", "defaults: [pan, _self_]\n_target_: fragile.Fragile\nfault: none")
    assert train("runs", "-m", "neck=fragile", "neck.fault=none,at_once") == 1
    assert "nothing was started" in capsys.readouterr().err
    assert run_folders("runs") == []

    assert train("runs", "-m", "neck=fragile", "neck.fault=raises,dies,none") == 1
    error = capsys.readouterr().err
    assert "2 of 3 runs did not finish" in error
    assert "ValueError: a bug of mine" in error
    assert "status -9" in error
    statuses = {folder.name: result(folder)["status"] for folder in run_folders("runs")}
    assert sorted(statuses.values()) == ["failed", "failed", "finished"]
    assert all((name in error) == (status == "failed") for name, status in statuses.items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "rows: [{label: a, experimnt: yolo11n}]",
            "row 1: there is no key experimnt. Did you mean experiment",
        ),
        ("baseline: plan\nrows: [{label: plain}]", "Did you mean plain"),
        ("rows: [{label: a}, {label: a}]", "two rows are labelled a"),
        ("rows: [{label: a, overrides: [neck=pann]}]", "row a: There is no neck called pann"),
        ("rows: [{label: a, overrides: [epochs=7]}]", "sets epochs itself"),
        ("split: tset\nrows: [{label: a}]", "split is val or test"),
        ("rows: [", "Cannot read"),
        ("", "rows is missing"),
    ],
)
def test_a_faulty_sweep_file_is_explained(project, capsys, text, message):
    project("conf/sweep/mine.yaml", text)
    assert train("runs", "sweep=mine") == 1
    assert message in capsys.readouterr().err


def test_simultaneous_jobs_take_the_gpus_in_turn(monkeypatch):
    two_devices = job("trainer.devices=2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    assert [gpus_for(slot, two_devices)["CUDA_VISIBLE_DEVICES"] for slot in range(3)] == [
        "4,5",
        "6,7",
        "4,5",
    ]


def test_fps_is_not_measured_on_a_shared_device(tmp_path):
    with FileLock(hardware._claims(torch.device("cpu")) / "another job"):
        assert train(tmp_path, "trainer.accelerator=cpu") == 0
    assert result(run_folders(tmp_path)[0])["profile"]["fps"] is None
    assert train(tmp_path, "trainer.accelerator=cpu") == 0
    assert result(run_folders(tmp_path)[0])["profile"]["fps"] > 0


@pytest.mark.slow
def test_every_sweep_trains_and_reports(tmp_path):
    small = ["data=synthetic", "data.limit=3", "epochs=1", "batch_size=2", "image_size=128", "logger=none"]
    assert main(["train", "-m", "sweep=all", *small, f"output={tmp_path}"]) == 0
    assert [result(folder)["status"] for folder in run_folders(tmp_path)] == ["finished"] * 29
    assert main(["report", f"runs={tmp_path}"]) == 0
    assert len(list(tmp_path.glob("report/**/*.tex"))) >= 11


@pytest.fixture
def with_test_split(scenes):
    """The keys of two images a split."""
    data = scenes(lambda labels: None)
    root = Path(data[1].partition("=")[2])
    labels = json.loads((root / "annotations" / "instances_val.json").read_bytes())
    for label in labels["annotations"]:
        label["bbox"][2] -= 1  # which tells the test split from val
    (root / "annotations" / "instances_test.json").write_text(json.dumps(labels))
    shutil.copytree(root / "images" / "val", root / "images" / "test")
    return [*data, "data.limit=2"]


def test_a_table_is_scored_on_its_split(project, with_test_split, capsys):
    project("conf/sweep/mine.yaml", "split: test\nrows: [{label: a}]")
    assert train("runs", "sweep=mine") == 1
    assert "no 'test' split" in capsys.readouterr().err
    assert train("runs", "sweep=mine", "corruptions=fog", *with_test_split) == 0
    runs = read_runs("runs")
    assert [line.data_split for line in runs.itertuples() if line.sweeps] == ["test"]
    assert list(runs.dropna(subset="AP_fog").data_split) == ["test"]

    (labels,) = Path().glob("*/annotations/instances_test.json")
    shutil.copy(labels.with_name("instances_val.json"), labels)
    assert train("runs", "sweep=mine", *with_test_split) == 1
    assert "scores on other labels" in capsys.readouterr().err


@pytest.mark.slow
def test_the_comparison_tables_are_filled(with_test_split, tmp_path, monkeypatch):
    def in_this_process(jobs, request):
        """A process each would double the time, and the checkpoints would take 10 GB."""
        for one in jobs:
            run_job(one)
            (RunFolder.of(one).path / "last.ckpt").unlink()

    monkeypatch.setattr("openwater.experiments.sweeps.sweep.launch", in_this_process)
    tables = {"mfef_table6": (11, "val"), "mfef_table7": (11, "test"), "dflm_table9": (8, "val")}
    runs = tmp_path / "runs"
    small = ["epochs=1", "batch_size=2", "image_size=64", "backbone.pretrained=false", "logger=none"]
    # As if the device were shared: timing a two-stage detector takes longer than all the rest.
    with FileLock(hardware._claims(torch.device("cpu")) / "another job"):
        assert (
            main(["train", "-m", f"sweep={','.join(tables)}", *with_test_split, *small, f"output={runs}"])
            == 0
        )
    for file in runs.glob("*/*.safetensors"):
        file.unlink()
    assert main(["report", f"runs={runs}", "examples=0"]) == 0

    page = (runs / "report" / "report.html").read_text(encoding="utf-8")
    for name, (built, split) in tables.items():
        assert re.search(rf'(?s)id="table-{name}".*?, 2 (\w+) images', page)[1] == split
        results, published = (
            pd.read_csv(runs / "report" / "tables" / f"{name}-{sheet}.csv", index_col="Row")
            for sheet in ("results", "published")
        )
        filled = results.filter(regex="Training|mAP50$|Params|GFLOPs").dropna()
        assert filled.shape == (built, 7)
        assert set(results.index) - set(filled.index) <= {"Improved-yolov8 (not built)"}
        assert published["mAP50: paper"].count() == len(results)


@pytest.mark.slow
def test_the_headline_command_trains_on_real_images(mini, tmp_path):
    command = ["train", "experiment=mfef_full", "-m", "neck=imffnet,csfcn,slimneck", f"data.root={mini}"]
    assert main([*command, "epochs=1", "data.limit=9", f"output={tmp_path}"]) == 0
    assert [result(folder)["status"] for folder in run_folders(tmp_path)] == ["finished"] * 3


@pytest.mark.slow
def test_submitit_runs_the_jobs(project):
    assert train("runs", "-m", "seed=0,1", "hydra/launcher=submitit_local") == 0
    assert [result(folder)["status"] for folder in run_folders("runs")] == ["finished"] * 2
    assert len(list(Path("runs/.launcher").rglob("*_result.pkl"))) == 2
