"""Changes to a model that last for one `with` block, so that no part or checkpoint knows of them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def replacing_forward(replacements: Mapping[nn.Module, Callable[..., Any]]) -> Iterator[None]:
    own = {module: vars(module).get("forward") for module in replacements}
    for module, forward in replacements.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, earlier in own.items():
            if earlier:
                vars(module)["forward"] = earlier
            else:
                del vars(module)["forward"]


@contextmanager
def leaving_no_trace(model: nn.Module) -> Iterator[None]:
    """Puts gradients, batch-norm statistics and the random state back, in place."""
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    state = [*model.buffers(), *(parameter.grad for parameter in trained if parameter.grad is not None)]
    saved = [tensor.clone() for tensor in state]
    fresh = [parameter for parameter in trained if parameter.grad is None]
    try:
        with torch.random.fork_rng([trained[0].device] if trained[0].is_cuda else []):
            yield
    finally:
        for tensor, value in zip(state, saved, strict=True):
            tensor.copy_(value)
        for parameter in fresh:
            if parameter.grad is not None:
                parameter.grad.zero_()
