"""Users' own vector envs, in evaluation and in training."""

from collections import Counter
from pathlib import Path

import pytest

import rlrun
from rlrun.budget.allowance import UNLIMITED, Allowance
from rlrun.envs.interface import Start
from rlrun.envs.sub_envs import open_envs
from rlrun.policy.policy_set import PolicySet, TrainingActor
from rlrun.rollout.fragment import Ending
from rlrun.rollout.loop import Loop
from rlrun.runs.reading import read_run
from tests.evaluation.folders import SCENES, WALKS, env_config, outcomes
from tests.evaluation.simulators import noted
from tests.sessions import same_arrays, start, train, trial_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "simulator"
every_mode = pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
both_array_kinds = pytest.mark.parametrize("tensors", [False, True])


def lengths_as_cases(count):
    return [{"name": f"scene {index}", "options": {"length": 1 + index * 5 % 9}} for index in range(count)]


def steps_in(log):
    return sum(row["count"] for row in noted(log, "step"))


@every_mode
@both_array_kinds
@pytest.mark.parametrize(("count", "by_scene"), [(20, [5, 5, 5, 5]), (7, [2, 2, 2, 1])])
def test_each_case_is_played_once_on_one_instance(count, by_scene, mode, tensors, checkpoint, log):
    cases, overrides = lengths_as_cases(count), env_config(log=log, mode=mode, tensors=tensors)
    found = rlrun.evaluate(checkpoint(), env=SCENES, cases=cases, overrides=overrides)
    assert len(noted(log, "built")) == 1
    assert [row["name"] for row in noted(log, "case")] == [case["name"] for case in cases]
    assert list(Counter(row["scene"] for row in noted(log, "case")).values()) == by_scene
    for episode, case in zip(found.episodes, cases, strict=True):
        length = case["options"]["length"]
        assert (episode.case, episode.length, episode.return_) == (
            case["name"],
            length,
            sum(range(length + 1)),
        )
        assert (episode.ended_by, episode.success) == ("truncated", length % 2 == 0)
    assert found.env_steps == sum(episode.length for episode in found.episodes)
    assert found.env_steps + found.discarded_env_steps == steps_in(log)


def test_a_simulator_that_ignores_its_cases_fails_before_any_step(checkpoint, log):
    overrides = env_config(log=log, ignores_cases=True)
    with pytest.raises(rlrun.RunFailure, match="Scenes did not apply its cases"):
        rlrun.evaluate(checkpoint(), env=SCENES, cases=lengths_as_cases(4), overrides=overrides)
    assert not steps_in(log)


def test_its_own_width_holds_and_a_comparison_builds_it_once(checkpoint, log):
    found = rlrun.compare(
        checkpoint(),
        checkpoint(lr=0.1),
        env=SCENES,
        episodes=6,
        num_envs=2,
        workers=2,
        overrides=env_config(log=log),
    )
    assert len(noted(log, "built")) == 1 and found.ties == 6
    assert [notice.code for notice in found.evaluation.notices] == ["vector-env"]
    assert list(Counter(pair.seed for pair in found.pairs).values()) == [4, 2]


@every_mode
@pytest.mark.parametrize("processes", [False, True])
def test_gymnasiums_vector_envs_play_the_episodes_that_separate_envs_do(mode, processes, checkpoint):
    overrides = env_config(mode=mode, processes=processes)
    for chosen in ({"episodes": 7}, {"cases": [*lengths_as_cases(5), {"seed": 3}, {}]}):
        together = rlrun.evaluate(checkpoint(), env=WALKS, overrides=overrides, workers=1, **chosen)
        assert outcomes(together) == outcomes(rlrun.evaluate(checkpoint(), workers=1, **chosen))


def test_an_async_vector_env_that_would_drop_seeds_is_refused(checkpoint):
    with pytest.raises(rlrun.UserError, match="shared_memory=True"):
        rlrun.evaluate(
            checkpoint(), episodes=2, env=WALKS, overrides=env_config(processes=True, shared_memory=False)
        )


def test_a_step_cap_keeps_no_short_episode_that_follows_a_cut_one(checkpoint):
    cases = [{"options": {"length": length}} for length in (2, 9, 2, 2)]
    found = rlrun.evaluate(checkpoint(), env=SCENES, cases=cases, steps=10)
    assert [episode.index for episode in found.episodes] == [0]


@every_mode
@both_array_kinds
def test_training_gets_whole_true_transitions(mode, tensors, log):
    trial = trial_of("PPO", SCENES, env_config={"log": log, "mode": mode, "tensors": tensors})
    envs = open_envs(trial, [(0, 0)])
    actor = TrainingActor(PolicySet(trial, envs.shape), explore=True)
    loop = Loop(envs, actor, lambda sub_env: Start(id=0, seed=sub_env), record=["default_policy"])
    for _ in range(6):
        loop.allow(Allowance(env_steps=[8, 7, 7, 7], episode_starts=[UNLIMITED] * 4))
        assert loop.spend()
        rows = loop.take_fragment()["default_policy"]
        times = [step for one in rows.segments for step in range(one.first_step, one.first_step + one.length)]
        assert len(rows) == 29
        assert rows.columns["obs"][:, 0].tolist() == (rows.columns["rewards"] - 1).tolist() == times
        for segment, (time, length, _) in zip(rows.segments, rows.finals["obs"], strict=True):
            assert time == segment.first_step + segment.length
            assert segment.ending == (Ending.TRUNCATED if time == length else Ending.CUT)
    tally = loop.take_tally()
    assert tally.env_steps + tally.discarded_env_steps == steps_in(log)


def test_a_simulator_that_resets_at_once_without_saying_so_fails():
    settings = {"mode": "SameStep", "states_mode": False}
    assert "AutoresetMode.SAME_STEP" in start(trial_of("PPO", SCENES, env_config=settings)).until().last.error


@every_mode
def test_with_two_instances_one_trains_and_one_plays_the_cases(mode, log):
    def trained(**config):
        settings = {"mode": mode, "log": log if config else None}
        return train(
            "PPO",
            SCENES,
            stop={"timesteps_total": 192},
            top={"max_env_instances": 2},
            env_config=settings,
            num_envs_per_env_runner=4,
            **config,
        )

    cases = lengths_as_cases(7)
    driven = trained(evaluation_interval=1, evaluation_cases=cases)
    assert len(noted(log, "built")) == 2
    assert [row["name"] for row in noted(log, "case")] == [case["name"] for case in cases] * 3
    assert [row["case"] for row in driven.all("evaluations")] == [case["name"] for case in cases] * 3
    assert driven.counts.evaluation_env_steps == 3 * sum(case["options"]["length"] for case in cases)
    assert (driven.counts.env_steps, driven.counts.all_env_steps) == (192, steps_in(log))
    assert same_arrays(driven.checkpoint.learned.arrays, trained().checkpoint.learned.arrays)


def test_the_example_trains_and_its_best_checkpoint_scores_as_it_did_in_training(command, tmp_path):
    run, ruinous_end = tmp_path / "run", "config.lr=[[0, 0.003], [2500, 0.003], [2600, 0.5]]"
    changes = ("stop.timesteps_total=4000", "config.evaluation_interval=1", "config.seed=0", ruinous_end)
    result = command(
        "train", EXAMPLE / "docking.yaml", "--out", run, *(f"--set={change}" for change in changes)
    )
    assert result.code == 0, result.err
    (trial,) = read_run(run).trials
    means = [row["evaluation/episode_reward_mean"] for row in trial.metrics()]
    assert max(means) > means[-1]
    for options, mean in ((["--best"], max(means)), ([], means[-1])):
        data = command("evaluate", run, "--cases", EXAMPLE / "cases.yaml", "--json", *options).data
        assert len({episode["case"] for episode in data["episodes"]}) == len(data["episodes"]) == 20
        assert data["return_mean"] == pytest.approx(mean)
