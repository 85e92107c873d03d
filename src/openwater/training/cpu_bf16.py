"""The backward kernels that torch gets wrong in bf16 on a CPU, without an error. They run in fp32.

They are replaced in torch's dispatcher, which every way of calling an operator reaches: a module, a function,
TorchScript, activation checkpointing and compiled code. No other operator pays anything.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

HALF_DTYPES = (torch.bfloat16, torch.float16)


def _is_faulty_convolution(gradient: Tensor, x: Tensor, *settings: Any) -> bool:
    _weight, _bias_sizes, stride, _padding, dilation, is_transposed, _output_padding, groups, _mask = settings
    if groups > 1 and max(dilation) > 1:
        return True  # wrong on channels-last maps from about 30 cells
    # On a map narrower than the stride, part of the weight's gradient is left unwritten.
    return bool((gradient if is_transposed else x).shape[-1] < stride[-1])


def _always(*_: Any) -> bool:
    return True


FAULTY_KERNELS: dict[str, Callable[..., bool]] = {  # each with the arguments for which it is
    "convolution_backward": _is_faulty_convolution,
    # These sum in bf16, where a term is lost once the sum is 256 times its size.
    "native_layer_norm_backward": _always,
    "_adaptive_avg_pool2d_backward": _always,
    "embedding_dense_backward": _always,
    "_index_put_impl_": _always,  # the gradient of x[indices]
}


@contextmanager
def faulty_kernels_in_fp32() -> Iterator[None]:
    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name in FAULTY_KERNELS:
                kernel = torch.library.get_kernel(f"aten::{name}", "CPU")
                library.impl(name, partial(_call_guarded, name, kernel), "CPU", with_keyset=True)
        yield


def _call_guarded(name: str, kernel: Any, keys: torch.DispatchKeySet, first: Tensor, *others: Any) -> Any:
    if first.dtype not in HALF_DTYPES or not FAULTY_KERNELS[name](first, *others):
        return kernel.call_boxed(keys, first, *others)
    widened = tree_map_only(Tensor, lambda x: x.float() if x.dtype in HALF_DTYPES else x, (first, *others))
    with torch.autocast("cpu", enabled=False):
        results = kernel.call_boxed(keys, *widened)
    if name.endswith("_"):  # in place
        return first.copy_(results)
    return tree_map_only(Tensor, lambda result: result.to(first.dtype), results)
