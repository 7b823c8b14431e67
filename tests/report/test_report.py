import json
import subprocess
import sys

import pandas as pd
import pytest

from rlrun.api.reporting import report
from rlrun.cli.main import run
from rlrun.report.curves import band_of
from rlrun.runs import layout
from rlrun.runs.lock import locked


def test_seeds_are_grouped_and_a_lucky_one_does_not_win(sweep):
    best, other = report(sweep).groups
    assert (best.params, best.iqm, other.iqm) == ({"lr": 0.01}, 120, 30)
    assert 100 <= best.ci95[0] < 120 < best.ci95[1] <= 140


def test_the_band_is_the_same_estimate_along_the_run(sweep):
    best = report(sweep).groups[0]
    band = band_of([curve for _, curve in best.curves], "env steps")
    assert band.middle == pytest.approx(120 * band.x / 10_000)
    assert tuple(band.interval[:, -1]) == pytest.approx(best.ci95)


def test_another_result_key_can_rank_with_lower_as_better(sweep):
    best, _ = report(sweep, metric="learners/default_policy/loss", mode="min").groups
    assert (best.params, best.iqm) == ({"lr": 0.001}, 3)


def test_runs_that_differ_in_the_seed_alone_are_pooled_and_a_repeated_seed_is_not(make_run):
    runs = [
        make_run(name, final=lambda _: 5.0, seeds=[seed]) for name, seed in (("a", 0), ("b", 1), ("c", 0))
    ]
    assert [len(group.scores) for group in report(*runs, runs[0]).groups] == [2, 1]


def test_job_array_folders_are_one_run(make_run):
    folders = [
        make_run(f"array/{job}", final=lambda trial: trial.seed, seeds=[3, 5], only=job) for job in (0, 1)
    ]
    for found in (report(*folders), report(folders[0].parent)):
        assert len(found.runs) == 1 and found.groups[0].scores == [3, 5]


def test_envs_are_ranked_apart_and_differences_are_listed(make_run):
    first = make_run("a", final=lambda _: 1.0, seeds=[0])
    found = report(
        first, make_run("b", final=lambda _: 2.0, seeds=[1], env="Acrobot-v1", config={"gamma": 0.5})
    )
    assert [ranking.env for ranking in found.rankings] == ["CartPole-v1", "Acrobot-v1"]
    assert found.differences() == {"env": ["CartPole-v1", "Acrobot-v1"], "gamma": [0.99, 0.5]}


def test_a_population_counts_once_by_its_winner(population):
    (group,) = report(population).groups
    assert (group.scores, group.ci95, len(group.trials)) == ([52], None, 3)


def test_a_failed_seed_is_shown_and_not_scored(make_run):
    def each(writer):
        return {"status": "failed", "error": "broke"} if writer.trial.seed else {}

    (group,) = report(make_run(final=lambda trial: 1.0 + trial.seed, each=each, seeds=[0, 1])).groups
    assert (group.scores, group.status) == ([1], "1 finished, 1 failed")


def test_a_run_that_is_still_going_is_reported_as_far_as_it_has_come(make_run, tmp_path, capfd):
    folder = make_run(
        final=lambda trial: None if trial.seed else 7.0,
        iterations=9,
        each=lambda _: {"status": "running"},
        seeds=[0, 1],
    )
    with next(folder.rglob(layout.METRICS)).open("a") as log:
        log.write('{"training_iteration": 1')
    with locked(folder):
        assert run(["report", str(folder), "--html", str(tmp_path / "page.html")]) == 0
    out = " ".join(capfd.readouterr().out.split())
    assert "1 running, 1 pending" in out and "total 20,000 9,000" in out


def test_episodes_draw_the_curve_of_a_run_with_one_long_iteration(make_run):
    episodes = [{"return": float(count), "length": 10, "env_steps": 10 * count} for count in (1, 2, 3)]
    folder = make_run(final=lambda _: 2.0, iterations=1, each=lambda _: {"episodes": episodes})
    ((_, curve),) = report(folder).groups[0].curves
    assert (list(curve.axes["env steps"]), list(curve.values)) == ([10, 20, 30], [1, 1.5, 2])


def test_a_metric_in_every_nth_row_of_a_long_run_is_not_missed(make_run):
    folder = make_run(final=lambda _: 1.0)
    rows = [{"timesteps_total": n, **({"rare": n} if n % 7 == 0 else {})} for n in range(1, 1001)]
    next(folder.rglob(layout.METRICS)).write_text("".join(json.dumps(row) + "\n" for row in rows))
    (group,) = report(folder, metric="rare").groups
    assert group.scores == [994] and len(group.curves[0][1].values) == 142


def test_the_terminal_shows_ranking_curve_and_ledger_within_80_columns(sweep, capfd):
    assert run(["report", str(sweep)]) == 0
    printed = capfd.readouterr().out
    out = " ".join(printed.split())
    assert "1 lr=0.01 5 120.0" in out and "bootstrap over seeds" in out and "10,000 env steps" in out
    assert "total 100,000 100,000 700" in out and "total - 50.0 150.0 - 200.0 500" in out
    assert max(map(len, printed.splitlines())) <= 80


def test_json_and_csv_hold_the_same_figures(sweep, tmp_path, capfd):
    files = ["--csv", str(tmp_path / "trials.csv"), "--metrics-csv", str(tmp_path / "metrics.csv")]
    assert run(["report", str(sweep), "--json", *files]) == 0
    document = json.loads(capfd.readouterr().out)
    assert [(group["rank"], group["iqm"]) for group in document["groups"]] == [(1, 120), (2, 30)]
    trials, metrics = pd.read_csv(tmp_path / "trials.csv"), pd.read_csv(tmp_path / "metrics.csv")
    assert list(trials["score"]) == [trial["score"] for trial in document["trials"]]
    assert trials.groupby("params.lr")["env_steps"].sum().to_dict() == {0.001: 50_000, 0.01: 50_000}
    assert len(metrics) == 100 and metrics["episode_reward_mean"].max() == 900


def test_a_name_is_no_formula_in_the_csv_and_a_negative_number_stays_one(make_run, tmp_path):
    run(["report", str(make_run("=1+1", final=lambda _: -3.0)), "--csv", str(tmp_path / "trials.csv")])
    assert pd.read_csv(tmp_path / "trials.csv").loc[0, ["run", "score"]].tolist() == ["'=1+1", -3]


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (["nowhere"], "There is no folder nowhere"),
        (["--metric", "typo"], "episode_reward_mean"),
        (["--mode", "best"], "max or min"),
        (["--html", "."], "cannot be written"),
        (["--csv", "."], "cannot be written"),
    ],
)
def test_bad_input_gets_a_message(sweep, options, text, capfd):
    assert run(["report", str(sweep), *options]) == 2
    assert text in capfd.readouterr().err


def test_a_report_loads_neither_ray_nor_torch(sweep, tmp_path):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "rlrun.cli",
        "report",
        sweep,
        "--html",
        tmp_path / "page.html",
    ]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "jinja2" in imported and imported.isdisjoint({"ray", "torch"})
