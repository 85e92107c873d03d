import pretend_gpu
import pytest
import torch
from torch.nn import functional as F

from openwater.training import determinism


def assert_same_values_and_gradients(ours, torchs, *inputs):
    found = []
    for function in (ours, torchs):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        output = function(*leaves)
        weights = torch.randn(output.shape, dtype=output.dtype, generator=torch.Generator().manual_seed(0))
        found.append([output, *torch.autograd.grad(output, leaves, weights)])
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["zeros", "border"])
@pytest.mark.parametrize("size", [(5, 9), (1, 1)])
def test_sampling_is_torch_s_inside_outside_and_on_the_edge(size, padding_mode, align_corners):
    grid = torch.rand(2, 6, 7, 2, dtype=torch.float64) * 3 - 1.5
    grid[0, 0, :4] = torch.tensor([[-1, -1], [1, 1], [0, 0], [40, -40]])
    options = {"padding_mode": padding_mode, "align_corners": align_corners}
    assert_same_values_and_gradients(
        lambda *inputs: determinism.grid_sample(*inputs, **options),
        lambda *inputs: F.grid_sample(*inputs, **options),
        torch.randn(2, 3, *size, dtype=torch.float64),
        grid,
    )


@pytest.mark.parametrize("size", [1, 3, (6, 11), (None, 4), (20, 2)])
@pytest.mark.parametrize("name", ["adaptive_avg_pool2d", "adaptive_max_pool2d"])
def test_pooling_is_torch_s(name, size):
    assert_same_values_and_gradients(
        lambda x: getattr(determinism, name)(x, size),
        lambda x: getattr(F, name)(x, size),
        torch.randn(2, 3, 10, 13, dtype=torch.float64),
    )


def test_parts_that_resample_train_deterministically_on_a_gpu(tmp_path):
    source = """
        import sys
        import pytest, torch
        from support import TINY, result, run_folders
        from openwater.cli.main import main
        from openwater.errors import OpenwaterError
        from openwater.training.determinism import deterministic_algorithms

        on_gpu = [key for key in TINY if not key.startswith("trainer.")]
        keys = ["model=mfef", "neck=csfcn", "data.limit=2", "trainer.deterministic=true"]
        assert main(["train", *on_gpu, *keys, f"output={sys.argv[1]}"]) == 0
        assert result(*run_folders(sys.argv[1]))["training"]["device"] == "Pretend GPU"
        assert not torch.are_deterministic_algorithms_enabled()

        x = torch.rand(1, 2, 8, 8, device="cuda", requires_grad=True)
        grid = torch.rand(1, 3, 3, 2, device="cuda")
        with deterministic_algorithms(True):
            torch.nn.AdaptiveMaxPool2d(3)(x).sum().backward()
            torch.nn.AdaptiveMaxPool2d(3, return_indices=True)(x)[0].sum().backward()
            torch.nn.functional.grid_sample(input=x, grid=grid, align_corners=False).sum().backward()
        with pytest.raises(OpenwaterError, match="uses grid_sampler_2d_backward.*deterministic=warn"):
            with deterministic_algorithms(True):
                torch.nn.functional.grid_sample(x, grid, "bicubic", align_corners=False).sum().backward()
        print("all passed")
    """
    assert "all passed" in pretend_gpu.script(source, tmp_path).stdout
