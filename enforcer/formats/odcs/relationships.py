"""Read ODCS relationships, which refer to properties by name or by id."""

from collections.abc import Mapping
from functools import cache

from yaml import Node

from enforcer.contract.model import Reference
from enforcer.contract.paths import Path
from enforcer.formats.native import TABLE_NAME
from enforcer.formats.odcs.contract_builder import ContractBuilder, choose_table_name, split_target
from enforcer.formats.odcs.sections import Section, load_relative_document
from enforcer.formats.odcs.types import list_properties

Endpoint = tuple[str, Path]  # a table, and a field of it
Index = dict[str | None, tuple[str, Section]]  # objects or properties by id and by name, with their physical names
_INVALID_TARGET_MESSAGE = "write the target as object.property."


class RelationshipReader:
    """Reader of one document's relationships. `builders` is keyed by each lower-case table name."""

    def __init__(self, root: Section, builders: Mapping[str, ContractBuilder]) -> None:
        self.root, self.builders = root, builders
        self._load_document = cache(load_relative_document)
        self._indexes: dict[Node, Index] = {}

    def read(self, builder: ContractBuilder, path: Path, owner: Section) -> None:
        """Read the relationships of the property at `path`, or of the object if `path` is empty."""
        for relationship in owner.get_sections("relationships", scalar_key="to"):
            targets = [text or "" for text in relationship.get_texts("to")]
            try:
                if relationship.get_keyword("type") not in ("", "foreignkey"):
                    raise ValueError(f'"{relationship.get_text("type")}" is not a supported relationship type.')
                if not targets:
                    raise ValueError('the key "to" is required.')
                parents = list(map(self._resolve_endpoint, targets))
                sources = [self._resolve_source(text or "", builder) for text in relationship.get_texts("from")]
                if sources or not path:
                    self._add_reference(builder, sources, parents, relationship)
                else:
                    for parent in parents:
                        self._add_reference(builder, [(builder.name, path)], [parent], relationship)
            except ValueError as error:
                reason = f"a relationship to {', '.join(targets) or 'nothing'}: {error}"
                builder.add_unenforced(path, "references", reason, relationship.get_location())

    def _add_reference(
        self, builder: ContractBuilder, sources: list[Endpoint], parents: list[Endpoint], relationship: Section
    ) -> None:
        if len(sources) != len(parents):
            raise ValueError('"from" and "to" must list the same number of properties.')
        children, columns = zip(*sources, strict=True)
        tables, parent_paths = zip(*parents, strict=True)
        if len(set(tables)) > 1 or len(set(children)) > 1 or children[0].lower() not in self.builders:
            raise ValueError('each side must refer to one table, and "from" to a table of this contract.')
        if not all(parent_paths) or not TABLE_NAME.fullmatch(tables[0]):
            raise ValueError(_INVALID_TARGET_MESSAGE)
        child = builder if children[0] == builder.name else self.builders[children[0].lower()]
        child.add_reference(Reference(columns, tables[0], parent_paths, place=relationship.get_location()))

    def _resolve_source(self, text: str, builder: ContractBuilder) -> Endpoint:
        return (builder.name, path) if (path := builder.find_path(text)) else self._resolve_endpoint(text)

    def _resolve_endpoint(self, text: str) -> Endpoint:
        file, _, pointer = text.rpartition("#")
        if not file and "/" not in pointer:
            return split_target(pointer, self.builders)
        owner = self._load_document(self.root.file, file) if file else self.root
        steps: list[str] = []
        for name in pointer.strip("/").split("/")[1::2] if "/" in pointer else pointer.split("."):
            index = self._get_index(owner, is_document=not steps)
            if name not in index:
                raise ValueError(f'no object or property has the id "{name}".')
            step, owner = index[name]
            steps.append(step)
        if not steps:
            raise ValueError(_INVALID_TARGET_MESSAGE)
        return steps[0], tuple(steps[1:])

    def _get_index(self, owner: Section, *, is_document: bool) -> Index:
        """Index the children of `owner`. An id takes precedence over a name, and the first entry over later ones."""
        if owner.node not in self._indexes:
            children = _list_objects(owner) if is_document else list_properties(owner)
            self._indexes[owner.node] = {
                section.get_text(key): (physical_name, section)
                for key in ("name", "id")
                for physical_name, section in reversed(children)
            }
        return self._indexes[owner.node]


def _list_objects(document: Section) -> list[tuple[str, Section]]:
    return [
        (choose_table_name(section.get_text("physicalName"), section.get_text("name")), section)
        for section in document.get_sections("schema")
    ]
