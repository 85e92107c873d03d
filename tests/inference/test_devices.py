"""On the second of two pretend GPUs, each command gives what it gives on the CPU."""

import json
import shutil
from pathlib import Path

import numpy as np
import pretend_gpu
import pytest
from support import result

from openwater.cli.main import main
from openwater.datasets import synthetic

WEIGHTS = Path(__file__).parents[1] / "stored" / "format1" / "finished"
SCRIPT = """
    import json, sys
    import torch
    from openwater.cli.main import main
    from openwater.models.deployed import Network

    def watch(module, inputs):
        if isinstance(module, Network) and inputs[0].device.type == "cuda":
            used.add(str(inputs[0].device))

    torch.nn.modules.module.register_module_forward_pre_hook(watch)
    for arguments in json.loads(sys.argv[1]):
        used = set()
        assert main(arguments) == 0
        assert used == {"cuda:1"}, (arguments, used)
"""


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    pytest.importorskip("onnxruntime")
    folder = tmp_path_factory.mktemp("devices")
    source = shutil.copy(synthetic(object_scale=8, limit=5).split("val").frames[0].path, folder)
    predict = ["predict", f"source={source}", "threshold=0.001", "draw=false", "precision=fp32"]
    commands = {
        "evaluate": ["evaluate", "data=synthetic", "data.object_scale=8", "data.limit=5", "speed=false"],
        "predict": predict,
        "export": ["export", "frame_size=640x360"],
    }
    only_on_gpu = {"graph": [*predict, "cuda_graph=true"], "profile": ["profile"]}

    def on(device, place, chosen):
        return [
            [*keys, f"weights={WEIGHTS}", f"device={device}", f"output={folder / place / name}"]
            for name, keys in chosen.items()
        ]

    pretend_gpu.script(SCRIPT, json.dumps(on("cuda:1", "gpu", commands | only_on_gpu)), devices=2)
    for arguments in on("cpu", "cpu", commands):
        assert main(arguments) == 0
    return folder / "gpu", folder / "cpu"


def detections(folder):
    rows = json.loads((folder / "predictions.json").read_bytes())
    assert rows
    return [[*row["bbox"], 100 * row["score"]] for row in rows]


@pytest.mark.parametrize(("name", "reference"), [("evaluate",) * 2, ("predict",) * 2, ("graph", "predict")])
def test_detections_agree_with_the_cpu(outputs, name, reference):
    gpu, cpu = outputs
    np.testing.assert_allclose(detections(gpu / name), detections(cpu / reference), atol=0.02)


def test_an_export_checked_on_the_gpu_is_the_same_file(outputs):
    gpu, cpu = ((folder / "export" / "model.onnx").read_bytes() for folder in outputs)
    assert gpu == cpu


def test_a_profile_is_timed_on_the_gpu(outputs):
    assert result(outputs[0] / "profile")["profile"]["timed_on"].startswith("Pretend GPU")
