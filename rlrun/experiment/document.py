"""YAML or JSON text to Blocks, lists and scalars, within the stated limits."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rlrun.experiment import limits
from rlrun.experiment.blocks import TOO_DEEP, Block, Source
from rlrun.experiment.findings import Findings, shown
from rlrun.experiment.values import read_scalar
from rlrun.notices import Place, UserError

_STANDARD_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = ("str", "int", "float", "bool", "null", "map", "seq", "python/tuple")
_STRAY_COMMA = re.compile(r"[^\s,]+ *,")
_MERGE_KEY = "<<"
_NO_BREAK_SPACE = (
    "This line has a no-break space, as text from a web page does. Replace it with an ordinary one."
)
_USUAL_CAUSES = {
    r" *\t\s*[^\s#]": "This line is indented with a tab. YAML allows only spaces.",
    r"[^#]*\N{NO-BREAK SPACE}": _NO_BREAK_SPACE,
    r"```": "This line is a Markdown fence, and no YAML. Remove it, and the one that closes it.",
}


def read_file(path: Path, findings: Findings, *, layer: int = 0, named_at: Place | None = None) -> Any:
    """The file's one document. Raises UserError if it cannot be read at all."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise findings.fatal("file", f"Cannot read {path}: {reason}.", named_at) from None
    if len(data) > limits.FILE_BYTES:
        message = f"{path} is larger than {limits.FILE_BYTES:,} bytes, the limit for a file."
        raise findings.fatal("limit", message, named_at)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        place = Place(key="", file=str(path), line=data.count(b"\n", 0, error.start) + 1)
        raise findings.fatal("syntax", "The file is not UTF-8 text. Save it as UTF-8.", place) from None
    return read_text(text, findings, file=str(path), layer=layer)


def read_text(text: str, findings: Findings, *, file: str, layer: int = 0, numbered: bool = True) -> Any:
    reader = _Reader(text, findings, file, layer, numbered)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        raise reader.syntax_error(error) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n")
        raise reader.fatal("syntax", "There is a control character here. Remove it.", line) from None
    except UnicodeError:
        raise reader.fatal("syntax", "The text is not valid Unicode.", 0) from None


class _Reader:
    """Builds on the parser's events, as PyYAML's own loaders keep no lines, and have no limits."""

    def __init__(self, text: str, findings: Findings, file: str, layer: int, numbered: bool) -> None:
        self.text, self.findings, self.file, self.layer, self.numbered = text, findings, file, layer, numbered
        self.events: Iterator[Any] = yaml.parse(text, Loader=yaml.CSafeLoader)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        """Each with its number of values and its height."""
        self.values = 0
        self.deepest = 0

    def document(self) -> Any:
        result = None
        for event in self.events:
            line = event.start_mark.line
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(next(self.events), 0, "")
                if result is not None and value is not None:
                    message = "A second document starts here. Remove the `---`, and name each experiment."
                    raise self.fatal("syntax", message, line)
                result = result if value is None else value
        return result

    def fatal(self, code: str, message: str, line: int) -> UserError:
        return self.findings.fatal(code, message, self._source("", line))

    def syntax_error(self, error: Any) -> UserError:
        line = (error.problem_mark or error.context_mark).line
        if "nesting" in error.problem:  # The parser looks ahead, and so may meet its own limit first.
            return self.fatal("limit", TOO_DEEP, line)
        lines = re.split(r"\r\n?|\n", self.text)
        typed = lines[min(line, len(lines) - 1)]
        for pattern, message in _USUAL_CAUSES.items():
            for near in range(max(line - 1, 0), min(line + 1, len(lines))):
                if re.match(pattern, lines[near]):
                    return self.fatal("syntax", message, near)
        start = error.context_mark.line if error.context_mark else line
        since = f" that starts on line {start + 1}" if self.numbered and start != line else ""
        context = f" ({error.context}{since})" if error.context else ""
        message = f"This is no valid YAML: {error.problem}{context}.\n{shown(typed.strip() or lines[start])}"
        return self.fatal("syntax", message, line)

    def _source(self, key: Any, line: int) -> Source:
        return Source(
            key=str(key), file=self.file, line=line + 1 if self.numbered else None, layer=self.layer
        )

    def _count(self, values: int, depth: int, line: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if self.values > limits.VALUES:
            message = f"With its aliases expanded, the file holds over {limits.VALUES:,} values, the limit."
            raise self.fatal("limit", message, line)
        if depth > limits.NESTING:
            raise self.fatal("limit", TOO_DEEP, line)

    def _node(self, event: Any, depth: int, key: Any) -> Any:
        line = event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                name = shown(event.anchor)
                raise self.fatal("syntax", f"*{name} needs a finished anchor &{name} above it.", line)
            value, size, height = self.anchors[event.anchor]
            self._count(size, depth + height, line)
            return value
        values_before, deepest_before, self.deepest = self.values, self.deepest, depth
        self._count(1 + len(getattr(event, "value", "")) // limits.CHARACTERS_IN_A_VALUE, depth, line)
        tag = event.tag and event.tag.removeprefix(_STANDARD_TAG)
        if tag and tag not in _PLAIN_TAGS:
            message = f"The tag {shown(tag)} is not read. Write plain values, and name code by import path."
            raise self.fatal("syntax", message, line)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if tag == "str" or (event.style and not tag) else self._scalar(event, key)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, depth + 1, key) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = self._mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - values_before, self.deepest - depth
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _scalar(self, event: Any, key: Any) -> Any:
        text = event.value.strip()
        if text.endswith(",") and _STRAY_COMMA.fullmatch(text):
            text = text[:-1].rstrip()
            message = f"{key}: {shown(event.value)} ends with a stray comma, and is read as {shown(text)}."
            self.findings.add("info", "stray-comma", message, self._source(key, event.start_mark.line))
        value = read_scalar(text)
        return float(value) if event.tag == f"{_STANDARD_TAG}float" and isinstance(value, int) else value

    def _mapping(self, depth: int) -> Block:
        block, merged = Block(), []
        for event in self._until(yaml.MappingEndEvent):
            line = event.start_mark.line
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fatal("syntax", "A key must be a name. Is this a template left unfilled?", line)
            key = self._key(event)
            self._count(len(event.value) // limits.CHARACTERS_IN_A_VALUE, depth, line)
            first = next(self.events)
            value, source = self._node(first, depth, key), self._source(key, line)
            if key == _MERGE_KEY and not event.style:
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(base, Block) for base in merged):
                    raise self.fatal("syntax", "`<<` takes a mapping, or a list of mappings.", line)
            elif key in block:
                self._repeated(block, key, value, source)
            else:
                block.put(key, value, source)
                if first.anchor and not isinstance(first, yaml.AliasEvent):
                    block.anchored.add(key)
        for base in merged:
            for key, value, source in base.entries():
                if key not in block:
                    block.put(key, value, source)
        return block

    def _key(self, event: Any) -> Any:
        """Keys are text, but for whole numbers, which envs may expect."""
        key = event.value if event.style else event.value.strip()
        if event.value[:1] == "\N{NO-BREAK SPACE}":
            raise self.fatal("syntax", _NO_BREAK_SPACE, event.start_mark.line)
        number = None if event.style else read_scalar(key)
        return number if type(number) is int and str(number) == key else key

    def _repeated(self, block: Block, key: Any, value: Any, source: Source) -> None:
        earlier = block.sources[key].line
        where = f"on line {earlier}" if earlier else "before"
        if block[key] == value:
            self.findings.add("info", "duplicate", f"{key} was set to the same value {where}.", source)
        else:
            message = f"{key} is {shown(value)} here, but {shown(block[key])} {where}. Remove one of the two."
            self.findings.error("duplicate", message, source)
