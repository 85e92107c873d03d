"""The step as a CUDA graph: one launch instead of thousands."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from openwater.boxes import Targets
from openwater.data.batches import Batch
from openwater.training.step import Losses, Step

log = logging.getLogger(__name__)

WARM_UP_PASSES = 3


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Batch
    losses: Losses


class CapturedStep:
    """Records a graph for each shape of batch that it meets. Gradients must be zeroed in place.

    The optimiser stays outside: a graph would freeze its momentum, which the warm-up changes.
    """

    def __init__(self, step: Step) -> None:
        self.step = step
        self.recordings: dict[tuple[int, ...], _Recording] = {}
        self.pool = torch.cuda.graph_pool_handle()  # graphs never run at once, so they can share memory
        self.is_capturable = True

    def __call__(self, batch: Batch) -> Losses:
        shape = (*batch.images.shape, batch.targets.labels.shape[1], batch.targets.footprint)
        if self.is_capturable and shape not in self.recordings:
            self._record(shape, batch)
        if shape not in self.recordings:
            return self.step(batch)
        recording = self.recordings[shape]
        for static, fresh in zip(_tensors(recording.inputs), _tensors(batch), strict=True):
            static.copy_(fresh)
        recording.graph.replay()
        return {name: loss.clone() for name, loss in recording.losses.items()}

    def _record(self, shape: tuple[int, ...], batch: Batch) -> None:
        images, boxes, labels = (tensor.clone() for tensor in _tensors(batch))
        inputs = Batch(images, Targets(boxes, labels, batch.targets.footprint))
        with leaving_no_trace(self.step.detector):
            if not self._warm_up(inputs):
                return
            graph = torch.cuda.CUDAGraph()
            # Other threads, such as the loader's, may pin memory meanwhile.
            with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
                losses = self.step(inputs)
        self.recordings[shape] = _Recording(graph, inputs, losses)

    def _warm_up(self, inputs: Batch) -> bool:
        """Tunes kernels, then looks for a part that waits for the device: a failed capture is fatal."""
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(WARM_UP_PASSES - 1):
                self.step(inputs)
            torch.cuda.set_sync_debug_mode("error")
            try:
                self.step(inputs)
            except RuntimeError as error:
                log.warning(
                    f"A part of this model cannot be captured, so it trains eagerly, which is slower: {error}"
                )
                self.is_capturable = False
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(side)
        return self.is_capturable


def _tensors(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    return batch.images, batch.targets.boxes, batch.targets.labels


@contextmanager
def leaving_no_trace(model: nn.Module) -> Iterator[None]:
    """Puts gradients, batch-norm statistics and the random state back, in place."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    state = [*model.buffers(), *(parameter.grad for parameter in trained if parameter.grad is not None)]
    saved = [tensor.clone() for tensor in state]
    fresh = [parameter for parameter in trained if parameter.grad is None]
    with torch.random.fork_rng([trained[0].device] if trained[0].is_cuda else []):
        yield
    for tensor, value in zip(state, saved, strict=True):
        tensor.copy_(value)
    for parameter in fresh:
        if parameter.grad is not None:
            parameter.grad.zero_()
