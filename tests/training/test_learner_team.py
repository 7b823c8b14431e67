import numpy as np
import pytest
import ray

from tests.envs import read_tally
from tests.sessions import resume, start, train, trial_of

pytestmark = pytest.mark.usefixtures("ray_instance")

# With a large epsilon, Adam's step is proportional to the gradient, so a wrong scale shows too.
LINEAR = {
    "lr": 1.0,
    "adam_epsilon": 10.0,
    "env_config": {"lengths": [3, 7, 12]},
    "stop": {"timesteps_total": 128},
}
CASES = {
    "PPO": ("PPO", {"minibatch_size": 21, "grad_clip": 0.5, "entropy_coeff": [[0, 0.5], [100, 0.0]]}),
    "recurrent PPO": ("PPO", {"model_config": {"use_lstm": True}}),
    "DQN": ("DQN", {"train_batch_size": 15, "target_network_update_freq": 20}),
    "IMPALA": ("IMPALA", {}),
    "APPO": ("APPO", {"use_kl_loss": True}),
}


@pytest.mark.parametrize(("run", "config"), CASES.values(), ids=CASES)
def test_two_learners_make_the_updates_that_one_makes(run, config):
    untrained = train(run, **{**LINEAR, "stop": {"timesteps_total": 1}}, **config).checkpoint.learned.arrays
    one, two = (train(run, **LINEAR, **config, num_learners=count) for count in (1, 2))
    assert one.counts == two.counts and one.counts.gradient_updates >= 3
    weights = [name for name in untrained if "/weights/" in name]
    start_, alone, shared = (
        np.concatenate([arrays[name].ravel() for name in weights])
        for arrays in (untrained, one.checkpoint.learned.arrays, two.checkpoint.learned.arrays)
    )
    assert np.abs(alone - shared).max() < 1e-4 * np.abs(alone - start_).max()


def test_a_learner_that_dies_is_replaced_and_one_learner_can_resume(tally):
    settings = {"env_config": {"tally": tally, "continuous": True}, "stop": {"timesteps_total": 60}}
    driven = start(trial_of("SAC", num_learners=2, **settings))
    driven.until(lambda report: report.counts.gradient_updates, seconds=0)
    ray.kill(driven.session.trainer.team.members[0], no_restart=False)
    assert driven.finish().counts.gradient_updates == 6
    driven.checkpoint.learned.values["trial"]["config"]["num_learners"] = 0
    resumed = resume(driven, trial_of("SAC", **settings), {"timesteps_total": 80}).finish()
    assert (resumed.counts.gradient_updates, resumed.counts.env_steps, read_tally(tally).steps) == (
        11,
        80,
        80,
    )
