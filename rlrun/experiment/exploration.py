"""Classic RLlib's ways of setting exploration, turned into `epsilon` or `exploration_temperature`."""

from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.algorithms import DQN
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.rules import Applied, Table, Vocabulary, replaced
from rlrun.experiment.settings import Settings


def _endpoints(schedule: dict[str, Any]) -> Any:
    """Those of a PiecewiseSchedule."""
    return _PAIRS.convert(schedule.get("endpoints"))


_PAIRS = checks.scheduled(checks.FRACTION)
_SCHEDULE = checks.either(checks.NULL, _PAIRS, checks.then(checks.MAPPING, _endpoints))
EXPLORATION: Table = [
    ("type", Applied(checks.TEXT, "")),
    ("initial_epsilon final_epsilon", Applied(checks.FRACTION, "", DQN)),
    ("epsilon_timesteps warmup_timesteps", Applied(checks.COUNT, "", DQN)),
    ("epsilon_schedule", Applied(_SCHEDULE, "", DQN)),
    ("temperature", Applied(checks.POSITIVE, "", DQN)),
    ("random_timesteps", replaced("the policy acts from the first step")),
]
_VOCABULARY = Vocabulary(EXPLORATION, classic=[], last=[])
_EARLY_KEYS = (
    *("exploration_initial_eps", "exploration_final_eps", "exploration_fraction", "schedule_max_timesteps"),
    *("soft_q", "softmax_temp"),
)
_SAMPLING = ("StochasticSampling", "SoftQ")
_GREEDY = ("EpsilonGreedy", "PerWorkerEpsilonGreedy")


def combine_exploration(settings: Settings) -> None:
    if early := {name: taken for name in _EARLY_KEYS if (taken := settings.take(name))}:
        given = {name: value for name, (value, _) in early.items()}
        source = max((source for _, source in early.values()), key=lambda source: source.layer)
        if given.get("soft_q"):
            settings.put("exploration_temperature", given.get("softmax_temp", 1.0), source)
        else:
            steps = int(given.get("exploration_fraction", 0.1) * given.get("schedule_max_timesteps", 100_000))
            first, last = given.get("exploration_initial_eps", 1.0), given.get("exploration_final_eps", 0.02)
            settings.put("epsilon", _falling(first, last, 0, steps), source, rank=-1)
    if (taken := settings.take("exploration_config")) and taken[0]:
        _read_block(settings, *taken)


def _read_block(settings: Settings, block: Block, source: Source) -> None:
    is_dqn = settings.algorithm in DQN
    kind = str(block.get("type", "EpsilonGreedy" if is_dqn else "StochasticSampling")).rpartition(".")[2]
    kind_source = block.sources.get("type", source).spelt(f"{source.key}.type")
    if kind not in (_GREEDY + _SAMPLING if is_dqn else _SAMPLING[:1]) and settings.algorithm:
        way = "`epsilon`" if is_dqn else "its policy's own distribution"
        message = (
            f"cannot be run: RLlib no longer has it. Remove it, and {settings.algorithm} explores by {way}."
        )
        settings.say("error", "unsupported", message, kind, kind_source)
        return
    inner = Settings(_VOCABULARY, settings.algorithm, settings.findings)
    inner.read(block, typed=f"{source.key}.")
    inner.refuse_unknown()
    given = inner.values
    source = max((source, *inner.sources.values()), key=lambda candidate: candidate.layer)
    if not is_dqn:
        settings.say(
            "info", "dropped", "is dropped: actions are drawn from the policy anyway.", kind, kind_source
        )
        return
    for name in given.keys() - {"type"}:
        if (name == "temperature") != (kind in _SAMPLING):
            inner.say_of(name, "warning", "ignored", f"has no effect with the exploration type {kind}.")
    if kind in _SAMPLING:
        settings.put("exploration_temperature", given.get("temperature", 1.0), source)
        return
    if kind == "PerWorkerEpsilonGreedy":
        settings.say("warning", "replaced", "is replaced by one epsilon for all workers.", kind, kind_source)
    first, last = given.get("initial_epsilon", 1.0), given.get("final_epsilon", 0.02)
    epsilon = _falling(first, last, given.get("warmup_timesteps", 0), given.get("epsilon_timesteps", 10_000))
    settings.put(
        "epsilon", epsilon if given.get("epsilon_schedule") is None else given["epsilon_schedule"], source
    )


def _falling(first: float, last: float, warmup: int, steps: int) -> Any:
    if warmup + steps == 0:
        return last
    return [[0, first], *([[warmup, first]] if warmup else []), [warmup + max(steps, 1), last]]
