"""CSV files in which users' text stays text."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rlrun.notices import UserError

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The columns are all the keys of all the rows. None is an empty cell; lists and mappings are JSON."""
    rows = list(rows)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", newline="", encoding="utf-8", errors="replace") as stream:
            writer = csv.writer(stream)
            writer.writerow(map(_cell, columns))
            writer.writerows(map(_cell, map(row.get, columns)) for row in rows)
    except OSError as error:
        raise UserError(f"{file} cannot be written: {error.strerror}.") from None


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_STARTS_A_FORMULA) else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | tuple | dict) else value
