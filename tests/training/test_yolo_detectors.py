"""The comparison YOLOs through the commands and on real images, by the checks of the other detectors."""

import pytest
import torch
from support import detector, outcome, trained
from training import test_other_detectors as checks
from yolo_family_sizes import SIZES

from openwater.inference.runtimes import open_runtime
from openwater.models.deployed import Network

pytestmark = pytest.mark.slow

NARROW = "model.width=0.125"
crops, untimed = checks.crops, checks.untimed


@pytest.mark.parametrize("row", ["yolox_s", "yoloow", "subtle_yolov8"])
def test_a_part_with_state_resumes_exactly(row, tmp_path, capsys):
    keys = [f"experiment={row}", NARROW, *checks.BRIEF]
    assert outcome(checks.resumed(tmp_path / "runs", keys, capsys)) == outcome(
        trained(tmp_path / "whole", *keys)
    )


@pytest.mark.parametrize("row", [*SIZES, "experiment=mfef_full head=yolox"])
def test_a_row_trains_resumes_evaluates_profiles_and_predicts(row, tmp_path, capsys):
    checks.test_a_row_trains_resumes_evaluates_profiles_and_predicts(f"{row} {NARROW}", tmp_path, capsys)


# The other two are larger and smaller forms of models whose export has a test already.
@pytest.mark.parametrize("row", [row for row in SIZES if not row.endswith(("yolo11s", "yolov8n"))])
def test_export_for_any_batch_and_size(row, tmp_path):
    model = checks.stored(tmp_path / "w.safetensors", row, NARROW, "model.depth=0.1")
    assert checks.export(f"weights={tmp_path / 'w.safetensors'}", f"output={tmp_path}") == 0
    images = torch.randint(256, (3, 96, 160, 3), dtype=torch.uint8)
    expected, runtime = Network(model)(images), open_runtime(tmp_path / "model.onnx")
    assert (expected[0][0] - expected[0][1]).abs().max() > 0.2  # or the comparison would show nothing
    boxes, scores = runtime(images)
    torch.testing.assert_close(boxes, expected[0], rtol=0, atol=0.05)
    torch.testing.assert_close(scores, expected[1], rtol=0.01, atol=1e-6)
    torch.testing.assert_close(runtime.head.select(*expected, 0, 50), model.head.select(*expected, 0, 50))


@pytest.mark.parametrize("name", ["yolov10", "yolox", "yoloow", "subtle"])
def test_a_head_overfits_a_few_real_images(name, crops, monkeypatch):
    def quick_to_forget(*overrides):
        """After so few steps, the usual running variances would still be far above those of open sea."""
        model = detector(*overrides)
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 0.2
        return model

    monkeypatch.setattr(checks, "detector", quick_to_forget)
    checks.test_a_head_overfits_a_few_real_images(f"model=yolov8n head={name}", crops)
