"""Training through the real command against plain loops written from the recipes."""

import copy
import io
import json
import math
import signal
from dataclasses import dataclass, fields
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import TINY, detector, job, outcome, settings, train, trained

from openwater.building import build, locate
from openwater.data.batches import TrainingBatches
from openwater.data.samples import DecodedSamples
from openwater.errors import OpenwaterError
from openwater.experiments.runs.identity import canonical
from openwater.experiments.runs.results_version import changes_since
from openwater.processes import Interrupted
from openwater.recipes import SGDRecipe
from openwater.training.module import DetectionModule

# Seven images: batches of 2, 2, 2 and 1. The warm-up ends in the second epoch, and mosaic with it.
RECIPE = (
    *TINY,
    "model=mfef",
    "data.limit=7",
    "epochs=3",
    "augmentation.close_mosaic=1",
    "recipe.images_per_update=6",
    "recipe.warmup_epochs=1",
    "recipe.min_warmup_batches=6",
    "recipe.ema_ramp=4",
    "recipe.weight_decay=0.05",
    "head.assigner.min_side=16",
)


def batches_and_model(overrides):
    """Only the batches, the network and its loss are the real loop's."""
    config = settings(*overrides)
    samples = DecodedSamples(build(config["data"]).split("train"), config["image_size"])
    batches = TrainingBatches(samples, build(config["augmentation"]), config["image_size"], 3, 0)
    torch.manual_seed(0)
    return batches, detector(*overrides).to(memory_format=torch.channels_last)


def plain_training(overrides):
    """The model and its average."""
    batches, model = batches_and_model(overrides)
    average = copy.deepcopy(model.state_dict())
    groups = [{"params": [p], "weight_decay": 0.05 if p.ndim > 1 else 0} for p in model.parameters()]
    optimizer, updates = torch.optim.SGD(groups, momentum=0.937, nesterov=True), 0
    for epoch in range(3):
        torch.manual_seed(int(np.random.SeedSequence([0, epoch], spawn_key=[0]).generate_state(1)[0]))
        rate = 0.01 * ((1 - epoch / 3) * 0.99 + 0.01)
        for number, indices in enumerate(batches.shuffled(epoch, 2)):
            images, targets = batches[epoch, indices]
            losses = model.head.loss(model(images.permute(0, 3, 1, 2) / 255), targets)
            (sum(losses.values()) * len(indices)).backward()

            def warmed(start, end, batch=4 * epoch + number):
                return np.interp(batch, [0, 6], [start, end])

            # Updates of 2, 2 and 3 images as the warm-up grows them, and then of 6 with the one left over.
            if number not in ((0, 1, 3) if epoch == 0 else (3,)):
                continue
            updates += 1
            for group, name in zip(optimizer.param_groups, dict(model.named_parameters()), strict=True):
                group["lr"] = warmed(0.1 if name.endswith("bias") else 0, rate)
                group["momentum"] = warmed(0.8, 0.937)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
            decay = 0.9999 * (1 - math.exp(-updates / 4))
            for name, value in model.state_dict().items():
                if value.is_floating_point():
                    average[name] = decay * average[name] + (1 - decay) * value
    return model.state_dict(), average


def test_training_follows_the_recipe(tmp_path):
    overrides = (*RECIPE, "trainer.precision=32", "trainer.accelerator=cpu")
    folder = trained(tmp_path, *overrides)
    weights, average = plain_training(overrides)
    stored = torch.load(folder / "last.ckpt", weights_only=True)["state_dict"]
    torch.testing.assert_close(
        {name: stored[f"detector.{name}"] for name in weights}, dict(weights), rtol=0, atol=0
    )
    torch.testing.assert_close(load_file(folder / "last.safetensors"), dict(average))


@cache
def built(*overrides):
    return build(settings(*overrides)["recipe"])


def sizes_of_updates(epoch, images, *overrides):
    """In images."""
    recipe = built(*overrides)
    windows = recipe.windows(epoch, images)
    assert [batch for window in windows for batch in window] == list(
        range(math.ceil(images / recipe.batch_size))
    )
    return [
        len(range(images)[one.start * recipe.batch_size : one.stop * recipe.batch_size]) for one in windows
    ]


@pytest.mark.parametrize(
    ("recipe", "epoch", "images", "sizes"),
    [
        ("paper", 9, 448, [64] * 7),
        ("paper", 9, 450, [64] * 6 + [66]),
        ("paper", 9, 479, [64] * 6 + [95]),
        ("paper", 9, 480, [64] * 7 + [32]),
        ("paper", 99, 20, [20]),  # the whole set is no scrap
        ("paper", 0, 26, [8, 8, 10]),  # the warm-up begins with single batches
        ("yolox", 0, 130, [64, 66]),
        ("rtdetr", 0, 35, [16, 19]),  # an update is one batch
        ("rtdetr", 0, 40, [16, 16, 8]),
    ],
)
def test_a_scrap_joins_the_update_before_it(recipe, epoch, images, sizes):
    assert sizes_of_updates(epoch, images, f"recipe={recipe}") == sizes


@pytest.mark.parametrize("recipe", ["paper", "yoloow", "one_x", "highres_adamw"])
def test_no_update_is_under_half_or_over_one_and_a_half_of_its_size(recipe):
    full = settings(f"recipe={recipe}")["recipe"]["images_per_update"]
    for images in range(200, 270):
        for epoch in range(6):  # through the warm-up, in which updates only grow
            *earlier, last = sizes_of_updates(epoch, images, f"recipe={recipe}")
            assert max(earlier) <= full
            assert max(earlier) / 2 <= last < 1.5 * full


@pytest.mark.parametrize(
    ("overrides", "is_affected"),
    [
        ("data.limit=9", True),
        ("data.limit=8", False),
        ("data.limit=10", False),  # half an update is left
        ("data.limit=1", False),
        ("data.limit=9 trainer.limit_train_batches=1", False),  # the epoch ends before it
        ("data.limit=9 trainer.limit_train_batches=2", True),
    ],
)
def test_an_earlier_run_is_out_of_date_only_if_it_trained_on_a_scrap(overrides, is_affected):
    changes = changes_since(1, job("recipe=one_x", "recipe.images_per_update=4", *overrides.split()))
    assert any("left over" in change for change in changes) == is_affected


def test_the_papers_windows():
    recipe = build(settings()["recipe"])
    sizes = [[len(window) for window in recipe.windows(epoch, 8930)] for epoch in range(4)]
    assert [sum(epoch) for epoch in sizes] == [1117] * 4
    assert sizes[0][0] == 1
    assert sizes[1][0] == 3
    assert sizes[3] == [8] * 139 + [5]


@pytest.mark.parametrize(("batch", "decay"), [(8, 0.0005), (24, 0.0005 * 72 / 64), (128, 0.001)])
def test_weight_decay_follows_the_images_of_an_update(batch, decay):
    model = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 1), torch.nn.GroupNorm(1, 2))
    groups = build(settings(f"batch_size={batch}")["recipe"]).optimizer(model).param_groups
    assert [(len(group["params"]), group["weight_decay"]) for group in groups] == [
        (2, 0),
        (1, 0),
        (1, pytest.approx(decay)),
    ]


def test_an_averaging_recipe_matches_a_plain_loop(tmp_path):
    """Windows of 2 + 2 and of 2 + 1 images. The rate warms up for two updates, and drops in epoch 3."""
    overrides = (*TINY, "data.limit=7", "epochs=3", "recipe=one_x", "head.assigner.min_side=16")
    overrides += ("recipe.images_per_update=4", "recipe.min_warmup_updates=2", "recipe.weight_decay=0.05")
    folder = trained(tmp_path, *overrides)
    batches, model = batches_and_model(overrides)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=0.05, foreach=True)
    rates = iter([np.interp(batch, [0, 4], [0.00002, 0.02]) for batch in (1, 3, 5, 7)] + [0.002] * 2)
    for epoch in range(3):
        order = batches.shuffled(epoch, 2)
        for window in (order[:2], order[2:]):
            for indices in window:
                images, targets = batches[epoch, indices]
                losses = model.head.loss(model(images.permute(0, 3, 1, 2) / 255), targets)
                (sum(losses.values()) * len(indices)).backward()
            for parameter in model.parameters():
                parameter.grad /= torch.tensor(float(sum(map(len, window))))
            optimizer.param_groups[0]["lr"] = next(rates)
            optimizer.step()
            optimizer.zero_grad()
    weights = {name: value for name, value in model.state_dict().items() if value.is_floating_point()}
    saved = load_file(folder / "last.safetensors")
    torch.testing.assert_close({name: saved[name] for name in weights}, weights)


def small_model():
    model = torch.nn.Module()
    for part in ("backbone", "head"):
        setattr(model, part, torch.nn.Sequential(torch.nn.Conv2d(2, 2, 1), torch.nn.GroupNorm(1, 2)))
    return model


def applied(name, epoch, batch=0, batches=1000):
    """Each parameter's group, as the recipe sets it at that point."""
    model, recipe = small_model(), build(settings(f"recipe={name}")["recipe"])
    optimizer = recipe.optimizer(model)
    recipe.set_rates(optimizer, epoch, batch, batches)
    names = {parameter: name for name, parameter in model.named_parameters()}
    assert optimizer.param_groups[-1]["params"][-1] is model.head[0].weight  # the history's rate
    return {names[parameter]: group for group in optimizer.param_groups for parameter in group["params"]}


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("one_x", {0: 2e-5, 2: 0.01001, 4: 0.02, 7.9: 0.02, 8: 0.002, 10: 0.002, 11: 0.0002}),
        ("two_x", {15: 0.02, 16: 0.002, 21: 0.002, 22: 0.0002}),
        ("one_x_dense", {7: 0.01, 8: 0.001}),
        ("yolox", {0: 0, 2.5: 0.0025, 5: 0.01, 75: 0.0086088, 145: 0.00525, 285: 0.0005, 299: 0.0005}),
        ("yoloow", {3: 0.0099978, 100: 0.00775, 100.9: 0.00775, 150: 0.0055}),
        ("rtdetr", {0: 1e-7, 1: 5.005e-5, 2: 1e-4, 71: 1e-4}),
    ],
)
def test_schedules(name, rates):
    found = {at: applied(name, int(at), round(at % 1 * 1000))["head.0.weight"]["lr"] for at in rates}
    assert found == pytest.approx(rates, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "part", "factors", "decays"),
    [  # of a convolution's weight and bias, and a normalisation's scale and shift
        ("one_x", "head", [1, 1, 1, 1], [1e-4] * 4),
        ("one_x_fast_biases", "head", [1, 2, 1, 1], [1e-4, 0, 1e-4, 1e-4]),
        ("yolox", "head", [1, 1, 1, 1], [5e-4, 0, 0, 0]),
        ("rtdetr", "head", [1, 1, 1, 1], [1e-4, 0, 0, 0]),
        ("rtdetr", "backbone", [0.1] * 4, [1e-4, 0, 0, 0]),
    ],
)
def test_rates_and_decay_by_parameter(name, part, factors, decays):
    groups = applied(name, 6)
    own = [groups[f"{part}.{key}"] for key in ("0.weight", "0.bias", "1.weight", "1.bias")]
    assert [group["lr"] / groups["head.0.weight"]["lr"] for group in own] == pytest.approx(factors)
    assert [group["weight_decay"] for group in own] == pytest.approx(decays)


def test_rtdetr_uses_adamw():
    assert type(build(settings("recipe=rtdetr")["recipe"]).optimizer(small_model())) is torch.optim.AdamW


def test_adamw_is_highres_adamw_on_whole_frames():
    assert settings("recipe=adamw")["working_size"] is None
    for epoch in (0, 100):
        plain, highres = (applied(name, epoch, 20) for name in ("adamw", "highres_adamw"))
        for name, group in plain.items():
            assert all(group[key] == highres[name][key] for key in ("lr", "weight_decay", "betas", "eps"))
    assert type(built("recipe=adamw").optimizer(small_model())) is torch.optim.AdamW


def recipe_with(name, **arguments):
    recipe = settings("recipe=adamw")["recipe"]
    optim = recipe["optim"] | {"_target_": f"torch.optim.{name}", **arguments}
    return build(recipe | {"optim": optim} | ({"weight_decay": 0} if name == "Rprop" else {}))


REFUSED_OPTIMISERS = {"LBFGS": "loss again", "SparseAdam": "sparse gradients", "Muon": "2D parameters"}
OPTIMISERS = [
    kind.__name__ for kind in map(vars(torch.optim).get, torch.optim.__all__) if hasattr(kind, "step")
]
OWN_ARGUMENTS = {"Adam": {"betas": [0.5, 0.9], "amsgrad": True}, "RMSprop": {"alpha": 0.5, "momentum": 0.3}}


@pytest.mark.parametrize("name", sorted(set(OPTIMISERS) - {"Optimizer", *REFUSED_OPTIMISERS}))
def test_every_optimiser_steps_as_torch_does_and_resumes_exactly(name):
    arguments = OWN_ARGUMENTS.get(name, {})
    recipe, model = recipe_with(name, **arguments), torch.nn.Conv2d(2, 3, 2)
    plain = copy.deepcopy(model)
    groups = [{"params": [plain.bias], "weight_decay": 0}, {"params": [plain.weight]}]
    groups[1]["weight_decay"] = recipe.weight_decay
    ours, theirs = recipe.optimizer(model), getattr(torch.optim, name)(groups, lr=0.003, **arguments)
    start = model.weight.clone()
    for batch in range(10, 50, 10):
        recipe.set_rates(ours, 0, batch, 100)
        for group in theirs.param_groups:
            group["lr"] = 0.003 * (batch / 50)
        for layer, optimizer in ((model, ours), (plain, theirs)):
            for parameter in layer.parameters():
                parameter.grad = (parameter.detach() * batch).sin()
            optimizer.step()
        torch.save(ours.state_dict(), checkpoint := io.BytesIO())
        ours = recipe.optimizer(model)
        ours.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True))
    torch.testing.assert_close(model.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert not torch.equal(model.weight, start)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        *((name, {}, message) for name, message in REFUSED_OPTIMISERS.items()),
        ("Adam", {"lr": 0.1}, "Use recipe.lr"),
        ("Adam", {"weight_decay": 0.1}, "Use recipe.weight_decay"),
        ("Adam", {"beta": [0.5, 0.9]}, "Did you mean betas"),
        ("Adam", {"betas": [0.5, 9.0]}, "Invalid beta"),
        ("RMSProp", {}, "Did you mean RMSprop"),
    ],
)
def test_an_optimiser_that_cannot_work_is_refused(name, arguments, message):
    with pytest.raises(OpenwaterError, match=message):
        recipe_with(name, **arguments)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("recipe.optim._target_=torch.optim.Rprop", "Set recipe.weight_decay=0"),
        ("recipe.optim=RMSprop", "recipe.optim._target_="),
    ],
)
def test_a_mistake_around_the_optimiser_is_explained(override, message):
    with pytest.raises(OpenwaterError, match=message):
        built("recipe=adamw", override)


@pytest.mark.parametrize("name", ["paper", "one_x", "rtdetr", "adamw"])
def test_every_field_of_a_recipe_can_be_set_and_its_default_changes_no_id(name):
    plain = job(f"recipe={name}")
    kind, given = locate(plain.settings.recipe["_target_"]), plain.settings.recipe
    unset = [field for field in fields(kind) if field.name not in given]
    defaults = [f"recipe.{field.name}={json.dumps(field.default)}" for field in unset]
    assert job(f"recipe={name}", *defaults).id == plain.id
    frozen = job(f"recipe={name}", "recipe.freeze_backbone=true")
    assert build(frozen.settings.recipe).freeze_backbone
    assert frozen.id != plain.id


def test_a_recipe_of_ones_own_may_have_a_field_that_is_no_number():
    @dataclass(kw_only=True)
    class Own(SGDRecipe):
        style: str = "plain"

    given = {key: value for key, value in settings()["recipe"].items() if key != "_target_"}
    assert Own(**given, style="fancy").style == "fancy"


def test_a_run_with_a_named_optimiser_and_a_scrap_resumes_exactly(tmp_path, monkeypatch):
    run = ("recipe=adamw", "recipe.optim._target_=torch.optim.NAdam", "recipe.optim.betas=[0.8,0.9]")
    run += ("data.limit=9", "batch_size=4", "recipe.images_per_update=4", "epochs=2", "image_size=64")
    whole = trained(tmp_path / "whole", *run)
    start_epoch = DetectionModule.on_train_epoch_start

    def stop_in_second_epoch(module):
        if module.current_epoch:
            raise Interrupted(signal.SIGTERM)
        start_epoch(module)

    with monkeypatch.context() as patch:
        patch.setattr(DetectionModule, "on_train_epoch_start", stop_in_second_epoch)
        assert train(tmp_path / "resumed", *run) == 143
    assert outcome(trained(tmp_path / "resumed", *run)) == outcome(whole)
    checkpoint = torch.load(whole / "last.ckpt")
    assert checkpoint["global_step"] == 4  # of 4 and of 5 images, twice
    group = checkpoint["optimizer_states"][0]["param_groups"][0]
    assert (tuple(group["betas"]), "momentum_decay" in group) == ((0.8, 0.9), True)


@pytest.mark.parametrize("name", ["paper", "demo"])
def test_no_value_of_the_papers_recipes_is_left_out_of_their_id(name):
    """Giving one of them as a default would change the id of every run that exists."""
    recipe = settings(f"recipe={name}")["recipe"]
    assert canonical(recipe) == recipe


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("recipe.lr=null", "recipe.lr is a number"),
        ("recipe.max_grad_norm=-1", "recipe.max_grad_norm is a number"),
        ("recipe.nesterov=maybe", "true or false"),
        ("+recipe.lr_decay=step", "linear or cosine"),
        ("recipe.lr_drops=[8,11]", "shares of the epochs"),
    ],
)
def test_wrong_values_are_refused(override, message):
    with pytest.raises(OpenwaterError, match=message):
        build(settings("recipe=one_x", override)["recipe"])
