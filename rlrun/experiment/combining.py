"""Settings that several keys make up together."""

import re

from rlrun.experiment.algorithms import CQL, DQN, DREAMER, SAC
from rlrun.experiment.exploration import combine_exploration
from rlrun.experiment.installed import MODEL_DEFAULTS
from rlrun.experiment.settings import Settings

SEQUENCE_LENGTH = "model_config.max_seq_len"
_RLLIB_BUFFER = re.compile(r"(?:ray\.rllib\.[\w.]+\.)?(MultiAgent)?(Prioritized)?(Episode)?ReplayBuffer")
_CLASSIC_CRITIC = [256, 256]


def combine(settings: Settings) -> None:
    """Takes out the keys whose rule is Combined, but for `env`, `seed` and the paths of recorded data."""
    for step in (_learners, _workers, _schedules, _model, _buffer_type, _sequences, combine_exploration):
        step(settings)


def _learners(settings: Settings) -> None:
    learners = max(settings.values.get("num_learners", 0), 1)
    if taken := settings.take("train_batch_size_per_learner"):
        if settings.algorithm in DREAMER:
            message = "is not applied: DreamerV3's batch is batch_size_B x batch_length_T."
            settings.say("warning", "replaced", message, *taken)
        else:
            settings.put("train_batch_size", taken[0] * learners, taken[1])
    if taken := settings.take("num_gpus_per_learner"):
        settings.put("num_gpus", taken[0] * learners, taken[1], rank=1)
    if (taken := settings.take("_fake_gpus")) and taken[0]:
        settings.say("info", "translated", "means that no real GPU is used.", *taken)
        settings.take("num_gpus")


def _workers(settings: Settings) -> None:
    if (taken := settings.take("restart_failed_env_runners")) and not taken[0]:
        settings.take("max_num_env_runner_restarts")
        settings.put("max_num_env_runner_restarts", 0, taken[1])
    if taken := settings.take("evaluation_num_episodes"):
        settings.put("evaluation_duration", *taken)
        settings.put("evaluation_duration_unit", "episodes", taken[1])


def _schedules(settings: Settings) -> None:
    for name in ("lr", "entropy_coeff"):
        if taken := settings.take(f"{name}_schedule"):
            pairs, source = taken
            start, last = pairs[0][0], pairs[-1][1]
            if start > 0:
                message = f"starts at step {start:,}. Until then its last value holds, as in classic RLlib."
                settings.say("warning", "translated", message, pairs, source)
                pairs = [[step, last] for step in sorted({0, start - 1})] + pairs
            constant = len(pairs) == 1
            if settings.values.get(name) == pairs[0][1] and settings.sources[name].layer <= source.layer:
                settings.take(name)
            settings.put(name, last if constant else pairs, source, rank=1)


def _model(settings: Settings) -> None:
    if taken := settings.take("hiddens"):
        name = "model_config.head_fcnet_hiddens"
        before = settings.sources.get(name)
        layers = settings.values.pop(name) if before and "post_fcnet" in before.key else None
        if layers is not None:
            del settings.sources[name]
        settings.put(name, (layers or []) + taken[0], taken[1])
    if (taken := settings.take("model_config.lstm_use_prev_action_reward")) and taken[0] != -1:
        settings.put("model_config.lstm_use_prev_action", *taken, rank=1)
        settings.put("model_config.lstm_use_prev_reward", *taken, rank=1)
    colour_at = settings.sources.get("model_config.grayscale")
    if (
        colour_at
        and colour_at.key.endswith(".model.grayscale")
        and not settings.values["model_config.grayscale"]
    ):
        message = (
            "is dropped: classic RLlib made Atari frames grey anyway. Under model_config it keeps colour."
        )
        settings.say_of("model_config.grayscale", "info", "ignored", message)
        settings.take("model_config.grayscale")
    # The critics follow model_config unless told otherwise, but policy_model never bore on them.
    layers_at = settings.sources.get("model_config.fcnet_hiddens")
    if settings.algorithm in SAC + CQL and layers_at and "policy_model" in layers_at.key:
        settings.put("model_config.critic_hiddens", list(_CLASSIC_CRITIC), layers_at.beneath_all())


def _buffer_type(settings: Settings) -> None:
    if not (taken := settings.take("replay_buffer_config.type")):
        return
    match = _RLLIB_BUFFER.fullmatch(taken[0])
    if match is None:
        message = "cannot be run: rlrun's replay is uniform (EpisodeReplayBuffer) or prioritised"
        settings.say("error", "unsupported", f"{message} (PrioritizedEpisodeReplayBuffer).", *taken)
    elif settings.algorithm not in DREAMER:
        settings.put("replay_buffer_config.prioritized", bool(match[2]), taken[1])
    elif match[2]:
        settings.say("error", "unsupported", "cannot be run: DreamerV3 needs EpisodeReplayBuffer.", *taken)


def _sequences(settings: Settings) -> None:
    """The replay length, `burn_in` + `max_seq_len`, is derived wherever it is needed and never stored."""
    length = settings.values.get(SEQUENCE_LENGTH, MODEL_DEFAULTS["max_seq_len"])
    if (taken := settings.take("burn_in_len")) and taken[0]:
        burn_in, source = taken
        if burn_in >= length:
            message = f"lies inside max_seq_len, and must be less than its {length}. `burn_in` adds to it."
            settings.say("error", "value", message, burn_in, source)
        elif settings.put("burn_in", burn_in, source):
            length = settings.values[SEQUENCE_LENGTH] = length - burn_in
            settings.sources.setdefault(SEQUENCE_LENGTH, source)
    if taken := settings.take("replay_sequence_length"):
        recurrent = settings.values.get("model_config.use_lstm", settings.algorithm == "R2D2")
        burn_in = settings.values.get("burn_in", 0)
        if settings.algorithm in DQN and recurrent:
            if taken[0] not in (-1, burn_in + length):
                derived = f"burn-in {burn_in} + max_seq_len {length} = {burn_in + length}"
                settings.say("error", "value", f"must be -1, or {derived}. It may be left out.", *taken)
        elif taken[0] > 1:
            settings.say("warning", "ignored", "has no effect: only recurrent DQN replays sequences.", *taken)
        else:
            settings.say("info", "dropped", "is dropped: single steps are replayed anyway.", *taken)
