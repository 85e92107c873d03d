"""These run on a real GPU where there is one, and through tests/test_pretend_gpu.py on the pretend one."""

import pytest
import torch


@pytest.fixture(autouse=True)
def needs_gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
