"""The JSON Schema of the experiment file, made from the tables of keys."""

from typing import Any

from rlrun.experiment.algorithms import ALL
from rlrun.experiment.experiment_keys import EXPERIMENT_KEYS, TRIAL_KEYS
from rlrun.experiment.ranges import DISTRIBUTIONS
from rlrun.experiment.result_keys import EVALUATION_KEYS, SPELLINGS
from rlrun.experiment.rules import Applied, Combined, Renamed, Rule, Section, Unused, Vocabulary
from rlrun.experiment.schedulers import SCHEDULER_KEYS
from rlrun.experiment.vocabulary import CONFIG

Schema = dict[str, Any]

# To a YAML 1.1 or 1.2 parser, one or another of 1e-4 and 100_000 is text.
_NUMBER_AS_TEXT = {"type": "string", "pattern": r"^[-+]?([0-9][0-9_]*\.?[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"}
_SEARCH = {
    "description": "A grid, or a distribution to draw from.",
    "type": "object",
    "minProperties": 1,
    "maxProperties": 1,
    "properties": {
        **{name: {"type": "array", "minItems": 1} for name in ("grid_search", "choice")},
        **{
            name: {"type": ["array", "object"], "description": f"[{', '.join(arguments)}]"}
            for name, arguments in DISTRIBUTIONS.items()
        },
    },
    "additionalProperties": False,
}


def json_schema() -> Schema:
    experiment = _mapping(TRIAL_KEYS, "", "experiment")
    properties = experiment["properties"]
    properties |= _mapping(EXPERIMENT_KEYS, "", "experiment")["properties"]
    properties["extends"] = {"type": "string", "description": "A file whose settings this one goes over."}
    properties["run"]["examples"] = list(ALL)
    properties["scheduler"] = {"anyOf": [_mapping(SCHEDULER_KEYS, "", ""), {"type": "string"}]}
    stops = (*SPELLINGS, *(f"evaluation/{key}" for key in EVALUATION_KEYS))
    limit = _searchable({"type": ["number", "null"]})
    properties["stop"] |= {"properties": dict.fromkeys(stops, limit)}
    # A user's own Trainable takes any config.
    experiment["if"] = {"properties": {"run": {"type": "string", "pattern": "[.:]"}}, "required": ["run"]}
    experiment["else"] = {"properties": {"config": {"anyOf": [_reference("config"), _reference("search")]}}}
    rules = (rule for rules in CONFIG.rules.values() for rule in rules)
    sections = dict.fromkeys(rule.prefix for rule in rules if isinstance(rule, Section))
    named = {
        "type": "object",
        "properties": {"extends": properties["extends"]},
        "additionalProperties": _reference("experiment"),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rlrun experiment file",
        "if": {"anyOf": [{"required": [key]} for key in ("run", "env", "stop", "config")]},
        "then": _reference("experiment"),
        "else": named,
        "definitions": {
            "experiment": experiment,
            "config": _mapping(CONFIG, "", "config"),
            **{name: _mapping(CONFIG, f"{name}.", "") for name in sections},
            "search": _SEARCH,
            "number_as_text": _NUMBER_AS_TEXT,
        },
    }


def _reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _mapping(vocabulary: Vocabulary, prefix: str, own_name: str) -> Schema:
    properties = {}
    for key in vocabulary.names_under(prefix):
        rules = vocabulary.rules[prefix + key]
        options = [_value(vocabulary, rule) for rule in rules]
        if not prefix and key in vocabulary.groups:
            options.append(_reference(own_name))
        schema = options[0] if len(options) == 1 else {"anyOf": options}
        properties[key] = {**schema, "description": _description(rules[0])}
    if not prefix:
        properties |= {group: _reference(own_name) for group in sorted(vocabulary.groups - properties.keys())}
    # A user's RLModule may read any key of model_config, and evaluation_config may repeat any of config.
    is_open = prefix in ("model_config.", "evaluation_config.")
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": is_open}


def _value(vocabulary: Vocabulary, rule: Rule) -> Schema:
    if isinstance(rule, Section):
        return {"anyOf": [_reference(rule.prefix), _reference("search")]}
    if isinstance(rule, Applied):
        return _searchable(rule.check.schema)
    if isinstance(rule, Unused):
        return {}
    check = rule.check if isinstance(rule, Combined) else rule.check or vocabulary.check_of(rule.to, None)
    return _searchable({"anyOf": [check.schema, {"type": "null"}]})


def _searchable(schema: Schema) -> Schema:
    return {"anyOf": [*_alternatives(schema), _reference("search")]}


def _alternatives(schema: Schema) -> list[Schema]:
    if "anyOf" in schema:
        return [option for inner in schema["anyOf"] for option in _alternatives(inner)]
    if "items" in schema:
        return [{**schema, "items": _searchable(schema["items"])}]
    is_number = any(kind in schema.get("type", "") for kind in ("number", "integer"))
    return [schema, _reference("number_as_text")] if is_number else [schema]


def _description(rule: Rule) -> str:
    if isinstance(rule, Renamed):
        return f"Another name for {rule.to}."
    if isinstance(rule, Section):
        return f"The keys of {rule.prefix}."
    if isinstance(rule, Unused):
        return f"It {rule.why}"
    scope = f" For {', '.join(rule.on)}." if set(rule.on) < set(ALL) else ""
    return f"{rule.about} It takes {rule.check.expected}.{scope}".strip()
