"""One point of an experiment's search space, checked and translated."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.algorithms import ALL, algorithm_named
from rlrun.experiment.blocks import Block, Source, plain
from rlrun.experiment.config import Config, complete_config, read_config
from rlrun.experiment.env_names import EXAMPLES, settle_env
from rlrun.experiment.experiment_keys import CHECKPOINT_KEYS, TRIAL, TRIAL_KEYS
from rlrun.experiment.findings import Findings, Invalid, shown
from rlrun.experiment.installed import ATARI_IDS, CLASSIC_MODEL_DEFAULTS
from rlrun.experiment.locating import Locator
from rlrun.experiment.settings import Settings
from rlrun.experiment.stops import read_stops
from rlrun.experiment.trial import with_value
from rlrun.experiment.vocabulary import CONFIG

_FIELDS = {name: name for name, _ in TRIAL if not name.startswith("config")}
_FIELDS["num_to_keep"] = "checkpoints_to_keep"


@dataclass(frozen=True, kw_only=True)
class Point:
    fields: dict[str, Any]
    """For Trial, but for those that depend on the seed and the search."""
    written: dict[str, Any]
    """As `resolve` prints it, without the seed."""
    seed: int | None
    places: dict[str, Source]


@dataclass(frozen=True, kw_only=True)
class PointReader:
    experiment: Source
    """Stands where the experiment begins, with its name for a key."""
    imports: tuple[str, ...]
    locator: Locator
    findings: Findings

    def read(self, tree: Block, fallbacks: Mapping[str, tuple[Any, Source]]) -> Point | None:
        """None if anything is wrong. Each of the `fallbacks` holds unless config has that dotted name."""
        errors = self.findings.errors_met
        outer = Settings(TRIAL_KEYS, None, self.findings)
        outer.read(tree)
        outer.refuse_unknown(_misplaced)
        self._check_code(outer)
        run, removed = self._run(outer, tree)
        block = outer.values.get("config") or Block()
        if run is not None and run not in ALL:
            config, seed, places = _as_written(block, fallbacks)
        else:
            inner = Settings(CONFIG, run, self.findings)
            inner.classic |= outer.classic
            for name, (value, source) in fallbacks.items():
                inner.put(name, value, source.beneath_all())
            if not removed:
                read_config(inner, block, self.locator)
            self._settle_env(outer, inner, tree)
            taken = inner.take("seed")
            if run is None:
                return None
            config, seed = complete_config(inner, outer, self.locator), taken[0] if taken else None
            places = {**inner.sources, **({"seed": taken[1]} if taken else {})}
        stops = read_stops(
            outer.values.get("stop") or Block(), run, outer.values.get("env"), config.complete, self.findings
        )
        if self.findings.errors_met > errors:
            return None
        values = {**outer.values, "run": run, "stop": stops.values}
        return Point(
            fields={"env": None, "config": config.complete}
            | {field: values[name] for name, field in _FIELDS.items() if name in values},
            written=_written(values, config),
            seed=seed,
            places={
                **outer.sources,
                **{f"config.{name}": source for name, source in places.items()},
                **{f"stop.{name}": source for name, source in stops.sources.items()},
            },
        )

    def _run(self, outer: Settings, tree: Block) -> tuple[str | None, bool]:
        """Also whether it is a removed algorithm, whose own keys would only add errors."""
        if "run" not in outer.values:
            if "run" not in tree:
                self._missing("run", "an algorithm, as in `run: PPO`")
            return None, False
        try:
            run = algorithm_named(outer.values["run"])
        except Invalid as problem:
            outer.say_of("run", "error", problem.code, str(problem))
            return None, problem.code == "removed-algorithm"
        if run not in ALL:
            self.locator.check_code(run, outer.sources["run"])
        elif outer.values.get("env_steps_key"):
            outer.say_of(
                "env_steps_key", "info", "dropped", f"is dropped: rlrun counts {run}'s steps itself."
            )
            outer.take("env_steps_key")
        return run, False

    def _check_code(self, outer: Settings) -> None:
        if self.imports:
            outer.values["imports"] = list(dict.fromkeys([*outer.values.get("imports", ()), *self.imports]))
            outer.sources.setdefault("imports", Source(key="--import"))
        for module in outer.values.get("imports", ()):
            self.locator.check_module(module, outer.sources["imports"])
        for wrapper in outer.values.get("wrappers", ()):
            self.locator.check_code(next(iter(wrapper)), outer.sources["wrappers"])

    def _settle_env(self, outer: Settings, inner: Settings, tree: Block) -> None:
        if outer.values.get("env") is None:
            outer.take("env")
        if taken := inner.take("env"):
            outer.put("env", *taken, rank=-1)
        if "env" not in outer.values:
            if tree.get("env") is None:
                self._missing("env", "a Gymnasium id or an import path, as in `env: CartPole-v1`")
            return
        settle_env(outer, self.locator)
        if outer.values["env"] not in ATARI_IDS or outer.values.get("wrappers"):
            _leave_frames_alone(inner)
        env_config = inner.values.get("env_config", {})
        if outer.values["env"].startswith(EXAMPLES) and isinstance(env_config.get("config"), dict):
            message = "is unwrapped: today's RLlib hands this env its settings without `config` around them."
            inner.say_of("env_config", "info", "translated", message)
            rest = {key: value for key, value in env_config.items() if key != "config"}
            inner.values["env_config"] = env_config["config"] | rest

    def _missing(self, key: str, what: str) -> None:
        message = f"The experiment {shown(self.experiment.key)} has no `{key}`. It needs {what}."
        self.findings.error("missing-key", message, self.experiment.spelt(key))


def _misplaced(name: str) -> str:
    if name in ("algo", "algorithm", "trainer"):
        return " The algorithm is named by `run`."
    return " It belongs under `config`." if name in CONFIG.rules else ""


def _leave_frames_alone(inner: Settings) -> None:
    for key in ("dim", "grayscale", "framestack"):
        if taken := inner.take(f"model_config.{key}"):
            message = "has no effect: only Atari ids without `wrappers` are preprocessed. Use `wrappers`."
            inner.say(
                "info" if taken[0] == CLASSIC_MODEL_DEFAULTS[key] else "warning", "ignored", message, *taken
            )


def _as_written(
    block: Block, fallbacks: Mapping[str, tuple[Any, Source]]
) -> tuple[Config, int | None, dict[str, Source]]:
    config, places = plain(block), {str(key): at.spelt(f"config.{key}") for key, _, at in block.entries()}
    for name, (value, source) in fallbacks.items():
        if value_at(config, name) is None:
            config = with_value(config, name.split("."), value)
            places[name] = source
    try:
        seed = checks.SEED(config["seed"]) if type(config.get("seed")) is int else None
    except Invalid:
        seed = None
    typed = config if seed is None else {key: value for key, value in config.items() if key != "seed"}
    return Config(typed, {}, config), seed, places


def value_at(config: Any, name: str) -> Any:
    if name in config:
        return config[name]
    for key in name.split("."):
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _written(values: dict[str, Any], config: Config) -> dict[str, Any]:
    written = {name: values[name] for name in _FIELDS if name in values and name not in CHECKPOINT_KEYS}
    if checkpoints := {name: values[name] for name in CHECKPOINT_KEYS if name in values}:
        written["checkpoint_config"] = checkpoints
    written["config"] = config.typed
    if config.defaults:
        written["config_defaults"] = config.defaults
    return written
