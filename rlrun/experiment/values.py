"""Single values as people type them."""

import re
from typing import Any

_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL", "None")),
    **dict.fromkeys(("true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"), False),
}
_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_WHOLE = re.compile(rf"[-+]?{_DIGITS}")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-fA-F]+")
_DECIMAL = re.compile(rf"[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF|nan|NaN|NAN)")
_LONGEST_NUMBER = 400


def read_scalar(text: str) -> Any:
    """What unquoted text stands for. Unlike in YAML 1.1, 1e-4 is a number, and dates and 1:30 are text."""
    if text in _WORDS:
        return _WORDS[text]
    if len(text) <= _LONGEST_NUMBER:
        if _WHOLE.fullmatch(text):
            return int(text)
        if _DECIMAL.fullmatch(text):
            return float(text)
        if _HEXADECIMAL.fullmatch(text):
            return int(text, 16)
        if _NOT_FINITE.fullmatch(text):
            return float(text.replace(".", ""))
    return text


def read_value(text: str) -> Any:
    """The value of a `--set`, as plain data. Raises UserError if it is no YAML."""
    from rlrun.experiment.blocks import plain
    from rlrun.experiment.document import read_text
    from rlrun.experiment.findings import Findings

    return plain(read_text(text, Findings(), file="--set", numbered=False))
