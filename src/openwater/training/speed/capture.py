"""The step as a CUDA graph: one launch instead of thousands."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from openwater.data.batches import Batch
from openwater.errors import OpenwaterError
from openwater.models.host_state import changed_by
from openwater.training.step import AnyStep, Losses, pad_targets
from openwater.training.temporary_changes import leaving_no_trace

WARM_UP_PASSES = 3


class Recorder:
    """All that needs a GPU. Its graphs share a stream and their memory, since they never run at once."""

    def __init__(self) -> None:
        self.stream, self.pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()

    def renew_pool(self) -> None:
        """A pool ends with its last graph, so the next graph needs another."""
        self.pool = torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], object]) -> None:
        """Compiles and tunes kernels. A wait for the device must be found now: it would spoil a capture."""
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                for _ in range(WARM_UP_PASSES - 1):
                    work()
                torch.cuda.set_sync_debug_mode("error")
                work()
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or not torch.cuda.get_sync_debug_mode():
                raise
            raise OpenwaterError("a part waits for the device, as .item() and boolean indexing do") from error
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.current_stream().wait_stream(self.stream)

    def record(self, work: Callable[[], Losses]) -> tuple[Callable[[], None], Losses]:
        """What replays `work`, and the tensors that each replay fills."""
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as the loader's, may pin memory meanwhile.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            losses = work()
        return graph.replay, losses


class _Recording(NamedTuple):
    inputs: Batch
    replay: Callable[[], None]
    losses: Losses


class CapturedStep:
    """Replays the smallest recording that a batch's targets fit in. Gradients must be zeroed in place.

    For one shape of images, each recording holds all that the one before it does, so their number is at
    most the sum of the sizes of slots and of footprint, not their product.
    The optimiser stays outside: a graph would freeze its momentum, which the warm-up changes.
    """

    def __init__(self, step: AnyStep, recorder: Recorder) -> None:
        self.step, self.detector, self.recorder = step, step.detector, recorder
        self.recordings: list[_Recording] = []
        self.warm_shapes: set[torch.Size] = set()

    def __call__(self, batch: Batch) -> Losses:
        fitting = (recording for recording in self.recordings if _fits(batch, recording.inputs))
        recording = next(fitting, None) or self._record_in_any_room(batch)
        inputs = recording.inputs
        targets = pad_targets(batch.targets, *_room(inputs))
        inputs.images.copy_(batch.images)
        inputs.targets.boxes.copy_(targets.boxes)
        inputs.targets.labels.copy_(targets.labels)
        recording.replay()
        return {name: loss.clone() for name, loss in recording.losses.items()}  # any replay overwrites them

    def forget(self) -> None:
        self.recordings.clear()
        self.warm_shapes.clear()
        self.recorder.renew_pool()

    def _record_in_any_room(self, batch: Batch) -> _Recording:
        """A warm-up cannot use the memory that the graphs hold, so on a small GPU they make way for it."""
        try:
            return self._record(batch)
        except torch.OutOfMemoryError:
            if not self.recordings:
                raise
        self.recordings.clear()
        self.recorder.renew_pool()
        return self._record(batch)

    def _record(self, batch: Batch) -> _Recording:
        shape = batch.images.shape
        earlier = [_room(old.inputs) for old in self.recordings if old.inputs.images.shape == shape]
        slots, footprint = map(max, zip(_room(batch), *earlier, strict=True))
        inputs = Batch(batch.images.clone(), pad_targets(batch.targets, slots, footprint))

        def work() -> Losses:
            return self.step(inputs)

        def record() -> None:
            self.recordings.append(_Recording(inputs, *self.recorder.record(work)))

        with leaving_no_trace(self.detector):
            if shape not in self.warm_shapes:
                self.recorder.warm_up(work)
                self.warm_shapes.add(shape)
            # The trial has looked too, but a part may begin to count in an epoch that it did not see.
            if changed := changed_by(record, self.detector):
                raise OpenwaterError(f"{changed} changes in Python at every pass")
        return self.recordings[-1]


def _room(batch: Batch) -> tuple[int, int]:
    return batch.targets.labels.shape[-1], batch.targets.footprint


def _fits(batch: Batch, inputs: Batch) -> bool:
    return batch.images.shape == inputs.images.shape and all(
        needed <= held for needed, held in zip(_room(batch), _room(inputs), strict=True)
    )
