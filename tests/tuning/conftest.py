from pathlib import Path

import pytest

from rlrun.runs.files import read_rows


@pytest.fixture(autouse=True)
def no_cluster(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def subjects():
    return str(Path(__file__).with_name("subjects.py"))


@pytest.fixture
def log(tmp_path):
    """Where a subject writes; `log.rows(event)` reads it."""

    class Log(str):
        def rows(self, event=None):
            return [row for row in read_rows(Path(self)) if event in (None, row["event"])]

    return Log(tmp_path / "log")
