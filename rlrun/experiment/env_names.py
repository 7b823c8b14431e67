"""Checks what `env` names, and rewrites names that have moved."""

import re

from rlrun.experiment import checks
from rlrun.experiment.findings import Invalid, suggestion
from rlrun.experiment.installed import ATARI_IDS, EXAMPLE_ENVS, GYMNASIUM_ENVS
from rlrun.experiment.locating import Locator
from rlrun.experiment.settings import Settings

EXAMPLES = "ray.rllib.examples."
_VERSIONED = re.compile(r"(.+)-v(\d+)")
_DETERMINISTIC_ATARI = re.compile(r"(\w+)Deterministic-(v[04])")
_ATARI_MEMORY = re.compile(r"(?:ALE/)?(\w+)-ram\w*-v\d")


def settle_env(settings: Settings, locator: Locator) -> None:
    typed, source = settings.values["env"], settings.sources["env"]
    name = typed.removeprefix("ale_py:")
    module, colon, rest = name.rpartition(":")
    if name.startswith(EXAMPLES):
        name = _example_env(settings, name)
        locator.check_code(name, source)
    elif colon and ("-" in rest or "/" in rest):
        locator.check_module(module, source)
    elif colon or ("." in name and not _VERSIONED.fullmatch(name)):
        if settings.checked(checks.IMPORT_PATH, name, source):
            locator.check_code(name, source)
    else:
        try:
            name = _registered_id(settings, name)
        except Invalid as problem:
            # An import may register any name, also one that Gymnasium has retired.
            if not settings.values.get("imports"):
                settings.say_of("env", "error", problem.code, str(problem))
        package = "ale_py" if name in ATARI_IDS else GYMNASIUM_ENVS.get(name, {}).get("package")
        if package:
            locator.check_module(package, source)
    settings.values["env"] = name


def _example_env(settings: Settings, path: str) -> str:
    module, name = re.split(r"[.:](?=[^.:]*$)", path)
    if name not in EXAMPLE_ENVS or module == EXAMPLE_ENVS[name]:
        return path
    moved = f"{EXAMPLE_ENVS[name]}:{name}"
    settings.findings.add(
        "info", "translated", f"RLlib has moved {name} to {moved}.", settings.sources["env"]
    )
    return moved


def _registered_id(settings: Settings, name: str) -> str:
    if name in GYMNASIUM_ENVS or name in ATARI_IDS:
        return name
    if (match := _DETERMINISTIC_ATARI.fullmatch(name)) and (
        same := f"{match[1]}NoFrameskip-{match[2]}"
    ) in ATARI_IDS:
        message = f"is gone from ale-py. {same} is the same game, and rlrun skips its frames by 4."
        settings.say_of("env", "info", "translated", message)
        return same
    if (match := _ATARI_MEMORY.fullmatch(name)) and (game := f"ALE/{match[1]}-v5") in ATARI_IDS:
        raise Invalid(
            f"is retired. The nearest is {game}, with `obs_type: ram` in env_config.", "retired-env"
        )
    versioned = _VERSIONED.fullmatch(name)
    family = versioned[1] if versioned else name
    versions = sorted(known for known in (*GYMNASIUM_ENVS, *ATARI_IDS) if known.rpartition("-v")[0] == family)
    if versions and versioned:
        message = f"is retired, or never was. The nearest version is {versions[-1]}, whose scores may differ:"
        raise Invalid(f"{message}\n--set env={versions[-1]}", "retired-env")
    if versions and not settings.values.get("imports"):
        settings.say_of("env", "info", "translated", f"is read as its newest version, {versions[-1]}.")
        return versions[-1]
    near = suggestion(name, (*GYMNASIUM_ENVS, *ATARI_IDS), closeness=0.8)
    if name in EXAMPLE_ENVS:
        near = f" RLlib's example of this name is {EXAMPLE_ENVS[name]}:{name}."
    fix = "If your own code registers it, name that module in `imports:` or with --import."
    raise Invalid(f"is no env that Gymnasium or ale-py registers.{near}\n{fix}", "missing-env")
