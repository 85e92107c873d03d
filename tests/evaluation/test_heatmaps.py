import io

import numpy as np
import pytest
import torch
from inference import spots
from support import detector, disturbed, settings

import openwater
from openwater.errors import OpenwaterError
from openwater.evaluation import heatmaps
from openwater.inference import explaining
from openwater.inference.weights import ModelCard, save_weights
from openwater.models.build import PARTS

NARROW = "model.width=0.125"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    loaded = {}
    for name in ("yolo11n", "mfef_full"):
        keys, path = (f"experiment={name}", NARROW), tmp_path_factory.mktemp(name) / "model.safetensors"
        card = ModelCard({part: settings(*keys)[part] for part in PARTS}, tuple("abcde"), 64)
        save_weights(path, disturbed(detector(*keys)).state_dict(), card)
        loaded[name] = openwater.load(path)
    return loaded


@pytest.mark.parametrize(("name", "box"), [("swimmer", (40, 60, 60, 72)), ("boat", (200, 20, 240, 40))])
@pytest.mark.parametrize("part", ["backbone", "pooling", "neck", "backbone.mix"])
def test_heat_lies_on_the_object_that_makes_the_score(tmp_path, part, name, box):
    predictor = openwater.load(spots.write_weights(tmp_path / "w.safetensors"), trust=[spots.__name__])
    image, heat = explaining.heat_map(predictor, spots.scene(boat=(200, 20, 240, 40)), part, name=name)
    expected = np.zeros(image.shape[:2])
    expected[box[1] // 2 : box[3] // 2, box[0] // 2 : box[2] // 2] = 1
    np.testing.assert_allclose(heat, expected, atol=1e-5)


def test_the_receptive_field_of_one_convolution_is_its_kernel():
    model = disturbed(detector(NARROW))
    field = heatmaps.receptive_field(model, torch.rand(2, 3, 64, 64), "backbone.stages.1.0.conv")
    kernel = model.get_submodule("backbone.stages.1.0.conv").weight.detach().sum(0).abs().sum(0)
    expected = torch.zeros(64, 64)
    expected[31:34, 31:34] = kernel / kernel.max()
    torch.testing.assert_close(field, expected)


def test_field_side_of_an_even_square():
    field = torch.zeros(64, 96)
    field[10:21, 50:61] = 1
    assert (heatmaps.field_side(field), heatmaps.field_side(field, 0.2)) == (11, 5)


def test_coarser_levels_see_further(models):
    fields = [
        explaining.receptive_field(models["yolo11n"], [spots.scene()], "backbone", level) for level in (1, 3)
    ]
    assert 0 < heatmaps.field_side(fields[0]) < heatmaps.field_side(fields[1])


def test_models_stand_side_by_side_and_still_predict(models):
    named = {r"$\x$": models["yolo11n"], "MFEF": models["mfef_full"]}
    images = [spots.scene(), spots.scene((144, 256))]
    heat = explaining.compare_heat_maps(named, images, "pooling")
    fields = explaining.compare_receptive_fields(named, images, [3])
    assert [axes.get_title() for axes in heat.axes] == ["Image", *named, "", "", ""]
    assert [axes.get_title() for axes in fields.axes] == list(named)
    assert heat.axes[2].images[1].get_array().max() > 0
    heat.savefig(io.BytesIO(), dpi=20)
    assert models["mfef_full"](images[0]).classes == tuple("abcde")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"part": "nek"}, "Did you mean neck"),
        ({"part": "neck.top_down"}, "no part neck.top_down that runs"),
        ({"part": "head"}, "no feature map"),
        ({"level": 2}, r"levels \[3, 4, 5\]"),
        ({"name": "z"}, "no class z"),
    ],
)
def test_mistakes_get_a_message(models, options, message):
    with pytest.raises(OpenwaterError, match=message):
        explaining.heat_map(models["yolo11n"], spots.scene(), **options)
