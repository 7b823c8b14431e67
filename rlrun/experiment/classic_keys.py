"""The classic keys of `config`, from Ray 0.8 to 2.40, and what becomes of each."""

from rlrun.experiment.algorithms import APPO, CQL, DQN, OFFLINE, PPO, REPLAY, SAC, VTRACE
from rlrun.experiment.checks import (
    COUNT,
    FLAG,
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    SIZE,
    TEXT,
    either,
    list_of,
    schedule_of,
    then,
    whole,
)
from rlrun.experiment.config_keys import AUTO, BLOCK, WITH_LR
from rlrun.experiment.model_keys import LAYERS
from rlrun.experiment.rules import OFF, Combined, Renamed, Section, Table, dropped, refused, replaced, within

_SOFT = SAC + CQL
_GONE = "RLlib no longer has"
_ATTENTION = (
    "attention_num_transformer_units attention_dim attention_num_heads attention_head_dim"
    " attention_memory_inference attention_memory_training attention_position_wise_mlp_dim"
    " attention_init_gru_gate_bias attention_use_n_prev_actions attention_use_n_prev_rewards"
)
_INITIALIZERS = {
    "fcnet_weights": "fcnet_kernel",
    "fcnet_bias": "fcnet_bias",
    "conv_kernel": "conv_kernel",
    "conv_bias": "conv_bias",
    "post_fcnet_weights": "head_fcnet_kernel",
    "post_fcnet_bias": "head_fcnet_bias",
    "lstm_weights": "lstm_kernel",
    "lstm_bias": "lstm_bias",
}


def _model(names: str) -> str:
    return within("model_config", names)


def _buffer(names: str) -> str:
    """Both inside `replay_buffer_config`, and beside it as before Ray 1.13."""
    return f"{names} {within('replay_buffer_config', names)}"


WORKERS_AND_BATCHES: Table = [
    ("num_workers num_rollout_workers", Renamed("num_env_runners")),
    ("num_envs_per_worker", Renamed("num_envs_per_env_runner")),
    ("num_cpus_per_worker", Renamed("num_cpus_per_env_runner")),
    ("sample_batch_size", Renamed("rollout_fragment_length")),
    ("sgd_minibatch_size mini_batch_size_per_learner", Renamed("minibatch_size", on=PPO + VTRACE)),
    ("num_sgd_iter", Renamed("num_epochs", on=PPO + VTRACE)),
    (
        "timesteps_per_iteration min_sample_timesteps_per_reporting",
        Renamed("min_sample_timesteps_per_iteration"),
    ),
    ("min_train_timesteps_per_reporting", Renamed("min_train_timesteps_per_iteration")),
    ("min_iter_time_s min_time_s_per_reporting", Renamed("min_time_s_per_iteration")),
    ("metrics_smoothing_episodes", Renamed("metrics_num_episodes_for_smoothing")),
    ("num_learner_workers", Renamed("num_learners")),
    ("num_gpus_per_learner_worker", Renamed("num_gpus_per_learner")),
    ("max_num_worker_restarts", Renamed("max_num_env_runner_restarts")),
    ("recreate_failed_workers recreate_failed_env_runners", Renamed("restart_failed_env_runners")),
    ("evaluation_num_workers", Renamed("evaluation_num_env_runners")),
    ("evaluation_num_episodes", Combined(SIZE, "`evaluation_duration`, in episodes")),
    ("num_gpus_per_worker", replaced("workers act on the CPU, and get no GPU")),
    ("custom_resources_per_worker", replaced("rlrun asks Ray only for CPUs and GPUs")),
    (
        "num_cpus_for_driver num_cpus_for_local_worker num_cpus_per_learner_worker create_env_on_driver gpu"
        " memory memory_per_worker object_store_memory object_store_memory_per_worker sample_async"
        " num_aggregation_workers num_data_loader_buffers num_parallel_data_loaders simple_optimizer",
        dropped("rlrun places its processes itself; `num_gpus` asks for a GPU"),
    ),
    (
        "max_sample_requests_in_flight_per_worker max_requests_in_flight_per_sampler_worker"
        " max_requests_in_flight_per_aggregator_worker collect_metrics_timeout policy_map_cache"
        " worker_health_probe_timeout_s worker_restore_timeout_s validate_workers_after_construction",
        dropped("rlrun moves samples and weights between processes in its own way"),
    ),
    (
        "ignore_worker_failures delay_between_worker_restarts_s num_consecutive_worker_failures_tolerance",
        dropped("a worker that dies is replaced at once, up to `max_num_env_runner_restarts` times"),
    ),
]

LEARNING: Table = [
    ("lambda", Renamed("lambda_", on=PPO)),
    ("lr_schedule", Combined(schedule_of(NON_NEGATIVE), "`lr`, over which it wins", WITH_LR)),
    (
        "entropy_coeff_schedule",
        Combined(schedule_of(NON_NEGATIVE), "`entropy_coeff`, over which it wins", PPO + VTRACE),
    ),
    ("grad_norm_clipping", Renamed("grad_clip")),
    (
        "target_update_frequency",
        replaced("today's `target_network_update_freq` counts whole passes of the circular buffer", APPO),
    ),
    ("_minibatch_size", Renamed("minibatch_size", on=VTRACE)),
    ("replay_buffer_size", dropped("batches are drawn from the whole data set", OFFLINE)),
    ("after_train_step on_postprocess_traj", refused(f"{_GONE} this hook; use a callback or a connector")),
    ("optimization", Section("optimization", _SOFT)),
    ("optimization.actor_learning_rate", Renamed("actor_lr", on=_SOFT)),
    ("optimization.critic_learning_rate", Renamed("critic_lr", on=_SOFT)),
    ("optimization.entropy_learning_rate", Renamed("alpha_lr", on=_SOFT)),
    ("input_config", Section("input_config", OFFLINE)),
    (
        "input_config.path input_config.paths",
        Combined(list_of(TEXT, "one or more paths", least=1, single=True), "`input`", OFFLINE),
    ),
    (
        within("input_config", "format parallelism num_cpus_per_read_task"),
        dropped("rlrun goes by each file's suffix, and reads it in the trial's process", OFFLINE),
    ),
    ("use_pytorch", replaced("today's RLlib has only torch", harmless=(True,))),
    ("vtrace", replaced(f"{_GONE} these algorithms without V-trace, so it is on", VTRACE, (True,))),
    ("vtrace_drop_last_ts", replaced("V-trace learns from every step", VTRACE)),
    ("opt_type", replaced(f"{_GONE} RMSProp, so the optimizer is Adam", VTRACE, ("adam",))),
    ("decay momentum epsilon", dropped("it is a setting of RMSProp, and the optimizer is Adam", VTRACE)),
    ("_separate_vf_optimizer", replaced("one optimizer serves the policy and the value function", VTRACE)),
    ("_lr_vf", dropped("one optimizer serves the policy and the value function", VTRACE)),
    (
        "replay_proportion replay_ratio",
        replaced(f"{_GONE} this replay; APPO's `circular_buffer_iterations_per_batch` is nearest", VTRACE),
    ),
    ("minibatch_buffer_size replay_buffer_num_slots", dropped("rlrun keeps no such buffer", VTRACE)),
    ("optimizer", replaced("it set up RLlib's old execution plans, which are gone")),
    ("shuffle_sequences", replaced("`shuffle_batch_per_epoch` decides on shuffling", PPO, (True,))),
    ("use_h_function", replaced("RLlib's DQN loss has no value rescaling", DQN)),
    ("h_function_epsilon", dropped("RLlib's DQN loss has no value rescaling", DQN)),
    ("soft_horizon", refused(f"{_GONE} it; remove it, and `horizon` resets the env")),
    (
        "no_done_at_end",
        replaced("values are bootstrapped where an episode is truncated, but not where it terminates"),
    ),
    ("synchronize_filters synchronize_filter", replaced("filters are always merged", harmless=(True,))),
    ("env_task_fn", refused(f"{_GONE} it; set the task in a callback's on_train_result")),
    ("observation_fn", refused(f"{_GONE} it; use an `env_to_module_connector`")),
    ("worker_cls", refused("exact budgets need rlrun's own runner; use connectors or callbacks")),
    (
        "custom_eval_function custom_async_evaluation_function",
        refused("exact counts need rlrun's own evaluator; use `evaluation_cases`"),
    ),
    ("input_evaluation", replaced("rlrun evaluates by playing the env", harmless=(*OFF, ["simulation"]))),
    ("monitor record_env", replaced("training records no video; `rlrun evaluate --video DIR` does")),
    (
        "eager no_eager_on_workers enable_connectors _enable_rl_module_api _enable_learner_api"
        " _enable_new_api_stack uses_new_env_runners _use_trajectory_view_api _disable_execution_plan_api"
        " use_exec_api auto_wrap_old_gym_envs always_attach_evaluation_results enable_async_evaluation"
        " logger_config logger_creator _run_training_always_in_thread"
        " _evaluation_parallel_to_training_wo_thread",
        dropped("it switched between parts of RLlib that are gone"),
    ),
]

EXPLORING: Table = [
    ("exploration_config", Combined(BLOCK, "`epsilon` (EpsilonGreedy) or `exploration_temperature` (SoftQ)")),
    ("exploration_enabled", Renamed("explore")),
    ("exploration_initial_eps exploration_final_eps", Combined(FRACTION, "`epsilon`", DQN)),
    ("exploration_fraction", Combined(NON_NEGATIVE, "`epsilon`", DQN)),
    ("schedule_max_timesteps", Combined(COUNT, "`epsilon`", DQN)),
    ("soft_q", Combined(FLAG, "`exploration_temperature`", DQN)),
    ("softmax_temp", Combined(POSITIVE, "`exploration_temperature`", DQN)),
    ("per_worker_exploration", replaced("all workers follow the same `epsilon`", REPLAY)),
    (
        "noisy parameter_noise",
        refused(f"{_GONE} noise on weights; set it to false, and explore with an `epsilon` above 0", DQN),
    ),
    ("sigma0", dropped("it is a setting of noisy layers, which are gone", DQN)),
]

REPLAYING: Table = [
    ("buffer_size", Renamed("replay_buffer_config.capacity", on=REPLAY)),
    (_buffer("learning_starts"), Renamed("num_steps_sampled_before_learning_starts", on=REPLAY)),
    (_buffer("prioritized_replay"), Renamed("replay_buffer_config.prioritized", on=REPLAY, outranks=True)),
    *(
        (_buffer(f"prioritized_replay_{name}"), Renamed(f"replay_buffer_config.{name}", on=REPLAY))
        for name in ("alpha", "beta", "eps")
    ),
    (f"{_buffer('replay_burn_in')} replay_buffer_config.burn_in", Renamed("burn_in", on=DQN)),
    ("replay_buffer_config.replay_zero_init_states", Renamed("zero_init_states", on=DQN)),
    ("replay_sequence_length", Combined(whole(-1), "checked against `burn_in` + `max_seq_len`")),
    ("replay_buffer_config.replay_sequence_length", Renamed("replay_sequence_length")),
    (
        "final_prioritized_replay_beta",
        replaced(f"{_GONE} the annealing of beta, so it stays as it starts", REPLAY, (0.4,)),
    ),
    (
        "beta_annealing_fraction prioritized_replay_beta_annealing_timesteps",
        dropped("beta is not annealed", REPLAY),
    ),
    (_buffer("replay_mode"), replaced("each policy replays on its own", harmless=("independent",))),
    (_buffer("worker_side_prioritization"), replaced("new steps get the top priority")),
    (
        _buffer("replay_batch_size no_local_replay_buffer storage_unit _enable_replay_buffer_api"),
        dropped("rlrun lays out the replay buffer itself"),
    ),
]

MODELS: Table = [
    ("model model_config_dict rl_module_spec.model_config_dict", Section("model_config")),
    ("policy_model policy_model_config", Section("model_config", _SOFT, outranks=True)),
    ("Q_model q_model_config", Section("Q_model", _SOFT)),
    ("Q_model.fcnet_hiddens Q_model.hidden_layer_sizes", Renamed("model_config.critic_hiddens", on=_SOFT)),
    (
        "Q_model.fcnet_activation Q_model.hidden_activation",
        Renamed("model_config.critic_activation", on=_SOFT),
    ),
    (
        within("Q_model", "post_fcnet_hiddens post_fcnet_activation conv_filters conv_activation"),
        replaced("the critics differ from the policy only in their fcnet layers", _SOFT),
    ),
    ("use_state_preprocessor", dropped("the policy and the critics each encode observations", _SOFT)),
    (_model("hidden_layer_sizes"), Renamed("model_config.fcnet_hiddens")),
    (_model("hidden_activation"), Renamed("model_config.fcnet_activation")),
    (_model("post_fcnet_hiddens"), Renamed("model_config.head_fcnet_hiddens")),
    (_model("post_fcnet_activation"), Renamed("model_config.head_fcnet_activation")),
    ("hiddens", Combined(LAYERS, "`model_config.head_fcnet_hiddens`, after any `post_fcnet_hiddens`", DQN)),
    ("vf_share_layers", Renamed("model_config.vf_share_layers", on=PPO, outranks=True)),
    (
        _model("lstm_use_prev_action_reward"),
        Combined(either(FLAG, whole(-1, -1)), "`lstm_use_prev_action` and `lstm_use_prev_reward`"),
    ),
    (
        _model("num_framestacks"),
        Renamed(
            "model_config.framestack",
            either(then(AUTO, bool), then(whole(4, 4), bool), then(whole(0, 1), lambda _: False)),
        ),
    ),
    *(
        (_model(f"{old}_initializer"), Renamed(f"model_config.{new}_initializer"))
        for old, new in _INITIALIZERS.items()
        if old != new
    ),
    *(
        (_model(f"{old}_initializer_config"), Renamed(f"model_config.{new}_initializer_kwargs"))
        for old, new in _INITIALIZERS.items()
    ),
    (
        f"{_model('custom_model')} Q_model.custom_model",
        refused(
            f"{_GONE} ModelV2 models; remove it, or port it and name it in `rl_module_spec.module_class`"
        ),
    ),
    (_model("custom_action_dist"), refused(f"{_GONE} it; choose the distribution in your own RLModule")),
    (_model("custom_preprocessor"), refused(f"{_GONE} it; use `wrappers`")),
    (
        f"{_model('custom_model_config custom_options')} Q_model.custom_model_config",
        replaced("only a custom_model read it; an RLModule gets its settings in `model_config` itself"),
    ),
    (_model("use_attention"), refused(f"{_GONE} the attention net; `use_lstm: true` is nearest")),
    (_model(_ATTENTION), dropped("it is a setting of the attention net, which is gone")),
    (
        _model("no_final_linear encoder_latent_dim"),
        replaced("the networks end in a linear layer of their own"),
    ),
    (
        _model(
            "zero_mean state_shape always_check_shapes _time_major _use_default_native_models"
            " _disable_preprocessor_api _disable_action_flattening uses_new_env_runners"
            " conv_transpose_kernel_initializer conv_transpose_kernel_initializer_config"
            " conv_transpose_bias_initializer conv_transpose_bias_initializer_config"
        ),
        dropped("today's networks and image scaling do not read it"),
    ),
]

TITLED = {
    "Workers and batches": WORKERS_AND_BATCHES,
    "Learning": LEARNING,
    "Exploration": EXPLORING,
    "Replay": REPLAYING,
    "Models": MODELS,
}
CLASSIC = [row for table in TITLED.values() for row in table]

EARLY = frozenset(
    (
        *("sample_batch_size", "timesteps_per_iteration", "min_iter_time_s", "metrics_smoothing_episodes"),
        *("buffer_size", "learning_starts", "prioritized_replay", "use_pytorch", "vf_share_layers"),
        *("evaluation_num_episodes", "Q_model", "policy_model", "exploration_fraction", "eager"),
    )
)
"""Keys that were gone by Ray 2.0, and so date a file."""
