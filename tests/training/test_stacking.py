import copy
import signal

import pytest
import torch
from steps import assert_like_plain, small_model, stepping
from support import detector, disturbed, random_batch, result, run_folders, train, trained

from openwater.models.blocks.conv import batch_norm
from openwater.processes import Interrupted
from openwater.training import callbacks
from openwater.training.module import DetectionModule
from openwater.training.speed.stacking import StackedStep, normalize_each


def window(size=3):
    """Two stacks' worth, with targets of unlike shapes and none, and then a short batch."""
    full = [random_batch(size, 96, objects, seed) for seed, objects in enumerate([3, 20, 0, 5])]
    return [*full, random_batch(1, 96, seed=9)]


def passes(model):
    """Gives the number of images in each pass through this very model."""
    sizes = []
    model.register_forward_pre_hook(lambda own, inputs: sizes.extend([len(inputs[0])] * (own is model)))
    return sizes


@pytest.mark.parametrize("size", [3, 1])
def test_stacked_batches_give_the_plain_steps_results(size):
    """MFEF has drop-path, a norm that it uses twice, and ODConv's, which treats a batch of one apart."""
    model = disturbed(detector("model=mfef", "model.width=0.125")).train()
    sizes = passes(model.to(memory_format=torch.channels_last))
    assert_like_plain(model, stepping(batches_at_once=2), [window(size)])
    assert sizes == [size, 2 * size, 2 * size, 1]  # the first finds the layers


def test_a_frozen_backbone_keeps_its_statistics():
    model = small_model()
    model.backbone.eval().requires_grad_(False)
    sizes = passes(model)
    assert_like_plain(model, stepping(batches_at_once=3), [window()])
    assert sizes == [3, 9, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    ["model=dflm", "neck=csfcn pooling=rfb", "neck=cgafusion", "backbone=timm backbone.name=fasternet_t0"],
)
def test_other_parts_stack_too(overrides):
    model = detector(*overrides.split(), "model.width=0.125")
    sizes = passes(model)
    assert_like_plain(model, stepping(batches_at_once=2), [[random_batch(2, 128, seed=n) for n in (0, 1)]])
    assert sizes == [2, 4]


@pytest.mark.slow
def test_bf16_drops_the_same_images():
    step = stepping(batches_at_once=2, precision="bf16")
    assert_like_plain(small_model(), step, [window()], tolerance=0.02, precision="bf16")


def test_the_formula_that_gets_compiled_equals_batch_norm_on_each_batch():
    ours = disturbed(batch_norm(6)).train()
    theirs = copy.deepcopy(ours)
    x = (torch.randn(12, 6, 5, 7) + torch.arange(12).view(-1, 1, 1, 1)).requires_grad_()
    outcomes = []
    for norm, y in ((ours, normalize_each(ours, x, 4)), (theirs, torch.cat([*map(theirs, x.chunk(4))]))):
        outcomes.append((y, torch.autograd.grad(y.sin().sum(), [x, *norm.parameters()]), norm.state_dict()))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-4)


def test_a_run_is_the_same_through_warm_up_closing_mosaic_a_short_batch_and_a_resume(tmp_path, monkeypatch):
    run = [
        *("model=mfef", "data.limit=13", "batch_size=3", "image_size=64", "epochs=2"),
        *("recipe.images_per_update=9", "recipe.warmup_epochs=1", "recipe.min_warmup_batches=0"),
        *("recipe.lr=0.0001", "recipe.warmup_bias_lr=0.0002", "recipe.ema_ramp=3"),
        *("data.object_scale=12", "augmentation.close_mosaic=1", "trainer.check_val_every_n_epoch=2"),
    ]
    starts, stacks = [], []
    start_epoch, stacked_outputs = DetectionModule.on_train_epoch_start, StackedStep.stacked_outputs

    def fail_once(module):
        starts.append(copy.deepcopy(module.state_dict()))
        if len(starts) == 2:
            raise Interrupted(signal.SIGTERM)
        start_epoch(module)

    def note_stack(step, images):
        stacks.extend([len(starts)] * (images.shape[2] == 64))
        return stacked_outputs(step, images)

    monkeypatch.setattr(callbacks, "has_device_to_itself", lambda _: False)  # no FPS, which takes seconds
    plain = trained(tmp_path / "plain", *run)
    monkeypatch.setattr(DetectionModule, "on_train_epoch_start", fail_once)
    monkeypatch.setattr(StackedStep, "stacked_outputs", note_stack)
    assert [train(tmp_path / "stacked", *run, "batches_at_once=2") for _ in range(2)] == [143, 0]
    assert set(stacks) == {1, 3}  # in the warm-up, and after the resume

    (resumed,) = run_folders(tmp_path / "stacked")
    assert result(resumed)["training"]["step"] == {
        "cuda_graph": False,
        "compile": False,
        "batches_at_once": 2,
    }
    assert resumed.name == plain.name
    expected, actual = (torch.load(folder / "last.ckpt")["state_dict"] for folder in (plain, resumed))
    for model in ("detector", "average"):
        for kind in ("weight", "bias", "running_mean", "running_var"):
            names = [name for name in expected if name.startswith(model) and name.endswith(kind)]
            first, wanted, found = (
                torch.cat([state[name].flatten() for name in names])
                for state in (starts[0], expected, actual)
            )
            assert (found - wanted).norm() < 0.01 * (wanted - first).norm(), (model, kind)
