import pytest

from rlrun.experiment.ranges import Range
from tests.experiment.reading import loaded, refusal

RATES = {"loguniform": [1e-5, 1e-2]}


def pbt(mutations, **top):
    scheduler = {"type": "pbt", "time_attr": "num_env_steps_sampled_lifetime", "perturbation_interval": 1e4}
    return {"num_samples": 4, "scheduler": {**scheduler, "hyperparam_mutations": mutations}, **top}


def test_a_population_for_each_seed_with_canonical_mutations():
    experiments = loaded(top=pbt({"lr": RATES, "lambda": [0.9, "1"]}, seeds=[0, 1]), lambda_=0.5)
    [experiment] = experiments.experiments
    assert experiment.scheduler.mutations == {
        "lr": Range("loguniform", (1e-5, 1e-2)),
        "lambda_": Range("choice", (0.9, 1)),
    }
    assert (experiment.scheduler.time_attr, experiment.scheduler.options["synch"]) == (
        "timesteps_total",
        True,
    )
    trials = {trial.id: trial for trial in experiment.trials}
    first, second = ([trials[member] for member in population] for population in experiment.populations)
    assert [trial.params for trial in first] == [trial.params for trial in second]
    assert len({trial.seed for trial in trials.values()}) == 8


def test_a_mutated_key_starts_from_config_or_else_from_a_draw():
    trials = loaded(top=pbt({"lr": RATES, "num_sgd_iter": {"randint": [1, 9]}}), num_sgd_iter=20).trials
    assert [trial.params for trial in trials] == [
        {"lr": trial.config["lr"], "num_epochs": 20} for trial in trials
    ]
    assert len({trial.config["lr"] for trial in trials if 1e-5 <= trial.config["lr"] <= 1e-2}) == 4


def test_a_trainable_may_mutate_any_key():
    top = pbt({"agent": {"tau": {"uniform": [0, 1]}}}, run="json:Agent", metric="score")
    [experiment] = loaded(top=top, agent={"size": 3}).experiments
    assert (experiment.metric, list(experiment.scheduler.mutations)) == ("score", ["agent.tau"])
    trial = experiment.trials[0]
    assert trial.config == {"agent": {"size": 3, "tau": trial.params["agent.tau"]}}


@pytest.mark.parametrize(
    ("run", "mutations", "config", "words"),
    [
        ("PPO", {"num_workers": [1, 2]}, {}, "cannot be changed in place"),
        ("PPO", {"model": {"fcnet_hiddens": [[4], [8]]}}, {}, "cannot be changed in place"),
        ("SAC", {"lr": RATES}, {}, "would change nothing"),
        ("PPO", {"gama": [0.9]}, {}, "Did you mean gamma?"),
        ("PPO", {"gamma": {"uniform": [0.9, 1.2]}}, {}, "reaches outside"),
        ("PPO", {"num_epochs": {"uniform": [1, 5]}}, {}, "randint"),
        ("PPO", {"lr": 0.1}, {}, "list of values"),
        ("PPO", {"lr": RATES}, {"lr": [[0, 0.1], [9, 0]]}, "Make it a number"),
        ("PPO", {"train_batch_size": [64, 4000]}, {"train_batch_size": 4000}, "Narrow"),
        (
            "PPO",
            {"lr": RATES},
            {"model": {"fcnet_hiddens": {"grid_search": [[4], [8]]}}},
            "each other's weights",
        ),
        ("PPO", {}, {}, "needs hyperparam_mutations"),
    ],
)
def test_a_mutation_that_cannot_work_is_refused(run, mutations, config, words):
    assert words in refusal(run, top=pbt(mutations), **config).message


def test_asha_runs_to_the_stop_unless_told_otherwise():
    scheduler = {
        "type": "asha",
        "time_attr": "timesteps_total",
        "metric": "env_runners/episode_len_mean",
        "mode": "min",
    }
    [experiment] = loaded(top={"scheduler": scheduler, "stop": {"timesteps_total": 5000}}).experiments
    assert (experiment.scheduler.options["max_t"], experiment.metric, experiment.mode) == (
        5000,
        "episode_len_mean",
        "min",
    )
    assert "needs max_t" in refusal(top={"scheduler": scheduler}).message


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({"scheduler": {"type": "pb2"}}, "pbt or asha"),
        ({"scheduler": {"type": "asha", "max_t": 5, "grace_periods": 1}}, "Did you mean grace_period?"),
        ({"scheduler": {"type": "asha", "max_t": 5, "time_attr": "episode_len_mean"}}, "only rises"),
        ({"metric": "score"}, "never be reported"),
        ({"schedule": [{"at": 9, "config": {"lr": 1}}, {"at": 5, "config": {"lr": 1}}]}, "in order"),
        ({"schedule": [{"at": 9, "config": {"horizon": 1}}]}, "cannot be changed in place"),
        ({"callbacks": ["absent_module.Logger"]}, "no module absent_module"),
    ],
)
def test_faulty_ranking_is_refused(top, words):
    assert words in refusal(top=top).message


def test_a_schedule_and_loggers_are_read():
    logger = "ray.air.integrations.mlflow.MLflowLoggerCallback"
    top = {
        "schedule": [{"at": "1e4", "config": {"lambda": 0.9}}],
        "callbacks": [{logger: {"tags": {"a": "b"}}}],
    }
    [experiment] = loaded(top=top).experiments
    assert experiment.schedule == ({"at": 10_000, "config": {"lambda_": 0.9}},)
    assert experiment.loggers == {logger: {"tags": {"a": "b"}}}
