"""An algorithm's `config`: what was typed, checked and translated, and the defaults for the rest."""

from typing import Any, NamedTuple

from rlrun.experiment.algorithms import DREAMER, OFFLINE
from rlrun.experiment.blocks import Block, Source, plain
from rlrun.experiment.cases import check_cases
from rlrun.experiment.combining import combine
from rlrun.experiment.consistency import Consistency
from rlrun.experiment.defaults import defaults_of, warn_of_changed_defaults
from rlrun.experiment.document import read_file
from rlrun.experiment.experiment_keys import TOP_LEVEL_NAMES
from rlrun.experiment.locating import Locator
from rlrun.experiment.policies import settle_policies
from rlrun.experiment.recordings import data_files
from rlrun.experiment.settings import Settings
from rlrun.experiment.trial import nested
from rlrun.experiment.vocabulary import CONFIG

_CODE = (
    *("rl_module_spec.", "learner_class", "env_to_module_connector", "module_to_env_connector"),
    *("learner_connector", "callback", "policy_mapping_fn"),
)
_ORDER = {name: index for index, name in enumerate(CONFIG.rules)}


class Config(NamedTuple):
    typed: dict[str, Any]
    """What the file set, as `resolve` prints it."""
    defaults: dict[str, Any]
    """The rest, by dotted name."""
    complete: dict[str, Any]
    """What the trial gets."""


def read_config(settings: Settings, block: Block, locator: Locator) -> None:
    """Leaves `env` and `seed` among the settings, for the caller to take."""
    settings.read(block, typed="config.")
    _keep_for_own_module(settings)
    _warn_of_evaluation_overrides(settings)
    settings.refuse_unknown(_misplaced)
    combine(settings)
    settle_policies(settings)
    _read_cases(settings, locator)
    for name, value in settings.values.items():
        if name.startswith(_CODE) and isinstance(value, str | list) and value != "random":
            for path in [value] if isinstance(value, str) else value:
                locator.check_code(path, settings.sources[name])


def complete_config(settings: Settings, outer: Settings, locator: Locator) -> Config:
    algorithm = settings.algorithm
    assert algorithm is not None
    data = _find_data(settings, outer, locator) if algorithm in OFFLINE else None
    defaults = plain(defaults_of(algorithm)) | _recorded_defaults(
        settings, outer.values.get("config_defaults")
    )
    Consistency(settings, defaults).settle()
    warn_of_changed_defaults(settings)
    typed = {name: settings.values[name] for name in sorted(settings.values, key=_position)}
    complete = {"lr": None, "model_config": {}, "callback_functions": {}, **nested(defaults | typed)}
    module = {"module_class": None, "catalog_class": None, **complete.get("rl_module_spec", {})}
    complete["rl_module_spec"] = module if any(module.values()) else None
    if algorithm in DREAMER:
        complete["train_batch_size"] = complete["batch_size_B"] * complete["batch_length_T"]
    if data is not None:
        complete["input"] = data
    left = {name: defaults[name] for name in sorted(defaults, key=_position) if name not in typed}
    return Config(nested(typed), left, complete)


def _position(name: str) -> int:
    return _ORDER.get(name, len(_ORDER))


def _recorded_defaults(settings: Settings, recorded: Block | None) -> dict[str, Any]:
    """The defaults that `resolve` wrote down hold, whatever a later RLlib makes of them."""
    defaults = {}
    assert settings.algorithm is not None
    today = defaults_of(settings.algorithm)
    for name, value, source in recorded.entries() if recorded else ():
        if name in today:
            if value != today[name]:
                defaults[name] = settings.checked(CONFIG.check_of(name, settings.algorithm), value, source)
        elif name not in CONFIG.rules:
            settings.findings.error("unknown-key", f"config_defaults has no key {name}.", source)
    return {name: plain(value) for name, value in defaults.items() if value is not None}


def _misplaced(name: str) -> str:
    if name in TOP_LEVEL_NAMES:
        return " It belongs beside `config`, not in it."
    if f"model_config.{name}" in CONFIG.rules:
        return " It belongs under `model_config`."
    section, _, key = name.partition(".")
    return f" It belongs beside `{section}`, not in it." if key in CONFIG.rules else ""


def _keep_for_own_module(settings: Settings) -> None:
    """A user's RLModule or Catalog may read any key of `model_config`."""
    if settings.values.get("rl_module_spec.module_class") or settings.values.get(
        "rl_module_spec.catalog_class"
    ):
        for name in [name for name in settings.unknown if name.startswith("model_config.")]:
            value, source = settings.unknown.pop(name)
            settings.put(name, plain(value), source)


def _warn_of_evaluation_overrides(settings: Settings) -> None:
    for name in [name for name in settings.unknown if name.startswith("evaluation_config.")]:
        if name.partition(".")[2] in CONFIG.rules:
            message = "is not applied: evaluation differs from training only in explore and env_config."
            settings.say("warning", "replaced", message, *settings.unknown.pop(name))


def _read_cases(settings: Settings, locator: Locator) -> None:
    cases = settings.values.get("evaluation_cases")
    if cases is None:
        return
    source = settings.sources["evaluation_cases"]
    if isinstance(cases, list):
        settings.values["evaluation_cases"] = check_cases(cases, source, settings.findings)
    elif path := locator.path(cases):
        if path not in locator.cases:
            entries = read_file(path, settings.findings, named_at=source)
            locator.cases[path] = check_cases(entries, Source(key="cases", file=str(path)), settings.findings)
        settings.values["evaluation_cases"] = locator.cases[path]
    else:
        message = "is no file beside the experiment file or in the working folder."
        settings.say("error", "file", message, cases, source)
        settings.take("evaluation_cases")


def _find_data(settings: Settings, outer: Settings, locator: Locator) -> list[str]:
    for name in ("input_config.path", "input_config.paths"):
        if taken := settings.take(name):
            if settings.values.get("input") == ["dataset"]:
                settings.take("input")
            settings.put("input", *taken)
    fix = "Record episodes with `rlrun evaluate CKPT --record DIR`, and give DIR as config.input."
    if "input" not in settings.values:
        outer.say_of("run", "error", "missing-data", f"learns from recorded data, and has none.\n{fix}")
        return []
    paths = []
    for name in settings.values["input"]:
        path = locator.path(name.removeprefix("local://").removeprefix("file://"))
        if path is None:
            problem = "is a data set that is not on this machine."
        elif not data_files(path):
            problem = "holds no .parquet or .json file. An archive must be unpacked first."
        else:
            paths.append(str(path))
            continue
        settings.say("error", "missing-data", f"{problem}\n{fix}", name, settings.sources["input"])
    return paths
