import json
from types import SimpleNamespace

import pytest

from rlrun.cli.main import run
from tests.evaluation.folders import checkpoint_of


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Trains a small policy, once for the same arguments, and returns its checkpoint's folder."""
    made = {}

    def make(*args, **keywords):
        key = repr((args, keywords))
        if key not in made:
            made[key] = checkpoint_of(tmp_path_factory.mktemp("trial"), *args, **keywords)
        return made[key]

    return make


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


@pytest.fixture
def command(capfd):
    """Runs a command line in this process. Runs of spaces in its output are made single."""

    def call(*arguments):
        capfd.readouterr()
        code = run(list(map(str, arguments)))
        out, err = capfd.readouterr()
        data = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(code=code, out=" ".join(out.split()), err=" ".join(err.split()), data=data)

    return call
