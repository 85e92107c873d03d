"""A network replayed as CUDA graphs: one launch instead of hundreds."""

import logging
import threading
import warnings
from collections import Counter
from typing import NamedTuple

import torch
from torch import Tensor

from openwater.errors import OpenwaterError, first_line
from openwater.models.deployed import Network, Outputs
from openwater.models.host_state import OperatorTrace, changed_by

log = logging.getLogger(__name__)

MOST_GRAPHS = 8  # further shapes get the plain pass, since a capture costs more than many replays save
PLAIN_CALLS = 2  # of a shape before it is captured: a single photo would only wait for it
TOLERANCE = 1e-3  # a graph runs the very kernels of the plain pass
CAPTURING = threading.Lock()  # torch allows one capture in a process at a time


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Outputs

    def __call__(self, images: Tensor) -> Outputs:
        self.inputs.copy_(images)
        self.graph.replay()
        return self.outputs[0].clone(), self.outputs[1].clone()  # the next replay overwrites them


class ReplayedNetwork:
    """Replays a graph for each recurring input shape, once that has matched the plain pass.

    A network that cannot be replayed gets the plain pass from then on or, if `is_required`, is an error.
    """

    def __init__(self, network: Network, device: torch.device, is_required: bool = False) -> None:
        self.network, self.device, self.is_required = network, device, is_required
        self.graphs: dict[torch.Size, _Graph] = {}
        self.calls = Counter[torch.Size]()
        self.has_failed = False
        # The graphs share their memory, so they run one at a time.
        self.lock, self.pool = threading.Lock(), torch.cuda.graph_pool_handle()
        self.stream = torch.cuda.Stream(device)

    def __call__(self, images: Tensor) -> Outputs:
        with self.lock:
            if graph := self.graphs.get(images.shape):
                return graph(images)
            images = images.to(self.device)
            try:
                return self._run_plainly(images)
            except torch.OutOfMemoryError:
                if not self.graphs:
                    raise
            self._give_up("there is not enough memory")
            return self.network(images)

    def _run_plainly(self, images: Tensor) -> Outputs:
        """And captures, if it is time. Any pass may replace a cached tensor that some graph still reads."""
        self.calls[images.shape] += 1
        is_due = self.is_required or self.calls[images.shape] > PLAIN_CALLS
        is_due &= len(self.graphs) < MOST_GRAPHS and not self.has_failed
        if not is_due and not self.graphs:
            return self.network(images)
        if self.is_required:
            self.network(images)  # parts fill their caches
        outputs, changed = self._run_watched(images)
        if changed:
            self._give_up(f"{changed} changes from pass to pass")
        elif is_due:
            try:
                with CAPTURING:
                    self.graphs[images.shape] = self._capture(images, outputs)
            except Exception as error:  # CUDA, its libraries and users' parts each have their own kinds
                self._give_up(first_line(error))
        return outputs

    def _run_watched(self, images: Tensor) -> tuple[Outputs, str | None]:
        """The pass that is due anyway names any state that it changes, so looking does not advance it."""
        results: list[Outputs] = []
        before = {name: buffer.clone() for name, buffer in self.network.named_buffers()}
        changed = changed_by(lambda: results.append(self.network(images)), self.network)
        written = (name for name, now in self.network.named_buffers() if not now.equal(before[name]))
        return results[0], changed or next(written, None)

    def _give_up(self, cause: str) -> None:
        self.graphs.clear()
        self.pool = torch.cuda.graph_pool_handle()  # a pool ends with its last graph
        if self.is_required:
            raise OpenwaterError(f"This model cannot be replayed as a CUDA graph: {cause}.")
        log.info(f"Running without a CUDA graph: {cause}.")
        self.has_failed = True

    def _capture(self, images: Tensor, expected: Outputs) -> _Graph:
        """Captured on other pixels than it is checked on, so that a frozen result cannot pass."""
        inputs, graph, main = 255 - images, torch.cuda.CUDAGraph(), torch.cuda.current_stream(self.device)
        self.stream.wait_stream(main)
        try:
            with torch.cuda.stream(self.stream):  # a failed capture would not restore the stream itself
                self._rehearse(inputs)
                with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                    outputs = self.network(inputs)
        finally:
            main.wait_stream(self.stream)
        replay = _Graph(graph, inputs, outputs)
        for found, wanted in zip(replay(images), expected, strict=True):
            if not torch.allclose(found, wanted, TOLERANCE, TOLERANCE**2, equal_nan=True):
                raise OpenwaterError("a replay differs from the plain pass")
        return replay

    def _rehearse(self, inputs: Tensor) -> None:
        """Sets the stream up, and finds what would spoil a capture or be frozen by it."""
        traces = [OperatorTrace(self.device), OperatorTrace(self.device)]
        for trace in traces:
            with trace:
                self.network(inputs)
        if traces[0].calls != traces[1].calls:
            raise OpenwaterError("two passes over one input differ")
        mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")  # "error" would raise in the caller's other threads too
            try:
                self.network(inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        if any("called a synchronizing" in str(warning.message) for warning in caught):
            raise OpenwaterError("a part waits for the device, as .item() and boolean indexing do")
