import pytest

from rlrun.budget.plan import make_plan
from rlrun.experiment.load import load_experiments
from rlrun.tuning.placement import Placement
from tests.sessions import experiment


@pytest.mark.parametrize(
    ("top", "workers", "members", "threads"),
    [
        ({}, 0, 1, 8),
        ({"num_samples": 3}, 0, 1, 2),
        ({"num_samples": 20}, 0, 1, 1),
        ({"num_samples": 20}, 4, 1, 4),
        ({"num_samples": 20, "max_concurrent_trials": 2}, 0, 1, 4),
        ({"num_samples": 4}, 4, 4, 2),
    ],
)
def test_every_trial_of_a_run_has_the_threads_that_the_plan_leaves_it(top, workers, members, threads):
    experiments = load_experiments(None, inline=experiment(top=top, num_env_runners=workers))
    plan = make_plan(experiments, cpus=8, gpus=0, memory_bytes=2**40)
    placement = Placement(plan)
    assert {placement.threads(one, members=members, trials=len(plan.trials)) for one in plan.trials} == {
        threads
    }
