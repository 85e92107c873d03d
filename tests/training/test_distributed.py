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
    learning = [
        "data.limit=40",
        "data.object_scale=8",
        "recipe=demo",
        "epochs=6",
        "batch_size=4",
        "trainer.check_val_every_n_epoch=6",
    ]
    assert train(tmp_path, *learning, "trainer.accelerator=cpu", "trainer.devices=2", "-m", "seed=0,1") == 0
    results = [result(folder) for folder in run_folders(tmp_path)]
    assert len(results) == 2
    for found in results:
        assert found["metrics"]["AP50"] > 0
        for name in ("AP", "AP50", "AR100"):
            assert found["last_metrics"][name] == pytest.approx(found["metrics"][name], rel=1e-3)
