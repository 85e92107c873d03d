import pretend_gpu
import pytest
import torch

from openwater.errors import OpenwaterError
from openwater.hardware import choose_device, choose_precision


@pytest.fixture
def cards(monkeypatch):
    """Sets the compute capability of each GPU that torch reports."""

    def install(*capabilities):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capabilities[device.index])

    return install


def test_a_gpu_is_chosen_by_its_index(cards):
    cards((8, 6), (7, 5))
    assert {choose_device(name) for name in ("auto", "gpu", "cuda", "cuda:0")} == {torch.device("cuda", 0)}
    assert choose_device("cuda:1") == torch.device("cuda", 1)
    with pytest.raises(OpenwaterError, match=r"no GPU cuda:2\. This process sees cuda:0, cuda:1\."):
        choose_device("cuda:2")
    for name in ("cuda:-1", "cuda:", "tpu", "auto:1"):
        with pytest.raises(OpenwaterError, match="auto, cpu, gpu, cuda:N or mps"):
            choose_device(name)


def test_the_precision_follows_the_chosen_card(cards):
    cards((8, 6), (7, 5))
    assert [choose_precision("auto", choose_device(name)) for name in ("cuda:0", "cuda:1")] == [
        "bf16",
        "fp16",
    ]
    assert {choose_precision(name, choose_device()) for name in (16, "16-mixed", "fp16")} == {"fp16"}


def test_mps_is_used_only_when_asked_for(cards, monkeypatch):
    cards()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device().type == "cpu"
    assert choose_device("mps").type == "mps"
    assert choose_precision("auto", choose_device("mps")) == "fp32"
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(OpenwaterError, match="needs a Mac"):
        choose_device("mps")


def test_the_second_card_of_a_pretend_machine():
    source = """
        from openwater.hardware import choose_device, choose_precision, device_name
        device = choose_device("cuda:1")
        print(device, device_name(device), choose_precision("auto", device))
    """
    patch = "import torch; torch.cuda.get_device_name = lambda *_: 'T4'"
    assert pretend_gpu.script(source, capability=7.5, devices=2, patch=patch).stdout == "cuda:1 T4 fp16\n"
