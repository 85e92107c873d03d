"""The Python API of every command but train and sweep."""

import importlib
import json
import logging
import os
import pkgutil
import random
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from inference import spots
from support import detector, result

import openwater
from openwater import OpenwaterError, memory
from openwater.cli.main import main
from openwater.inference.search_job import digest_request

TRUST = [spots.__name__]
ELSEWHERE = "+max_det=5"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def weights(tmp_path):
    return spots.write_weights(tmp_path / "spots.safetensors")


@pytest.fixture
def data(tmp_path):
    return {"root": spots.write_data(tmp_path / "données, (1)", frames=6)}


@pytest.fixture
def calls(weights, data):
    model = {"weights": weights, "trust": TRUST}

    def report(*words):
        Path("runs").mkdir(exist_ok=True)
        if not words:
            openwater.evaluate(**model, data=data, speed=False)
        return openwater.report(*words, examples=0)

    def sightings(*words):
        if not words:
            openwater.predict(
                **model, source=spots.write_video(Path("a.avi"), [spots.scene()]), output="flight"
            )
        return openwater.sightings(*words, predictions="flight")

    return {
        "sightings": sightings,
        "evaluate": lambda *words: openwater.evaluate(*words, **model, data=data, speed=False),
        "predict": lambda *words: openwater.predict(*words, **model, source=data["root"] / "images" / "val"),
        "profile": lambda *words: openwater.profile(*words, **model, speed=False),
        "export": lambda *words: openwater.export(*words, **model, frame_size="256x144"),
        "inspect": lambda *words: openwater.inspect(*words, data=data, samples=1),
        "convert": lambda *words: openwater.convert(*words, data=data, format="yolo"),
        "report": report,
        "cache": openwater.cache,
    }


COMMANDS = ["evaluate", "predict", "sightings", "profile", "export", "inspect", "convert", "report", "cache"]


def host():
    logger = logging.getLogger("openwater")
    return {
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "path": list(sys.path),
        "environment": dict(os.environ),
        "threads": (torch.get_num_threads(), cv2.getNumThreads()),
        "logging": (list(logger.handlers), logger.level, logger.propagate, list(logging.root.handlers)),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
    }


@pytest.fixture
def allocator_calls(monkeypatch):
    """`keep_freed_memory` asks which C library this is, however it was imported."""
    calls = []
    monkeypatch.setattr(
        memory, "platform", type("Platform", (), {"libc_ver": lambda: calls.append(1) or [""]})
    )
    return calls


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_leaves_its_host_as_it_was_and_prints_no_table(
    command, calls, allocator_calls, monkeypatch, capsys
):
    for name, value in {"handlers": [], "propagate": True}.items():  # as if no command line had run here
        monkeypatch.setattr(logging.getLogger("openwater"), name, value)
    before = host()
    returned = calls[command]()
    assert host() == before
    assert not allocator_calls
    assert "──" not in capsys.readouterr().out
    assert command == "cache" or (returned.path.exists() and len(repr(returned)) < 400)


def test_only_the_command_line_tunes_the_allocator_unasked(weights, allocator_calls):
    openwater.load(weights, trust=TRUST)(spots.scene())
    assert not allocator_calls
    assert spots.command("profile", weights=weights, speed=False) == 0
    assert allocator_calls


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("word", "message"), [(ELSEWHERE, "no key max_det"), ("hydra.run.dir=x", "hydra has")]
)
def test_an_unknown_key_is_refused(command, word, message, calls):
    with pytest.raises(OpenwaterError, match=message):
        calls[command](word)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate predictions=a.json image_size=640", "image_size is for weights="),
        ("evaluate predictions=a.json views.flip=true", "views is for weights="),
        ("evaluate predictions=a.json speed=true", "speed is for weights="),
        ("export weights=a calibration_images=5", "calibration_images is only read"),
        ("profile recipe=paper", "recipe only matters to training"),
        ("profile data=synthetic", "data only matters to training"),
        ("profile experiment=openwater_n epochs=3", "no key epochs"),
        ("profile views.tile=320", "views is for weights="),
        ("profile weights=a num_classes=5", "its own architecture"),
        ("profile layers=0", "layers is"),
        ("cache clear=1", "clear is true or false"),
    ],
)
def test_a_key_that_would_have_no_effect_is_refused(line, message):
    command, *words = line.split()
    with pytest.raises(OpenwaterError, match=message):
        getattr(openwater, command)(*words)


def test_a_mistake_is_refused_before_torch_loads():
    script = f"""
import sys, openwater
for command in {COMMANDS}:
    try:
        getattr(openwater, command)("{ELSEWHERE}")
    except openwater.OpenwaterError:
        print("refused")
assert openwater.list_choices() and not {{"torch", "cv2", "pandas"}} & set(sys.modules)
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (shown.stderr, shown.stdout.split()) == ("", ["refused"] * len(COMMANDS))


def test_every_public_name_loads_and_no_module_can_hide_a_function():
    assert set(openwater.__all__) <= set(dir(openwater))
    assert all(getattr(openwater, name) for name in openwater.__all__)
    modules = {module.name for module in pkgutil.iter_modules(openwater.__path__)}
    assert modules & set(openwater.__all__) == {"datasets", "parts", "sightings"}
    importlib.import_module("openwater.sightings.tracker")
    assert openwater.sightings.__module__ == "openwater.api.sightings"


def test_evaluate_returns_what_it_wrote(calls):
    scored = calls["evaluate"]()
    assert scored.metrics == result(scored.path)["metrics"]
    assert scored.metrics["AP50"] == pytest.approx(1)
    assert set(scored.thresholds) == {"swimmer", "boat"}
    assert "AP50=1.000" in repr(scored)
    submission = calls["evaluate"]("split=test")
    assert "submission" in repr(submission)
    with pytest.raises(OpenwaterError, match="no labels"):
        _ = submission.metrics


def test_predict_counts_what_is_in_its_file(calls):
    found = calls["predict"]("threshold=0.1")
    assert (found.pictures, found.detections) == (6, {"swimmer": 6, "boat": 6})
    assert len(json.loads(found.file.read_bytes())) == 12


def test_a_new_key_that_is_not_set_leaves_a_search_resumable(weights):
    def request(**options):
        return digest_request({"draw": True, "views": {"tile": 128}} | options, weights, [])

    assert request() == request(new=None) == request(views={"tile": 128, "new": None})
    assert len({request(), request(new=0), request(views={"tile": 256})}) == 3


def test_an_export_refuses_data_that_it_would_not_read(calls):
    with pytest.raises(OpenwaterError, match="data is only read for precision=int8"):
        calls["export"]("data.root=b")


def test_an_export_loads_from_its_path(calls):
    exported = calls["export"]()
    assert exported.path.name == "model.onnx"
    assert openwater.load(exported.path, trust=TRUST)(spots.scene()).names == ["swimmer"]


def test_inspect_returns_the_images_that_would_stop_a_run(calls, data):
    assert calls["inspect"]().problems == []
    (data["root"] / "images" / "val" / "val0.png").write_bytes(b"damaged")
    found = calls["inspect"]()
    assert len(found.problems) == 1
    assert "val0.png" in found.problems[0]
    assert found.page.is_file()


def test_convert_counts_each_split(calls):
    copy = calls["convert"]()
    assert (copy.images["val"], copy.objects["val"]) == (6, 12)


def test_create_model_builds_what_train_builds():
    def shapes(model):
        return {name: tensor.shape for name, tensor in model.state_dict().items()}

    made = openwater.create_model("mfef_full", "model.width=0.125", neck="csfcn", num_classes=3)
    keys = "experiment=mfef_full", "model.width=0.125", "neck=csfcn"
    assert shapes(made) == shapes(detector(*keys, num_classes=3))
    made = openwater.create_model("yolov8m", model={"width": 0.125})
    assert shapes(made) == shapes(detector("model=yolov8m", "model.width=0.125"))
    with pytest.raises(OpenwaterError, match="Did you mean mfef_full"):
        openwater.create_model("mfef_ful")
    with pytest.raises(OpenwaterError, match="no key image_size"):
        openwater.create_model("mfef_full", image_size=64)


def test_list_describes_our_choices_and_the_users(tmp_path, capsys):
    (tmp_path / "conf" / "neck").mkdir(parents=True)
    text = "\ufeff# @package neck\r\n# My own\r\n# neck. More on it.\r\ndefaults: [pan]\r\n"
    (tmp_path / "conf" / "neck" / "mine.yaml").write_bytes(text.encode())
    choices = openwater.list_choices()
    assert choices["neck"]["mine"] == "My own neck."
    assert choices["sweep"]["mfef_table3"] == "MFEF-YOLO, Table 3: ablation"
    assert [name for group in choices.values() for name, line in group.items() if not line] == []
    assert main(["list", "neck"]) == 0
    shown = capsys.readouterr().out
    assert "My own neck." in shown
    assert "mfef_table3" not in shown
    with pytest.raises(OpenwaterError, match="Did you mean neck"):
        openwater.list_choices("nek")
