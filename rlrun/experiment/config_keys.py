"""Today's keys of `config` that rlrun applies."""

import re
from typing import Any

from rlrun.experiment.algorithms import (
    ALL,
    APPO,
    CLONING,
    CQL,
    DQN,
    DREAMER,
    IQL,
    OFFLINE,
    PPO,
    REPLAY,
    SAC,
    VTRACE,
)
from rlrun.experiment.checks import (
    COUNT,
    FLAG,
    FRACTION,
    IMPORT_PATH,
    IMPORT_PATHS,
    MAPPING,
    NON_NEGATIVE,
    NULL,
    NUMBER,
    POSITIVE,
    SEED,
    SIZE,
    TEXT,
    THRESHOLD,
    Check,
    either,
    list_of,
    mapping_hint,
    number,
    one_of,
    optional,
    scheduled,
    then,
    whole,
)
from rlrun.experiment.installed import BUILDERS
from rlrun.experiment.rules import Applied, Combined, Renamed, Section, Table


def _ordered_pair(pair: list[int]) -> list[int]:
    if len(pair) != 2 or pair[0] > pair[1]:
        raise ValueError
    return pair


def _policy_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w -]*", name):
        raise ValueError(" A policy's name is made of letters, digits, _ and -.")
    return name


def _agent_patterns(patterns: dict[Any, Any]) -> dict[str, str] | None:
    return {str(pattern): POLICY_NAME.convert(policy) for pattern, policy in patterns.items()} or None


def _as_typed(expected: str, *types: type) -> Check:
    """For a value that a later step reads, with the lines of its keys."""

    def convert(value: Any) -> Any:
        if not isinstance(value, types):
            raise ValueError(mapping_hint(value))
        return value

    names: dict[type, str] = {dict: "object", list: "array", str: "string"}
    return Check(expected, {"type": [names[kind] for kind in types]}, convert)


AUTO = one_of("auto")
RATE = scheduled(NON_NEGATIVE)
BLOCK = _as_typed("a mapping", dict)
POLICY_NAME = then(TEXT, _policy_name)
_POLICY_NAMES = list_of(POLICY_NAME, "a list of names", single=True)
_N_STEP = either(SIZE, then(list_of(SIZE, "a pair [low, high]"), _ordered_pair))
_FILTER = then(
    one_of("NoFilter", "MeanStdFilter", "ConcurrentMeanStdFilter"),
    lambda name: name.removeprefix("Concurrent"),
)
_CODE = optional(IMPORT_PATH)
_SOFT = SAC + CQL
WITH_LR = PPO + VTRACE + DQN + CLONING
HOOKS = [name for name in BUILDERS["callbacks"] if name.startswith("on_") and "offline" not in name]

SAMPLING: Table = [
    ("env_config", Applied(MAPPING, "Handed to the env.")),
    ("num_env_runners", Applied(whole(0, 10_000), "Workers that sample; with 0 the trial samples itself.")),
    ("num_envs_per_env_runner", Applied(whole(1, 100_000), "Sub-envs of each worker.")),
    ("num_cpus_per_env_runner", Applied(NON_NEGATIVE, "CPUs that a worker process needs.")),
    ("rollout_fragment_length", Applied(either(SIZE, AUTO), "Steps of each sub-env in a round.")),
    ("batch_mode", Applied(one_of("truncate_episodes", "complete_episodes"), "Where a round may end.")),
    ("count_steps_by", Applied(one_of("env_steps", "agent_steps"), "The unit of fragments and batches.")),
    ("horizon", Applied(optional(SIZE), "Truncates episodes after this many steps.")),
    ("explore", Applied(FLAG, "Whether training draws its actions at random from the policy.")),
    ("normalize_actions", Applied(FLAG, "Scales actions from [-1, 1] to the env's bounds.")),
    ("clip_actions", Applied(FLAG, "Clips actions to the env's bounds.")),
    (
        "clip_rewards",
        Applied(either(POSITIVE, FLAG, NULL), "A bound, or true for the sign; null means true on Atari."),
    ),
    ("observation_filter", Applied(_FILTER, "Normalises observations.")),
    ("action_mask_key", Applied(TEXT, "The key of the action mask in a Dict observation.")),
    ("min_sample_timesteps_per_iteration", Applied(then(optional(COUNT), lambda n: n or 0), "In env steps.")),
    ("min_train_timesteps_per_iteration", Applied(then(optional(COUNT), lambda n: n or 0), "In samples.")),
    ("min_time_s_per_iteration", Applied(then(optional(NON_NEGATIVE), lambda s: s or 0), "In seconds.")),
    ("metrics_num_episodes_for_smoothing", Applied(SIZE, "Episodes in the mean return.")),
    ("max_num_env_runner_restarts", Applied(COUNT, "How often a worker that died is replaced.")),
    ("env", Combined(TEXT, "The same as `env` beside `config`.")),
    ("seed", Combined(SEED, "The same as `seeds` with one seed.")),
    ("restart_failed_env_runners", Combined(FLAG, "False means `max_num_env_runner_restarts: 0`.")),
]

LEARNING: Table = [
    ("gamma", Applied(FRACTION, "The discount.")),
    ("lr", Applied(RATE, "The learning rate.", WITH_LR)),
    ("actor_lr critic_lr", Applied(RATE, "Learning rates.", _SOFT + IQL + DREAMER)),
    ("alpha_lr", Applied(RATE, "The learning rate of the temperature.", _SOFT)),
    ("adam_epsilon", Applied(POSITIVE, "Adam's epsilon.")),
    (
        "grad_clip",
        Applied(then(optional(number(0, infinite=True)), lambda bound: bound or None), "Clips gradients."),
    ),
    ("grad_clip_by", Applied(one_of("global_norm", "norm", "value"), "What `grad_clip` bounds.")),
    ("train_batch_size", Applied(SIZE, "Steps in a batch.", tuple(a for a in ALL if a not in DREAMER))),
    ("train_batch_size_per_learner", Combined(SIZE, "Times `num_learners`, it is `train_batch_size`.")),
    ("_train_batch_size_per_learner", Renamed("train_batch_size_per_learner")),
    ("num_epochs", Applied(SIZE, "Passes over each batch.", PPO + VTRACE)),
    (
        "minibatch_size",
        Applied(either(SIZE, NULL, then(AUTO, lambda _: None)), "Steps in an update.", PPO + VTRACE),
    ),
    ("num_learners", Applied(whole(0, 1024), "With 0 or 1, the learner is in the trial's process.")),
    ("num_gpus", Applied(NON_NEGATIVE, "GPUs for learning, or a fraction of one.")),
    ("num_gpus_per_learner", Combined(NON_NEGATIVE, "Times `num_learners`, it is `num_gpus`.")),
    ("_fake_gpus", Combined(FLAG, "True means `num_gpus: 0`.")),
    ("torch_skip_nan_gradients", Applied(FLAG, "Skips an update whose gradients are not finite.")),
    ("graph_capture", Applied(FLAG, "Runs updates and acting as captured graphs, with the same result.")),
    ("shuffle_batch_per_epoch use_critic use_gae", Applied(FLAG, "", PPO)),
    ("lambda_", Applied(FRACTION, "GAE's lambda.", PPO)),
    ("use_kl_loss", Applied(FLAG, "", PPO + APPO)),
    ("kl_coeff kl_target", Applied(NON_NEGATIVE, "", PPO + APPO)),
    ("clip_param", Applied(POSITIVE, "", PPO + APPO)),
    ("vf_clip_param", Applied(THRESHOLD, "", PPO)),
    ("vf_loss_coeff", Applied(NON_NEGATIVE, "", PPO + VTRACE)),
    ("entropy_coeff", Applied(RATE, "", PPO + VTRACE)),
    ("vtrace_clip_rho_threshold vtrace_clip_pg_rho_threshold", Applied(optional(POSITIVE), "", VTRACE)),
    ("broadcast_interval", Applied(SIZE, "Updates between two broadcasts of the weights.", VTRACE)),
    ("target_worker_clipping", Applied(POSITIVE, "", APPO)),
    ("use_circular_buffer", Applied(FLAG, "Whether each batch is learned from more than once.", APPO)),
    ("circular_buffer_iterations_per_batch", Applied(SIZE, "How often, if so.", APPO)),
    ("tau", Applied(number(0, 1, above=True), "The step of the target network.", APPO + REPLAY + CQL + IQL)),
    ("target_network_update_freq", Applied(COUNT, "", APPO + REPLAY + CQL + IQL)),
]

REPLAYING: Table = [
    ("n_step", Applied(_N_STEP, "Steps in a return; with a pair, drawn for each sample.", REPLAY)),
    ("num_steps_sampled_before_learning_starts", Applied(COUNT, "", REPLAY)),
    ("training_intensity", Applied(optional(POSITIVE), "Replayed steps for each sampled one.", REPLAY)),
    ("replay_buffer_config", Section("replay_buffer_config", REPLAY + DREAMER)),
    ("replay_buffer_config.capacity", Applied(SIZE, "In steps.", REPLAY + DREAMER)),
    ("replay_buffer_config.prioritized", Applied(FLAG, "", REPLAY)),
    ("replay_buffer_config.type", Combined(TEXT, "One of RLlib's buffers: prioritised or uniform.")),
    ("replay_buffer_config.alpha replay_buffer_config.eps", Applied(NON_NEGATIVE, "", REPLAY)),
    ("replay_buffer_config.beta", Applied(NON_NEGATIVE, "", REPLAY)),
    ("epsilon", Applied(scheduled(FRACTION), "The chance of a random action.", DQN)),
    ("exploration_temperature", Applied(optional(POSITIVE), "Explores by softmax, not by epsilon.", DQN)),
    ("double_q dueling", Applied(FLAG, "", DQN)),
    ("num_atoms", Applied(SIZE, "Above 1, Q-values are distributions.", DQN)),
    ("v_min v_max", Applied(NUMBER, "", DQN)),
    ("td_error_loss_fn", Applied(one_of("huber", "mse"), "", DQN)),
    ("categorical_distribution_temperature", Applied(POSITIVE, "", DQN)),
    ("burn_in", Applied(COUNT, "Steps that warm up the LSTM, before the `max_seq_len` that count.", DQN)),
    ("burn_in_len", Combined(COUNT, "The same, but taken out of `max_seq_len`.", DQN)),
    ("zero_init_states", Applied(FLAG, "Starts sequences from zeros, not from the stored state.", DQN)),
    ("twin_q", Applied(FLAG, "", _SOFT + IQL)),
    ("initial_alpha", Applied(POSITIVE, "", _SOFT)),
    ("target_entropy", Applied(either(NUMBER, AUTO, then(NULL, lambda _: "auto")), "", _SOFT)),
    ("n_quantiles n_critics", Applied(SIZE, "", ("TQC",))),
    ("top_quantiles_to_drop_per_net", Applied(COUNT, "", ("TQC",))),
]

_MODEL_SIZES = ("nano", "micro", "mini", "XXS", "XS", "S", "M", "L", "XL")
DREAMING: Table = [
    ("model_size", Applied(one_of(*_MODEL_SIZES), "", DREAMER)),
    ("batch_size_B batch_length_T horizon_H", Applied(SIZE, "", DREAMER)),
    ("training_ratio", Applied(POSITIVE, "Replayed steps for each sampled one.", DREAMER)),
    ("world_model_lr entropy_scale intrinsic_rewards_scale", Applied(NON_NEGATIVE, "", DREAMER)),
    ("gae_lambda return_normalization_decay", Applied(FRACTION, "", DREAMER)),
    ("train_critic train_actor use_float16 use_curiosity", Applied(FLAG, "", DREAMER)),
    (
        "world_model_grad_clip_by_global_norm critic_grad_clip_by_global_norm actor_grad_clip_by_global_norm",
        Applied(optional(POSITIVE), "", DREAMER),
    ),
    ("symlog_obs", Applied(either(FLAG, AUTO), "", DREAMER)),
]

FROM_DATA: Table = [
    (
        "input",
        Applied(list_of(TEXT, "one or more paths", least=1, single=True), "Local files or folders.", OFFLINE),
    ),
    ("input_", Renamed("input", on=OFFLINE)),
    (
        "actions_in_input_normalized",
        Applied(
            optional(FLAG), "Whether recorded actions run from -1 to 1; null goes by who wrote them.", OFFLINE
        ),
    ),
    ("beta", Applied(NON_NEGATIVE, "The weight of advantages; 0 clones.", CLONING + IQL)),
    (
        "vf_coeff moving_average_sqd_adv_norm_update_rate moving_average_sqd_adv_norm_start",
        Applied(NON_NEGATIVE, "", CLONING),
    ),
    ("bc_iters", Applied(COUNT, "", CQL)),
    ("num_actions", Applied(SIZE, "", CQL)),
    ("temperature", Applied(POSITIVE, "", CQL)),
    ("deterministic_backup", Applied(FLAG, "", CQL)),
    ("min_q_weight", Applied(NON_NEGATIVE, "", CQL)),
    ("expectile", Applied(FRACTION, "", IQL)),
    ("value_lr", Applied(RATE, "", IQL)),
]

MULTI_AGENT: Table = [
    (
        "policies",
        Applied(
            either(one_of("shared", "independent"), NULL, _as_typed("a list of names", list, dict)),
            "One policy for all agents, one for each, or these.",
        ),
    ),
    (
        "policy_mapping_fn",
        Applied(
            either(one_of("random"), IMPORT_PATH, then(MAPPING, _agent_patterns)),
            "A function, or `{agent pattern: policy}` in which the first match holds.",
        ),
    ),
    ("policies_to_train", Applied(either(NULL, _POLICY_NAMES), "Null means all.")),
    (
        "algorithm_config_overrides_per_module",
        Applied(either(BLOCK, MAPPING), "`{policy: {key: value}}`, for settings of the loss and the model."),
    ),
]

EVALUATING: Table = [
    ("evaluation_interval", Applied(then(optional(COUNT), lambda n: n or None), "In iterations.")),
    ("evaluation_duration", Applied(either(SIZE, AUTO), "With cases, their number or a multiple of it.")),
    ("evaluation_duration_unit", Applied(one_of("episodes", "timesteps"), "")),
    ("evaluation_num_env_runners", Applied(whole(0, 10_000), "Evaluates on this many workers' sub-envs.")),
    ("evaluation_config", Section("evaluation_config")),
    ("evaluation_config.explore", Applied(FLAG, "By default as `explore`; false for DQN and R2D2.")),
    ("evaluation_config.env_config", Applied(MAPPING, "Goes over `env_config`.")),
    (
        "evaluation_cases",
        Applied(optional(_as_typed("a list of cases, or their file", list, str)), "Each is played once."),
    ),
]

OWN_CODE: Table = [
    ("rl_module_spec _rl_module_spec", Section("rl_module_spec")),
    ("rl_module_spec.module_class", Applied(_CODE, "Your RLModule.")),
    ("rl_module_spec.catalog_class", Applied(_CODE, "Your Catalog.")),
    ("learner_class", Applied(_CODE, "Your Learner.")),
    ("learner_config_dict", Applied(MAPPING, "For your Learner to read.")),
    (
        "env_to_module_connector module_to_env_connector learner_connector",
        Applied(_CODE, "A function that makes connector pieces."),
    ),
    ("episode_lookback_horizon", Applied(COUNT, "Earlier steps that connectors can see.")),
    ("callbacks", Applied(IMPORT_PATHS, "Your RLlibCallback classes.")),
    ("callbacks_class", Renamed("callbacks")),
    ("callback_functions", Section("callback_functions")),
    (
        " ".join(f"callback_functions.{hook}" for hook in HOOKS),
        Applied(IMPORT_PATHS, "Functions for one hook; also read as `callbacks: {hook: path}`."),
    ),
    *((f"{hook} callbacks_{hook}", Renamed(f"callback_functions.{hook}")) for hook in HOOKS),
    *(
        (f"_{name}", Renamed(name))
        for name in (
            "learner_class",
            "env_to_module_connector",
            "module_to_env_connector",
            "learner_connector",
        )
    ),
]

MUTABLE = (
    *("lr", "actor_lr", "critic_lr", "alpha_lr", "gamma", "lambda_", "clip_param", "vf_clip_param"),
    *("vf_loss_coeff", "entropy_coeff", "kl_target", "grad_clip", "tau", "target_network_update_freq"),
    *("target_entropy", "n_step", "training_intensity", "num_epochs", "minibatch_size", "train_batch_size"),
)
"""What can be changed while a trial runs."""
