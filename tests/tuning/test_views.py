import io
from dataclasses import replace

import pytest
from rich.console import Console

from rlrun.api.planning import plan_of
from rlrun.cli import train_progress
from rlrun.cli.main import run as command
from rlrun.experiment.load import load_experiments
from rlrun.runs.ledger import Ledger
from rlrun.runs.reading import Exploit, read_run
from rlrun.runs.records import Counts
from rlrun.runs.run_writer import write_run

SWEEP = {"run": "PPO", "env": "CartPole-v1", "stop": {"timesteps_total": 40_000_000}, "num_samples": 100}


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """What the view of 100 trials, two of them under way, has written after a minute."""

    def show(**console):
        screen, clock = Console(file=io.StringIO(), width=80, height=24, **console), [0.0]
        monkeypatch.setattr(train_progress, "err", screen)
        monkeypatch.setattr("time.monotonic", lambda: clock[0])
        plan = plan_of(load_experiments(None, inline={"an-experiment-with-a-rather-long-name": SWEEP}))
        write_run(tmp_path, plan, only_trial=None)
        run = read_run(tmp_path)
        with train_progress.ProgressView() as view:
            view.started(run)
            for second in range(61):
                clock[0] = second
                counts = Counts(env_steps=second * 200_000)
                ledger = Ledger(status="running", counts=counts, score=-1000.0 + second)
                for trial in run.trials[70:72]:
                    view.progressed(trial.id, replace(ledger))
            view.exploited(
                Exploit(trial="a", donor="b", at=9, params={"lr": 0.5}, env_steps=9, donor_env_steps=9)
            )
            with screen.capture() as frame:
                screen.print(view.table())
            view.ticked()
        return frame.get(), screen.file.getvalue()

    return show


def test_the_live_table_fits_a_small_screen_and_shows_the_running_trials(shown):
    lines = shown()[0].splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert lines[1].split()[0].endswith("-70")
    assert lines[1].split()[2:5] == ["30%", "12,000,000", "-940.0"]
    assert lines[1].split()[-2:] == ["200,000", "2m"]
    assert lines[-2].startswith("100 trials: 2 running, 98 waiting")
    assert lines[-1] == "a copied b at 9: lr=0.5"


def test_no_color_is_honoured_on_a_terminal(shown, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "\x1b[36m" in shown(force_terminal=True)[1]
    monkeypatch.setenv("NO_COLOR", "1")
    written = shown(force_terminal=True)[1]
    assert "30%" in written and "\x1b[36m" not in written


def test_a_log_gets_plain_lines(shown):
    written = shown(force_terminal=False)[1]
    assert "-70: 30%, 12,000,000 steps, return -940.0, 200,000 steps/s, 2m left\n" in written
    assert "\x1b" not in written and "\r" not in written


@pytest.mark.parametrize(("arguments", "code"), [(["--strict"], 3), (["--trial", "5"], 2), (["--resume"], 2)])
def test_a_command_that_is_refused_starts_nothing(tmp_path, monkeypatch, arguments, code):
    monkeypatch.chdir(tmp_path)
    assert command(["train", "--run", "PPO", "--env", "CartPole-v1", *arguments]) == code
    assert not list(tmp_path.iterdir())
