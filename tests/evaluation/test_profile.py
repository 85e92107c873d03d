import pytest
from inference import spots
from support import detector, result

from openwater.cli.main import main
from openwater.config.commands import ProfileSettings, read_model_settings
from openwater.config.composing import Configs, resolve_config
from openwater.config.invocation import read_invocation


def profile(output, *overrides):
    assert main(["profile", f"output={output}", *overrides]) == 0
    assert (result(output)["format"], result(output)["status"]) == (1, "finished")
    return result(output)["profile"]


def test_figures_of_a_model_that_can_be_counted_by_hand(tmp_path):
    weights = spots.write_weights(tmp_path / "spots.safetensors")
    figures = profile(tmp_path, f"weights={weights}", spots.TRUST, "image_size=64")
    assert (figures["params"], figures["gflops"]) == (6, 2 * 6 * 64 * 64 / 1e9)
    assert figures["fps"] > 0
    assert figures["ms_per_image"] > 0
    assert all(part["ms"] > 0 for part in figures["parts"].values())


@pytest.mark.parametrize("choice", ["experiment=mfef_full", "experiment=dflm_full", "neck=csfcn"])
def test_parts_add_up_to_the_model_that_train_builds(tmp_path, choice, capsys):
    keys = choice, "model.width=0.125"
    figures = profile(tmp_path, *keys, "num_classes=3", "image_size=64", "speed=false")
    model = detector(*keys, num_classes=3)
    assert figures["params"] == sum(parameter.numel() for parameter in model.parameters())
    assert figures["parts"]["neck"]["params"] == sum(
        parameter.numel() for parameter in model.neck.parameters()
    )
    assert list(figures["parts"]) == ["backbone", "pooling", "neck", "head"]
    for key in ("params", "params_fused", "gflops"):
        assert all(part[key] > 0 for part in figures["parts"].values())
        assert sum(part[key] for part in figures["parts"].values()) == pytest.approx(figures[key])
    assert f"{figures['parts']['pooling']['params']:,}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["neck=imfnet"], "imffnet"),
        (["num_classes=0"], "num_classes is a whole number"),
        (["image_size=100"], "multiple of 32"),
        (["precision=int8", "model.width=0.125"], "precision is auto, fp32, fp16 or bf16, not int8"),
        (["weights={weights}", "neck=imffnet"], "its own architecture"),
    ],
)
def test_mistakes_get_a_message(tmp_path, overrides, message, capsys):
    weights = spots.write_weights(tmp_path / "spots.safetensors")
    assert main(["profile", f"output={tmp_path}", *(word.format(weights=weights) for word in overrides)]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("experiment", Configs().options("experiment"))
def test_every_experiment_gives_the_model_that_train_is_given(experiment):
    invocation = read_invocation("profile", [f"experiment={experiment}"])
    architecture = read_model_settings(ProfileSettings, invocation).architecture
    trained = resolve_config(Configs().compose("train", invocation.overrides)[0])
    assert architecture == {part: trained[part] for part in architecture}


@pytest.mark.parametrize("depth", ["true", "1"])
def test_layers_add_up_to_the_model_and_show_their_shapes(tmp_path, depth, capsys):
    figures = profile(tmp_path, "model.width=0.125", "image_size=64", "speed=false", f"layers={depth}")
    layers = figures["layers"]
    assert sum({layer["name"]: layer["params"] for layer in layers}.values()) == figures["params"]
    assert layers[0]["output"] == [[1, 8, 32, 32]]
    assert (layers[0]["type"] == "Conv2d") == (depth == "true")
    assert "1×8×32×32" in capsys.readouterr().out
