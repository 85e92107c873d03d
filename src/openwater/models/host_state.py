"""What a model keeps in Python. A graph would freeze it, and a stack of batches would advance it only once.

Comparing results cannot find all of it: a counter may matter only after a thousand steps.
"""

import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import IOBase
from types import FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

LIBRARIES = {"openwater", "torch", "torchvision", "timm", "transformers", "numpy", *sys.stdlib_module_names}


def host_state(model: nn.Module) -> dict[str, object]:
    """By name, every Python value that the model's objects and the user's code can reach."""
    return dict(_walk("model", model, set(), next(model.parameters(), torch.empty(0)).is_cpu))


def changed_by(work: Callable[[], object], model: nn.Module) -> str | None:
    """Names the host state that `work` changes, if it changes any."""

    def state() -> dict[str, object]:
        generators = {"random": random.getstate(), "numpy.random": pickle.dumps(np.random.get_state())}
        if not next(model.parameters()).is_cpu:
            generators["torch's generator on the CPU"] = torch.get_rng_state().tolist()
        return host_state(model) | generators

    before = state()
    work()
    after = state()
    return next((name for name in before | after if before.get(name) != after.get(name)), None)


def _walk(name: str, value: Any, seen: set[int], is_on_cpu: bool) -> Iterator[tuple[str, object]]:
    if value is None or isinstance(value, int | float | str | bytes):
        yield name, repr(value)  # so that NaN equals itself
    elif isinstance(value, Tensor):
        # A graph knows a device's tensor by its address, and one on the host by its values.
        identity = value.detach().tolist() if value.is_cpu and not is_on_cpu else id(value)
        yield name, (identity, value.requires_grad)
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, np.ndarray | np.generic) or not (members := _members(value)):
            yield name, _inner_state(value)
            return
        for key, member in members.items():
            is_torchs_own = key in ("_modules", "_buffers", "_parameters")
            yield from _walk(name if is_torchs_own else f"{name}.{key}", member, seen, is_on_cpu)


def _inner_state(value: Any) -> object:
    """Random generators pickle theirs. Those of `itertools` hide it, so they are taken to have moved on."""
    with suppress(Exception):
        return pickle.dumps(value)
    return object() if isinstance(value, Iterator) and not isinstance(value, IOBase) else None


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, MethodType):
        return {"self": value.__self__, "function": value.__func__}
    if isinstance(value, GeneratorType):
        return dict(value.gi_frame.f_locals) if value.gi_frame else {}
    if isinstance(value, ModuleType | type | FunctionType):
        return _members_of_code(value)
    return {**vars(value), "class": type(value)} if getattr(value, "__dict__", None) else {}


def _members_of_code(code: ModuleType | type | FunctionType) -> dict[str, Any]:
    """The user's globals, class attributes and closures. A library's own are its caches."""
    module = code.__name__ if isinstance(code, ModuleType) else code.__module__ or ""
    if module.partition(".")[0] in LIBRARIES:
        return {}
    members = {key: member for key, member in vars(code).items() if not key.startswith("__")}
    if isinstance(code, type):
        members["bases"] = code.__bases__
    if isinstance(code, FunctionType):
        members |= {key: code.__globals__[key] for key in code.__code__.co_names if key in code.__globals__}
        members["defaults"] = code.__defaults__
        for key, cell in zip(code.__code__.co_freevars, code.__closure__ or (), strict=True):
            with suppress(ValueError):  # a variable that has no value yet
                members[key] = cell.cell_contents
    return members


class OperatorTrace(TorchDispatchMode):
    """The operators of a pass with their host arguments, which are all that a graph repeats.

    Two passes that differ here use something that no snapshot shows, such as the time or fresh entropy.
    """

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device = device
        self.calls: list[tuple[str, str]] = []

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = [self._frozen(leaf) for leaf in tree_leaves((args, kwargs))]
        self.calls.append((str(function), repr(arguments)))
        return function(*args, **(kwargs or {}))

    def _frozen(self, argument: Any) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        is_host_number = argument.device.type != self.device.type and argument.numel() == 1
        return argument.item() if is_host_number else argument.shape
