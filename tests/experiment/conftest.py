import textwrap

import pytest

from rlrun.experiment.load import load_experiments


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.yaml"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(textwrap.dedent(text).encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def load(write):
    """Loads a file with this text."""
    return lambda text, **keywords: load_experiments(write(text), **keywords)
