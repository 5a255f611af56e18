"""Reads YAML as written, with line numbers, and collects faults instead of stopping at the first."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from enforcer.errors import ContractError, Fault, Place, suggest
from enforcer.formats.limits import MAX_FILE_BYTES, TOO_MUCH_YAML, refuse_excess, refuse_large

TAG = "tag:yaml.org,2002:"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HINTS = {
    "escape": " Put text with a backslash in single quotes.",
    "cannot start any token": " Indent with spaces, not tabs, and put text that begins with ` @ or % in quotes.",
    "flow": " Inside {...} or [...], put text that holds , [ ] { } or : in quotes.",
}


class YamlFile:
    """One file's documents. Each reading method records a fault and returns a harmless value on bad input."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path = path
        self.name = str(path)
        self.faults: list[Fault] = []
        try:
            if content is None:
                with path.open("rb") as stream:
                    content = stream.read(MAX_FILE_BYTES + 1)
                refuse_large(len(content), self.name, "file")
            refuse_excess(yaml.parse(content, _Loader), self.name)
            self.documents = [node for node in yaml.compose_all(content, _Loader) if not is_null(node)]
        except OSError as error:
            raise ContractError(f"{path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            raise ContractError(_syntax_fault(error, content or b"", self.name)) from None
        except yaml.reader.ReaderError as error:
            if "characters are not allowed" not in error.reason or not error.character:
                raise ContractError(f"{path}: the file is not UTF-8 text. Save it as UTF-8.") from None
            place = Place(self.name, (content or b"").count(b"\n", 0, error.position) + 1)
            raise ContractError(Fault(f"YAML cannot hold the character U+{error.character:04X}.", place)) from None

    @classmethod
    def of_text(cls, text: str, name: str) -> YamlFile:
        """As if a file of that name held the text."""
        return cls(Path(name), text.encode(errors="surrogatepass"))

    def place(self, node: Node) -> Place:
        return Place(self.name, node.start_mark.line + 1)

    def fault(self, node: Node, message: str) -> None:
        self.faults.append(Fault(message, self.place(node)))

    def location(self, text: str) -> str:
        """Where a table lives: a URI or absolute path as it is, and any other path from this file's folder."""
        if re.match(r"[A-Za-z][\w+.-]*:/", text) or os.path.isabs(text):
            return text
        return os.path.abspath(self.path.parent / os.path.expanduser(text))

    def entries(self, node: Node | None, what: str) -> dict[str, tuple[Node, Node]]:
        """A mapping's key and value nodes by key, with `<<` merged in."""
        if node is None or is_null(node):
            return {}
        if not isinstance(node, MappingNode):
            self.fault(node, f"{what} must be a mapping of keys to values.")
            return {}
        inherited: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == TAG + "merge":
                for merged in self.items(value):
                    inherited = self.entries(merged, what) | inherited
            elif (name := self.text(key, f"a key of {what}", null_is_text=True)) in own:
                first = self.place(own[name][0]).line
                self.fault(key, f'{what} repeats the key "{name}" of line {first}. Join the two.')
            elif name is not None:
                own[name] = (key, value)
        return inherited | own

    def mapping(
        self, node: Node | None, what: str, known: Collection[str], need_value: Collection[str] = ()
    ) -> dict[str, Node]:
        """A mapping with fixed keys. Those without a value are left out."""
        values = {}
        for name, (key, value) in self.entries(node, what).items():
            if name not in known:
                cut_at_comma = isinstance(node, MappingNode) and node.flow_style and is_null(value)
                hint = " Inside {...}, put text with a comma in quotes." if cut_at_comma else suggest(name, known)
                self.fault(key, f'{what} has an unknown key "{name}".{_unseen(name) or hint}')
            elif not is_null(value):
                values[name] = value
            elif name in need_value:
                self.fault(key, f'"{name}" of {what} has no value. If it begins with "#", put it in quotes.')
        return values

    def items(self, node: Node | None) -> list[Node]:
        """A list's items. One value stands for a list of it."""
        if node is None:
            return []
        return list(node.value) if isinstance(node, SequenceNode) else [node]

    def allowed_values(self, node: Node) -> list[Node]:
        """Those of an enum, where even `null` is text as written."""
        return self.items(node)

    def text(self, node: Node | None, what: str, *, null_is_text: bool = False) -> str | None:
        if node is None or (is_null(node) and not null_is_text):
            return None
        if not isinstance(node, ScalarNode):
            self.fault(node, f"{what} must be a single value. If it is text, put it in quotes.")
            return None
        return str(node.value)

    def choice[Choice: str](self, node: Node | None, what: str, choices: tuple[Choice, ...]) -> Choice:
        """One of the choices, in any letter case. The first is the default."""
        text = self.text(node, what)
        chosen = [choice for choice in choices if text is None or choice == text.lower()]
        if node is not None and not chosen:
            self.fault(node, f'{what} cannot be "{text}". Write {" or ".join(choices)}.')
        return (chosen or choices)[0]

    def flag(self, node: Node | None, what: str, *, default: bool = False) -> bool:
        if node is None:
            return default
        if node.tag == TAG + "bool":
            return str(node.value).lower() in ("true", "yes", "on")
        return self.choice(node, what, ("false", "true")) == "true"

    def plain(self, node: Node, what: str) -> object:
        """Free-form content, with every value as text."""
        if isinstance(node, MappingNode):
            return {name: self.plain(value, what) for name, (_, value) in self.entries(node, what).items()}
        if isinstance(node, SequenceNode):
            return [self.plain(item, what) for item in node.value]
        return self.text(node, what)


def _syntax_fault(error: yaml.MarkedYAMLError, content: bytes, name: str) -> Fault:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):  # the scanner looks ahead, and may meet its own limit before ours
        return Fault(TOO_MUCH_YAML, Place(name, line))
    # The parser may notice a mistake only on the next line.
    near = b"\n".join(content.splitlines()[max(line - 2, 0) : line]).decode(errors="replace")
    hint = next((text for sign, text in _HINTS.items() if sign in f"{error.problem} {error.context}"), "")
    if re.search(r"^[ \t]*```", near, re.MULTILINE):
        hint = " Remove the ``` lines of Markdown around it."
    return Fault(f"this is not valid YAML: {error.problem}.{_unseen(near) or hint}", Place(name, line))


def _unseen(text: str) -> str:
    """A hint at what text copied from a web page brings along, and editors do not show."""
    found = re.search("[\u00a0\u2000-\u200b\u202f\u2060\u3000]", text)
    if not found:
        return ""
    return f" There is a no-break or other special space (U+{ord(found[0]):04X}) here. Retype it as a plain one."


def is_null(node: Node) -> bool:
    return bool(node.tag == TAG + "null")
