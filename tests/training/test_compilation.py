import os
import shutil

import pytest
import torch
from steps import assert_like_plain, small_model, stepping
from support import random_batch
from torch import nn
from torch._dynamo.utils import counters
from torchvision.ops import StochasticDepth

from openwater.files import cache_folder
from openwater.models.blocks.conv import ConvNorm
from openwater.models.detector import Detector
from openwater.training.speed import compilation
from openwater.training.speed.compilation import CACHE_VARIABLE, CompiledStep, missing_tool
from openwater.training.step import Step

CPU, GPU = torch.device("cpu"), torch.device("cuda")


class Layers(nn.Sequential):
    def forward(self, x):  # Dynamo leaves a forward of torch's own alone
        return super().forward(x)

    def loss(self, outputs, targets):
        return {"sine": (outputs + targets.boxes.sum(1).mean()).sin().mean()}


class Tiny(Detector):
    """Inductor takes seconds for each layer. This has drop-path, and a norm that it uses twice."""

    def __init__(self):
        twice = ConvNorm(4, 4)
        backbone = Layers(ConvNorm(3, 4, 8, 8), twice, StochasticDepth(0.5, "row"), twice)
        super().__init__(backbone, Layers(nn.Conv2d(4, 4, 1)), Layers(nn.Conv2d(4, 2, 1)))
        self.to(memory_format=torch.channels_last)


@pytest.fixture(autouse=True)
def as_torch_leaves_it(monkeypatch, tmp_path):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "torchinductor_someone"))


def test_compiled_code_goes_in_our_cache_unless_the_user_names_a_folder(monkeypatch, tmp_path):
    step = Step(small_model(), "fp32")
    CompiledStep(step)
    assert os.environ[CACHE_VARIABLE] == str(cache_folder("compiled"))
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    CompiledStep(step)
    assert os.environ[CACHE_VARIABLE] == str(tmp_path)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "no compiler (no-such-compiler)" in missing_tool(CPU)


def test_a_gpu_needs_triton(monkeypatch):
    monkeypatch.setattr(compilation.importlib.util, "find_spec", lambda name: None)
    assert "Triton" in missing_tool(GPU)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_compiled_stacks_give_the_plain_steps_results_and_the_next_job_reuses_the_code():
    window = [*(random_batch(3, seed=seed) for seed in range(4)), random_batch(1)]
    for found_on_disk in (0, 3):  # backbone, neck and head
        counters.clear()
        assert_like_plain(Tiny(), stepping(compile=True, batches_at_once=2), [window])
        assert counters["stats"]["unique_graphs"] == 3
        assert counters["aot_autograd"]["autograd_cache_hit"] == found_on_disk
