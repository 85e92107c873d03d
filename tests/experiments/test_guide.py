"""Every example of docs/extending.md, in a folder of the reader's own."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support import TINY, guide_files, result, run_folders

import openwater
from openwater.cli.main import main

GUIDE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
COMMANDS = re.findall(r"^openwater (train .*)$", GUIDE, re.MULTILINE)
VISIBLE = [*TINY, "data.object_scale=12"]


def forget_modules(folder):
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "/").parent == folder:
            del sys.modules[name]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in guide_files().items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    yield
    forget_modules(tmp_path)


def test_each_file_has_one_part_and_a_command_that_uses_it():
    files = guide_files()
    assert len(files) == len(re.findall(r"^```(?:python|yaml)", GUIDE, re.MULTILINE))
    assert sum(len(files[name].splitlines()) for name in list(files)[:3]) < 40  # a neck and its sweep
    configs = {name: text for name, text in files.items() if name.endswith(".yaml")}
    for name in files.keys() - configs.keys():
        assert len(re.findall(r"^class ", files[name], re.MULTILINE)) == 1
        assert f"_target_: {Path(name).stem}." in "".join(configs.values())
    for name in map(Path, configs):
        assert re.search(
            rf"{name.parent.name}=(\w+,)*{name.stem}\b", " ".join([*COMMANDS, *configs.values()])
        )


@pytest.mark.parametrize("command", COMMANDS)
def test_an_example_trains(command, capsys):
    assert main([*command.split(), *VISIBLE]) == 0
    folders = run_folders("runs")
    assert [result(folder)["status"] for folder in folders] == ["finished"] * (2 if " -m " in command else 1)
    assert any((folder / "parts").exists() for folder in folders)
    if "sweep=my_necks" in command:
        assert re.search(r"IMFFNet +1 .*\n +Top-down sum +1 ", capsys.readouterr().out)


def test_a_loss_that_padding_would_mislead_starts_nothing():
    Path("iou_loss.py").write_text(
        guide_files()["iou_loss.py"].replace(
            "1 - iou(predicted, target)", "-iou(predicted, target) / target.mean()"
        )
    )
    with pytest.raises(openwater.OpenwaterError, match=r"nothing was started.*misled by padding"):
        openwater.train(*VISIBLE, box_loss="iou")
    with pytest.raises(openwater.OpenwaterError, match="misled by padding"):
        openwater.create_model("yolov10n", box_loss="iou")
    assert run_folders("runs") == []


def test_weights_detect_without_the_files_of_their_losses_and_assigner(tmp_path):
    Path("iou_loss.py").write_text("from openwater.parts import WiseIoULoss\nclass IoULoss(WiseIoULoss): ...")
    run = openwater.train(*VISIBLE, "head=yolov10", box_loss="iou", class_loss="poly", assigner="margin")
    weights = shutil.copy(run.path / "model.safetensors", tmp_path)
    for file in tmp_path.glob("*.py"):
        file.unlink()
    forget_modules(tmp_path)
    scored = openwater.evaluate(*VISIBLE[:2], VISIBLE[-1], "speed=false", weights=weights, output="scores")
    assert (scored.path / "predictions.json").read_bytes() == (run.path / "predictions.json").read_bytes()

    pytest.importorskip("onnxruntime")
    exported = openwater.load(openwater.export(weights=weights).path, threshold=1e-6)
    assert len(exported(np.zeros((64, 96, 3), np.uint8)).scores)


def test_class_weights_reach_training_by_name():
    def class_loss(*keys):
        return openwater.train(*VISIBLE, "class_loss=cross_entropy", *keys).history["loss_class"].sum()

    assert class_loss("+head.class_loss.class_weights.swimmer=9") > 1.2 * class_loss()
    with pytest.raises(openwater.OpenwaterError, match=r"nothing was started.*Did you mean swimmer"):
        class_loss("+head.class_loss.class_weights.swimer=9")


def test_the_callback_stops_a_run_by_a_metric():
    def epochs(least):
        keys = "epochs=2", "callbacks=good_enough", f"callbacks.good_enough.least={least}"
        return len(openwater.train(*VISIBLE, *keys).history)

    assert (epochs(0), epochs(0.99)) == (1, 2)
