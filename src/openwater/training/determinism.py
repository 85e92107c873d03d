"""`trainer.deterministic=true`: stand-ins for the operators whose gradients torch cannot repeat on a GPU.

They replace torch's functions from outside, so they also serve users' parts and those of other libraries.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from openwater.errors import OpenwaterError


@contextmanager
def deterministic_algorithms(setting: bool | str | None) -> Iterator[None]:
    """`setting` is Lightning's: true, false, "warn" or None."""
    if not setting:
        yield
        return
    before = torch.are_deterministic_algorithms_enabled()
    warned_before = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=setting == "warn")
    try:
        with _StandIns():
            yield
    except RuntimeError as error:
        if refused := re.search(r"(\S+) does not have a deterministic implementation", str(error)):
            raise OpenwaterError(
                f"This model uses {refused[1]}, which torch cannot run deterministically. "
                "trainer.deterministic=warn makes the rest deterministic, though runs will still differ."
            ) from error
        raise
    finally:
        torch.use_deterministic_algorithms(before, warn_only=warned_before)


class _StandIns(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in STAND_INS and args[0].is_cuda and torch.is_grad_enabled():
            func = STAND_INS[func]
        return func(*args, **kwargs or {})


def grid_sample(
    x: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: Any = None
) -> Tensor:
    """Picks the four neighbours by index, whose gradients torch can sum in a fixed order."""
    if x.ndim != 4 or mode != "bilinear" or padding_mode == "reflection":
        return F.grid_sample(x, grid, mode, padding_mode, align_corners)
    count, channels, height, width = x.shape
    dtype = torch.promote_types(x.dtype, grid.dtype)
    grid = grid.to(torch.promote_types(dtype, torch.float32))
    columns = _neighbours(grid[..., 0], width, padding_mode, align_corners)
    rows = _neighbours(grid[..., 1], height, padding_mode, align_corners)
    pixels = x.permute(0, 2, 3, 1).reshape(-1, channels)
    first_rows = torch.arange(count, device=x.device)[:, None, None] * height
    sampled: Any = 0
    for row, row_weight in rows:
        for column, column_weight in columns:
            index = (first_rows + row) * width + column
            values = pixels.index_select(0, index.flatten()).unflatten(0, index.shape)
            sampled = sampled + values * (row_weight * column_weight)[..., None]
    return sampled.permute(0, 3, 1, 2).contiguous().to(dtype)


def _neighbours(at: Tensor, size: int, padding_mode: str, align_corners: Any) -> list[tuple[Tensor, Tensor]]:
    """The index and weight of the pixel on either side of each position in [−1, 1]."""
    at = (at + 1) / 2 * (size - 1) if align_corners else ((at + 1) * size - 1) / 2
    if padding_mode == "border":
        at = torch.where((at > 0) & (at < size - 1), at, at.detach().clamp(0, size - 1))
    before = at.detach().floor()
    return [
        (index.long().clamp(0, size - 1), weight * ((index >= 0) & (index < size)))
        for index, weight in ((before, before + 1 - at), (before + 1, at - before))
    ]


def adaptive_avg_pool2d(x: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    sizes = (output_size, output_size) if isinstance(output_size, int) else output_size
    exact = x.to(torch.promote_types(x.dtype, torch.float32))

    def averaging(cells: int | None, length: int) -> Tensor:
        cells = cells or length
        cell, pixel = torch.arange(cells, device=x.device)[:, None], torch.arange(length, device=x.device)
        overlaps = ((pixel + 1) * cells > cell * length) & (pixel * cells < (cell + 1) * length)
        return overlaps.to(exact.dtype) / overlaps.sum(1, keepdim=True)

    with torch.autocast(x.device.type, enabled=False):
        return (averaging(sizes[0], x.shape[-2]) @ exact @ averaging(sizes[1], x.shape[-1]).mT).to(x.dtype)


def adaptive_max_pool2d(x: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    _, indices = F.adaptive_max_pool2d(x.detach(), output_size, return_indices=True)
    maxima = x.flatten(-2).gather(-1, indices.flatten(-2)).view(indices.shape)
    return (maxima, indices) if return_indices else maxima


STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    F.grid_sample: grid_sample,
    F.adaptive_avg_pool2d: adaptive_avg_pool2d,
    F.adaptive_max_pool2d: adaptive_max_pool2d,
    F.adaptive_max_pool2d_with_indices: lambda x, size, **_: adaptive_max_pool2d(x, size, True),
}
