import pretend_gpu
import pytest
import torch

from openwater.errors import OpenwaterError
from openwater.hardware import choose_device, choose_precision, place_training, training_devices

CU126 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
CU130 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"


@pytest.fixture
def cards(monkeypatch):
    """Sets the compute capability of each GPU that torch reports."""

    def install(*capabilities, built_for=CU130):
        monkeypatch.setattr(torch.cuda, "get_arch_list", built_for.split)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "card")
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


@pytest.mark.parametrize(
    ("capability", "built_for", "remedy"),
    [
        ((7, 0), CU130, '"torch<=2.16.0" torchvision --index-url https://download.pytorch.org/whl/cu126'),
        ((6, 1), f"{CU130} compute_120", "whl/cu126"),
        ((8, 0), "sm_86 compute_86", "whl/cu126"),
        ((12, 0), CU126, "whl/cu130"),
        ((12, 0), "sm_90a compute_90a", "whl/cu130"),
        ((12, 0), "compute_100f", "whl/cu130"),
        ((13, 0), CU130, "the newest build"),
        ((3, 7), CU126, "No current build"),
        ((8, 9), CU130, None),
        ((6, 1), CU126, None),
        ((10, 3), "sm_100f", None),
        ((9, 0), "sm_90a", None),
        ((12, 0), f"{CU126} compute_90", None),
    ],
)
def test_a_card_without_kernels_is_refused_with_the_build(cards, monkeypatch, capability, built_for, remedy):
    monkeypatch.setattr(torch, "__version__", "2.16.0")
    cards(capability, built_for=built_for)
    if remedy:
        with pytest.raises(OpenwaterError, match=f"no kernels for cuda:0.*{remedy}"):
            choose_device()
    else:
        assert choose_device().type == "cuda"


def test_an_amd_card_is_accepted(cards, monkeypatch):
    cards((11, 0), built_for="gfx90a gfx1100")
    monkeypatch.setattr(torch.version, "hip", "7.1")
    assert choose_device().type == "cuda"


def placed(device="auto", accelerator="auto", devices=1):
    return training_devices(*place_training(device, accelerator, devices))


def test_training_is_placed_by_our_key_or_by_lightning_s(cards):
    cards((8, 6), (7, 5), (6, 1))
    first, second = torch.device("cuda", 0), torch.device("cuda", 1)
    assert placed() == placed("gpu") == placed(accelerator="gpu") == [first]
    assert placed("cuda:1") == placed("cuda:1", "gpu") == placed(devices=[1]) == [second]
    assert placed("cpu", devices=2) == placed(accelerator="cpu", devices=2) == [torch.device("cpu")] * 2
    assert placed(devices=2) == [first, second]
    assert choose_precision("auto", first, second) == "fp16"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"device": "cuda:1", "accelerator": "cpu"}, "disagree"),
        ({"device": "cuda:1", "devices": 2}, "one GPU"),
        ({"device": "cpu", "devices": [0]}, "a count"),
        ({"devices": [0, 0]}, "different GPUs"),
        ({"devices": []}, "different GPUs"),
        ({"devices": [0, 5]}, "no GPU cuda:5"),
        ({"devices": 3}, "no kernels for cuda:2"),
    ],
)
def test_impossible_placements_are_refused(cards, keys, message):
    cards((8, 6), (7, 5), (6, 1))
    with pytest.raises(OpenwaterError, match=message):
        placed(**keys)
