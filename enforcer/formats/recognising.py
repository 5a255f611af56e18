"""Finds contract files, and tells their formats apart."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from yaml import MappingNode, Node, SequenceNode

from enforcer.formats.limits import MAX_FILE_BYTES
lazy from enforcer.formats.dbt.project import property_files

DBT_PROJECT = "dbt_project.yml"
_DBT_TABLES = ("models", "sources", "snapshots", "seeds")
_DBT_OTHERS = ("groups", "macros", "analyses", "exposures", "metrics", "semantic_models", "saved_queries", "unit_tests")


def format_of(document: Node) -> Literal["native", "dbt", "odcs", "dcs"]:
    if isinstance(document, SequenceNode):
        is_models = document.value and all("name" in _keys(item) for item in document.value)
        return "dbt" if is_models else "native"
    keys = _keys(document)
    if "dataContractSpecification" in keys:
        return "dcs"
    if "kind" in keys and keys["kind"].value == "DataContract":
        return "odcs"
    is_dbt = any(isinstance(keys.get(key), SequenceNode) for key in (*_DBT_TABLES, *_DBT_OTHERS))
    return "dbt" if is_dbt and "columns" not in keys else "native"


def is_consumer(document: Node) -> bool:
    """With one of the two keys and no table's name, it is a consumer that lacks the other."""
    keys = _keys(document).keys()
    own = keys & {"consumer", "reads"}
    return len(own) == 2 or (bool(own) and "name" not in keys and format_of(document) == "native")


def _keys(node: Node) -> dict[str, Node]:
    return {str(key.value): value for key, value in node.value} if isinstance(node, MappingNode) else {}


def files_in(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file that may hold contracts, and whether it belongs to a dbt project."""
    if (folder / DBT_PROJECT).is_file():
        yield from ((path, True) for path in property_files(folder))
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or (path.stem == "enforcer" and not path.is_dir()):
            continue
        if path.is_dir():
            # A link may lead back to a folder above.
            yield from () if path.is_symlink() else files_in(path)
        elif path.suffix.lower() in (".yaml", ".yml", ".proto") or _is_json_contract(path):
            yield path, False


def _is_json_contract(path: Path) -> bool:
    """Most JSON beside contracts is data or a schema, and may be of any size."""
    if path.suffix.lower() != ".json" or not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        return False
    return bool(re.search(rb'"kind"\s*:\s*"DataContract"|"dataContractSpecification"\s*:\s*"', path.read_bytes()))
