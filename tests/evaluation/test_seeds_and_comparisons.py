"""Intervals, whole run folders, and `rlrun compare`."""

import shutil
from statistics import fmean

import numpy as np
import pytest
from scipy import stats

import rlrun
from rlrun.statistics import estimate, estimate_difference
from tests.evaluation.folders import run_of

STEERED = {"env_config": {"continuous": True}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    run_of(folder / "sweep", seeds=[0, 1], lr={"grid_search": [0.001, 0.1]}, **STEERED)
    for name, seeds, lr in (("slow", [0, 1, 2], 0.001), ("fast", [0, 1, 2], 0.1), ("other", [5, 6], 0.1)):
        run_of(folder / name, seeds=seeds, lr=lr, **STEERED)
    return folder


def means(group):
    return [fmean(episode.return_ for episode in one.episodes) for one in group.checkpoints]


@pytest.mark.parametrize(
    ("count", "draw", "truth"),
    [
        (3, lambda random, size: random.normal(7, 3, size), 7),
        (100, lambda random, size: random.choice([5, 100], size), 52.5),
    ],
)
def test_the_interval_covers_the_truth_about_95_times_in_100(count, draw, truth):
    samples = draw(np.random.default_rng(0), (4000, count)).tolist()
    intervals = [estimate(sample).ci95 for sample in samples]
    assert fmean(low <= truth <= high for low, high in intervals) == pytest.approx(0.95, abs=0.012)


def test_so_does_that_of_a_difference_between_unequal_groups():
    random = np.random.default_rng(0)
    intervals = [
        estimate_difference(random.normal(3, 1, 5), random.normal(1, 4, 8)).ci95 for _ in range(4000)
    ]
    assert fmean(low <= 2 <= high for low, high in intervals) == pytest.approx(0.95, abs=0.012)


def test_a_run_is_evaluated_whole_with_the_interval_over_its_seeds(runs, command, tmp_path):
    found = rlrun.evaluate(shutil.copytree(runs / "slow", tmp_path / "moved"), episodes=5)
    (group,) = found.groups
    assert [one.seed for one in group.checkpoints] == [0, 1, 2] and group.interval_over == "seeds"
    assert len({tuple(episode.seed for episode in one.episodes) for one in group.checkpoints}) == 1
    assert found.return_ci95 == pytest.approx(stats.ttest_1samp(means(group), 0).confidence_interval())
    text = command("evaluate", runs / "slow", "--episodes", 5).out
    assert "3 checkpoints x 5 episodes" in text and "over seeds)" in text


def test_a_sweep_has_a_group_for_each_setting_and_no_overall_mean(runs, command):
    data = command("evaluate", runs / "sweep", "--episodes", 4, "--workers", 2, "--json").data
    assert (data["return_mean"], data["return_ci95"], len(data["episodes"])) == (None, None, 16)
    assert [(one["params"], len(one["checkpoints"])) for one in data["groups"]] == [
        ({"lr": 0.001}, 2),
        ({"lr": 0.1}, 2),
    ]
    assert "lr=0.1 2" in command("evaluate", runs / "sweep", "--episodes", 2).out
    alone = command("evaluate", runs / "sweep", "--episodes", 4, "--trial", 3, "--json").data
    assert alone["episodes"] == data["episodes"][12:] and alone["groups"][0]["interval_over"] == "episodes"
    with pytest.raises(rlrun.UserError, match=r"4 trials. Pick one"):
        rlrun.load_policy(runs / "sweep")
    assert "no best checkpoint" in command("evaluate", runs / "sweep", "--best").err


def test_two_checkpoints_are_compared_episode_by_episode(runs, command, tmp_path):
    a, b = (
        [episode.return_ for episode in rlrun.evaluate(runs / "sweep", trial=trial, episodes=9).episodes]
        for trial in (0, 3)
    )
    arguments = ("compare", runs / "sweep", runs / "sweep", "--trial-a", 0, "--trial-b", 3, "--episodes", 9)
    data = command(*arguments, "--json", "--csv", tmp_path / "pairs.csv").data
    assert data["difference_mean"] == pytest.approx(fmean(a) - fmean(b), rel=1e-4)
    assert data["difference_ci95"] == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), rel=1e-4)
    wins = int(np.greater(a, b).sum())
    assert [data[key] for key in ("wins", "ties", "losses", "interval_over")] == [
        wins,
        0,
        9 - wins,
        "episodes",
    ]
    assert len((tmp_path / "pairs.csv").read_text().splitlines()) == 10
    assert f"A wins {wins}, ties 0, loses {9 - wins}" in command(*arguments).out


def test_a_checkpoint_ties_with_itself_also_when_it_explores(runs, command):
    text = command("compare", runs / "fast", runs / "fast", "--trial", 1, "--episodes", 6, "--explore").out
    assert "A wins 0, ties 6, loses 0" in text and "no clear difference" in text


def test_runs_are_compared_over_seeds_in_pairs_where_they_share_them(runs):
    paired, unpaired = (rlrun.compare(runs / "slow", runs / name, episodes=3) for name in ("fast", "other"))
    assert paired.interval_over == unpaired.interval_over == "seeds"
    assert paired.difference_ci95 == pytest.approx(
        stats.ttest_rel(means(paired.a), means(paired.b)).confidence_interval()
    )
    welch = stats.ttest_ind(means(unpaired.a), means(unpaired.b), equal_var=False)
    assert unpaired.difference_ci95 == pytest.approx(welch.confidence_interval())


def test_an_interrupted_comparison_keeps_only_the_episodes_that_both_finished(runs):
    def interrupt(progress):
        if progress.episodes_finished > 6:
            raise KeyboardInterrupt

    with pytest.raises(rlrun.EvaluationInterrupted) as caught:
        rlrun.compare(
            runs / "slow",
            runs / "fast",
            trial_a=0,
            trial_b=0,
            episodes=6,
            workers=1,
            overrides=["config.env_config.delay=0.01"],
            on_progress=interrupt,
        )
    found = caught.value.result
    assert 0 < len(found.pairs) == len(found.a.episodes) == len(found.b.episodes) < 6


def test_sides_that_cannot_be_paired_are_refused_or_warned_of(runs, checkpoint):
    with pytest.raises(rlrun.UserError, match=r"2 different settings.*\n.*--trial-b"):
        rlrun.compare(runs / "slow", runs / "sweep")
    with pytest.raises(rlrun.UserError, match="no episodes in common"):
        rlrun.compare(checkpoint(), checkpoint("Counting"))
    (notice,) = rlrun.compare(checkpoint(), checkpoint(**STEERED), episodes=1).evaluation.notices
    assert "env_config: {} for A, {'continuous': True} for B" in notice.message
