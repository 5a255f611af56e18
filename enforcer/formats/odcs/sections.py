"""Access YAML mappings leniently: both standards allow custom keys, and files mix their versions."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from yaml import MappingNode, Node, ScalarNode

from enforcer.errors import ContractError, Place
from enforcer.formats.nodes import YamlFile, is_null

_TRUE_KEYWORDS = ("true", "yes", "on", "1")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def has_variable(value: object) -> bool:
    """Return True if `value`, or any item of a list or mapping, contains a `${VAR}` reference."""
    return bool(_VARIABLE.search(str(value)))


def expand_variables(text: str) -> str:
    """Substitute `${VAR}` and `${VAR:-default}` from the environment. Raise ValueError for an unset variable."""

    def substitute(match: re.Match[str]) -> str:
        if (value := os.environ.get(match[1]) or match[2]) is None:
            raise ValueError(f"the environment variable {match[1]} is not set.")
        return value

    return _VARIABLE.sub(substitute, text)


@dataclass(frozen=True)
class Section:
    """A YAML mapping without its null values. Each value keeps its file, since it may be inherited from another."""

    file: YamlFile
    node: Node
    values: dict[str, tuple[YamlFile, Node]]
    has_variables: bool = False

    @classmethod
    def from_node(cls, file: YamlFile, node: Node, label: str, *, has_variables: bool = False) -> Section:
        values = {key: (file, value) for key, (_, value) in file.entries(node, label).items() if not is_null(value)}
        return cls(file, node, values, has_variables)

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.values)

    def with_defaults(self, defaults: Section) -> Section:
        """Return a copy that takes missing keys from `defaults`."""
        return replace(self, values=defaults.values | self.values)

    def without_keys(self, *keys: str) -> Section:
        return replace(self, values={key: value for key, value in self.values.items() if key not in keys})

    def get_location(self, key: str = "") -> Place:
        file, node = self.values.get(key, (self.file, self.node))
        return file.place(node)

    def report_error(self, key: str, message: str) -> None:
        file, node = self.values.get(key, (self.file, self.node))
        file.fault(node, message)

    def is_mapping(self, key: str) -> bool:
        return key in self and isinstance(self.values[key][1], MappingNode)

    def get_section(self, key: str) -> Section:
        if key not in self:
            return replace(self, values={})
        return Section.from_node(*self.values[key], f'"{key}"', has_variables=self.has_variables)

    def get_sections(self, key: str, scalar_key: str | None = None) -> list[Section]:
        """Return the mappings in the list at `key`. A scalar item is read as `{scalar_key: item}`."""
        sections = []
        for file, node in self._get_items(key):
            if is_null(node):
                continue
            if scalar_key and isinstance(node, ScalarNode):
                sections.append(Section(file, node, {scalar_key: (file, node)}, self.has_variables))
            else:
                sections.append(Section.from_node(file, node, f'an entry of "{key}"', has_variables=self.has_variables))
        return sections

    def get_named_sections(self, key: str) -> dict[str, Section]:
        """Return the mappings in the mapping at `key`, including empty ones, each located at its name."""
        file, node = self.values.get(key, (self.file, None))
        entries = file.entries(node, f'"{key}"').items()
        return {
            name: replace(Section.from_node(file, value, f'"{name}"'), node=name_node)
            for name, (name_node, value) in entries
        }

    def get_text(self, key: str) -> str | None:
        return self._read_text(*self.values[key], key) if key in self else None

    def get_keyword(self, key: str) -> str:
        """Return the value of `key` stripped and in lower case, or an empty string if it is absent."""
        return (self.get_text(key) or "").strip().lower()

    def get_texts(self, key: str) -> list[str | None]:
        return [self._read_text(file, node, key) for file, node in self._get_items(key)]

    def get_flag(self, key: str, *, default: bool = False) -> bool:
        keyword = self.get_keyword(key)
        if keyword not in ("", *_TRUE_KEYWORDS, "false", "no", "off", "0"):
            self.report_error(key, f'"{key}" has the invalid value "{keyword}": expected true or false.')
        return keyword in _TRUE_KEYWORDS if keyword else default

    def get_raw(self, key: str) -> object:
        """Return the value of `key` with variables unexpanded: they may contain secrets, and metadata is exported."""
        if key not in self:
            return None
        file, node = self.values[key]
        return file.plain(node, f'"{key}"')

    def get_free_text(self, key: str) -> str | None:
        """Return text that no rule depends on. A wrong type or an unset variable is therefore not an error."""
        text = self.get_raw(key)
        if not isinstance(text, str):
            return None
        if self.has_variables:
            with suppress(ValueError):
                text = expand_variables(text)
        return text.strip() or None

    def get_metadata(self, known_keys: Collection[str]) -> dict[str, object]:
        """Return the non-empty values of the keys that are not in `known_keys`."""
        remaining = {key: self.get_raw(key) for key in self if key not in known_keys}
        return {
            key: _to_metadata_value(value) for key, value in remaining.items() if value not in ("", "false", [], {})
        }

    def _get_items(self, key: str) -> list[tuple[YamlFile, Node]]:
        file, node = self.values.get(key, (self.file, None))
        return [(file, item) for item in file.items(node)]

    def _read_text(self, file: YamlFile, node: Node, key: str) -> str | None:
        text = file.text(node, f'"{key}"')
        try:
            return expand_variables(text) if text and self.has_variables else text
        except ValueError as error:
            file.fault(node, f'"{key}" cannot be read: {error}')
            return text


def load_relative_document(file: YamlFile, name: str) -> Section:
    """Load the first document of the file `name`, relative to `file`. Raise ValueError if that fails."""
    if re.match(r"(?!file:)[a-zA-Z][\w+.-]+:|//", name):
        raise ValueError("remote references are not supported. Save the file in the directory of the contract.")
    path = file.path.parent / re.sub("^file:(//)?", "", name)
    try:
        other_file = YamlFile(path) if path.is_file() else None
    except (ContractError, OSError) as error:
        raise ValueError(str(error)) from None
    if other_file is None or not other_file.documents:
        raise ValueError(f'no YAML document was found in "{name}".')
    other_file.faults = file.faults
    return Section.from_node(other_file, other_file.documents[0], "the document")


def _to_metadata_value(value: object) -> object:
    """Convert `value` to the only types that metadata contains: strings, lists and mappings."""
    if isinstance(value, dict):
        return {key: _to_metadata_value(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_to_metadata_value(item) for item in value]
    return value or ""
