"""The generated table and docs are current, and the docs' verdicts on public files hold."""

import json
import os
import re
from pathlib import Path

import pytest

from rlrun.cli.main import run
from rlrun.experiment.load import load_experiments
from scripts import write_key_tables
from tests.experiment.reading import errors_of

ROOT = Path(__file__).parents[2]
VERDICTS = re.findall(
    r"^\| ([\w-]+) \| (plan|refused) \|(.*)\|$", (ROOT / "docs/classic-files.md").read_text(), re.M
)
CAUSES = {
    "removed-algorithm": "removed algorithm",
    "missing-env": "missing env",
    "missing-code": "missing env",
    "retired-env": "retired env",
    "missing-data": "missing data set",
    "unsupported": "lost feature",
}


@pytest.mark.filterwarnings("ignore")
def test_the_table_matches_the_installed_ray_and_gymnasium():
    from scripts.write_installed_table import TABLE, build_table

    assert json.loads(json.dumps(build_table())) == json.loads(TABLE.read_text()), (
        "run scripts/write_installed_table.py"
    )


@pytest.mark.parametrize("page", write_key_tables.PAGES, ids=lambda page: page.name)
def test_the_docs_list_the_keys_as_they_are(page):
    assert write_key_tables.filled(page.read_text()) == page.read_text(), "run scripts/write_key_tables.py"


@pytest.fixture
def public_files():
    if not os.environ.get("RLRUN_REAL_CONFIGS"):
        pytest.skip("RLRUN_REAL_CONFIGS names no folder of public experiment files")
    return Path(os.environ["RLRUN_REAL_CONFIGS"])


def test_the_docs_cover_every_public_file(public_files):
    assert [name for name, _, _ in VERDICTS] == sorted(path.stem for path in public_files.glob("*.yaml"))


@pytest.mark.parametrize(("name", "verdict", "why"), VERDICTS, ids=[name for name, _, _ in VERDICTS])
def test_a_public_file_is_planned_or_refused_as_the_docs_say(public_files, name, verdict, why):
    path = public_files / f"{name}.yaml"
    assert run(["explain-stop", str(path)]) == {"plan": 0, "refused": 2}[verdict]
    if verdict == "refused":
        causes = {CAUSES[error.code] for error in errors_of(load_experiments, path)}
        assert causes == {cause for cause in CAUSES.values() if cause in why}
