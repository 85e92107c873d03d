import json
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from inference import spots
from PIL import Image
from safetensors.torch import load_file

import openwater
from openwater.errors import OpenwaterError
from openwater.inference.prefetch import prefetch_map
from openwater.inference.weights import read_card, save_weights


def load(weights, **options):
    return openwater.load(weights, trust=[spots.__name__], **options)


@pytest.mark.parametrize("size", [(256, 144), (144, 256), (128, 128), (301, 97), (70, 80)])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_boxes_are_in_original_pixels(weights, size, precision):
    found = load(weights, precision=precision)(spots.scene(size, (40, 60, 60, 72), boat=(4, 8, 34, 28)))
    boxes = dict(zip(found.names, found.boxes.tolist(), strict=True))
    assert boxes["swimmer"] == pytest.approx([40, 60, 60, 72], abs=1.5)
    assert boxes["boat"] == pytest.approx([4, 8, 34, 28], abs=1.5)
    assert found.scores == pytest.approx(0.8, abs=0.01)


def test_files_arrays_and_batches_agree_and_keep_their_order(weights, tmp_path):
    images = [
        spots.scene((144, 256) if n % 2 else (256, 144), (10 * n, 20, 10 * n + 20, 40)) for n in range(5)
    ]
    files = [spots.write_image(tmp_path / f"{n}.png", image) for n, image in enumerate(images)]
    for predictions in (
        load(weights)(images),
        load(weights, batch_size=3)(files),
        load(weights).stream(tmp_path),
    ):
        assert [found.boxes.tolist() for found in predictions] == [
            [[10 * n, 20, 10 * n + 20, 40]] for n in range(5)
        ]


def test_a_turned_photograph_is_boxed_upright(weights, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(spots.scene())).save(
        tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0
    )
    assert load(weights)(tmp_path / "turned.jpg").boxes[0] == pytest.approx([40, 60, 60, 72], abs=1)


def test_each_class_has_its_own_threshold(tmp_path):
    weights = spots.write_weights(tmp_path / "w.safetensors", thresholds={"swimmer": 0.1, "boat": 0.5})
    image = spots.scene(boat=(4, 8, 34, 28), score=0.2)
    assert load(weights)(image).names == ["swimmer"]
    assert sorted(load(weights, threshold={"boat": 0.1})(image).names) == ["boat", "swimmer"]
    assert load(weights, threshold=0.3)(image).boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": {"swimer": 0.1}}, "Did you mean swimmer"),
        ({"threshold": 25}, "from 0 to 1"),
        ({"recall": 0.9}, "store=true"),
        ({"device": "cpu", "cuda_graph": True}, "needs a GPU"),
    ],
)
def test_bad_options_are_refused(weights, options, message):
    with pytest.raises(OpenwaterError, match=message):
        load(weights, **options)


@pytest.mark.parametrize(
    "image", [np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8)]
)
def test_arrays_that_are_not_rgb_bytes_are_refused(weights, image):
    with pytest.raises(OpenwaterError, match="RGB uint8"):
        load(weights)(image)


def test_a_video_can_be_left_early(weights, tmp_path):
    video = spots.write_video(tmp_path / "a.avi", [spots.scene()] * 30)
    threads = set(threading.enumerate())
    predictions = load(weights).stream(video)
    assert [next(predictions).picture.frame for _ in range(2)] == [0, 1]
    predictions.close()
    assert set(threading.enumerate()) <= threads


def test_working_ahead_takes_only_a_few_items():
    items = iter(range(1000))
    results = prefetch_map(str, items, threads=2)
    assert [next(results), next(results)] == ["0", "1"]
    assert next(items) <= 4


def test_a_module_that_weights_name_is_not_imported_until_trusted(weights, tmp_path, monkeypatch):
    (tmp_path / "own_neck.py").write_text(f"from {spots.__name__} import Through\n")
    monkeypatch.syspath_prepend(tmp_path)
    card = read_card(weights)
    card = replace(card, architecture=card.architecture | {"neck": {"_target_": "own_neck.Through"}})
    save_weights(tmp_path / "model.safetensors", load_file(weights), card)
    with pytest.raises(OpenwaterError, match=r"trust=\[own_neck\]"):
        load(tmp_path)
    assert "own_neck" not in sys.modules
    assert openwater.load(tmp_path, trust=[spots.__name__, "own_neck"])(spots.scene()).names == ["swimmer"]


@pytest.mark.parametrize("name", ["last.ckpt", "model.safetensors", "model.onnx", "model.xml"])
def test_a_pickle_is_never_opened(tmp_path, name):
    if library := {"model.onnx": "onnxruntime", "model.xml": "openvino"}.get(name):
        pytest.importorskip(library)

    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "opened",)

    torch.save(Marker(), tmp_path / name)
    with pytest.raises(OpenwaterError, match=r"is damaged|cannot load"):
        openwater.load(tmp_path / name)
    assert not (tmp_path / "opened").exists()


def test_importing_is_light_and_predicting_needs_no_trainer(weights):
    script = f"""
import json, sys, openwater
early, slow = "torch" in sys.modules, {{"lightning", "pytorch_lightning", "torchmetrics", "wandb"}}
import numpy
openwater.load({str(weights)!r}, trust=[{spots.__name__!r}])(numpy.zeros((9, 9, 3), "uint8"))
print(json.dumps([early, sorted(slow & set(sys.modules))]))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], capture_output=True)
    assert (done.stderr, json.loads(done.stdout or "null")) == (b"", [False, []])
