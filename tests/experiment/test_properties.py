"""What holds for any file."""

import copy
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from rlrun.api.planning import plan_of
from rlrun.budget.document import trials_as_data
from rlrun.experiment.experiment_keys import TOP_LEVEL_NAMES
from rlrun.experiment.load import load_experiments
from rlrun.experiment.schedulers import SCHEDULER_KEYS
from rlrun.experiment.vocabulary import CONFIG
from rlrun.experiment.writing import as_yaml
from rlrun.notices import UserError

repeatable = settings(
    max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)

TRICKY = st.sampled_from(
    ["1e-4", "None", "no", "a,", " a", "", "é: #", "007", "<<", "~", "a\nb", "2024-01-01"]
)
SCALARS = st.none() | st.booleans() | st.integers(-2, 40) | st.floats(allow_nan=False) | TRICKY
ENV_CONFIG = st.dictionaries(TRICKY | st.integers(0, 3), SCALARS | st.lists(SCALARS, max_size=2), max_size=3)
SIZES = {
    ("num_workers", "num_env_runners"): st.integers(0, 5),
    ("num_envs_per_worker", "num_envs_per_env_runner"): st.integers(1, 8),
    ("sample_batch_size", "rollout_fragment_length"): st.integers(1, 50),
    ("timesteps_per_iteration", "min_sample_timesteps_per_iteration"): st.integers(0, 5000),
    ("num_sgd_iter", "num_epochs"): st.integers(1, 4),
    ("learning_starts", "num_steps_sampled_before_learning_starts"): st.integers(0, 900),
    ("train_batch_size", "train_batch_size_per_learner"): st.integers(64, 900),
}
SEARCHES = {
    "gamma": st.sampled_from([0.9, {"uniform": [0.5, 1]}, {"grid_search": [0.5, "0.6", 0.5]}]),
    "framework": st.just({"grid_search": ["tf", "torch"]}),
    "seed": st.sampled_from([3, {"grid_search": [1, 2]}, {"randint": [0, 99]}]),
    "model": st.just({"max_seq_len": {"choice": [8, 9]}, "post_fcnet_hiddens": [{"grid_search": [4, 8]}]}),
    "env_config": ENV_CONFIG
    | st.fixed_dictionaries({"grid_search": st.lists(ENV_CONFIG, min_size=1, max_size=2)}),
    "burn_in_len": st.just(2),
    "evaluation_interval": st.just(2),
}
PBT = {"type": "pbt", "perturbation_interval": 500, "hyperparam_mutations": {"gamma": {"uniform": [0.5, 1]}}}
TOP = {
    "num_samples": st.integers(1, 3),
    "seeds": st.just([4, 5]),
    "checkpoint_freq": st.just({"grid_search": [1, 2]}),
    "stop_mode": st.just("iteration"),
    "max_env_instances": st.just(100),
    "scheduler": st.sampled_from([PBT, {"type": "asha", "max_t": 4}]),
}


@st.composite
def twins(draw, searches=True):
    """One experiment in the classic vocabulary, and in today's."""
    sizes = draw(st.fixed_dictionaries({}, optional=SIZES))
    shared = draw(st.fixed_dictionaries({}, optional=SEARCHES)) if searches else {}
    top = draw(st.fixed_dictionaries({}, optional=TOP)) if searches else {}
    runs = [
        "PPO",
        "DQN",
        "SAC",
        "IMPALA",
        "APPO",
        "R2D2",
        *([{"grid_search": ["PPO", "DQN"]}, "json:Own"] if searches else []),
    ]
    run, limit = draw(st.sampled_from(runs)), draw(st.integers(1, 30_000))
    return [
        {
            "run": run,
            "env": "CartPole-v1",
            "stop": {stop: limit},
            "config": {names[era]: value for names, value in sizes.items()} | shared,
            **top,
        }
        for era, stop in enumerate(("timesteps_total", "env_runners/num_env_steps_sampled_lifetime"))
    ]


def planned(experiments):
    return trials_as_data(plan_of(experiments, cpus=4, gpus=0, memory_bytes=2**36))


def outcome(inline):
    try:
        return load_experiments(None, inline=inline)
    except UserError as error:
        return error.notices


def assert_resolves_to_itself(experiments):
    text = as_yaml(experiments.resolved)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "resolved.yaml")
        path.write_bytes(text.encode())
        again = load_experiments(path, search_path=experiments.search_path)
    assert as_yaml(again.resolved) == text
    assert again.experiments == experiments.experiments
    return again


@repeatable
@given(twins())
def test_checking_never_changes_its_input_and_always_gives_the_same_answer(pair):
    before = copy.deepcopy(pair[0])
    assert outcome(pair[0]) == outcome(pair[0])
    assert pair[0] == before


@repeatable
@given(twins())
def test_resolve_of_its_own_output_is_the_same_text_and_the_same_plan(pair):
    experiments = outcome(pair[0])
    assume(not isinstance(experiments, tuple))
    assert planned(assert_resolves_to_itself(experiments)) == planned(experiments)
    assert_resolves_to_itself(experiments.with_seed(9))


@repeatable
@given(twins(searches=False))
def test_a_classic_file_and_its_modern_twin_give_the_same_plan(pair):
    classic, modern = (load_experiments(None, inline=inline) for inline in pair)
    assert classic.trials == modern.trials
    assert planned(classic) == planned(modern)


WORDS = st.sampled_from(
    ["grid_search", "uniform", "choice", "type", "pbt", "asha", "at", "config", "params", "auto", "lr"]
)
JUNK = st.recursive(
    SCALARS | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS | st.integers(0, 1), inner, max_size=2),
    max_leaves=5,
)
PATHS = st.one_of(
    st.sampled_from(sorted(TOP_LEVEL_NAMES)),
    st.sampled_from([f"config.{name}" for name in CONFIG.rules]),
    st.sampled_from([f"scheduler.{name}" for name in SCHEDULER_KEYS.rules]),
)


@settings(repeatable, max_examples=400)
@given(st.sampled_from(["PPO", "R2D2", "SAC", "APPO", "DreamerV3", "BC", "json:Own"]), PATHS, JUNK)
def test_any_value_of_any_key_is_read_or_refused_without_a_traceback(run, path, value):
    inline = {
        "run": run,
        "env": "CartPole-v1",
        **({"scheduler": dict(PBT)} if path.startswith("scheduler.") else {}),
    }
    *sections, key = path.split(".")
    target = inline
    for section in sections:
        target = target.setdefault(section, {})
    target[key] = value
    experiments = outcome(inline)
    if isinstance(experiments, tuple):
        assert any(notice.level == "error" for notice in experiments)
    else:
        assert_resolves_to_itself(experiments)
