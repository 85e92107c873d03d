import pytest
from inference import spots


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    return spots.write_weights(tmp_path_factory.mktemp("spots") / "model.safetensors")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return spots.write_data(tmp_path_factory.mktemp("data"))
