"""Resolve a field's `$ref` to a definition in the same file or a relative one."""

import os
from functools import cache
from urllib.parse import unquote

from enforcer.errors import suggest
from enforcer.formats.nodes import YamlFile
from enforcer.formats.odcs.sections import Section, load_relative_document

ActiveDefinitions = frozenset[tuple[str, str]]  # the definitions being expanded, each as its file and pointer


class DefinitionResolver:
    def __init__(self, root: Section) -> None:
        self.documents = {root.file.name: root}
        self._load_document, self._parse_section = cache(load_relative_document), cache(Section.from_node)

    def merge_definition(
        self, field: Section, active_definitions: ActiveDefinitions
    ) -> tuple[Section, ActiveDefinitions]:
        """Return `field` with its definition's keys as defaults. Raise ValueError if `$ref` cannot be resolved."""
        while key := next((key for key in ("$ref", "ref") if key in field), None):
            name, _, pointer = (field.get_text(key) or "").partition("#")
            target = self._get_document(field.values[key][0], name)
            if (identity := (os.path.realpath(target.file.name), pointer)) in active_definitions:
                raise ValueError("the definition is recursive, which a column type cannot be.")
            for step in filter(None, pointer.split("/")):
                step = unquote(step).replace("~1", "/").replace("~0", "~")
                if not target.is_mapping(step):
                    raise ValueError(f'the key "{step}" does not exist.{suggest(step, target)}')
                target = self._parse_section(*target.values[step], f'"{step}"')
            field, active_definitions = (
                field.without_keys(key).with_defaults(target.without_keys("name", "domain")),
                active_definitions | {identity},
            )
        return field, active_definitions

    def _get_document(self, file: YamlFile, name: str) -> Section:
        if not name:
            return self.documents[file.name]
        document = self._load_document(file, name)
        self.documents.setdefault(document.file.name, document)
        return document
