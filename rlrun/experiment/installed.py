"""RLlib's keys and defaults and Gymnasium's ids, as `scripts/write_installed_table.py` recorded them."""

import json
from pathlib import Path
from typing import Any

_TABLE = json.loads(Path(__file__).with_name("installed.json").read_bytes())

DEFAULTS: dict[str, dict[str, Any]] = _TABLE["defaults"]
"""Under `all` those of AlgorithmConfig, and under each algorithm's name what it adds or changes."""
BUILDERS: dict[str, list[str]] = _TABLE["builders"]
MODEL_DEFAULTS: dict[str, Any] = _TABLE["model_config"]
CLASSIC_MODEL_DEFAULTS: dict[str, Any] = _TABLE["classic_model"]
ACTIVATIONS: list[str] = _TABLE["activations"]
INITIALIZERS: list[str] = _TABLE["initializers"]
LEARNER_WORDS: list[str] = _TABLE["learner_words"]
"""Every name that RLlib's learners could give a metric, and more."""
GYMNASIUM_ENVS: dict[str, dict[str, Any]] = _TABLE["envs"]
ATARI_IDS = frozenset(_TABLE["atari"])
EXAMPLE_ENVS: dict[str, str] = _TABLE["example_envs"]
