import pytest
import torch
from support import result, run_folders, train, trained

# One update from three batches, of which one rank takes two. After it, momentum holds the gradient itself.
ONE_UPDATE = [
    "recipe.warmup_epochs=0",
    "recipe.min_warmup_batches=0",
    "recipe.max_grad_norm=1e9",
    "head.assigner.min_side=16",
    "trainer.accelerator=cpu",
]


def gradients(folder):
    (optimizer,) = torch.load(folder / "last.ckpt", weights_only=True)["optimizer_states"]
    return [state["momentum_buffer"] for state in optimizer["state"].values()]


def test_two_processes_give_one_process_s_gradient(tmp_path):
    alone, together = (
        trained(tmp_path / str(count), *ONE_UPDATE, f"trainer.devices={count}") for count in (1, 2)
    )
    assert alone.name == together.name
    assert sum(gradient.abs().sum() for gradient in gradients(alone)) > 1
    torch.testing.assert_close(gradients(together), gradients(alone), rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_two_processes_score_as_one_does_also_in_a_sweep(tmp_path):
    """`last_metrics` come from the ranks' validation, and `metrics` from the same weights in one process."""
    learning = ["data=demo", "data.limit=40", "recipe=demo", "image_size=160", "recipe.images_per_update=4"]
    together = ["trainer.accelerator=cpu", "trainer.devices=2", "trainer.check_val_every_n_epoch=12"]
    assert train(tmp_path, *learning, *together, "-m", "epochs=1,12") == 0
    _, longer = sorted(map(result, run_folders(tmp_path)), key=lambda found: found["best_epoch"])
    assert longer["metrics"]["AP50"] > 0
    for name in ("AP", "AP50", "AR100"):
        assert longer["last_metrics"][name] == pytest.approx(longer["metrics"][name], rel=1e-3)
