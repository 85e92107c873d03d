"""A detector in the form that is timed, exported and deployed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from openwater.errors import OpenwaterError
from openwater.models.contract import as_input
from openwater.models.detector import Detector, channels_last, fuse

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}

Outputs = tuple[Tensor, Tensor]  # boxes and scores
Forward = Callable[[Tensor], Outputs]  # as `Network`


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # Only a GPU's lack of memory has a class of its own.
        if not isinstance(error, torch.OutOfMemoryError) and "DefaultCPUAllocator" not in str(error):
            raise
        raise OpenwaterError(
            "There is not enough memory to run the model at this size. Lower image_size, or use views.tile."
        ) from error


class Network(nn.Module):
    """Letterboxed (B, H, W, 3) RGB bytes → boxes (B, A, 4) and class probabilities (B, A, K), in fp32."""

    def __init__(self, detector: Detector, precision: str = "fp32") -> None:
        super().__init__()
        self.dtype = DTYPES[precision]
        self.detector = channels_last(fuse(detector).to(self.dtype))
        self.eval().requires_grad_(False)

    def forward(self, images: Tensor) -> Outputs:
        # TensorRT takes bytes only if the first thing done to them is a cast.
        return self.detector.head.decode(self.detector(as_input(images.to(self.dtype))))
