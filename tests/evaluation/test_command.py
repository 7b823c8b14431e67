"""`rlrun evaluate` as it is typed."""

import csv
import json
import os
import shutil
import subprocess
import sys

import av
import pytest

import rlrun
from rlrun.evaluation import playing
from tests.evaluation.folders import SIMULATORS, WALKS, env_config
from tests.evaluation.simulators import noted


def settings(**values):
    return ["--set", *env_config(**values)]


def cases_file(folder, cases):
    (folder / "cases.json").write_text(json.dumps(cases))
    return folder / "cases.json"


def test_the_json_is_one_document_whatever_the_env_prints(checkpoint, command):
    result = command(
        "evaluate", checkpoint(), "--episodes", 3, "--json", *settings(chatty=True, length=4, pay=2)
    )
    data = result.data
    assert "noise from C" in result.err
    assert (data["schema"], data["env_steps"], data["return_mean"], data["return_ci95"]) == (1, 12, 8, [8, 8])
    (group,) = data["groups"]
    assert (group["params"], group["checkpoints"]) == ({}, [str(checkpoint())])
    assert (group["return_std"], group["interval_over"], group["success_rate"]) == (0, "episodes", None)
    last = data["episodes"][2]
    assert last.keys() >= {"trial", "seed"}
    assert [last[key] for key in ("index", "case", "return", "length", "ended_by")] == [
        2,
        None,
        8,
        4,
        "terminated",
    ]


def test_one_episode_gives_no_interval(checkpoint, command):
    assert command("evaluate", checkpoint(), "--episodes", 1, "--json").data["return_ci95"] is None
    assert "no interval from one episode" in command("evaluate", checkpoint(), "--episodes", 1).out


def test_cases_are_listed_by_name_with_the_worst_and_their_names_stay_text(checkpoint, command, tmp_path):
    names = ["[bold]good", "=bad()", "middling"]
    cases = [
        {"name": name, "options": {"length": 2, "pay": pay, "succeeds": pay > 4}}
        for name, pay in zip(names, (5, -1, 2), strict=True)
    ]
    table = tmp_path / "new" / "episodes.csv"
    result = command("evaluate", checkpoint(), "--cases", cases_file(tmp_path, cases), "--csv", table)
    assert "Played 3 episodes, 3 cases, greedy, seed 0, 6 steps" in result.out
    assert "Success 33.3% Worst =bad() -2, middling 4, [bold]good 10" in result.out
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row["case"], row["return"]) for row in rows[1:]] == [("'=bad()", "-2.0"), ("middling", "4.0")]


def test_agents_and_policies_are_in_the_text_and_the_csv(checkpoint, command, tmp_path):
    result = command("evaluate", checkpoint("Turns"), "--episodes", 2, "--csv", tmp_path / "episodes.csv")
    assert "Agents a 69, b 96 Policies shared 82.5" in result.out
    row = next(csv.DictReader((tmp_path / "episodes.csv").read_text().splitlines()))
    assert (row["return"], row["return/a"], row["policy/b"]) == ("165.0", "69.0", "shared")


def test_episodes_that_the_step_cap_cuts_are_marked_and_counted(checkpoint, command, tmp_path):
    cases = cases_file(tmp_path, [{"options": {"length": length}} for length in (5, 6, 10**9)])
    arguments = ("evaluate", checkpoint(), "--cases", cases, "--max-episode-steps", 5)
    episodes = command(*arguments, "--json").data["episodes"]
    assert [(one["length"], one["ended_by"]) for one in episodes] == [
        (5, "terminated"),
        *[(5, "step_cap")] * 2,
    ]
    assert "Cut 2 episodes at --max-episode-steps 5" in command(*arguments).out


def test_the_old_commands_options_work_and_steps_says_when_it_cut_the_count(checkpoint, command, tally):
    old = ("evaluate", checkpoint("Counting"), "--run", "ppo", "--config", '{"env_config": {"length": 20}}')
    cut = command(*old, "--episodes", 100, "--steps", 110)
    assert "ONLY 5 of 100 episodes" in cut.out and "110 steps" in cut.out
    assert "CUT THE EVALUATION SHORT: only 5 of the 100 episodes" in cut.err
    for options, played in (
        ("--steps 110", 5),
        ("--steps 110 --episodes 0", 5),
        ("--steps 60 --episodes 3", 3),
        ("--steps 0 --episodes 7", 7),
    ):
        result = command(*old, *options.split(), "--json")
        assert (len(result.data["episodes"]), result.data["notices"]) == (played, [])
    nothing = command(*old, "--steps", 3, "--json").data
    assert (nothing["return_mean"], nothing["notices"][0]["code"]) == (None, "cut-short")


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ("--episodes 0", "--episodes is a whole number from 1"),
        ("--episodes 1000000000000", "to 100,000,000"),
        ("--num-envs 0", "--num-envs is a whole number"),
        ("--workers -1", "--workers is a whole number"),
        ("--cases cases.json --episodes 3", "give a multiple of 2"),
        ("--cases missing.yaml", "missing.yaml"),
        ("--algo DQN", "trained with PPO, not DQN"),
        ("--set config.lr=0.1", "cannot apply to a policy that has been trained"),
        ("--set config.horizon=soon", "must be a whole number"),
        ("--set horizon", "KEY=VALUE"),
        ("--steps 100 --num-envs 4", "one episode after another"),
        ("--csv .", "cannot be written"),
        ("--csv cases.json/table.csv", "cannot be written"),
        ("--video cases.json", "cannot be written"),
        ("--env Nowhere-v0", "Nowhere"),
        ("--env Pendulum-v0", "Pendulum-v1"),
    ],
)
def test_bad_input_is_refused_before_any_step(options, text, checkpoint, command, tmp_path, monkeypatch, log):
    monkeypatch.chdir(tmp_path)
    cases_file(tmp_path, [{}, {}])
    result = command("evaluate", checkpoint(), *options.split(), *settings(log=log))
    assert (result.code, result.out) == (2, "")
    assert text in result.err and "Traceback" not in result.err
    assert not noted(log, "built")


def test_a_damaged_or_missing_checkpoint_gets_a_plain_message(checkpoint, command, tmp_path):
    folder = shutil.copytree(checkpoint(), tmp_path / "copy")
    os.truncate(folder / "learned.safetensors", 100)
    for path, text in (
        (folder, "is damaged"),
        (tmp_path / "none", "There is no folder"),
        (tmp_path, "is no checkpoint"),
    ):
        result = command("evaluate", path)
        assert result.code == 2 and text in result.err


def test_an_env_that_fails_gives_its_own_traceback_and_exit_code_1(checkpoint, command):
    result = command("evaluate", checkpoint("Counting"), "--episodes", 2, *settings(fail_at=15))
    assert (result.code, result.out) == (1, "")
    assert "envs.py" in result.err and "the simulator broke" in result.err and "player.py" not in result.err


@pytest.mark.parametrize(("signal", "code"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_a_signal_prints_what_was_finished_as_partial(signal, code, checkpoint, command, tmp_path, log):
    last = {"options": {"length": 10**9, "signal_at": 2, "signal": signal, "victim": os.getpid()}}
    arguments = (
        "evaluate",
        checkpoint(),
        "--cases",
        cases_file(tmp_path, [{}, {}, last]),
        *settings(log=log),
    )
    result = command(*arguments, "--json")
    assert (result.code, result.data["partial"], len(result.data["episodes"])) == (code, True, 2)
    assert len(noted(log, "closed")) == 1
    text = command(*arguments).out
    assert "ONLY 2 of 3 episodes" in text and "PARTIAL" in text


def test_an_interruption_ends_the_other_processes_and_their_envs(checkpoint, log):
    def interrupt(progress):
        if len({row["pid"] for row in noted(log, "reset")}) == 2 and progress.episodes_finished >= 2:
            raise KeyboardInterrupt

    cases = [{}, {}, *[{"options": {"length": 10**9}}] * 2]
    with pytest.raises(rlrun.EvaluationInterrupted) as caught:
        rlrun.evaluate(
            checkpoint(),
            cases=cases,
            workers=2,
            num_envs=1,
            overrides=env_config(log=log),
            on_progress=interrupt,
        )
    assert [episode.index for episode in caught.value.result.episodes] == [0, 1]
    assert len(noted(log, "closed")) == 2


def test_an_episode_that_never_ends_gets_a_hint(checkpoint, command, monkeypatch):
    monkeypatch.setattr(playing, "SECONDS_UNTIL_STALLED", 0.0)
    endless = settings(length=10**9, delay=0.01, signal_at=20, victim=os.getpid())
    result = command("evaluate", checkpoint(), "--episodes", 1, *endless)
    assert result.err.count("add --max-episode-steps") == 1
    assert "ONLY 0 of 1 episode" in result.out
    capped = command("evaluate", checkpoint(), "--episodes", 1, *endless, "--max-episode-steps", 10)
    assert (capped.code, capped.err) == (0, "")


@pytest.mark.parametrize("options", [(), ("--num-envs", 2, "--workers", 2), ("--env", WALKS)])
def test_each_episode_gets_a_video_with_a_frame_for_each_state(options, checkpoint, command, tmp_path):
    cases = cases_file(
        tmp_path, [{"name": f"../{length}", "options": {"length": length}} for length in (2, 5, 3)]
    )
    arguments = ("evaluate", checkpoint(), "--cases", cases, "--video", tmp_path / "videos", *options)
    assert command(*arguments).code == 0
    files = sorted((tmp_path / "videos").glob("*/*"))
    assert [file.name for file in files] == [
        "episode-0000--2.mp4",
        "episode-0001--5.mp4",
        "episode-0002--3.mp4",
    ]
    for file, length in zip(files, (2, 5, 3), strict=True):
        with av.open(str(file)) as video:
            shades = [frame.to_ndarray(format="rgb24").mean() for frame in video.decode()]
        assert shades == pytest.approx(range(0, 20 * length + 1, 20), abs=4)
    assert "already holds videos" in command(*arguments).err


def test_gymnasiums_own_envs_are_filmed_without_a_screen(checkpoint, tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    rlrun.evaluate(checkpoint("CartPole-v1"), episodes=1, max_episode_steps=3, video=tmp_path)
    with av.open(str(next(tmp_path.glob("*/*.mp4")))) as video:
        assert [(frame.width, frame.height) for frame in video.decode()] == [(600, 400)] * 4


def test_render_asks_for_a_window_or_calls_render_itself(checkpoint, command, log, tmp_path):
    assert command("evaluate", checkpoint(), "--episodes", 20, "--render", *settings(log=log)).code == 0
    assert [row["render_mode"] for row in noted(log, "built")] == ["human"] and not noted(log, "render")
    plain = (
        "evaluate",
        checkpoint(),
        "--episodes",
        1,
        "--env",
        f"{SIMULATORS}:walk_without_modes",
        *settings(log=log),
    )
    (episode,) = command(*plain, "--render", "--json").data["episodes"]
    assert len(noted(log, "render")) == episode["length"] + 1
    result = command(*plain, "--video", tmp_path / "videos")
    assert result.code == 2 and "It returned NoneType" in result.err


def test_the_api_is_imported_only_as_it_is_used():
    code = (
        "import sys, rlrun; assert 'rlrun.api' not in sys.modules; "
        "[getattr(rlrun, name) for name in rlrun.__all__]; "
        "assert {'plan', 'train', 'resume', 'evaluate', 'compare', 'load_policy'} <= set(dir(rlrun)); "
        "assert not {'torch', 'ray.rllib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
