"""Trying plans in a child process, whose crash, hang or spoilt CUDA context costs the run nothing."""

import gc
import math
import multiprocessing
import pickle
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from openwater.errors import OpenwaterError
from openwater.evaluation.profiling import median_seconds
from openwater.inference.weights import without_downloads
from openwater.memory import keep_freed_memory
from openwater.models.build import build_detector
from openwater.models.host_state import OperatorTrace, changed_by
from openwater.processes import end_with_parent, starting_children
from openwater.training.determinism import deterministic_algorithms
from openwater.training.speed.plan import StepPlan, WindowStep
from openwater.training.speed.rehearsal import (
    BF16_NOISE,
    GRADIENT,
    Results,
    Script,
    Tolerance,
    jitter_loss,
    jitter_weights,
    on_device,
    rehearse,
    start_step,
)
from openwater.training.speed.stacking import stack_batches
from openwater.training.step import Step
from openwater.training.temporary_changes import leaving_no_trace

Jitter = Callable[[WindowStep, int], None]

TIMING_SECONDS = 0.3
LARGEST_SCALED_GRADIENT = 2**10  # of a weight, which leaves room for those of the activations in fp16


@dataclass(frozen=True)
class Case:
    """The job, as far as a trial needs it."""

    weights: dict[str, Tensor]
    script: Script
    device: torch.device
    deterministic: bool | str | None
    memory_room: float | None  # bytes, where the device tells


@dataclass(frozen=True)
class Outcome:
    images_per_second: float = 0.0
    peak_memory: int = 0  # bytes
    fault: str | None = None
    ending: Literal["crash", "memory", "timeout"] | None = None  # of the child, which is not used again
    seconds: float = 0.0  # that this took
    memory_room: float | None = None  # that it had


class Trial:
    """Starts its child when it is first asked, and again after any failure."""

    def __init__(self, make_case: Callable[[], Case]) -> None:
        self.make_case = make_case
        self.folder = tempfile.TemporaryDirectory()
        self.child: Any = None

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self.folder.cleanup()

    def run(self, plan: StepPlan, timeout: float) -> Outcome:
        started = time.monotonic()
        if not self.child:
            self._start()
        try:
            self.connection.send(plan)
            if self.connection.poll(max(started + timeout - time.monotonic(), 0)):
                outcome = self.connection.recv()
            else:
                outcome = Outcome(fault=f"its trial took over {timeout:.0f} s", ending="timeout")
        except (EOFError, OSError):
            self.child.join(5)
            outcome = Outcome(fault=f"its trial ended with status {self.child.exitcode}", ending="crash")
        if outcome.ending:
            self._stop()
        return replace(outcome, seconds=time.monotonic() - started)

    def _start(self) -> None:
        # Through a file: torch would send tensors through shared memory, of which Docker has little.
        file = Path(self.folder.name) / "case.pickle"
        if not file.exists():
            file.write_bytes(pickle.dumps(self.make_case()))
        spawn = multiprocessing.get_context("spawn")
        self.connection, far_end = spawn.Pipe()
        self.child = spawn.Process(target=_serve, args=(file, far_end, torch.get_num_threads()))
        with starting_children():
            self.child.start()
        far_end.close()

    def _stop(self) -> None:
        if self.child and self.child.pid:
            self.child.kill()
            self.child.join()
        self.child = None


def _serve(file: Path, connection: Connection, threads: int) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.simplefilter("ignore")  # the run itself gives those that matter
    torch.set_num_threads(threads)
    keep_freed_memory()
    examiner = None
    with suppress(EOFError):
        while plan := connection.recv():
            try:
                examiner = examiner or Examiner(pickle.loads(file.read_bytes()))
                with deterministic_algorithms(examiner.deterministic):
                    outcome = examiner.examine(plan)
            except torch.OutOfMemoryError:
                outcome = Outcome(fault="it needs more memory than this job has", ending="memory")
            except Exception as error:  # a user's part may raise anything
                first_line = str(error).strip().partition("\n")[0]
                outcome = Outcome(fault=f"it raised {type(error).__name__}: {first_line}", ending="crash")
            connection.send(outcome)


class Examiner:
    """Checks a plan against the plain step, and measures its speed and its memory."""

    def __init__(self, case: Case) -> None:
        self.script, self.device, self.memory_room = case.script, case.device, case.memory_room
        card = case.script.card
        self.detector = build_detector(without_downloads(card.architecture), card.classes)
        self.detector.load_state_dict(case.weights)
        self.plain_results: dict[str, Results] = {}
        self.tolerances: dict[tuple[str, Jitter], Tolerance] = {}
        self.deterministic = case.deterministic
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        if self.memory_room:
            total = torch.cuda.mem_get_info()[1]
            torch.cuda.set_per_process_memory_fraction(min(self.memory_room / total, 1.0))

    def examine(self, plan: StepPlan) -> Outcome:
        try:
            if plan.is_plain:
                if plan.precision == "fp16":  # bf16 has fp32's range, and is no speed-up of ours
                    self._tolerance("fp16", jitter_weights).check(self._plain_results("fp32"), BF16_NOISE)
                return self._measure(plan)[0]
            if self._host_dependence:
                raise OpenwaterError(self._host_dependence)
            outcome, results = self._measure(plan)
            # A graph replays the plain step's own kernels, and so is held to far less.
            has_other_kernels = plan.compile or plan.batches_at_once > 1
            self._tolerance(plan.precision, jitter_weights if has_other_kernels else jitter_loss).check(
                results
            )
        except OpenwaterError as error:
            return Outcome(fault=str(error))
        return outcome

    def _measure(self, plan: StepPlan) -> tuple[Outcome, Results]:
        """The plain step is only timed, since the run may prove too short for any other."""
        if self.memory_room:
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        step = self._start(plan)
        results = {} if plan.is_plain else rehearse(step, self.script)
        batches = on_device(self.script.first_epoch[0][: max(plan.batches_at_once, 2)], self.device)
        seconds = median_seconds(lambda: step(batches), self.device, TIMING_SECONDS)
        peak = torch.cuda.max_memory_reserved() if self.memory_room else 0
        if plan.batches_at_once > 1:
            self._check_batches_stay_apart(step)
        return Outcome(sum(len(batch.images) for batch in batches) / seconds, peak), results

    def _start(self, plan: StepPlan) -> WindowStep:
        scaling = {"scale": self._loss_scale, "clean_updates": 0} if plan.precision == "fp16" else {}
        step = start_step(self.detector, self.script, plan, self.device)
        step.gradients.load_state_dict(scaling)
        return step

    def _tolerance(self, precision: str, jitter: Jitter) -> Tolerance:
        def rehearse_jittered(seed: int) -> Results:
            step = self._start(StepPlan(precision))
            jitter(step, seed)
            return rehearse(step, self.script)

        if (precision, jitter) not in self.tolerances:
            self.tolerances[precision, jitter] = Tolerance(self._plain_results(precision), rehearse_jittered)
        return self.tolerances[precision, jitter]

    def _plain_results(self, precision: str) -> Results:
        if precision not in self.plain_results:
            self.plain_results[precision] = rehearse(self._start(StepPlan(precision)), self.script)
        return self.plain_results[precision]

    @cached_property
    def _loss_scale(self) -> float:
        """A run settles on it through overflows, for which a rehearsal has no updates to spare."""
        results = self._plain_results("fp32")
        largest = max(float(results[name].abs().max()) for name in results if name.startswith(GRADIENT))
        return 2.0 ** math.floor(math.log2(LARGEST_SCALED_GRADIENT / largest))

    @cached_property
    def _host_dependence(self) -> str | None:
        """Why a pass depends on more than tensors, in the first epoch or in the last, if it does."""
        window_step, script = self._start(StepPlan("fp32")), self.script
        model, step = window_step.detector, Step(window_step.detector, "fp32")
        (batch,) = on_device(script.first_epoch[-1][-1:], self.device)
        for epoch in (0, script.epochs - 1):
            window_step.begin_epoch(epoch, script.epochs, script.freeze_backbone)
            step(batch)  # a part may set itself up on its first pass
            if changed := changed_by(lambda: step(batch), model):
                return f"{changed} changes in Python at every pass"
            traces = [OperatorTrace(self.device), OperatorTrace(self.device)]
            for trace in traces:
                with leaving_no_trace(model), trace:
                    step.losses(batch)
            if traces[0].calls != traces[1].calls:
                return "a part takes another number from Python at every pass"
        return None

    @torch.no_grad()
    def _check_batches_stay_apart(self, step: WindowStep) -> None:
        """Rounding could hide a slight mixing of images, but here the very same kernels run twice."""
        assert step.stacking
        stack = stack_batches(on_device(self.script.first_epoch[0][: step.plan.batches_at_once], self.device))
        first_losses = []
        for _ in range(2):
            with leaving_no_trace(step.detector):
                first_losses.append(torch.stack([loss[0] for loss in step.stacking.losses(stack).values()]))
            stack.images[1:] //= 4
        if not torch.allclose(first_losses[0], first_losses[1], rtol=1e-6, atol=0):
            raise OpenwaterError("a part mixes the images of a batch other than by batch norm")
