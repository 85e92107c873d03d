"""Pooling blocks, as a researcher might write them, that some speed-up would get wrong."""

import itertools
import multiprocessing
import os
import random
import time

import numpy as np
import torch
from torch import nn
from torchvision.ops import StochasticDepth

CALLS = 0


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        return x


class PythonCounter(Block):
    def forward(self, x):
        self.calls += 1
        return x * min(self.calls / 10, 1)


class LateCounter(Block):
    """No rehearsal is long enough to see this one act."""

    def forward(self, x):
        self.calls += 1
        return x * (0.5 if self.calls > 10_000 else 1.0)


class GlobalCounter(Block):
    def forward(self, x):
        global CALLS
        CALLS += 1
        return x * (0.5 if CALLS > 10_000 else 1.0)


class ClassCounter(Block):
    steps = itertools.count()

    def forward(self, x):
        return x * (0.5 if next(self.steps) > 10_000 else 1.0)


class SlowCycle(Block):
    gains = itertools.cycle([1.0] * 10_000 + [0.5])

    def forward(self, x):
        return x * next(self.gains)


class OwnGenerator(Block):
    def __init__(self, channels):
        super().__init__(channels)
        self.random = np.random.default_rng(0)

    def forward(self, x):
        return x * self.random.uniform(0.5, 1.5)


class RareDraw(Block):
    def forward(self, x):
        return -x if random.random() < 1e-6 else x


class FreshEntropy(Block):
    def forward(self, x):
        return x * np.random.default_rng().uniform(1, 1.000001)


class ReboundAverage(Block):
    """A graph would go on reading the tensor that it was recorded with."""

    def __init__(self, channels):
        super().__init__(channels)
        self.register_buffer("level", torch.ones(()))

    def forward(self, x):
        self.level = 0.999 * self.level + 0.001 * x.detach().float().mean()
        return x * self.level


class CountsInLaterEpochs(Block):
    def begin_epoch(self, epoch, epochs):
        self.is_counting = epoch > 0

    def forward(self, x):
        self.calls += getattr(self, "is_counting", False)
        return x


class ReadsFromDevice(Block):
    def forward(self, x):
        return x * (x.isfinite().all().item())


class WrongGradientInGraph(Block):
    """Stands for a kernel that a capture breaks, and by only a tenth."""

    def forward(self, x):
        is_captured = x.is_cuda and torch.cuda.is_current_stream_capturing()
        return 1.1 * x - 0.1 * x.detach() if is_captured else x


class CrashesInGraph(Block):
    def forward(self, x):
        if x.is_cuda and torch.cuda.is_current_stream_capturing():
            os._exit(139)
        return x


class HangsInChild(Block):
    def forward(self, x):
        if multiprocessing.parent_process():
            time.sleep(600)
        return x


class FailsInLaterGraph(Block):
    """It passes the trial, which sees the first epoch and the last."""

    def begin_epoch(self, epoch, epochs):
        self.fails = epoch == 1

    def forward(self, x):
        if getattr(self, "fails", False) and x.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        return x


class OverflowsFp16(Block):
    def forward(self, x):
        return (x * 1e6) * 1e-6


class OverflowsFp16Later(Block):
    def __init__(self, channels):
        super().__init__(channels)
        self.register_buffer("gain", torch.ones(()))

    def begin_epoch(self, epoch, epochs):
        self.gain.fill_(1e9 if epoch == 1 else 1)

    def forward(self, x):
        return x * self.gain.to(x.dtype) / self.gain.to(x.dtype)


class SlightCentring(Block):
    """Starts as the identity, as many blocks do, and mixes images by less than bf16's noise."""

    def __init__(self, channels):
        super().__init__(channels)
        self.gate = nn.Parameter(torch.zeros(()))

    def forward(self, x):
        return x - self.gate * x.mean(0)


class BufferCounter(Block):
    def __init__(self, channels):
        super().__init__(channels)
        self.register_buffer("passes", torch.zeros(()))

    def forward(self, x):
        self.passes += 1
        return x


class TwoDropouts(Block):
    def forward(self, x):
        return torch.dropout(torch.dropout(x, 0.5, self.training), 0.5, self.training)


class DropPathTwice(Block):
    def __init__(self, channels):
        super().__init__(channels)
        self.drop = StochasticDepth(0.5, "row")

    def forward(self, x):
        return self.drop(self.drop(x))
