"""The keys that stand beside `config`."""

import re
from typing import Any

from rlrun.experiment import limits
from rlrun.experiment.checks import (
    CALLS,
    COUNT,
    NON_NEGATIVE,
    SEED,
    SIZE,
    TEXT,
    Check,
    either,
    list_of,
    one_of,
    optional,
    then,
    whole,
)
from rlrun.experiment.config_keys import BLOCK
from rlrun.experiment.rules import Applied, Renamed, Table, Vocabulary, dropped, refused, replaced

_UNLIMITED_FAILURES = 1000


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError(" A seed is there twice; `num_samples` repeats a trial.")
    return seeds


def _module(name: str) -> str:
    if not (name.endswith(".py") or re.fullmatch(r"[^\W\d]\w*(\.[^\W\d]\w*)*", name)):
        raise ValueError
    return name


def _blocks(value: Any) -> list[Any]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise ValueError
    return value


_BLOCKS = optional(Check("a list of mappings", {"type": "array", "items": {"type": "object"}}, _blocks))
_SEEDS = then(list_of(SEED, "a list of seeds, as in [0, 1, 2]", least=1), _distinct)
_FAILURES = then(whole(-1), lambda count: _UNLIMITED_FAILURES if count == -1 else count)
MODULES = list_of(then(TEXT, _module), "a list of modules or .py files", single=True)

TRIAL: Table = [
    ("run", Applied(TEXT, "An algorithm, or the import path of your own Trainable or Algorithm.")),
    ("env", Applied(optional(TEXT), "A Gymnasium id, or the import path of a class or factory.")),
    ("wrappers", Applied(CALLS, "Applied to each env, in order.")),
    ("imports", Applied(MODULES, "Imported wherever an env is built, so that registered names work.")),
    ("stop", Applied(optional(BLOCK), "Limits and targets for each trial; the first one reached ends it.")),
    ("stop_mode", Applied(one_of("exact", "iteration"), "`iteration` stops where Tune alone would.")),
    ("max_env_instances", Applied(optional(SIZE), "The most envs alive at once, evaluation included.")),
    ("max_failures", Applied(_FAILURES, "How often a failed trial restarts; -1 means 1,000 times.")),
    ("checkpoint_frequency", Applied(COUNT, "Iterations between checkpoints; 0 for none by iteration.")),
    ("checkpoint_seconds", Applied(NON_NEGATIVE, "The longest time between checkpoints; 0 for no limit.")),
    ("num_to_keep", Applied(optional(SIZE), "Keeps only the newest checkpoints, and the best.")),
    ("env_steps_key", Applied(optional(TEXT), "The result in which your own Trainable counts env steps.")),
    ("config", Applied(optional(BLOCK), "The algorithm's settings.")),
    ("config_defaults", Applied(optional(BLOCK), "Written by `resolve`: the defaults that were filled in.")),
]

EXPERIMENT: Table = [
    ("name", Applied(TEXT, "For a file with one experiment; by default the file's name.")),
    ("seeds", Applied(optional(_SEEDS), "Each gives a trial. With none, one is drawn and recorded.")),
    ("seed", Renamed("seeds", then(SEED, lambda seed: [seed]))),
    ("num_samples", Applied(whole(1, limits.TRIALS), "Repeats of each grid point, with fresh draws.")),
    ("search_seed", Applied(SEED, "Seeds the draws from distributions; 0 by default.")),
    ("max_total_timesteps", Applied(optional(SIZE), "A hard cap on all env steps of all trials.")),
    ("max_concurrent_trials", Applied(then(optional(COUNT), lambda n: n or None), "Trials at a time.")),
    ("metric", Applied(TEXT, "The result that ranks trials; episode_reward_mean by default.")),
    ("mode", Applied(one_of("max", "min"), "Which end of the metric is best.")),
    ("scheduler", Applied(either(BLOCK, optional(TEXT)), "PBT or ASHA.")),
    ("schedule", Applied(_BLOCKS, "`{at: timesteps_total, config: {...}}`: changes during the run.")),
    ("loggers", Applied(CALLS, "Tune logger callbacks.")),
    ("callbacks", Renamed("loggers")),
    ("storage_path", Applied(optional(TEXT), "The folder in which run folders are made.")),
    ("trials", Applied(_BLOCKS, "Trials one by one, each with the keys in which it differs.")),
    ("drawn_seed", Applied(SEED, "Written by `train`: the seed that was drawn for want of `seeds`.")),
]

CLASSIC_TRIAL: Table = [
    ("checkpoint_freq", Renamed("checkpoint_frequency")),
    ("keep_checkpoints_num", Renamed("num_to_keep")),
]
CLASSIC_EXPERIMENT: Table = [("local_dir", Renamed("storage_path")), ("repeat", Renamed("num_samples"))]

UNUSED: Table = [
    ("checkpoint_at_end", dropped("there is always a final checkpoint")),
    (
        "checkpoint_score_attr checkpoint_score_attribute checkpoint_score_order",
        replaced("the newest checkpoints are kept, and the one with the best evaluation"),
    ),
    ("fail_fast", replaced("the other trials go on when one fails")),
    ("resources_per_trial trial_resources", replaced("the plan works out what each trial needs")),
    ("upload_dir sync_config sync_to_driver sync_on_checkpoint", replaced("the run folder stays local")),
    ("export_formats", replaced("`rlrun export` writes a policy from a checkpoint")),
    ("restore", refused("`rlrun resume RUN` goes on from a run; remove this key")),
    ("time_budget_s", refused("time is limited for each trial; use `time_total_s` under `stop`")),
    ("search_alg", refused("trials are planned before they run; use grid_search or distributions")),
    (
        "verbose log_to_file trial_name_creator trial_dirname_creator reuse_actors queue_trials",
        dropped("rlrun names, logs and places trials itself"),
    ),
    ("frameworks pass_criteria", dropped("only RLlib's own regression tests read it")),
]

CHECKPOINT_KEYS = ("checkpoint_frequency", "checkpoint_seconds", "num_to_keep")
EXPERIMENT_KEYS = Vocabulary(EXPERIMENT, classic=CLASSIC_EXPERIMENT, last=[])
TRIAL_KEYS = Vocabulary(
    TRIAL,
    classic=CLASSIC_TRIAL,
    last=UNUSED,
    groups=("checkpoint_config", "failure_config"),
    elsewhere=(*EXPERIMENT_KEYS.rules, "extends"),
)
TOP_LEVEL_NAMES = frozenset((*TRIAL_KEYS.rules, *TRIAL_KEYS.groups, *TRIAL_KEYS.elsewhere))
