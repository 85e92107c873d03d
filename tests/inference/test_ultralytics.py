"""Ultralytics' .pt files: what loads, what is refused, and that reading one runs nothing."""

import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from inference import pt_files, spots
from inference.pt_files import as_theirs, layer
from support import detector, disturbed, settings
from torch import nn

import openwater
from openwater.errors import OpenwaterError
from openwater.inference import runtimes, torch_archive
from openwater.inference.weights import load_weights, read_card

NARROW, NAMES = "model.width=0.125", ("Swimmer", "boat")


def small(*keys, classes=2):
    torch.manual_seed(0)
    return disturbed(detector(NARROW, *keys, num_classes=classes))


@torch.no_grad()
def assert_same_outputs(loaded, original):
    images = torch.rand(1, 3, 64, 96)
    found, expected = (model.head.decode(model(images)) for model in (loaded, original))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.fixture(scope="module")
def best(tmp_path_factory):
    return pt_files.write(tmp_path_factory.mktemp("pt") / "best.pt", small(), NAMES, 128)


@pytest.mark.parametrize(
    "keys", [["model=yolo11n"], ["model=yolov8n"], ["model=yolov8m"], ["+pooling.linear_entry=true"]]
)
def test_a_stripped_half_precision_file_gives_the_same_model(tmp_path, keys):
    original = small(*keys)
    loaded, card = load_weights(pt_files.write(tmp_path / "BEST.PT", original, NAMES, 100))
    assert (card.classes, card.image_size) == (NAMES, 128)
    assert_same_outputs(loaded, original.half().float())


@pytest.mark.parametrize("name", [family + scale for family in ("yolo11", "yolov8") for scale in "nsmlx"])
def test_every_scale_is_recognised(tmp_path, monkeypatch, name):
    """Without their values, since the larger ones would take seconds to write."""
    with torch.device("meta"):
        model = as_theirs(detector(f"model={name}", num_classes=2), NAMES)
    for module in model.modules():
        for tensors in (module._parameters, module._buffers):
            tensors |= {key: list(value.shape) for key, value in tensors.items() if value is not None}

    class Shape:
        def __init__(self, shape):
            self.shape = torch.Size(shape)

        def __getattr__(self, name):
            return lambda *_: self

    monkeypatch.setattr(torch_archive.TorchArchive, "tensor", lambda _, shape: Shape(shape))
    architecture = read_card(pt_files.save(tmp_path / "w.pt", model=model)).architecture
    expected = settings(f"model={name}")
    assert architecture["neck"] == expected["neck"]
    assert architecture["backbone"].items() <= expected["backbone"].items()
    assert architecture["head"].items() <= expected["head"].items()


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_checkpoint_from_training_gives_its_ema(tmp_path, protocol):
    average, latest = small(), as_theirs(detector(NARROW, num_classes=2), NAMES)
    ema = as_theirs(average, NAMES)
    ema.args = SimpleNamespace(imgsz=[320, 480])
    others = {"optimizer": torch.optim.SGD(latest.parameters()).state_dict(), "best_fitness": np.float64(0.5)}
    path = pt_files.save(
        tmp_path / "last.pt", protocol, model=latest, ema=ema, **others, seen={1}, at=tmp_path
    )
    loaded, card = load_weights(path)
    assert card.image_size == 480
    assert_same_outputs(loaded, average)


def test_class_names_stay_distinct_and_in_order(tmp_path):
    model = as_theirs(small(classes=3), NAMES)
    model.names = {2: "crane", 0: 7, 1: "crane"}
    assert read_card(pt_files.save(tmp_path / "w.pt", model=model)).classes == ("7", "crane", "crane_2")


def test_frames_are_padded_as_ultralytics_predicts(best):
    def input_size(**options):
        (view,) = openwater.load(best, image_size=640, **options).prepare(spots.scene((1920, 1080))).views
        return view.input_size

    assert input_size() == (640, 384)
    assert input_size(views={"margin": True}) == (672, 384)


def test_half_precision_must_be_asked_for(best, monkeypatch):
    monkeypatch.setattr(runtimes.TorchRuntime, "_checked_precision", lambda _: "bf16")
    assert openwater.load(best).runtime.precision == "fp32"
    assert openwater.load(best, precision="bf16").runtime.precision == "bf16"


def test_evaluate_profile_and_predict_take_the_file(best, data, tmp_path):
    scored = openwater.evaluate(weights=best, data={"root": data}, speed=False, output=tmp_path / "scores")
    assert set(scored.metrics["per_class"]) == {"swimmer", "boat"}
    profile = openwater.profile(weights=best, speed=False, output=tmp_path / "profile")
    assert profile.params == sum(parameter.numel() for parameter in small().parameters())
    picture = tmp_path / "frame.png"
    spots.write_image(picture, spots.scene())
    openwater.predict(weights=best, source=picture, output=tmp_path / "found")
    assert (tmp_path / "found" / "predictions.json").exists()


@pytest.mark.slow
def test_an_export_of_the_file_finds_the_same(best, tmp_path):
    pytest.importorskip("onnxruntime")
    exported = openwater.export(weights=best, output=tmp_path / "onnx").path
    original, copy = (openwater.load(model).runtime for model in (best, exported))
    assert (copy.card.classes, copy.card.image_size, copy.card.views) == (NAMES, 128, original.card.views)
    # Before NMS, where rounding would decide among a random model's nearly equal scores.
    images = torch.randint(256, (1, 96, 128, 3), dtype=torch.uint8)
    torch.testing.assert_close(copy(images), original(images), rtol=1e-4, atol=1e-4)


def replacing(path, new):
    def change(model):
        parent, _, name = path.rpartition(".")
        setattr(model.model.get_submodule(parent), name, new)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (replacing("2", layer("C3")), "C3 layers of YOLOv5"),
        (replacing("5", layer("SCDown")), "YOLOv10"),
        (replacing("23.one2one_cv2", nn.ModuleList()), "YOLO26"),
        (replacing("2", layer("C3k2_Faster")), "lack: C3k2_Faster"),
        (replacing("2", layer("C3k2", "my_fork")), "lack: my_fork.C3k2"),
        (replacing("4.m.0", layer("Faster_Block")), "Faster_Block at model.4.m.0"),
        (replacing("4.attention", layer("CBAM")), "extra CBAM at model.4.attention"),
        (replacing("4.gain", nn.Parameter(torch.ones(1))), "extra gain at model.4"),
        (replacing("1.conv.bias", nn.Parameter(torch.ones(16))), "extra bias at model.1.conv"),
        (replacing("1.act", nn.ReLU()), "ReLU at model.1.act"),
        (replacing("1.conv.dilation", (2, 2)), r"dilation=\(2, 2\) at model.1.conv"),
        (replacing("4.m.0.add", False), "add=False at model.4.m.0"),
        (replacing("9.add", True), "add=True at model.9"),
        (replacing("11.mode", "bilinear"), "bilinear"),
        (replacing("12.f", [-1, 5]), r"f=\[-1, 5\] at model.12"),
        (replacing("0.conv", nn.Conv2d(4, 8, 3)), "4 bands"),
        (replacing("0.conv.out_channels", 10**9), "a width of"),
        (replacing("23.cv2.0.2", nn.Conv2d(64, 32, 1)), r"shape \[32, 64, 1, 1\] at model.23.cv2.0.2"),
        (replacing("1.bn.running_var", torch.full([16], torch.inf)), "not finite at model.1.bn"),
        (lambda model: delattr(model.model[1], "bn"), "fused"),
    ],
)
def test_a_changed_network_is_refused_by_name(tmp_path, change, message):
    model = as_theirs(detector(NARROW, num_classes=2), NAMES)
    change(model)
    with pytest.raises(OpenwaterError, match=message):
        openwater.load(pt_files.save(tmp_path / "w.pt", model=model))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (layer("SegmentationModel", "ultralytics.nn.tasks"), "segmentation"),
        (layer("OBBModel", "ultralytics.nn.tasks"), "oriented-box"),
        (layer("DetectionModel", "models.yolo"), "YOLOv5 repository"),
        (nn.Linear(1, 1), "holds a Linear"),
        (nn.Linear(1, 1).state_dict(), "state dict"),
    ],
)
def test_another_kind_of_model_is_refused_by_name(tmp_path, model, message):
    with pytest.raises(OpenwaterError, match=message):
        openwater.load(pt_files.save(tmp_path / "w.pt", model=model))


def test_nothing_that_the_file_names_is_run(tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    path = pt_files.save(tmp_path / "w.pt", model=as_theirs(small(), NAMES), git=Marker())
    assert read_card(path).classes == NAMES
    with pytest.raises(OpenwaterError, match="holds a"):
        openwater.load(pt_files.save(tmp_path / "alone.pt", model=Marker()))
    assert not (tmp_path / "opened").exists()
    torch.load(tmp_path / "alone.pt", weights_only=False)
    assert (tmp_path / "opened").exists()


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (b"N" * (torch_archive.LARGEST_PICKLE + 1), "over 4 MB"),
        (b"})" + b"\x85" * 200_000 + b"Ns.", "no whole model"),  # a key that is nested this deep
        (b"]q\x00h\x00a.", "no whole model"),  # a list within itself
        (b"Nr\xff\xff\xff\xff.", "no whole model"),  # the last of 4 billion places in the memo
        (b"X\xff\xff\xff\xffshort.", "damaged"),
        (b"", "damaged"),
    ],
    ids=["long", "deep", "cycle", "memo", "length", "empty"],
)
def test_size_and_depth_are_bounded(tmp_path, program, message):
    with zipfile.ZipFile(tmp_path / "w.pt", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("w/data.pkl", program)
    with pytest.raises(OpenwaterError, match=message):
        openwater.load(tmp_path / "w.pt")


def test_the_tensors_are_bounded(best, tmp_path, monkeypatch):
    model = as_theirs(small(), NAMES)
    model.model[1].bn.running_var = torch.ones(1).expand(16)
    with pytest.raises(OpenwaterError, match="damaged"):
        openwater.load(pt_files.save(tmp_path / "w.pt", model=model))
    monkeypatch.setattr(torch_archive, "MOST_TENSOR_BYTES", 500_000)
    with pytest.raises(OpenwaterError, match="more than any YOLO"):
        openwater.load(best)


def test_a_damaged_file_is_named(best, tmp_path):
    whole = best.read_bytes()
    flipped = whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:]
    for contents in (b"", whole[: len(whole) // 2], flipped, b"version https://git-lfs"):
        (tmp_path / "w.pt").write_bytes(contents)
        with pytest.raises(OpenwaterError, match=r"w\.pt is damaged"):
            openwater.load(tmp_path / "w.pt")
