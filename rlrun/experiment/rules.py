"""What can become of a key. The tables of keys are written in these terms."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rlrun.experiment.algorithms import ALL
from rlrun.experiment.checks import Check
from rlrun.notices import Level

OFF: tuple[Any, ...] = (None, False, {}, [])


class Applied(NamedTuple):
    """The key is one of rlrun's own settings."""

    check: Check
    about: str
    on: tuple[str, ...] = ALL


class Renamed(NamedTuple):
    """Another spelling of a setting."""

    to: str
    check: Check | None = None
    """Only where the value is written in another way as well."""
    on: tuple[str, ...] = ALL
    outranks: bool = False
    """Whether RLlib let it win over the other spelling. Otherwise two that disagree are an error."""


class Combined(NamedTuple):
    """Makes up a setting together with other keys; a later step takes it out again."""

    check: Check
    about: str
    on: tuple[str, ...] = ALL


class Section(NamedTuple):
    """A mapping whose keys are looked up with this prefix."""

    prefix: str
    on: tuple[str, ...] = ALL
    outranks: bool = False


class Unused(NamedTuple):
    """Dropped (info), replaced by a near equivalent (warning) or refused (error)."""

    level: Level
    why: str
    """Goes on from `key: value`."""
    on: tuple[str, ...] = ALL
    harmless: tuple[Any, ...] = OFF
    """The values that ask for what rlrun does anyway."""
    quiet: bool = False
    """Whether a harmless value passes without a notice."""


Rule = Applied | Renamed | Combined | Section | Unused
Table = list[tuple[str, Rule]]
"""Names, with spaces between, and their rule. The first row that is `on` the algorithm holds."""


def dropped(why: str, on: tuple[str, ...] = ALL) -> Unused:
    return Unused("info", f"is dropped: {why}.", on, harmless=())


def replaced(why: str, on: tuple[str, ...] = ALL, harmless: tuple[Any, ...] = OFF) -> Unused:
    return Unused("warning", f"is not applied: {why}.", on, harmless)


def refused(why: str, on: tuple[str, ...] = ALL, harmless: tuple[Any, ...] = OFF) -> Unused:
    return Unused("error", f"cannot be run: {why}.", on, harmless)


def within(prefix: str, names: str) -> str:
    return " ".join(f"{prefix}.{name}" for name in names.split())


class Vocabulary:
    """Tables, looked up by name."""

    def __init__(
        self,
        *tables: Table,
        classic: Table,
        last: Table,
        groups: Iterable[str] = (),
        elsewhere: Iterable[str] = (),
    ) -> None:
        self.groups = frozenset(groups)
        """Keys that only gather others, which mean the same outside them."""
        self.elsewhere = frozenset(elsewhere)
        """Keys that are read at the same level, by another vocabulary."""
        self.rules: dict[str, list[Rule]] = {}
        self._classic = {id(rule) for _, rule in classic}
        for table in (*tables, classic, last):
            for names, rule in table:
                for name in names.split():
                    self.rules.setdefault(name, []).append(rule)

    def rule(self, name: str, algorithm: str | None) -> Rule | None:
        """With no algorithm, the rule of the first that has this key."""
        for rule in self.rules.get(name, ()):
            if algorithm is None or algorithm in rule.on:
                return rule
        return None

    def is_classic(self, rule: Rule) -> bool:
        return id(rule) in self._classic

    def check_of(self, name: str, algorithm: str | None) -> Check:
        rule = self.rule(name, algorithm)
        assert isinstance(rule, Applied | Combined), name
        return rule.check

    def names_under(self, prefix: str) -> list[str]:
        names = (name.removeprefix(prefix) for name in self.rules if name.startswith(prefix))
        return [name for name in names if "." not in name]
