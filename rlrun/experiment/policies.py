"""The policies of a multi-agent trial, and which agent follows which."""

from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.combining import combine
from rlrun.experiment.config_keys import MUTABLE, POLICY_NAME
from rlrun.experiment.findings import shown, suggestion
from rlrun.experiment.settings import Settings
from rlrun.experiment.trial import nested

OVERRIDES = "algorithm_config_overrides_per_module"
_NAMES = checks.list_of(POLICY_NAME, "a list of names")
_FOR_ALL_POLICIES = {"train_batch_size", "minibatch_size", "num_epochs", "training_intensity"}
_PER_POLICY = {*MUTABLE, "kl_coeff", "use_kl_loss", "grad_clip_by", "adam_epsilon"} - _FOR_ALL_POLICIES
# A class among RLlib's examples, now gone, which classic files named to give agent 0 the policy p0.
_EXAMPLE_MAPPING = "ray.rllib.examples.multi_agent_and_self_play.policy_mapping_fn.PolicyMappingFn"


def settle_policies(settings: Settings) -> None:
    values = settings.values
    overrides = _overrides(settings, values.get(OVERRIDES), settings.sources.get(OVERRIDES))
    if isinstance(values.get("policies"), list | dict):
        overrides = _named_policies(settings) | overrides
    if overrides or OVERRIDES in values:
        values[OVERRIDES] = overrides
        settings.sources.setdefault(
            OVERRIDES, settings.sources.get("policies") or settings.sources[OVERRIDES]
        )
    _settle_mapping(settings)
    if isinstance(names := values.get("policies"), list):
        mapping = values.get("policy_mapping_fn")
        mapped = mapping.values() if isinstance(mapping, dict) else ()
        trained = values.get("policies_to_train") or ()
        for key, used in (
            ("policy_mapping_fn", mapped),
            ("policies_to_train", trained),
            (OVERRIDES, overrides),
        ):
            for name in (name for name in used if name not in names):
                message = f"names {shown(name)}, which is not among the policies.{suggestion(name, names)}"
                settings.say_of(key, "error", "value", message)


def _named_policies(settings: Settings) -> dict[str, Any]:
    """Leaves their names in `policies`, and returns the settings that classic specs gave them."""
    specs, source = settings.values["policies"], settings.sources["policies"]
    names = list(dict.fromkeys(settings.checked(_NAMES, list(specs), source) or ()))
    single = names == ["default_policy"] and not settings.values.get("policy_mapping_fn")
    settings.values["policies"] = None if single else names or None
    own = Block()
    for name, spec, place in specs.entries() if isinstance(specs, Block) else ():
        if isinstance(spec, list) and len(spec) == 4:
            spec = {"policy_class": spec[0], "config": spec[3]}
        if not isinstance(spec, dict | None) or (spec and spec.get("policy_class")):
            message = "cannot be run: RLlib no longer has Policy classes. Give a list of names."
            settings.say("error", "unsupported", message, spec, place)
        elif spec and spec.keys() - {"policy_class", "observation_space", "action_space", "config"}:
            settings.say("error", "value", "must have the policy's own settings under `config`.", spec, place)
        elif spec and spec.get("config"):
            own.put(name, spec["config"], place)
    return _overrides(settings, own, source)


def _overrides(settings: Settings, by_policy: Any, source: Source | None) -> dict[str, Any]:
    overrides = {}
    for policy, block in (by_policy or {}).items():
        assert source is not None
        if not isinstance(block, Block):
            settings.checked(checks.MAPPING, block, source.spelt(f"{source.key}.{policy}"))
            continue
        own = Settings(settings.vocabulary, settings.algorithm, settings.findings)
        own.read(block, typed=f"{source.key}.{policy}.")
        own.refuse_unknown()
        combine(own)
        for name in own.values:
            if name not in _PER_POLICY and not name.startswith(("model_config.", "rl_module_spec.")):
                own.say_of(name, "error", "unsupported", "cannot differ between policies. Set it for all.")
        overrides[str(policy)] = nested(own.values)
    return overrides


def _settle_mapping(settings: Settings) -> None:
    values, sources = settings.values, settings.sources
    policies, mapping = values.get("policies"), values.get("policy_mapping_fn")
    if mapping == _EXAMPLE_MAPPING and isinstance(policies, list):
        message = "is gone from RLlib, and is replaced by what it did: agent 0 follows p0, and so on."
        settings.say_of("policy_mapping_fn", "info", "translated", message)
        values["policy_mapping_fn"] = {name.removeprefix("p"): name for name in policies}
    elif isinstance(policies, str) and mapping:
        message = f"needs policies with names, but they are `{policies}`. List them, or remove this key."
        settings.say_of("policy_mapping_fn", "error", "conflict", message)
    elif policies is None and isinstance(mapping, dict):
        values["policies"] = list(dict.fromkeys(mapping.values()))
        sources["policies"] = sources["policy_mapping_fn"]
    elif policies is None and mapping:
        settings.say_of("policy_mapping_fn", "error", "value", "needs `policies`, the names that it returns.")
    elif isinstance(policies, list) and not mapping:
        if len(policies) == 1:
            values["policy_mapping_fn"], sources["policy_mapping_fn"] = (
                {"*": policies[0]},
                sources["policies"],
            )
        else:
            example = f'{{"agent_0": {policies[0]}, "*": {policies[1]}}}'
            message = f"needs a policy_mapping_fn, such as {example}. `independent` gives each agent its own."
            settings.say_of("policies", "error", "value", message)
