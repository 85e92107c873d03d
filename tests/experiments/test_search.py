"""`hydra/sweeper=optuna`."""

import math
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from support import TINY, result, run_folders, train

import openwater
from openwater import OpenwaterError
from openwater.config.composing import Configs
from openwater.experiments.runs.folder import RunFolder
from openwater.experiments.runs.train_job import record_failure
from openwater.experiments.sweeps.expansion import expand
from openwater.outputs import write_result

SEARCH = [*TINY, "hydra/sweeper=optuna"]
RATE = "recipe.lr=tag(log,interval(0.0001,1))"
FRAGILE = """
import os
from openwater.parts import PAN

class Fragile(PAN):
    def __init__(self, in_channels, levels, family, fault):
        super().__init__(in_channels, levels, family)
        self.fault = fault

    def forward(self, features):
        if not self.training and self.fault == "dies":
            os.kill(os.getpid(), 9)
        return super().forward(features)
"""


class Stopped(BaseException):
    pass


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def launched(monkeypatch):
    """The jobs of each launch. Nothing trains: AP peaks at a learning rate of 0.01, and above 0.3 fails."""
    launches = []

    def launch(jobs, _request):
        launches.extend([jobs] if jobs else [])
        for job in jobs:
            rate, folder = job.settings.recipe["lr"], RunFolder.of(job)
            folder.begin(job)
            if rate > 0.3:
                record_failure(job, OpenwaterError("It diverged."))
                continue
            ap = 0.5 - abs(math.log10(rate) + 2) / 5 + job.settings.seed / 100
            metrics = {"AP": ap, "APs": None, "per_class": {"boat": {"AP": -ap}}}
            ids = {"id": job.id, "settings_id": job.settings_id, "name": job.name, "seed": job.settings.seed}
            (folder.path / "model.safetensors").touch()
            write_result(
                folder.path,
                ids | {"status": "finished", "metrics": metrics, "data": {}, "profile": {"fps": 1}},
            )

    monkeypatch.setattr("openwater.experiments.sweeps.search.launch", launch)
    monkeypatch.setattr("openwater.experiments.sweeps.preflight.try_jobs", lambda jobs: None)
    return launches


def search(*words, trials=4, **sweeper):
    return openwater.sweep(*SEARCH, *words, hydra={"sweeper": {"n_trials": trials, **sweeper}})


def test_later_trials_follow_the_metric_and_the_direction(launched):
    def distances_from_peak(**goal):
        table = search(RATE, trials=12, sampler={"n_startup_trials": 4}, n_jobs=2, **goal)
        return (table["recipe.lr"].map(math.log10) + 2).abs()[4:]

    highest = distances_from_peak()
    assert [len(jobs) for jobs in launched] == [2] * 6
    assert launched[0][0].settings.jobs == 2
    assert highest.mean() < distances_from_peak(direction="minimize").mean()
    assert highest.equals(distances_from_peak(metric="val/boat/AP", direction="minimize"))  # which is -AP


def test_each_form_is_searched_within_its_values(launched):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/tune.yaml").write_text(
        """# @package _global_
defaults: [yolo11n, override /hydra/sweeper: optuna, override /hydra/sweeper/sampler: random, _self_]
hydra:
  sweeper:
    n_trials: 12
    params:
      recipe.lr: interval(0.001, 0.1)
      recipe.images_per_update: int(interval(2, 9))
      working_size: range(128, 192, 32)
      pooling: choice(rfb, sppf)
      views.scales: "[1], [1, 0.5]"
"""
    )
    table = openwater.sweep(*TINY, experiment="tune")
    assert list(table["trial"]) == list(range(12))
    assert table["recipe.lr"].between(0.001, 0.1).all()
    assert set(table["recipe.images_per_update"]) <= set(range(2, 10))
    assert (set(table["working_size"]), set(table["pooling"])) == ({128, 160}, {"rfb", "sppf"})
    for (job,), line in zip(launched, table.to_dict("records"), strict=True):
        assert (job.settings.recipe["lr"], job.config.choices["pooling"]) == (
            line["recipe.lr"],
            line["pooling"],
        )
        assert (job.settings.views["scales"], job.id) == (line["views.scales"], line["id"])


def test_a_stopped_or_lengthened_search_has_the_trials_of_an_unbroken_one(launched, monkeypatch):
    def stop(jobs, _request):
        if jobs:
            raise Stopped

    sampler = {"n_startup_trials": 2, "seed": 3}
    unbroken = search(RATE, "output=unbroken", trials=5, sampler=sampler)
    search(RATE, trials=3, sampler=sampler)
    with monkeypatch.context() as patch:
        patch.setattr("openwater.experiments.sweeps.search.launch", stop)
        with pytest.raises(Stopped):
            search(RATE, trials=5, sampler=sampler)
    resumed = search(RATE, "workers=1", trials=5, sampler=sampler)
    assert list(resumed["id"]) == list(unbroken["id"])
    assert resumed["recipe.lr"].is_unique
    assert list(search(RATE, trials=1, sampler={"seed": 4})["id"]) != list(resumed["id"][:1])


def test_seeds_are_averaged_and_failed_trials_are_passed_over(launched, capsys):
    table = search("recipe.lr=choice(0.01,0.5)", "image_size=range(64,129,16)", "seed=0,2", trials=12)
    assert list(table["trial"].unique()) == list(range(12))
    finished = table[table["status"] == "finished"]
    assert list(finished["score"]) == pytest.approx([0.51] * len(finished))
    assert set(finished["seed"]) == {0, 2}
    errors = " ".join(table["error"].dropna())
    assert "It diverged." in errors
    assert "multiple of 32" in errors
    assert "The best is trial" in capsys.readouterr().out


def test_a_launcher_that_submits_nothing_uses_up_no_trials(launched, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("openwater.experiments.sweeps.search.launch", lambda *_: None)
        with pytest.raises(OpenwaterError, match="did not see trial 0 to its end"):
            search("recipe.lr=interval(0.01,0.1)")
    assert list(search("recipe.lr=interval(0.01,0.1)")["status"]) == ["finished"] * 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "nothing to search"),
        (f"{RATE} sweep=demo", "not the rows of sweep="),
        ("recipe.lr=interval(1,0)", "lower number to a higher"),
        ("recipe.lr=tag(log,interval(0,1))", "start above 0"),
        ("epochs=tag(log,range(1,9))", "takes interval"),
        ("epochs=interval(1,9)", "epochs is a whole number"),
        ("recipe.rl=interval(0,1)", "no setting rl"),
        ("neck=choice(pan,pann)", "no neck called pann"),
        (f"{RATE} hydra.sweeper.metric=AP05", "Did you mean AP50"),
        (f"{RATE} hydra.sweeper.n_trails=3", r"Did you mean hydra\.sweeper\.n_trials"),
        (f"{RATE} hydra.sweeper.n_trials=0", "n_trials is a whole number"),
        (f"{RATE} hydra.sweeper.direction=up", "maximize or minimize"),
        (f"{RATE} +hydra.sweeper.storage=sqlite:///a.db", "stored with its runs"),
        (f"{RATE} +hydra.sweeper.max_failure_rate=0", r"no key hydra\.sweeper\.max_failure_rate"),
        (f"{RATE} hydra.sweeper.sampler.sed=1", "sampler.*sed"),
    ],
)
def test_a_mistake_is_refused_before_any_trial(words, message):
    with pytest.raises(OpenwaterError, match=message):
        openwater.sweep(*SEARCH, *words.split())
    assert run_folders("runs") == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("recipe.lr=interval(0.5,1)", "All 4 trials failed. The first: It diverged"),
        ("recipe.lr=interval(0.01,0.1) hydra.sweeper.metric=APs", "APs has no value"),
    ],
)
def test_a_search_without_any_score_is_an_error(words, message, launched):
    with pytest.raises(OpenwaterError, match=message):
        search(*words.split())


def test_the_manuals_experiment_is_a_search_on_a_cluster():
    manual = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text(encoding="utf-8")
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/experiment/tune.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", manual)[1])
    request = expand(Configs((Path("conf").resolve(),)), ["experiment=tune"], multirun=False)
    assert (list(request.search.dimensions), request.hydra.launcher["partition"]) == (["recipe.lr"], "gpu")
    assert request.search.compose({"recipe.lr": 0.002})[0].settings.data["holdout"] == 0.2


def test_a_dry_run_trains_nothing(capsys):
    assert search(RATE, "dry_run=true").empty
    assert "hours" in capsys.readouterr().out
    assert not Path("runs").exists()


def test_a_search_outlives_kills_and_its_trials_are_ordinary_runs(capsys):
    Path("fragile.py").write_text(FRAGILE)
    Path("conf/neck").mkdir(parents=True)
    Path("conf/neck/fragile.yaml").write_text(
        "defaults: [pan, _self_]\n_target_: fragile.Fragile\nfault: none"
    )
    words = [*SEARCH, "neck=fragile", "neck.fault=none,dies", "recipe.lr=tag(log,interval(0.001,0.1))"]
    words += ["hydra.sweeper.n_trials=4"]
    with subprocess.Popen([sys.executable, "-m", "openwater", "train", "-m", *words]) as process:
        while len(begun := run_folders("runs")) < 2 and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -9

    table = openwater.sweep(*words)
    assert {folder.name for folder in begun} < {folder.name for folder in table["path"]}
    assert len(run_folders("runs")) == 4
    assert set(zip(table["neck.fault"], table["status"], strict=True)) == {
        ("none", "finished"),
        ("dies", "failed"),
    }
    best = table.loc[table["score"].idxmax()]
    assert best["score"] == result(best["path"])["metrics"]["AP"]
    capsys.readouterr()
    assert train("runs", "neck=fragile", f"recipe.lr={best['recipe.lr']}") == 0
    assert "1 of 1 runs finished" in capsys.readouterr().out

    report = openwater.report(runs="runs", examples=0)
    (file,) = report.path.glob("tables/*-trials.csv")
    shown = pd.read_csv(file, index_col="Trial")
    assert shown.index[0] == best["trial"]
    assert list(shown.sort_index()["Searched: recipe.lr"]) == pytest.approx(list(table["recipe.lr"]))
    assert list(shown.sort_index()["Status"]) == list(table["status"])
    page = report.page.read_text(encoding="utf-8")
    assert f"trial {best['trial']} has the highest AP" in page
    assert "status -9" in page
    assert "AP of the trials" in page


@pytest.mark.slow
def test_a_launcher_runs_the_trials():
    table = search("recipe.lr=interval(0.001,0.1)", "hydra/launcher=submitit_local", trials=2)
    assert list(table["status"]) == ["finished"] * 2
    assert len(list(Path("runs/.launcher").rglob("*_result.pkl"))) == 2
