"""Writes the tables of keys into the docs, between `<!-- table: NAME -->` and `<!-- end -->`.

Run it after a change to a key: python scripts/write_key_tables.py
"""

import json
import re
from pathlib import Path

from rlrun.experiment import classic_keys, defaults, experiment_keys, limits, schedulers
from rlrun.experiment.algorithms import ALL, REMOVED
from rlrun.experiment.result_keys import SPELLINGS
from rlrun.experiment.rules import Applied, Combined, Renamed, Section
from rlrun.experiment.unused_keys import UNUSED
from rlrun.experiment.vocabulary import TODAY

PAGES = [Path(__file__).parents[1] / "docs" / name for name in ("experiment-file.md", "classic-files.md")]
OUTCOMES = {"info": "Notice", "warning": "Warning", "error": "Refused"}


def filled(page):
    def fill(match):
        return f"<!-- table: {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- table: ([\w-]+) -->.*?<!-- end -->", fill, page, flags=re.DOTALL)


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def code(names):
    """A row's keys from one section carry its name only once."""
    names = names.split() if isinstance(names, str) else list(names)
    sections = {}
    for name in names:
        section, _, key = name.rpartition(".")
        sections.setdefault(section, []).append(f"`{key}`")
    return "; ".join(f"in `{name}`: " * bool(name) + ", ".join(keys) for name, keys in sections.items())


def value(data):
    return f"`{data if isinstance(data, str) else json.dumps(data)}`"


def scope(rule):
    if rule.on == ALL:
        return ""
    others = [name for name in ALL if name not in rule.on]
    return f" (not {', '.join(others)})" if len(others) < 3 else f" ({', '.join(rule.on)})"


def default_of(name):
    """The most common default first, then the algorithms that differ."""
    owners = {}
    for algorithm in ALL:
        if name in (known := defaults.defaults_of(algorithm)):
            owners.setdefault(value(known[name]), []).append(algorithm)
    ranked = sorted(owners.items(), key=lambda item: -len(item[1]))
    return "; ".join(f"{', '.join(names)}: " * bool(i) + shown for i, (shown, names) in enumerate(ranked))


def config_settings():
    parts = []
    for title, rules in TODAY.items():
        rows = []
        for names, rule in rules:
            if isinstance(rule, Applied | Combined):
                has_defaults = any(map(default_of, names.split())) and not names.startswith("model_config")
                for name in names.split() if has_defaults else [names]:
                    default = default_of(name) if has_defaults else ""
                    rows.append([code(name) + scope(rule), rule.check.expected, default, rule.about])
        parts.append(f"### {title}\n\n{table(['key', 'takes', 'default', 'meaning'], rows)}")
    return "\n\n".join(parts)


def top_level():
    rules = experiment_keys.TRIAL + experiment_keys.EXPERIMENT
    return table(
        ["key", "meaning"], [[code(n), rule.about] for n, rule in rules if isinstance(rule, Applied)]
    )


def scheduler():
    rows = []
    for name, rule in schedulers.SCHEDULER:
        if isinstance(rule, Applied):
            default = schedulers.OPTION_DEFAULTS[rule.on[0]].get(name)
            rows.append(
                [code(name), ", ".join(rule.on), "" if default is None else value(default), rule.about]
            )
    return table(["key", "for", "default", "meaning"], rows)


def fate(rule):
    if isinstance(rule, Renamed):
        return f"`{rule.to}`" + ", over which it wins" * rule.outranks
    if isinstance(rule, Section):
        if rule.prefix != "model_config":
            return "a section, whose keys follow"
        return "`model_config`" + ", over which it wins" * rule.outranks
    if isinstance(rule, Combined):
        return rule.about
    why = re.sub(r"^(is dropped|is not applied|cannot be run): ", "", rule.why)
    unless = ""
    if rule.harmless:
        unless = (
            " unless off"
            if None in rule.harmless and False in rule.harmless
            else f" unless {value(rule.harmless[-1 if rule.harmless[0] is None else 0])}"
        )
    return f"{OUTCOMES[rule.level]}{unless}: {why}"


def fates(rules):
    return table(["key", "becomes"], [[code(names) + scope(rule), fate(rule)] for names, rule in rules])


def classic():
    tables = {
        "Beside `config`": experiment_keys.CLASSIC_TRIAL
        + experiment_keys.CLASSIC_EXPERIMENT
        + experiment_keys.UNUSED,
        **classic_keys.TITLED,
    }
    return "\n\n".join(f"### {title}\n\n{fates(rules)}" for title, rules in tables.items())


def changed_defaults():
    rows = [
        [algorithm, f"`{name}`", value(old) + era, value(new)]
        for changes, era in ((defaults.CHANGED, ""), (defaults.CHANGED_SINCE_EARLY, " (early files)"))
        for algorithm, settings in changes.items()
        for name, (old, new) in settings.items()
    ]
    return table(["algorithm", "key", "classic", "today"], rows)


def removed():
    rows = [
        [", ".join(old for old in REMOVED if REMOVED[old] == new), new]
        for new in dict.fromkeys(REMOVED.values())
    ]
    return table(["removed", "nearest"], rows)


def stated_limits():
    rows = {
        "bytes in a file": limits.FILE_BYTES,
        "values in a file, with aliases expanded": limits.VALUES,
        "characters of text that count as one value": limits.CHARACTERS_IN_A_VALUE,
        "levels of nesting": limits.NESTING,
        "files in a chain of `extends`": limits.EXTENDS,
        "files reached by `extends`": limits.BASE_FILES,
        "trials in a file": limits.TRIALS,
        "trials times the values of each": limits.TRIAL_VALUES,
    }
    return table(["what", "at most"], [[what, f"{most:,}"] for what, most in rows.items()])


TABLES = {
    "top-level": top_level,
    "config": config_settings,
    "unused": lambda: fates(UNUSED),
    "scheduler": scheduler,
    "results": lambda: table(
        ["key", "also spelled"], [[f"`{key}`", code(SPELLINGS[key])] for key in SPELLINGS]
    ),
    "limits": stated_limits,
    "classic": classic,
    "changed-defaults": changed_defaults,
    "removed": removed,
}

if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text()))
