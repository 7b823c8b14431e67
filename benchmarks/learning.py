"""Trains the tuned files over three seeds and evaluates them: `python -m benchmarks.learning [NAME...]`."""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import rlrun
from rlrun.statistics import estimate

CONFIGS = Path(__file__).parents[1] / "configs"
SEEDS = (0, 1, 2)
EPISODES = 500

Score = tuple[float, tuple[float, float]]
"""A mean return, and its 95% interval over episodes."""


def evaluated(run: Path, *, explore: bool = False) -> Score:
    """Of a population, the member that ended training with the best return."""
    evaluation = rlrun.evaluate(run, episodes=EPISODES, trial="best", explore=explore)
    assert evaluation.return_mean is not None and evaluation.return_ci95 is not None
    return evaluation.return_mean, evaluation.return_ci95


def against_random_play(run: Path) -> Score:
    """A win is 1 and a loss -1. The policy moves first in every other game."""
    from pettingzoo.classic import tictactoe_v3

    policy, env, rng, results = rlrun.load_policy(run), tictactoe_v3.env(), np.random.default_rng(0), []
    for game in range(2 * EPISODES):
        env.reset(seed=game)
        player = env.possible_agents[game % 2]
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, _ = env.last()
            legal = np.flatnonzero(observation["action_mask"])
            if terminated or truncated:
                results += [reward] * (agent == player)
                env.step(None)
                continue
            action = policy.act(observation, agent=agent) if agent == player else rng.choice(legal)
            if action not in legal:
                raise SystemExit(f"The policy made the illegal move {action} in game {game}.")
            env.step(action)
    result = estimate(results)
    return result.mean, result.ci95


@dataclass(frozen=True)
class Check:
    file: str
    target: float | None
    """None for a baseline that another row is compared with."""
    overrides: tuple[str, ...] = ()
    score: Callable[[Path], Score] = evaluated


WITHOUT_MEMORY = ("run=DQN", "config.burn_in=0", "config.model_config.lstm_use_prev_action=false")
CHECKS = {
    "cartpole-ppo": Check("cartpole-ppo", 475),
    "cartpole-dqn": Check("cartpole-dqn", 500),
    "acrobot-dqn": Check("acrobot-dqn", -77),
    "pendulum-sac": Check("pendulum-sac", -157),
    "acrobot-ppo": Check("acrobot-ppo", -74),
    "pendulum-ppo": Check("pendulum-ppo", -172),
    "cartpole-impala": Check("cartpole-impala", 400),
    "cartpole-appo": Check("cartpole-appo", 400),
    "stateless-r2d2": Check("stateless-cartpole-r2d2", 150),
    "stateless-dqn": Check("stateless-cartpole-r2d2", None, WITHOUT_MEMORY),
    "mpe-spread": Check("mpe-spread", None, ("stop={timesteps_total: 200000}",)),
    "mpe-random": Check("mpe-spread", None, ("stop={timesteps_total: 1}",), partial(evaluated, explore=True)),
    "tictactoe": Check("tictactoe-ppo", None, score=against_random_play),
    "cartpole-pbt": Check("cartpole-pbt", None),
    "cartpole-no-pbt": Check("cartpole-pbt", None, ("scheduler=null",)),
}


def score_of(check: Check, seed: int) -> Score:
    with tempfile.TemporaryDirectory() as folder:
        overrides = [*check.overrides, f"seeds=[{seed}]"]
        outcome = rlrun.train(CONFIGS / f"{check.file}.yaml", overrides=overrides, out=folder)
        if outcome.run.status != "finished":
            raise SystemExit("\n".join(trial.ledger.error or "" for trial in outcome.run.trials))
        return check.score(Path(folder))


def main(names: list[str]) -> int:
    """A target counts as reached if it is not above the median seed's interval."""
    if unknown := set(names) - set(CHECKS):
        raise SystemExit(f"There is no check {', '.join(unknown)}. There are: {', '.join(CHECKS)}.")
    print("| check | each seed | median | its 95% interval | target |\n| --- | --- | --- | --- | --- |")
    missed = False
    for name in names or CHECKS:
        check = CHECKS[name]
        scores = [score_of(check, seed) for seed in SEEDS]
        median, (low, high) = sorted(scores)[len(scores) // 2]
        reached = check.target is None or high >= check.target
        target = "" if check.target is None else f"{check.target:g}, {'reached' if reached else 'missed'}"
        each = ", ".join(f"{mean:.4g}" for mean, _ in scores)
        print(f"| {name} | {each} | {median:.4g} | {low:.4g} to {high:.4g} | {target} |", flush=True)
        missed |= not reached
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
