"""`corruptions=` through `evaluate`, `train` and the report."""

import csv
import shutil
from unittest.mock import patch

import numpy as np
import pytest
from inference import spots
from staged_runs import stage_evaluation, stage_run
from support import job, outcome, result, trained

import openwater
from openwater import datasets
from openwater.data.corruption_kinds import STRENGTHS, VERSION
from openwater.data.corruptions import Corruption
from openwater.data.images import read_image
from openwater.experiments import robustness
from openwater.experiments.report.comparisons import compare
from openwater.experiments.report.measures import ACCURACY
from openwater.experiments.report.robustness import Robustness
from openwater.experiments.report.table_formats import to_csv, to_markdown
from openwater.experiments.runs.stored import find_runs
from openwater.outputs import write_result


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spots.write_weights(tmp_path / "spots.safetensors")
    monkeypatch.setattr("openwater.experiments.evaluation.write_plots", lambda *_: None)  # most of the time
    root = spots.write_data(tmp_path / "data", frames=4)
    for dimming, path in enumerate(sorted((root / "images" / "val").iterdir())):
        spots.write_image(path, read_image(path) >> dimming)  # so that fog hides more at each strength
    return root


@pytest.fixture
def passes():
    """Gives the corruptions that frames have been scored under since it was last called."""
    with patch.object(robustness, "detect", wraps=robustness.detect) as detect:

        def since():
            calls, detect.call_args_list = detect.call_args_list, type(detect.call_args_list)()
            return [call.args[-1].kind for call in calls]

        yield since


def evaluate(data, **keys):
    keys = {"weights": "spots.safetensors", "speed": False} | keys
    return openwater.evaluate(spots.TRUST, data={"root": str(data)}, **keys)


def test_scores_are_those_of_a_corrupted_copy_of_the_data(data, tmp_path):
    scored = evaluate(data, corruptions=["low_light", "fog"])
    kinds = scored.robustness["kinds"]
    for strength, name in enumerate(STRENGTHS):
        copy = shutil.copytree(data, tmp_path / name)
        for path in (copy / "images" / "val").iterdir():
            spots.write_image(path, Corruption("fog", strength)(read_image(path)))
        expected = evaluate(copy, output=f"out-{name}").metrics
        assert kinds["fog"][name]["AP"] == expected["AP"]
        assert kinds["fog"][name]["per_class"]["boat"]["AP50"] == expected["per_class"]["boat"]["AP50"]
    mean = np.mean([kinds[kind][name]["AP"] for kind in ("fog", "low_light") for name in STRENGTHS])
    assert 0 < mean < scored.metrics["AP"]
    assert scored.robustness["AP"] == pytest.approx(mean)
    assert scored.robustness["ratio"] == pytest.approx(mean / scored.metrics["AP"])
    assert scored.robustness["trained_on"] is None


def test_a_repeat_keeps_its_row_and_scores_only_what_is_missing(data, passes):
    clean, foggy = evaluate(data), evaluate(data, corruptions="fog")
    assert (foggy.path, foggy.metrics, passes()) == (clean.path, clean.metrics, ["fog"] * 3)
    assert evaluate(data).robustness == foggy.robustness
    both = evaluate(data, corruptions=["fog", "noise"])
    assert (list(both.robustness["kinds"]), passes()) == (["fog", "noise"], ["noise"] * 3)
    (row,) = openwater.read_runs("runs").to_dict("records")
    assert row["AP_corrupted"] == pytest.approx((row["AP_fog"] + row["AP_noise"]) / 2)

    write_result(both.path, both.result | {"robustness": both.robustness | {"version": VERSION - 1}})
    assert list(evaluate(data, corruptions="fog").robustness["kinds"]) == ["fog"]
    assert passes() == ["fog"] * 3
    spots.write_image(data / "images" / "val" / "val1.png", spots.scene(swimmer=None))
    assert evaluate(data).robustness == {}


def test_the_command_prints_the_table(data, capsys):
    assert spots.command("evaluate", weights="spots.safetensors", data__root=data, corruptions="[fog]") == 0
    printed = capsys.readouterr().out
    assert "The corruptions are simulated." in printed
    assert f"{openwater.read_runs('runs').robustness_ratio[0]:.1%} of the clean" in printed


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"corruptions": "fogg"}, "Did you mean fog"),
        ({"corruptions": True}, "corruptions is text or a list"),
        ({"split": "test"}, "the test split has none"),
        ({"weights": None, "predictions": "found.json"}, "predictions= runs no model"),
    ],
)
def test_mistakes_are_refused_before_any_work(data, keys, message, tmp_path):
    with pytest.raises(openwater.OpenwaterError, match=message):
        evaluate(data, **{"corruptions": "all", "output": "out"} | keys)
    assert not (tmp_path / "out").exists()


def test_the_key_is_checked_before_training_and_changes_no_id():
    assert job("corruptions=all").id == job().id
    with pytest.raises(openwater.OpenwaterError, match="no corruption snow"):
        job("corruptions=[fog,snow]")


def test_a_finished_run_is_scored_without_training_it_again(tmp_path, passes, capsys):
    keys = ["augmentation=weather", "data.limit=2"]
    run = trained(tmp_path / "runs", *keys)
    before, files = result(run), outcome(run)
    with patch("openwater.experiments.runs.train_job.fit", side_effect=AssertionError):
        for expected in (["fog"] * 3, []):
            assert trained(tmp_path / "runs", *keys, "corruptions=fog") == run
            assert passes() == expected
    assert "The corruptions are simulated." in capsys.readouterr().out
    after = result(run)
    scored = after.pop("robustness")
    assert (after["metrics"], outcome(run)) == (before["metrics"], files)
    assert "fog" in scored["trained_on"]

    keys = ["data=synthetic", "data.limit=2", "speed=false", "device=cpu", "corruptions=fog"]
    assert openwater.evaluate(*keys, weights=run, output=tmp_path / "again").robustness == scored


def test_a_fine_tuned_model_has_rehearsed_what_its_start_did(data, tmp_path):
    scenes = datasets.synthetic(limit=2)
    start = stage_run(tmp_path, scenes, ["augmentation=weather"])
    tuned = stage_run(tmp_path, scenes, ["recipe=finetune", f"weights={start}"])
    weights = spots.write_weights(tuned / "model.safetensors")
    assert "rain" in evaluate(data, weights=weights, corruptions="fog").robustness["trained_on"]


def with_robustness(folder, trained_on=(), **kinds):
    """Each kind's AP at the moderate strength, which is also its mean."""
    scores = {
        kind: {"AP": ap} | {name: {"AP": ap * (1.5 - n / 2)} for n, name in enumerate(STRENGTHS)}
        for kind, ap in kinds.items()
    }
    stored = {"version": VERSION, "kinds": scores, "trained_on": trained_on and list(trained_on)}
    write_result(folder, result(folder) | {"robustness": stored | {"AP": 0, "ratio": 0}})
    return result(folder)["metrics"]["AP"]


def test_the_report_compares_like_with_like_and_marks_a_rehearsal(tmp_path):
    scenes = datasets.synthetic(limit=5)
    plain = [stage_run(tmp_path, scenes, ["experiment=yolo11n"], seed) for seed in range(3)]
    clean = [with_robustness(plain[0], fog=0.1, rain=0.2), with_robustness(plain[1], fog=0.2, rain=0.3)]
    weather = stage_run(tmp_path, scenes, ["augmentation=weather"])
    with_robustness(weather, ["fog", "glare"], fog=0.3, rain=0.1, noise=0.9)
    with_robustness(stage_evaluation(tmp_path / "a", scenes, "imported"), None, fog=0.1, rain=0.1)
    stage_evaluation(tmp_path / "b", scenes, "other tool")

    (comparison,) = compare(find_runs(tmp_path), ACCURACY["AP"])
    sheet = Robustness(comparison).sheet()
    rows = {next(iter(row.values())): row for row in csv.DictReader(to_csv(sheet).splitlines())}
    assert {name: float(row["AP: Mean"]) for name, row in rows.items()} == pytest.approx(
        {"yolo11n": 0.2, "weather": 0.2, "imported": 0.1}
    )
    assert float(rows["yolo11n"]["AP: Clean"]) == pytest.approx(np.mean(clean))
    assert float(rows["yolo11n"]["Ratio"]) == pytest.approx((0.15 / clean[0] + 0.25 / clean[1]) / 2)
    marks = {name: row["Trained on similar"] for name, row in rows.items()}
    assert marks == {"yolo11n": "0", "weather": "1", "imported": ""}
    text = to_markdown(sheet, "")
    for words in (
        "The corruptions are simulated.",
        "Mean is over fog, rain, which all runs have",
        "weather was trained on transforms like fog, which",
        "unknown for imported",
        "Not scored under corruptions: other tool",
        "yolo11n has figures from only 2 of its 3 runs",
    ):
        assert words in text
