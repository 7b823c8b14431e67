import pytest
import torch


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def ray_instance():
    from rlrun.tuning.local_ray import local_ray

    with local_ray(cpus=2):
        yield


@pytest.fixture
def tally(tmp_path):
    """The file in which the envs of `tests/envs.py` count what they do."""
    return str(tmp_path / "tally")
