import pytest
import torch
from models.plain_assignment import K

from openwater.boxes import Targets


@pytest.fixture
def targets():
    """Two images of tiny, large, long and overlapping objects, with ignore regions and padding among them."""
    middles, sides = 10 + 130 * torch.rand(2, 12, 2), 3 * 25 ** torch.rand(2, 12, 2)
    middles[:, 1], sides[:, :2] = middles[:, 0] + 2.3, torch.tensor([[31.0, 27], [28, 33]])
    sides[:, 4] = 50
    boxes, labels = torch.cat([middles - sides / 2, middles + sides / 2], 2), torch.randint(K, (2, 12))
    labels[:, 4], labels[1, 9:], boxes[1, 9:] = -1, -1, 0
    return Targets(boxes, labels, 4**9)


@pytest.fixture
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture
def x():
    return torch.randn(2, 32, 8, 12)
