"""What is known of a trial's env without building it."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from rlrun.experiment.installed import ATARI_IDS, GYMNASIUM_ENVS
from rlrun.experiment.trial import Trial

_ATARI_FRAME_SKIP = 4
_ATARI_FRAME_STACK = 4
_MPE_CYCLES = 25
_AGENTS = dict.fromkeys(("cooperative_pong", "tictactoe", "connect_four", "chess", "go", "rps"), 2)
_PETTINGZOO_ENV = re.compile(r"(pettingzoo|mpe2)\.(?:\w+\.)*(\w+)_v\d+[:.](parallel_env|env|raw_env)")
# These libraries' wrappers leave the length of an episode alone, unless they skip frames or limit time.
_SAME_LENGTH = re.compile(r"(gymnasium\.wrappers|supersuit)[.:](?!.*(skip|timelimit|atari|vec))", re.I)


@dataclass(frozen=True, kw_only=True)
class EnvFacts:
    kind: Literal["gymnasium", "atari", "parallel", "aec"] | None = None
    time_limit: int | None = None
    """The most env steps that an episode can last."""
    fixed_length: bool = False
    """Whether every episode lasts for exactly the time limit."""
    agents: int | None = None
    frames_per_step: int = 1
    observation_bytes: int | None = None
    """Of one observation as the network gets it."""


def facts_of(trial: Trial) -> EnvFacts:
    env_config = trial.config.get("env_config")
    facts = _bare_facts(trial, env_config if isinstance(env_config, dict) else {})
    for wrapper in trial.wrappers:
        for path, keywords in wrapper.items():
            facts = replace(facts, observation_bytes=None)
            if re.fullmatch(r"gymnasium\.wrappers[.:]TimeLimit", path):
                facts = _limited(facts, keywords.get("max_episode_steps"))
            elif not _SAME_LENGTH.match(path):
                facts = replace(facts, kind=_kind_kept(facts, path), time_limit=None, fixed_length=False)
    return _limited(facts, trial.config.get("horizon"))


def _kind_kept(facts: EnvFacts, wrapper: str) -> Any:
    """Any other wrapper of a PettingZoo env may turn it into an env of another kind."""
    changes = facts.kind in ("parallel", "aec") and not wrapper.startswith("supersuit")
    return None if changes else facts.kind


def _bare_facts(trial: Trial, env_config: dict[str, Any]) -> EnvFacts:
    env = trial.env or ""
    if env in ATARI_IDS:
        if trial.wrappers or env_config.get("obs_type") == "ram":
            return EnvFacts(kind="gymnasium")
        skip = _steps(env_config.get("frameskip"))
        model = trial.config.get("model_config") or {}
        frames = _ATARI_FRAME_STACK if model.get("framestack", True) else 1
        size = model.get("dim", 84) ** 2 * frames * (1 if model.get("grayscale", True) else 3)
        return EnvFacts(
            kind="atari",
            frames_per_step=skip if skip and skip > 1 else _ATARI_FRAME_SKIP,
            observation_bytes=size,
        )
    if known := GYMNASIUM_ENVS.get(env):
        limit = _steps(env_config.get("max_episode_steps") or known["time_limit"])
        return EnvFacts(
            kind="gymnasium",
            time_limit=limit,
            fixed_length=known["fixed_length"] and limit is not None,
            observation_bytes=None
            if env_config.keys() - {"max_episode_steps"}
            else known["observation_bytes"],
        )
    if match := _PETTINGZOO_ENV.fullmatch(env):
        package, game, factory = match.groups()
        agents = _steps(env_config.get("N", 3)) if game == "simple_spread" else _AGENTS.get(game)
        facts = EnvFacts(kind="parallel" if factory == "parallel_env" else "aec", agents=agents)
        cycles = _steps(env_config.get("max_cycles", _MPE_CYCLES)) if package == "mpe2" else None
        moves = 1 if facts.kind == "parallel" else agents
        if cycles and moves:
            fixed = not env_config.get("terminate_on_success")
            return replace(facts, time_limit=cycles * moves, fixed_length=fixed)
        return facts
    return EnvFacts()


def _limited(facts: EnvFacts, limit: Any) -> EnvFacts:
    if steps := _steps(limit):
        return replace(facts, time_limit=min(steps, facts.time_limit or steps))
    return facts


def _steps(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
