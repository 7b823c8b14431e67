"""Which policy plays which agent."""

import inspect
from collections.abc import Callable, Hashable
from fnmatch import fnmatchcase
from types import SimpleNamespace
from typing import Any

from gymnasium import Space

from rlrun.envs.interface import EnvShape
from rlrun.experiment.trial import Trial
from rlrun.import_paths import load_object
from rlrun.notices import Notice, UserError
from rlrun.seeds import derive_seed

DEFAULT_POLICY = "default_policy"
SHARED_POLICY = "shared"
TRIAL_EPISODES = 64
"""A mapping may depend on the episode, so it is asked about this many to find each policy's spaces."""

Spaces = tuple[Space[Any], Space[Any]]


class PolicyMapping:
    def __init__(self, trial: Trial, shape: EnvShape) -> None:
        self.notices: list[Notice] = []
        config, agents = trial.config, shape.spaces
        policies, rule = config["policies"], config["policy_mapping_fn"]
        first = next(iter(agents.values()))
        alike = all(spaces == first for spaces in agents.values())
        if policies is None and shape.multi_agent:
            policies = "shared" if alike else "independent"
            self.notices.append(_default_notice(len(agents), alike))
        if isinstance(policies, str) or policies is None:
            rule = None
            names = (
                [str(agent) for agent in agents] if policies == "independent" and shape.multi_agent else None
            )
            policies = names or [SHARED_POLICY if shape.multi_agent else DEFAULT_POLICY]
        self._names: list[str] = list(policies)
        self._rule = _rule(rule, self._names, trial)
        self.spaces = self._policy_spaces(shape, first if alike else None)
        self.trained = [name for name in self.spaces if name in (config["policies_to_train"] or self._names)]
        if unknown := set(config["policies_to_train"] or ()) - set(self._names):
            raise UserError(f"policies_to_train names {sorted(unknown)}, but the policies are {self._names}.")

    def __call__(self, agent: Hashable, episode_id: int) -> str:
        policy = str(self._rule(agent, episode_id))
        if policy not in self._names:
            raise UserError(
                f"The agent {agent!r} is played by none of the policies {self._names}: "
                f"policy_mapping_fn gives {policy}."
            )
        return policy

    def _policy_spaces(self, shape: EnvShape, common: Spaces | None) -> dict[str, Spaces]:
        found: dict[str, tuple[Hashable, Spaces]] = {}
        for agent, spaces in shape.spaces.items():
            for policy in {self(agent, episode) for episode in range(TRIAL_EPISODES)}:
                other, expected = found.setdefault(policy, (agent, spaces))
                if spaces != expected:
                    raise UserError(
                        f"The policy {policy} cannot play both {other!r} and {agent!r}: their spaces are "
                        f"{expected} and {spaces}. Use `policies: independent`, or pad them with a wrapper."
                    )
        if common is not None:
            return dict.fromkeys(self._names, common)
        return {name: found[name][1] for name in self._names if name in found}


def _rule(rule: Any, names: list[str], trial: Trial) -> Callable[[Hashable, int], Any]:
    if rule is None:
        return lambda agent, episode: names[0] if len(names) == 1 else agent
    if rule == "random":
        return lambda agent, episode: names[derive_seed(episode, str(agent)) % len(names)]
    if not isinstance(rule, str):
        return lambda agent, episode: next(
            (policy for pattern, policy in rule.items() if fnmatchcase(str(agent), str(pattern))), None
        )
    function = load_object(rule, trial.search_path)
    parameters = inspect.signature(function).parameters

    def call(agent: Hashable, episode: int) -> Any:
        # RLlib has called it with the agent alone, with the episode too, and with a worker.
        arguments = [agent, SimpleNamespace(id_=str(episode), episode_id=episode)]
        takes_episode = len([p for p in parameters.values() if p.kind is not p.VAR_KEYWORD]) > 1
        return function(
            *arguments[: 1 + takes_episode], **({"worker": None} if "worker" in parameters else {})
        )

    return call


def _default_notice(agents: int, alike: bool) -> Notice:
    finding = (
        "have the same spaces, so they share one policy"
        if alike
        else "differ in their spaces, so each has its own policy"
    )
    message = f"The env's {agents} agents {finding}.\nChoose with `policies: shared` or `independent`."
    return Notice(level="info", code="policies", message=message)
