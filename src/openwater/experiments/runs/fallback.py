"""When a run with a speed-up fails: going on from its checkpoint with the plain step, in a new process."""

import gc
import multiprocessing
from collections.abc import Callable
from contextlib import suppress

import torch

from openwater.console import show_messages
from openwater.errors import OpenwaterError
from openwater.memory import keep_freed_memory
from openwater.processes import Interrupted, end_with_parent, interruptible, starting_children
from openwater.training.module import NonFiniteError
from openwater.training.speed.choice import Verdict
from openwater.training.speed.plan import StepPlan


def plain_fallback(plan: StepPlan, error: Exception) -> Verdict | None:
    """Whatever stops a run that has a speed-up may be the speed-up's doing."""
    has_overflowed = plan.precision == "fp16" and isinstance(error, NonFiniteError)
    plain = StepPlan("fp32" if has_overflowed else plan.precision)
    if plain == plan:
        return None
    cause = "its loss became non-finite" if has_overflowed else str(error).strip().partition("\n")[0]
    return Verdict(plain, f"{plain}, from the last checkpoint on, since {plan} failed: {cause}")


def go_on_in_a_new_process(train: Callable[[], None]) -> None:
    """After a failed capture, this one's CUDA context is not to be trusted."""
    gc.collect()
    with suppress(RuntimeError):
        torch.cuda.empty_cache()
    process = multiprocessing.get_context("spawn").Process(target=_go_on, args=(train,))
    try:
        with starting_children():
            process.start()
        process.join()
    finally:
        if process.is_alive():
            process.terminate()
            process.join()
    if process.exitcode:
        raise OpenwaterError(f"Its process ended with status {process.exitcode}.")


def _go_on(train: Callable[[], None]) -> None:
    end_with_parent()
    keep_freed_memory()
    show_messages()
    with suppress(Interrupted), interruptible():
        train()
