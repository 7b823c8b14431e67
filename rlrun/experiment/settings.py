"""Applies a vocabulary's rules to what was typed."""

from collections.abc import Callable
from typing import Any

from rlrun.experiment import checks
from rlrun.experiment.blocks import Block, Source
from rlrun.experiment.findings import Findings, Invalid, located, shown, suggestion
from rlrun.experiment.installed import DEFAULTS
from rlrun.experiment.rules import Applied, Renamed, Rule, Section, Unused, Vocabulary
from rlrun.experiment.search import is_search
from rlrun.experiment.values import read_scalar
from rlrun.notices import Level

_CODES = {"info": "dropped", "warning": "replaced", "error": "unsupported"}
_DEAD_KEYS = {key for table in DEFAULTS.values() for key, value in table.items() if value == -1}
"""RLlib writes -1 for one of these that was never set."""


class Settings:
    """Checked values under their dotted canonical names, each with its source."""

    def __init__(self, vocabulary: Vocabulary, algorithm: str | None, findings: Findings) -> None:
        self.vocabulary, self.algorithm, self.findings = vocabulary, algorithm, findings
        self.values: dict[str, Any] = {}
        self.sources: dict[str, Source] = {}
        self.classic: dict[str, Source] = {}
        """The classic keys that were met."""
        self.unknown: dict[str, tuple[Any, Source]] = {}
        self._ranks: dict[str, int] = {}

    def read(self, block: Block, prefix: str = "", *, typed: str = "", rank: int = 0) -> None:
        """Unknown keys are set aside, for `refuse_unknown`."""
        for key, value, source in block.entries():
            name = f"{prefix}{key}"
            source = source.spelt(f"{typed}{key}") if typed else source
            if is_search(value) and self.findings.has_error_on(source):
                continue
            rules = self.vocabulary.rules.get(name)
            if name in self.vocabulary.groups and (isinstance(value, Block) or not rules):
                self._read_section(value, "", source, rank)
            elif rules is None and key in block.anchored:
                self.findings.add("info", "anchor", f"{source.key} is no setting, only an anchor.", source)
            elif rules is None:
                self.unknown[name] = value, source
            elif rule := self.vocabulary.rule(name, self.algorithm):
                if self.vocabulary.is_classic(rule):
                    self.classic[name] = source
                self._apply(rule, name, value, source, rank)
            else:
                owners = ", ".join(dict.fromkeys(owner for rule in rules for owner in rule.on))
                message = f"has no effect: {self.algorithm} has no such setting. It belongs to {owners}."
                self.say("warning" if value else "info", "ignored", message, value, source)

    def refuse_unknown(self, hint_for: Callable[[str], str] = lambda _: "") -> None:
        for name, (_, source) in self.unknown.items():
            section, dot, key = name.rpartition(".")
            names = self.vocabulary.names_under(section + dot)
            usable = [n for n in names if self.vocabulary.rule(section + dot + n, self.algorithm)]
            if not section:
                usable += [*self.vocabulary.groups, *self.vocabulary.elsewhere]
            hint = hint_for(name) or suggestion(key, usable)
            self.findings.error("unknown-key", f"{shown(source.key)} is no known key.{hint}", source)

    def put(self, name: str, value: Any, source: Source, rank: int = 0) -> bool:
        """Settles between two spellings: by layer, then by rank. Returns whether this value now holds."""
        if earlier := self.sources.get(name):
            kept = self.values[name]
            if earlier.layer != source.layer:
                wins = source.layer > earlier.layer
                if isinstance(kept, dict) and isinstance(value, dict):
                    value = self.values[name] = {**kept, **value} if wins else {**value, **kept}
            elif kept == value:
                return True
            elif rank != self._ranks[name]:
                wins = rank > self._ranks[name]
                winner, loser, lost = (source, earlier, kept) if wins else (earlier, source, value)
                message = f"has no effect: {located(winner)} takes its place, as it did in RLlib."
                self.say("warning", "ignored", message, lost, loser)
            else:
                wins = False
                message = f"disagrees with {located(earlier)}, which sets the same to {shown(kept)}."
                self.say("error", "conflict", f"{message} Remove one of the two.", value, source)
            if not wins:
                return False
        self.values[name], self.sources[name], self._ranks[name] = value, source, rank
        return True

    def take(self, name: str) -> tuple[Any, Source] | None:
        return (self.values.pop(name), self.sources.pop(name)) if name in self.values else None

    def checked(self, check: Callable[[Any], Any], value: Any, source: Source) -> Any:
        """The canonical value; if there is none, None and an error."""
        try:
            return check(value)
        except Invalid as problem:
            self.say("error", problem.code, str(problem), value, source)
            return None

    def say(self, level: Level, code: str, message: str, value: Any, source: Source) -> None:
        self.findings.add(level, code, f"{source.key}: {shown(value)} {message}", source)

    def say_of(self, name: str, level: Level, code: str, message: str) -> None:
        self.say(level, code, message, self.values[name], self.sources[name])

    def _apply(self, rule: Rule, name: str, value: Any, source: Source, rank: int) -> None:
        never_set = value == -1 and name in _DEAD_KEYS
        if isinstance(rule, Section):
            self._read_section(value, f"{rule.prefix}.", source, rank + rule.outranks)
        elif isinstance(rule, Unused) and not never_set:
            self._leave_unused(rule, value, source)
        elif isinstance(rule, Unused) or (not isinstance(rule, Applied) and (value is None or never_set)):
            self.say("info", "dropped", "counts as not set.", value, source)
        else:
            try:
                if isinstance(rule, Renamed):
                    check = rule.check or self.vocabulary.check_of(rule.to, self.algorithm)
                    self.put(rule.to, check(value), source, rank + rule.outranks)
                else:
                    self.put(name, rule.check(value), source, rank)
            except Invalid as problem:
                self.say("error", problem.code, str(problem), value, source)

    def _read_section(self, value: Any, prefix: str, source: Source, rank: int) -> None:
        if isinstance(value, Block):
            self.read(value, prefix, typed=f"{source.key}.", rank=rank)
        else:
            self.checked(checks.MAPPING, value, source)

    def _leave_unused(self, rule: Unused, value: Any, source: Source) -> None:
        meant = read_scalar(value.lower()) if isinstance(value, str) else value
        if meant not in rule.harmless:
            self.say(rule.level, _CODES[rule.level], rule.why, value, source)
        elif not rule.quiet:
            self.say("info", "dropped", "is dropped: it asks for nothing that rlrun lacks.", value, source)
