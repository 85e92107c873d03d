import pretend_gpu
import pytest
import torch
from support import TINY, result, run_folders, train, trained

from openwater.training.distributed import SummedGradients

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


def test_a_device_that_would_have_no_work_is_refused(tmp_path, capsys):
    assert (
        train(tmp_path, "experiment=openwater_n", "working_size=128", "batch_size=8", "trainer.devices=2")
        != 0
    )
    assert "Use jobs=2" in "".join(capsys.readouterr())


def test_gloo_is_used_where_torch_has_no_nccl(monkeypatch):
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: False)
    assert SummedGradients().process_group_backend == "gloo"


# NCCL does not notice a dead peer. A call then returns only once the group is aborted, and with no error.
# Destroying a group that has lost a rank hangs unless it was aborted.
LIKE_NCCL = """
    import multiprocessing, os, threading
    import torch.distributed as dist

    aborted = threading.Event()
    dist.ProcessGroup.abort = lambda _: aborted.set()

    def unaware(call):
        def wrapped(*arguments, **options):
            try:
                return call(*arguments, **options)
            except RuntimeError:
                aborted.wait()
        return wrapped

    for name in ("all_reduce", "broadcast", "all_gather_object"):
        setattr(dist, name, unaware(getattr(dist, name)))

    def destroy(original=dist.destroy_process_group):
        if not aborted.is_set():
            dist.all_reduce(dist.torch.zeros(1))
            print(f"rank {dist.get_rank()} left in order", flush=True)
        aborted.clear()
        original()

    dist.destroy_process_group = destroy
"""

# In every process from its start, since the other ranks do not run the first one's script.
FAULTS = """
    import signal

    fault = os.environ.get("FAULT")
    if fault == "start":
        os._exit(3)
    if fault in ("kill", "error"):
        from openwater.training.module import DetectionModule

        def failing(self, window, update=DetectionModule.update):
            if self.current_epoch == 1 and fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.current_epoch == 1:
                raise ZeroDivisionError("in a part")
            update(self, window)

        DetectionModule.update = failing
"""

FAILING_RANKS = """
    import os, sys
    import psutil
    from support import result, run_folders
    from openwater.cli.main import main

    for fault in sys.argv[2].split(","):
        os.environ["FAULT"] = fault
        main(["train", *sys.argv[3:], f"output={sys.argv[1]}"])
        left = [one for one in psutil.Process().children(True) if "tracker" not in str(one.cmdline())]
        (folder,) = run_folders(sys.argv[1])
        history = folder / "history.csv"
        epochs = len(history.read_text().splitlines()) - 1 if history.exists() else 0
        print(f"{fault}: {epochs} epochs, {len(left)} left, {result(folder).get('error', 'finished')}")
"""


def on_two_gpus(output, faults):
    """Trains the same run once for each fault, in one process."""
    keys = [key for key in TINY if not key.startswith("trainer.")]
    keys += ["epochs=2", "data.limit=4", "image_size=64", "workers=1", "trainer.devices=2", *ONE_UPDATE[:2]]
    return pretend_gpu.script(
        FAILING_RANKS, output, faults, *keys, devices=2, patch=LIKE_NCCL + FAULTS
    ).stdout


@pytest.mark.slow
def test_a_killed_rank_ends_the_run_which_resumes_and_leaves_in_order(tmp_path):
    said = on_two_gpus(tmp_path, "kill,none")
    assert "kill: 1 epochs, 0 left, Rank 1 ended with status -9. It may have run out of memory." in said, said
    assert "resuming after epoch 1" in said
    assert "none: 2 epochs, 0 left, finished" in said
    assert said.count("left in order") == 2


@pytest.mark.slow
def test_a_rank_that_never_starts_or_that_raises_is_reported(tmp_path):
    said = on_two_gpus(tmp_path, "start,error")
    assert "start: 0 epochs, 0 left, Rank 1 ended with status 3." in said
    assert "error: 1 epochs, 0 left, ZeroDivisionError: in a part" in said
    assert "In rank 1:" in next(tmp_path.glob("*/error.log")).read_text()
