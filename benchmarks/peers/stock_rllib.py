"""Stock RLlib under Tune: `python -m benchmarks.peers.stock_rllib JOB COUNTS`.

The speed benchmark starts it with the environment variables that keep Ray on this machine.
"""

import json
import os
import sys
import time
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import ray
from ray import tune
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
from ray.tune.schedulers import PopulationBasedTraining

Data = dict[str, Any]


def algorithm_config(experiment: Data, cpus: int) -> Any:
    run, env, settings = experiment["run"], experiment["env"], dict(experiment["config"])
    model = dict(settings.pop("model_config"))
    if run == "R2D2":  # Today's RLlib has it as DQN with an LSTM, and counts the burn-in into the sequence.
        run, settings["burn_in_len"] = "DQN", settings.pop("burn_in")
        model["max_seq_len"] += settings["burn_in_len"]
        del settings["zero_init_states"]
    if buffer := settings.get("replay_buffer_config"):
        kind = "PrioritizedEpisodeReplayBuffer" if buffer["prioritized"] else "EpisodeReplayBuffer"
        settings["replay_buffer_config"] = {"type": kind, "capacity": buffer["capacity"]}
    config = resolve_name(f"ray.rllib.algorithms.{run.lower()}:{run}Config")()
    if settings.pop("policies", None):
        make = resolve_name(env)
        tune.register_env("parallel", lambda _: ParallelPettingZooEnv(make()))
        config.environment("parallel")
        config.multi_agent(
            policies=set(make().possible_agents), policy_mapping_fn=lambda agent, *_, **__: agent
        )
    else:
        config.environment(resolve_name(env) if ":" in env else env)
    if (workers := settings["num_env_runners"]) >= cpus:  # Or the trial would wait for ever.
        settings["num_cpus_per_env_runner"] = (cpus - 1) / workers
    return (
        config.rl_module(model_config=model).callbacks(on_train_result=add_counts).update_from_dict(settings)
    )


def add_counts(*, algorithm: Any, result: Data, **_: Any) -> None:
    """Updates and trained weights, as the optimizers have them."""
    learner = algorithm.learner_group._learner
    states = [
        list(optimizer.state.values())
        for module in learner.module.keys()  # noqa: SIM118
        for _, optimizer in learner.get_optimizers_for_module(module)
    ]
    result["updates"] = sum(int(state[0]["step"]) for state in states if state)
    result["parameters"] = sum(entry["exp_avg"].numel() for state in states for entry in state)


class Tally(tune.Callback):
    """Sums each result's own steps, since an exploit overwrites the lifetime counters."""

    def __init__(self) -> None:
        self.env_steps = 0
        self.minibatch = 0.0
        self.curve: list[tuple[float, int, int]] = []
        self.latest: dict[str, Data] = {}

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Data, **_: Any) -> None:
        self.env_steps += int(result["env_runners"]["num_env_steps_sampled"])
        self.latest[trial.trial_id] = result
        self.curve.append((time.monotonic(), self.env_steps, result["updates"]))
        for metrics in result.get("learners", {}).values():
            if (rows := metrics.get("module_train_batch_size_mean", 0)) > 0:
                self.minibatch = float(rows)


def population_based_training(experiment: Data) -> PopulationBasedTraining:
    """In step, as rlrun's is. By iterations, because by steps it can hang."""
    scheduler, iteration = experiment["scheduler"], experiment["config"]["min_sample_timesteps_per_iteration"]
    ranges = {key: next(iter(kind.items())) for key, kind in scheduler["hyperparam_mutations"].items()}
    return PopulationBasedTraining(
        time_attr="training_iteration",
        perturbation_interval=scheduler["perturbation_interval"] // iteration,
        hyperparam_mutations={key: getattr(tune, kind)(*ends) for key, (kind, ends) in ranges.items()},
        metric="env_runners/episode_return_mean",
        mode="max",
        synch=True,
    )


def train(experiment: Data) -> Data:
    cpus = len(os.sched_getaffinity(0))
    config, tally = algorithm_config(experiment, cpus), Tally()
    scheduler = population_based_training(experiment) if "scheduler" in experiment else None
    if scheduler:
        config.seed = None  # Members with one seed would have one score.
    ray.init(address="local", num_cpus=cpus, include_dashboard=False)
    results = tune.Tuner(
        config.algo_class,
        param_space=config,
        tune_config=tune.TuneConfig(num_samples=experiment.get("num_samples", 1), scheduler=scheduler),
        run_config=tune.RunConfig(
            stop={"num_env_steps_sampled_lifetime": experiment["stop"]["timesteps_total"]},
            callbacks=[tally],
            verbose=0,
        ),
    ).fit()
    if results.errors:
        raise results.errors[0]
    latest = list(tally.latest.values())
    return {
        "curve": tally.curve if len(latest) == 1 else [],
        "env_steps": tally.env_steps,
        "updates": sum(result["updates"] for result in latest),
        "minibatch": tally.minibatch,
        "parameters": latest[0]["parameters"],
        "exploits": scheduler._num_perturbations if scheduler else 0,
    }


if __name__ == "__main__":
    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") != "0":
        sys.exit("Start this through `python -m benchmarks.speed`, which keeps Ray off the network.")
    job = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps(train(job["experiment"])))
