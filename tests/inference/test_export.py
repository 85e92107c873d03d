import json
import logging
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import other_family_sizes
import pytest
import torch
import yolo_family_sizes
from inference import spots
from inference.spots import command
from support import detector, disturbed, result, settings
from torch.nn.functional import interpolate

import openwater
from openwater.config.composing import Configs
from openwater.data.framing import Framing
from openwater.data.views import Views
from openwater.errors import OpenwaterError
from openwater.inference.export import openvino_export
from openwater.inference.export.verification import verify
from openwater.inference.runtimes import open_runtime
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.build import PARTS
from openwater.models.contract import as_input
from openwater.models.necks.csfcn import TOKEN_ROWS, pool_as_product, pool_to_rows

onnx = pytest.importorskip("onnx")

EXAMPLE = Path(__file__).parents[2] / "examples" / "onnx_detect.py"
# Between them, these hold every backbone, pooling block and neck.
MODELS = [
    ("mfef", "yolo11_odconv", "dbsppf", "imffnet"),
    ("yolo11n", "yolo11", "sppf_lska", "pan_faster_dysample"),
    ("yolo11n", "timm", "efficient_sppf", "pan_faster"),
    ("dflm", "dflm", "sppf", "lmfn"),
    ("yolov8n", "hgnetv2", "rfb", "slimneck"),
    ("yolov8n", "yolov8", "focal_modulation", "csfcn"),
    ("yolov8n", "yolov8_dsconv", "sppf", "cgafusion"),
    ("yolov8n", "yolov8_dsconv_textbook", "sppf", "afpn"),
    ("yolov8n", "yolov8_fb", "sppf", "afpn_c2f"),
    ("yolov8n", "yolov8_fc", "sppf", "pan"),
]
GROUPS = ("model", "backbone", "pooling", "neck")


def blotches(count, height, width):
    coarse = torch.rand(count, 3, 12, 12) * torch.rand(count, 3, 1, 1)
    return (
        (255 * interpolate(coarse, (height, width), mode="bilinear")).byte().permute(0, 2, 3, 1).contiguous()
    )


def lively_weights(path, *keys):
    """Untrained, but with batch norms set so that the image reaches the outputs."""
    keys = (*keys, "model.width=0.125", "model.depth=0.1")
    model = disturbed(detector(*keys)).train()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 0.99
    with torch.no_grad():
        model(as_input(blotches(8, 128, 128)))
    card = ModelCard({part: settings(*keys)[part] for part in PARTS}, tuple("abcde"), 192)
    save_weights(path, model.state_dict(), card)
    return model.eval()


def export(**options):
    # pytest listens to every logger, and torch describes each traced step to a listener, at great cost.
    with patch.object(logging.getLogger("torch.__trace"), "handlers", []):
        return command("export", **options)


@pytest.fixture(scope="module")
def exported(weights, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert export(weights=weights, threshold="{boat:0.4}", output=folder) == 0
    return folder / "model.onnx"


def test_an_onnx_file_describes_itself(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model)
    assert {entry.domain: entry.version for entry in model.opset_import}[""] == 18
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (metadata["classes"], metadata["thresholds"]) == (["swimmer", "boat"], [0.25, 0.4])
    assert metadata["preprocessing"]["long_side"] == 128
    assert Path(__file__).parent.as_posix().encode() not in exported.read_bytes()
    assert {shape[0] for shape in result(exported.parent)["verification"]["inputs"]} == {1, 3}
    assert sorted(file.name for file in exported.parent.iterdir()) == ["model.onnx", "result.json"]


def test_an_export_is_scored_and_timed_like_its_weights(weights, exported, data, tmp_path):
    for name, path in {"weights": weights, "onnx": exported}.items():
        assert command("evaluate", weights=path, data__root=data, output=tmp_path / name, speed="false") == 0
    assert result(tmp_path / "onnx")["metrics"]["AP"] == result(tmp_path / "weights")["metrics"]["AP"] > 0.9
    assert command("profile", weights=exported, output=tmp_path / "profile") == 0
    figures = result(tmp_path / "profile")["profile"]
    assert (figures["params"], "ONNX Runtime" in figures["timed_on"]) == (6, True)


def test_an_export_runs_no_code_that_it_names_until_trusted(exported):
    with pytest.raises(OpenwaterError, match="if you trust that"):
        openwater.load(exported)


def test_onnx_runtime_is_given_the_chosen_gpu(exported, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("openwater.inference.runtimes.choose_device", torch.device)
    with (
        patch("onnxruntime.InferenceSession", side_effect=RuntimeError) as session,
        pytest.raises(OpenwaterError, match="cannot load"),
    ):
        open_runtime(exported, device="cuda:1")
    assert session.call_args.args[2:] == (["CUDAExecutionProvider"], [{"device_id": 1}])
    with pytest.raises(OpenwaterError, match="For mps, use the weights"):
        open_runtime(exported, device="mps")


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_onnx_runtime_may_not_take_the_cpu_for_a_gpu(exported, monkeypatch):
    """As with onnxruntime-gpu built for another CUDA: the provider is listed, and does not start."""
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr("openwater.inference.runtimes.choose_device", lambda _: torch.device("cuda"))
    with pytest.raises(OpenwaterError, match="cannot start CUDA"):
        open_runtime(exported, device="gpu")


def test_another_tools_onnx_file_is_refused(exported, tmp_path):
    model = onnx.load(exported)
    model.ClearField("metadata_props")
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(OpenwaterError, match="lacks the metadata"):
        openwater.load(tmp_path / "other.onnx")


@pytest.mark.parametrize(
    ("neck", "message"), [("Drifting", "differs from"), ("Branching", "cannot be exported")]
)
def test_a_wrong_export_is_never_written(tmp_path, neck, message, capfd):
    weights = spots.write_weights(tmp_path / "w.safetensors", neck)
    assert export(weights=weights, output=tmp_path / "out") == 1
    error = capfd.readouterr().err
    assert error.startswith("Error: ")
    assert message in error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "tflite"}, "onnx or openvino"),
        ({"precision": "int8"}, "openvino has fp32, fp16, int8"),
        ({"frame_size": 1080}, "WIDTHxHEIGHT"),
        ({"frame_size": "64000x64000"}, "at most 500 megapixels"),
    ],
)
def test_mistakes_get_a_message(weights, tmp_path, options, message, capsys):
    assert export(weights=weights, output=tmp_path, **options) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "library", "extra"), [("onnx", "onnxruntime", "export"), ("openvino",) * 3])
def test_a_missing_extra_names_its_install_command(weights, monkeypatch, capsys, kind, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    assert export(weights=weights, format=kind) == 1
    assert f"pip install 'openwater[{extra}]'" in capsys.readouterr().err


def example(model, images):
    """What the example prints where neither openwater nor torch can be imported."""
    script = "import runpy, sys; sys.modules.update(openwater=None, torch=None); del sys.argv[0]; "
    script += "runpy.run_path(sys.argv[0], run_name='__main__')"
    done = subprocess.run(
        [sys.executable, "-c", script, EXAMPLE, model, *images], capture_output=True, check=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_fixed_shape_takes_any_frame_in_openwater_and_in_the_example(weights, data, tmp_path):
    assert export(weights=weights, frame_size="1920x1080", output=tmp_path) == 0
    shape = onnx.load(tmp_path / "model.onnx").graph.input[0].type.tensor_type.shape
    assert [side.dim_value for side in shape.dim] == [1, 96, 160, 3]
    sizes = [(256, 144), (144, 256), (333, 301)]
    images = [spots.write_image(tmp_path / f"{size}.png", spots.scene(size)) for size in sizes]
    ours = [found.boxes[0] for found in openwater.load(tmp_path, trust=[spots.__name__])(images)]
    np.testing.assert_allclose(ours, [[40, 60, 60, 72]] * 3, atol=2)
    np.testing.assert_allclose(
        [one["box"] for one in example(tmp_path / "model.onnx", images)], ours, atol=1e-3
    )
    assert command("evaluate", weights=tmp_path, data__root=data, output=tmp_path / "scores") == 0
    assert result(tmp_path / "scores")["metrics"]["AP50"] == 1

    strip = spots.write_image(tmp_path / "strip.png", spots.scene((11_000, 100)))
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        example(tmp_path / "model.onnx", [strip])
    assert b"searches it in pieces" in refusal.value.stderr


class Shifted:
    """A runtime that gives one box of `side` pixels, moved by `shift`."""

    input_size, framing = (128, 128), Framing(128, Views(), fixed=(128, 128))

    def __init__(self, side, shift=0.0):
        self.box = torch.tensor([[[0.0, 0, side, side]]]) + shift

    def __call__(self, images):
        return self.box, torch.ones(1, 1, 1)


def test_fp16_may_move_a_box_only_by_a_share_of_its_size():
    assert verify(Shifted(200), Shifted(200, 5), [spots.scene()], "fp16")["box_ratio"] == pytest.approx(0.025)
    with pytest.raises(OpenwaterError, match=r"1 px and 14\.3% in a box"):
        verify(Shifted(7), Shifted(7, 1), [spots.scene()], "fp16")


def test_pooling_for_export_equals_adaptive_pooling():
    for height in range(1, 13):
        for width in range(1, 22):
            x = torch.rand(1, 2, height, width)
            for rows in TOKEN_ROWS:
                torch.testing.assert_close(pool_as_product(x, rows), pool_to_rows(x, rows))


def test_int8_reports_what_it_changed(weights, data, tmp_path, capfd):
    pytest.importorskip("nncf")
    options = {"format": "openvino", "precision": "int8", "calibration_images": 5, "data__root": data}
    assert export(weights=weights, output=tmp_path, **options) == 0
    assert not capfd.readouterr().err
    assert "FakeQuantize" in (tmp_path / "model.xml").read_text()
    assert (
        command("evaluate", weights=tmp_path, data__root=data, output=tmp_path / "scores", speed="false") == 0
    )
    figures = result(tmp_path)["int8"]
    assert figures["int8"]["AP"] == pytest.approx(result(tmp_path / "scores")["metrics"]["AP"])
    assert figures["int8"]["AP50"] == 1
    assert figures["change"]["latency_ms"] == figures["int8"]["latency_ms"] - figures["fp32"]["latency_ms"]


def test_openvino_telemetry_is_off():
    assert pytest.importorskip("openvino_telemetry").Telemetry.opted_out_by_env()


def test_the_exported_models_hold_every_part():
    """The comparison detectors' parts are exported beside their other checks."""
    rows = (*yolo_family_sizes.SIZES, *other_family_sizes.SIZES)
    elsewhere = [Configs().compose("train", [row])[1] for row in rows]
    for position, group in enumerate(GROUPS[1:], 1):
        held = {model[position] for model in MODELS} | {choices[group] for choices in elsewhere}
        assert held == set(Configs().options(group))


@pytest.mark.slow
@pytest.mark.parametrize("choices", MODELS, ids="-".join)
def test_every_part_exports_for_any_batch_and_size(choices, tmp_path):
    keys = [f"{group}={choice}" for group, choice in zip(GROUPS, choices, strict=True)]
    model = lively_weights(tmp_path / "w.safetensors", *keys, "model.levels=[4,5]")
    assert export(weights=tmp_path / "w.safetensors", output=tmp_path) == 0
    images = blotches(5, 128, 160)
    with torch.no_grad():
        boxes, scores = model.head.decode(model(as_input(images)))
    assert (boxes[0] - boxes[1]).abs().max() > 0.5  # or the comparison would show nothing
    exported_boxes, exported_scores = open_runtime(tmp_path / "model.onnx")(images)
    torch.testing.assert_close(exported_boxes, boxes, rtol=0, atol=0.02)
    torch.testing.assert_close(exported_scores, scores, rtol=0.01, atol=1e-6)

    pytest.importorskip("openvino")
    graph = onnx.load(tmp_path / "model.onnx")  # tracing again, as the command would, takes long
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    openvino_export.save(openvino_export.from_onnx(graph), metadata, tmp_path / "model.xml")
    converted_boxes, converted_scores = open_runtime(tmp_path / "model.xml")(images)
    torch.testing.assert_close(converted_boxes, boxes, rtol=0, atol=0.02)
    torch.testing.assert_close(converted_scores, scores, rtol=0.01, atol=1e-6)


@pytest.mark.slow
def test_fp16_keeps_boxes_in_fp32_and_the_example_suppresses_as_we_do(tmp_path):
    lively_weights(weights := tmp_path / "w.safetensors", "experiment=mfef_full", "model.levels=[4]")
    image = spots.write_image(tmp_path / "a.png", spots.scene())
    threshold = float(openwater.load(weights, threshold=0, precision="fp32")(image).scores[30])
    assert (
        export(weights=weights, output=tmp_path, precision="fp16", frame_size="16x9", threshold=threshold)
        == 0
    )
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert "BatchNormalization" not in {node.op_type for node in graph.node}
    kernels = {node.input[1] for node in graph.node if node.op_type == "Conv"}
    assert {one.data_type for one in graph.initializer if one.name in kernels} == {onnx.TensorProto.FLOAT16}
    assert [output.type.tensor_type.elem_type for output in graph.output] == [onnx.TensorProto.FLOAT] * 2
    ours, theirs = openwater.load(tmp_path / "model.onnx")(image), example(tmp_path / "model.onnx", [image])
    assert len(theirs) == len(ours) > 10
    for name, box in zip(ours.names, ours.boxes, strict=True):
        assert any(one["class"] == name and np.allclose(one["box"], box, atol=0.01) for one in theirs)


@pytest.mark.parametrize("kind", ["weights", "onnx", "openvino"])
def test_frames_side_by_side_give_what_each_gives_alone(kind, weights, exported, tmp_path):
    if kind == "openvino":
        assert export(weights=weights, format="openvino", output=tmp_path) == 0
    images = [spots.scene((256, 144), (10 * n, 20, 10 * n + 20, 40)) for n in range(12)]
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        predictor = openwater.load(
            {"weights": weights, "onnx": exported}.get(kind, tmp_path), trust=[spots.__name__]
        )
        together, alone = predictor(images), [predictor(image) for image in images]
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
    assert [found.records() for found in together] == [found.records() for found in alone]
    assert [found.boxes[0, 0] for found in together] == pytest.approx(range(0, 120, 10))
