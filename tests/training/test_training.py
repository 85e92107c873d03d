import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import TINY, outcome, result, run_folders, train, trained

import openwater
from openwater import hardware
from openwater.cli.main import main
from openwater.config.invocation import read_invocation
from openwater.errors import OpenwaterError
from openwater.experiments.runs.job import JobMaker
from openwater.experiments.sweeps.expansion import expand
from openwater.inference.weights import read_card
from openwater.models.heads.yolo import YoloHead

RANDOM = ["model=mfef", "epochs=2", "augmentation=weather", "augmentation.close_mosaic=1"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("run"), *RANDOM)


def test_a_run_leaves_its_record(run):
    assert {"config.yaml", "history.csv", "last.ckpt", "model.safetensors", "predictions.json"} < {
        f.name for f in run.iterdir()
    }
    found = result(run)
    assert (found["format"], found["status"]) == (1, "finished")
    assert run.name.endswith(found["id"])
    assert {"AP", "AP50", "AP75", "APs", "AR1", "AR10"} < set(found["metrics"])
    assert {"AP", "AP50", "P", "R"} < set(found["metrics"]["per_class"]["swimmer"])
    assert {"P", "R", "mAP50", "mAP50_95"} < set(found["metrics"]["paper"])
    assert found["profile"]["params"] > found["profile"]["params_fused"] > 0
    assert min(found["profile"]["gflops"], found["profile"]["fps"]) > 0
    assert [line.split(",")[0] for line in (run / "history.csv").read_text().splitlines()] == [
        "epoch",
        "1",
        "2",
    ]


def test_the_same_seed_gives_the_same_weights_with_any_number_of_workers(run, tmp_path):
    again = trained(tmp_path / "workers", *RANDOM, "workers=2")
    assert again.name == run.name
    assert outcome(again) == outcome(run)
    assert (
        outcome(trained(tmp_path / "seed", *RANDOM, "seed=1"))["last.safetensors"]
        != outcome(run)["last.safetensors"]
    )


def test_the_last_epoch_is_validated_whatever_the_interval(tmp_path):
    folder = trained(
        tmp_path, "epochs=3", "trainer.check_val_every_n_epoch=2", "trainer.limit_train_batches=2"
    )
    assert [not line.endswith(",") for line in (folder / "history.csv").read_text().splitlines()[1:]] == [
        False,
        True,
        True,
    ]


def test_images_without_objects_and_awkward_paths_train(scenes, tmp_path):
    def keep_one_image(labels):
        labels["annotations"] = [
            a for a in labels["annotations"] if a["image_id"] == labels["annotations"][0]["image_id"]
        ]

    folder = trained(tmp_path / "résultats, (2) [b] ${x}", *scenes(keep_one_image), "model=mfef")
    assert all(tensor.isfinite().all() for tensor in load_file(folder / "last.safetensors").values())


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch, capsys):
    loss = YoloHead.loss

    def poisoned(self, outputs, targets):
        is_second_epoch = bool(list(tmp_path.glob("*/last.ckpt")))
        return {
            name: value * (torch.nan if is_second_epoch else 1)
            for name, value in loss(self, outputs, targets).items()
        }

    monkeypatch.setattr(YoloHead, "loss", poisoned)
    assert train(tmp_path, "epochs=3") == 1
    assert "non-finite in epoch 2" in capsys.readouterr().err
    (folder,) = run_folders(tmp_path)
    assert result(folder)["status"] == "failed"
    checkpoint = torch.load(folder / "last.ckpt", weights_only=True)
    assert len(checkpoint["progress"]["history"]) == 1
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())


def test_fine_tuning_keeps_the_architecture_and_carries_classes_by_name(run, scenes, tmp_path, capsys):
    def other_classes(labels):
        for category in labels["categories"]:
            category["name"] = {"swimmer": "boat", "boat": "kayak"}.get(category["name"], category["name"])

    still = ["recipe.lr=0", "recipe.warmup_bias_lr=0", "recipe.freeze_backbone=true"]
    arguments = [
        *scenes(other_classes),
        f"weights={run}",
        "recipe=finetune",
        *still,
        "epochs=1",
        "image_size=96",
    ]
    assert main(["train", *arguments, "logger=none", f"output={tmp_path / 'tuned'}"]) == 0
    shown = capsys.readouterr().out
    assert "New classes: kayak" in shown
    assert "yolo11n" not in shown.rpartition("epoch 1/1")[2]
    (tuned,) = run_folders(tmp_path / "tuned")
    assert read_card(tuned).architecture == read_card(run).architecture
    before, after = load_file(run / "model.safetensors"), load_file(tuned / "model.safetensors")
    assert all(torch.equal(after[name], before[name]) for name in before if name.startswith("backbone"))
    rows = "head.class_branches.0.2.weight"
    assert read_card(tuned).classes[:2] == ("boat", "kayak")
    assert torch.equal(after[rows][0], before[rows][1])
    assert torch.equal(after[rows][2:], before[rows][2:])


def test_fine_tuning_with_another_assigner_keeps_the_stored_network(run):
    keys = [key for key in TINY if not key.startswith("model.")]
    invocation = read_invocation("train", [*keys, f"weights={run}", "assigner=tiny"])
    ((config,),) = expand(invocation.configs, invocation.overrides, False).tables[0].configs.values()
    tuned, stored = (
        JobMaker("test", runs_elsewhere=False)(config).card.architecture,
        read_card(run).architecture,
    )
    assert tuned["head"]["assigner"]["_target_"] == "openwater.parts.TinyObjectAssigner"
    assert stored["head"]["assigner"]["_target_"] == "openwater.parts.TaskAlignedAssigner"
    assert tuned | {"head": None} == stored | {"head": None}


def test_fine_tuning_keeps_a_higher_resolution_and_its_views(tmp_path):
    folder = trained(tmp_path / "first", "working_size=256", "views.flip=true")
    small = [key for key in TINY if not key.startswith(("model.", "image_size"))]
    assert main(["train", *small, "recipe=demo", f"weights={folder}", f"output={tmp_path / 'tuned'}"]) == 0
    card = read_card(run_folders(tmp_path / "tuned")[0])
    assert (card.image_size, card.views.flip) == (256, True)


def test_a_gpu_that_torch_cannot_use_stops_with_the_fix(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU 0: NVIDIA RTX 4070'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(OpenwaterError, match=r"pytorch\.org"):
        hardware.choose_device()
    assert hardware.choose_device("cpu").type == "cpu"


def test_bf16_trains_and_stores_fp32_weights(tmp_path, capsys):
    folder = trained(tmp_path, "model=mfef", "trainer.precision=bf16")
    assert " in bf16" in capsys.readouterr().out
    floating = [
        tensor for tensor in load_file(folder / "last.safetensors").values() if tensor.is_floating_point()
    ]
    assert all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in floating)


STACK_OF_KERNELS = """
import torch

class Mixed(torch.nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.kernels = torch.nn.Parameter(0.01 * torch.randn(4, channels, channels, 3, 3))

    def forward(self, x):
        return x + torch.conv2d(x, self.kernels.mean(0), padding=1)
"""


def test_a_part_with_a_stack_of_kernels_trains_and_predicts(tmp_path, monkeypatch):
    (tmp_path / "stacks.py").write_text(STACK_OF_KERNELS)
    monkeypatch.syspath_prepend(tmp_path)
    folder = trained(tmp_path / "runs", "pooling._target_=stacks.Mixed")
    predictor = openwater.load(folder, trust=["stacks"], threshold=0)
    assert len(predictor(np.zeros((64, 96, 3), np.uint8)))
    kernels = [one for one in predictor.runtime.network.parameters() if one.shape[2:] == (3, 3)]
    assert {one.is_contiguous(memory_format=torch.channels_last) for one in kernels} == {True}
