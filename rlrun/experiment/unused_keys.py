"""Today's keys of `config` that rlrun reads but has no use for, or cannot apply."""

from rlrun.experiment.algorithms import (
    APPO,
    CLONING,
    CQL,
    DQN,
    DREAMER,
    IQL,
    OFFLINE,
    ONLINE,
    REPLAY,
    SAC,
    VTRACE,
)
from rlrun.experiment.installed import DEFAULTS
from rlrun.experiment.rules import OFF, Table, Unused, dropped, refused, replaced, within

_OFFLINE_EVALUATION = " ".join(name for name in DEFAULTS["all"] if "offline_eval" in name)
_OUTPUT = " ".join(name for name in DEFAULTS["all"] if name.startswith("output_"))
_TORCH_COMPILE = " ".join(name for name in DEFAULTS["all"] if name.startswith("torch_compile"))

UNUSED: Table = [
    (
        "framework framework_str",
        Unused(
            "warning",
            "is replaced by torch, the one framework of today's RLlib.",
            harmless=("torch",),
            quiet=True,
        ),
    ),
    (
        "enable_rl_module_and_learner enable_env_runner_and_connector_v2",
        Unused(
            "warning", "is not applied: rlrun has only RLlib's new API stack.", harmless=(True,), quiet=True
        ),
    ),
    (
        "eager_tracing eager_max_retraces tf_session_args local_tf_session_args enable_tf1_exec_eagerly"
        " _tf_policy_handles_more_than_one_loss",
        dropped("it concerns only TensorFlow"),
    ),
    (_TORCH_COMPILE, dropped("rlrun captures graphs itself (`graph_capture`)")),
    (
        "placement_strategy num_cpus_for_main_process num_cpus_per_learner local_gpu_idx torch_ddp_kwargs"
        " num_aggregator_actors_per_learner create_local_env_runner create_env_on_local_worker"
        " gym_env_vectorize_mode remote_worker_envs remote_env_batch_wait_ms",
        dropped("rlrun places its processes and sub-envs itself"),
    ),
    ("num_gpus_per_env_runner", replaced("workers act on the CPU, and get no GPU")),
    (
        "custom_resources_for_main_process custom_resources_per_env_runner custom_resources_per_learner",
        replaced("rlrun asks Ray only for CPUs and GPUs"),
    ),
    (
        "extra_python_environs_for_driver extra_python_environs_for_worker",
        replaced("set these variables in the shell that starts rlrun"),
    ),
    (
        "sample_timeout_s evaluation_sample_timeout_s metrics_episode_collection_timeout_s"
        " sync_filters_on_rollout_workers_timeout_s env_runner_health_probe_timeout_s"
        " env_runner_restore_timeout_s evaluation_unhealthy_workers_timeout_s"
        " evaluation_error_after_n_consecutive_skips",
        dropped("rlrun waits for a slow env, and never times it out"),
    ),
    (
        "ignore_env_runner_failures delay_between_env_runner_restarts_s"
        " num_consecutive_env_runner_failures_tolerance",
        dropped("a worker that dies is replaced at once, up to `max_num_env_runner_restarts` times"),
    ),
    (
        "restart_failed_sub_environments",
        replaced("an env that raises fails its trial; `max_failures` restarts it from its checkpoint"),
    ),
    (
        "disable_env_checking validate_env_runners_after_construction _validate_config",
        dropped("rlrun checks the file, and never steps an env just to check it"),
    ),
    (
        "max_requests_in_flight_per_env_runner max_requests_in_flight_per_aggregator_actor"
        " max_requests_in_flight_per_learner never_skip_update episodes_to_numpy merge_env_runner_states"
        " broadcast_env_runner_states use_env_runner_state_server env_runner_state_server_max_concurrency"
        " _dont_auto_sync_env_runner_states policy_map_capacity policy_states_are_swappable",
        dropped("rlrun moves samples and weights between processes in its own way"),
    ),
    (
        "learner_queue_size learner_queue_timeout simple_queue_size timeout_s_sampler_manager"
        " timeout_s_aggregator_manager num_gpu_loader_threads num_multi_gpu_tower_stacks",
        dropped("rlrun queues batches for the learner in its own way", VTRACE),
    ),
    ("compress_observations", dropped("observations are passed on as they are, and images stay uint8")),
    (
        "log_level log_sys_usage log_gradients keep_per_episode_custom_metrics sampler_perf_stats_ema_coef"
        " stats_cls_lookup custom_stats_cls_lookup",
        dropped("rlrun writes its own metrics and logs"),
    ),
    (
        "report_individual_batch_item_stats report_dream_data report_images_and_videos",
        replaced("rlrun's metrics are numbers only", DREAMER),
    ),
    (
        "export_native_model_files checkpoint_trainable_policies_only _use_msgpack_checkpoints"
        " store_buffer_in_checkpoints",
        dropped("rlrun's checkpoints always hold every policy and the replay buffer"),
    ),
    (
        "preprocessor_pref sample_collector _disable_preprocessor_api _disable_action_flattening"
        " _disable_initialize_loss_from_dummy_batch _prior_exploration_config _per_module_overrides"
        " _is_frozen _is_online _set_off_policy_estimation_methods algo_class in_evaluation",
        dropped("it is internal to RLlib, or to its old API stack"),
    ),
    ("is_atari _is_atari", replaced("rlrun tells Atari envs by their id")),
    ("observation_space action_space", replaced("the spaces are read from the env")),
    ("render_env", replaced("training does not render; `rlrun evaluate --render` does")),
    (
        "update_worker_filter_stats use_worker_filter_stats",
        replaced("a filter's statistics are always merged across workers", harmless=(True,)),
    ),
    (
        "add_default_connectors_to_env_to_module_pipeline add_default_connectors_to_module_to_env_pipeline"
        " add_default_connectors_to_learner_pipeline",
        refused("your connectors always run beside the default ones; remove this key", harmless=(True,)),
    ),
    ("env_runner_cls", refused("exact budgets need rlrun's own runner; use connectors or callbacks")),
    (
        "custom_evaluation_function",
        refused("exact counts need rlrun's own evaluator; use `evaluation_cases`"),
    ),
    ("_torch_lr_scheduler_classes", refused("give `lr` a schedule [[step, value], ...] in its place")),
    ("_torch_grad_scaler_class", refused("rlrun trains in float32; remove this key")),
    (
        "fake_sampler _env_runners_only _skip_learners",
        refused("it is a switch for debugging RLlib; remove it"),
    ),
    (
        "evaluation_parallel_to_training evaluation_force_reset_envs_before_iteration"
        " evaluation_auto_duration_min_env_steps_per_sample"
        " evaluation_auto_duration_max_env_steps_per_sample",
        dropped("evaluation runs between iterations, on fresh episodes"),
    ),
    ("evaluation_config.input", refused("evaluation plays the env; remove this key", harmless=("sampler",))),
    ("evaluation_config.env", refused("evaluation plays the training env; vary its `env_config` instead")),
    (
        "offline_evaluation_interval off_policy_estimation_methods",
        replaced("rlrun evaluates by playing the env, not on recorded data"),
    ),
    (
        f"{_OFFLINE_EVALUATION} offline_loss_for_module_fn dataset_num_iters_per_eval_runner"
        " dataset_num_iters_per_offline_eval_runner ope_split_batch_by_episode on_evaluate_offline_start"
        " on_evaluate_offline_end on_offline_eval_runners_recreated callbacks_on_evaluate_offline_start"
        " callbacks_on_evaluate_offline_end",
        dropped("rlrun evaluates by playing the env, not on recorded data"),
    ),
    ("output", replaced("training records no episodes; `rlrun evaluate --record DIR` does")),
    (_OUTPUT, dropped("training records no episodes")),
    (
        "input input_",
        refused(f"only {', '.join(OFFLINE)} learn from recorded data today", ONLINE, (None, "sampler")),
    ),
    (
        "input_read_method",
        refused("rlrun reads Parquet and classic JSON", OFFLINE, ("read_parquet", "read_json")),
    ),
    (
        "input_read_schema input_filesystem offline_data_class prelearner_class prelearner_buffer_class",
        refused("rlrun reads local files, by RLlib's own column names", OFFLINE),
    ),
    ("dataset_num_iters_per_learner", replaced("a training step is one update", OFFLINE, (None, 1))),
    (
        "input_read_method input_read_method_kwargs input_read_schema input_read_episodes input_config"
        " input_read_sample_batches input_read_batch_size input_filesystem input_filesystem_kwargs"
        " input_compress_columns input_spaces_jsonable materialize_data materialize_mapped_data"
        " map_batches_kwargs iter_batches_kwargs ignore_final_observation offline_data_class prelearner_class"
        " prelearner_buffer_class prelearner_buffer_kwargs prelearner_module_synch_period offline_sampling"
        " prelearner_use_recorded_module_states dataset_num_iters_per_learner postprocess_inputs"
        " shuffle_buffer_size",
        dropped("it steers RLlib's reading of recorded data, which is not used"),
    ),
    ("actions_in_input_normalized", dropped("only recorded data has actions to read")),
    ("lambda_ lambda", replaced("values are learned from single steps", CLONING + IQL, (1,))),
    ("n_step", replaced("RLlib's loss for CQL discounts by one step", CQL, (1,))),
    ("lagrangian", replaced("RLlib's loss for CQL has no Lagrangian form", CQL)),
    ("lagrangian_thresh", dropped("RLlib's loss for CQL has no Lagrangian form", CQL)),
    ("bc_logstd_coeff", replaced("RLlib's loss fails with it", CLONING + IQL)),
    ("burnin_len", replaced("recorded data trains no recurrent model", CLONING + IQL)),
    (
        "vf_coeff moving_average_sqd_adv_norm_update_rate moving_average_sqd_adv_norm_start",
        dropped("IQL's loss does not read it", IQL),
    ),
    ("lr", replaced("this algorithm has a rate for each network, such as actor_lr and critic_lr")),
    ("train_batch_size", replaced("DreamerV3's batch is batch_size_B x batch_length_T", DREAMER)),
    ("use_gae use_critic", replaced("APPO's advantages come from V-trace", APPO, (True,))),
    ("lambda_ lambda", replaced("APPO's advantages come from V-trace, which has no lambda", APPO, (1,))),
    ("circular_buffer_num_batches", replaced("it stays at RLlib's default, 8", APPO, (8,))),
    ("num_epochs", replaced("only PPO, IMPALA and APPO make passes over a batch", harmless=(1,))),
    (
        "num_steps_sampled_before_learning_starts learning_starts training_intensity replay_buffer_config"
        " buffer_size prioritized_replay",
        dropped("this algorithm samples nothing into a replay buffer", CQL + IQL),
    ),
    (
        within("replay_buffer_config", "metrics_num_episodes_for_smoothing batch_size_B batch_length_T"),
        dropped("the batch is set outside the buffer's settings", REPLAY + DREAMER),
    ),
    ("_deterministic_loss _use_beta_distribution", refused("it is a switch for tests; remove it", SAC + CQL)),
    ("before_learn_on_batch", refused("RLlib no longer calls it; use a `learner_connector`", DQN, OFF)),
]
