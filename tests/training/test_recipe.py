"""Training through the real command against a plain loop written from the recipe."""

import copy
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import TINY, detector, settings, trained

from openwater.building import build
from openwater.data.batches import TrainingBatches
from openwater.data.samples import DecodedSamples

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


def plain_training(overrides):
    """The model and its average. Only the batches, the network and its loss are the real loop's."""
    config = settings(*overrides)
    samples = DecodedSamples(build(config["data"]).split("train"), config["image_size"])
    batches = TrainingBatches(samples, build(config["augmentation"]), config["image_size"], 3, 0)
    torch.manual_seed(0)
    model = detector(*overrides).to(memory_format=torch.channels_last)
    average = copy.deepcopy(model.state_dict())
    groups = [{"params": [p], "weight_decay": 0.05 if p.ndim > 1 else 0} for p in model.parameters()]
    optimizer, updates = torch.optim.SGD(groups, momentum=0.937, nesterov=True), 0
    for epoch in range(3):
        torch.manual_seed(int(np.random.SeedSequence([0, epoch], spawn_key=[0]).generate_state(1)[0]))
        rate, summed = 0.01 * ((1 - epoch / 3) * 0.99 + 0.01), 0
        for number, indices in enumerate(batches.shuffled(epoch, 2)):
            images, targets = batches[epoch, indices]
            losses = model.head.loss(model(images.permute(0, 3, 1, 2) / 255), targets)
            (sum(losses.values()) * len(indices)).backward()
            summed += 1

            def warmed(start, end, batch=4 * epoch + number):
                return np.interp(batch, [0, 6], [start, end])

            if summed < round(warmed(1, 3)) and number < 3:
                continue
            summed, updates = 0, updates + 1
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


def test_the_papers_windows():
    recipe = build(settings()["recipe"])
    sizes = [[len(window) for window in recipe.windows(epoch, 1117)] for epoch in range(4)]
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
