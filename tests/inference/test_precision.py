"""Half precision is the default of `predict` and `load` only where it gives what fp32 gives."""

import logging
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import real_data
from inference import spots
from inference.spots import command
from support import result
from torch import nn

import openwater
from openwater.boxes import iou
from openwater.errors import OpenwaterError
from openwater.inference import runtimes
from openwater.inference.half_precision import PROBE_SIZE, draw_probe, share_agreeing
from openwater.inference.loading import open_model
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.blocks.resample import DySample
from openwater.models.build import build_detector

STORED = Path(__file__).parents[1] / "stored" / "format1" / "finished"
TRUSTED = [spots.__name__, __name__]


class Cancelling(spots.Through):
    """The sum has no room for the features in bf16. On empty water both precisions give nothing."""

    def forward(self, features):
        return {0: features[0] + 512 - 512}


class OnlyInFp32(spots.Through):
    def forward(self, features):
        return {0: (features[0].permute(0, 2, 3, 1) @ torch.eye(2)).permute(0, 3, 1, 2)}


class Overflowing(spots.Through):
    """Overflows fp16 where red fills the frame, which it does not in the probe."""

    def forward(self, features):
        gain = 1 + features[0][:, 0].mean() * 500
        return {0: features[0] * gain * gain * gain / gain / gain / gain}


class Resampling(spots.Through):
    def __init__(self, in_channels):
        super().__init__(in_channels)
        self.resample = nn.Sequential(DySample(2, 1), nn.AvgPool2d(2), nn.Conv2d(2, 2, 1))

    def forward(self, features):
        return {0: self.resample(features[0])}


class HalfScores(spots.Extent):
    def forward(self, features):
        return features[0]

    def decode(self, maps):
        boxes, scores = super().decode(maps.float())
        return boxes, scores.to(maps.dtype)


def write_weights(folder, own, part="neck"):
    names = {"backbone": "Colours", "pooling": "Clamp", "neck": "Through", "head": "Extent"}
    architecture = {key: {"_target_": f"{spots.__name__}.{name}"} for key, name in names.items()}
    architecture[part] = {"_target_": f"{__name__}.{own}"}
    state = build_detector(architecture, 2).state_dict()
    save_weights(folder / "model.safetensors", state, ModelCard(architecture, spots.CLASSES, 128))
    return folder / "model.safetensors"


@pytest.fixture
def computes_in(monkeypatch):
    return lambda precision: monkeypatch.setattr(runtimes, "native_precision", lambda _: precision)


@pytest.fixture
def said(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("openwater"), "propagate", True)
    caplog.set_level(logging.INFO, "openwater")
    return caplog


@pytest.mark.parametrize("native", ["fp32", "bf16", "fp16"])
def test_only_prediction_takes_the_precision_of_the_hardware(computes_in, native):
    computes_in(native)
    runtime = openwater.load(STORED, device="cpu").runtime
    assert runtime.precision == native
    assert next(runtime.network.parameters()).dtype == runtimes.DTYPES[native]
    assert openwater.load(STORED, precision="fp32").runtime.precision == "fp32"
    assert open_model(STORED).precision == "fp32"


def test_evaluate_stays_in_fp32(computes_in, weights, data, tmp_path, capsys):
    computes_in("bf16")
    assert command("evaluate", weights=weights, data__root=data, speed=False, output=tmp_path) == 0
    printed = "".join(capsys.readouterr())
    assert "fp32" in printed
    assert "bf16" not in printed


@pytest.mark.parametrize("own", [("Cancelling",), ("OnlyInFp32",), ("HalfScores", "head")])
def test_a_model_that_fails_the_check_runs_in_fp32_and_one_line_says_so(computes_in, said, tmp_path, own):
    computes_in("bf16")
    predictor = openwater.load(write_weights(tmp_path, *own), trust=TRUSTED, device="cpu")
    empty, swimmer = predictor([spots.scene(swimmer=None), spots.scene()])
    assert (predictor.runtime.precision, len(empty)) == ("fp32", 0)
    assert swimmer.scores == pytest.approx([0.8], abs=1e-3)
    assert [message.partition(",")[0] for message in said.messages] == ["Computing in fp32"]


def test_a_frame_that_overflows_fp16_is_searched_again_in_fp32(computes_in, tmp_path):
    computes_in("fp16")
    predictor = openwater.load(write_weights(tmp_path, "Overflowing"), trust=TRUSTED, device="cpu")
    assert predictor.runtime.precision == "fp16"
    assert predictor(spots.scene(swimmer=(0, 0, 256, 144))).scores == pytest.approx([0.8], abs=1e-3)


def test_the_check_sees_rounded_coordinates_and_is_blind_to_order():
    boxes, scores = open_model(real_data("openwater_n-mini"), device="cpu")(draw_probe(*PROBE_SIZE))
    assert share_agreeing((boxes.flip(1), scores.flip(1)), (boxes, scores)) == 1
    assert share_agreeing((boxes.bfloat16().float(), scores), (boxes, scores)) < 0.5
    assert share_agreeing((boxes, scores / 2), (boxes, scores)) < 0.5


@pytest.mark.parametrize("runtime", ["torch", pytest.param("openvino", marks=pytest.mark.slow)])
def test_trained_weights_find_the_same_objects_in_bf16(computes_in, mini, tmp_path, runtime):
    computes_in("bf16")
    model = real_data("openwater_n-mini")
    if runtime == "openvino":
        skip_without_openvino_bf16()
        model = openwater.export(weights=model, format="openvino", output=tmp_path).path
    photo = sorted((mini / "images" / "val").iterdir())[0]
    half = openwater.load(model, threshold=0.3, device="cpu")
    found, wanted = half(photo), openwater.load(model, threshold=0.5, precision="fp32")(photo)
    assert half.runtime.precision == "bf16"
    assert "bf16" in half.runtime.description
    overlaps = iou(torch.tensor(wanted.boxes)[:, None], torch.tensor(found.boxes)[None])
    assert len(wanted)
    assert overlaps.amax(1).min() > 0.9
    changes = np.abs(found.scores[overlaps.argmax(1)] - wanted.scores)
    assert 0 < changes.max() < 0.05


def skip_without_openvino_bf16():
    pytest.importorskip("openvino")
    if "BF16" not in runtimes.openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        pytest.skip("needs a CPU that computes in bf16")


def test_openvino_never_rounds_a_sampling_grid(tmp_path, said):
    skip_without_openvino_bf16()
    weights = write_weights(tmp_path, "Resampling")
    options = {"format": "openvino", "frame_size": "256x144", "output": tmp_path / "export"}
    model = openwater.export(weights=weights, trust=TRUSTED, **options).path
    assert openwater.load(model, trust=TRUSTED).runtime.precision == "fp32"
    assert "sampling grids" in said.messages[-1]
    with pytest.raises(OpenwaterError, match="sampling grids"):
        openwater.load(model, trust=TRUSTED, precision="bf16")


def test_a_search_goes_on_only_in_the_precision_that_it_began_in(computes_in, weights, tmp_path, capsys):
    spots.write_image(tmp_path / "card" / "a.png", spots.scene())
    (tmp_path / "card" / "b.png").write_bytes(b"nothing")  # so that it never finishes
    options = {"weights": weights, "source": tmp_path / "card", "output": tmp_path / "out", "device": "cpu"}
    computes_in("bf16")
    command("predict", **options)
    computes_in("fp32")  # another machine
    capsys.readouterr()
    assert command("predict", **options) == 1
    assert "precision=bf16" in "".join(capsys.readouterr())
    command("predict", **options, precision="bf16")
    assert "In 1 picture" in "".join(capsys.readouterr())
    assert result(tmp_path / "out")["precision"] == "bf16"
