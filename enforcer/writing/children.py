"""The child tables that a parent records in its properties, so that any job protects the keys that they refer to."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from enforcer.contract.model import Contract
from enforcer.errors import ContractError
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.model import RuleSet
from enforcer.rules.record import split_property
from enforcer.storage.altering import Alter
from enforcer.storage.failures import SPARK_ERRORS, Conflict
from enforcer.storage.version import CHILD_PREFIX, Layout, Version
from enforcer.writing.applied_contracts import read_applied_contract
from enforcer.writing.retries import attempts


@dataclass(frozen=True)
class ChildEntry:
    location: Location
    parent_name: str  # by which the child's contract refers to the parent


def list_child_entries(parent: Version) -> Iterator[ChildEntry]:
    properties = parent.layout.child_properties if parent.layout else {}
    texts: dict[str, str] = {}
    try:
        for key in sorted(properties, key=lambda key: int(key.rpartition(".")[2])):
            prefix = key.rpartition(".")[0]
            texts[prefix] = texts.get(prefix, "") + properties[key]
        for _, text in sorted(texts.items()):
            data = json.loads(text)
            yield ChildEntry(parent.table.location.resolve_reference(data["location"]), data["parent"])
    except ValueError, KeyError, TypeError:
        raise ContractError(
            f'{parent.table.location} has damaged properties "{CHILD_PREFIX}*". Unset them, and apply its children.'
        ) from None


def is_registered(child: ChildEntry, parent: Version) -> bool:
    return _build_properties(child, parent).items() <= (parent.layout.child_properties if parent.layout else {}).items()


def register_child(child: ChildEntry, parent: Version) -> bool:
    """Record `child` in its parent, in a commit of its own. Return False if this job cannot alter the parent."""
    for _ in attempts(parent.table.location):
        try:
            Alter(parent.table).properties(_build_properties(child, parent))
        except Conflict:
            continue
        except (ContractError, *SPARK_ERRORS):
            return False
        return True
    raise AssertionError("attempts() raises when it ends")


def register_children_again(parent: Version, restore_versions: Iterable[int]) -> bool:
    """Record the children that `parent` had just before each of these RESTORE commits. Return True if it lacked one."""
    earlier = [
        child for version in restore_versions for child in list_child_entries(parent.table.pin_version(version - 1))
    ]
    missing = [child for child in dict.fromkeys(earlier) if not is_registered(child, parent)]
    for child in missing:
        register_child(child, parent)
    return bool(missing)


def _build_properties(child: ChildEntry, parent: Version) -> dict[str, str]:
    text = json.dumps(
        {"location": child.location.to_reference(parent.table.location), "parent": child.parent_name.lower()}
    )
    return split_property(CHILD_PREFIX + hashlib.sha256(text.encode()).hexdigest()[:12], text)


def compile_applied_references(child: Layout | None, parent_name: str, parent: Contract) -> RuleSet | None:
    """Compile the foreign keys to `parent` that a child's table records; None if it records no contract."""
    applied = read_applied_contract(child)
    if applied is None:
        return None
    references = [reference for reference in applied.references if reference.table.lower() == parent_name.lower()]
    fields = tuple(replace(field, limits=(), checks=()) for field in applied.fields)
    contract = replace(applied, fields=fields, references=tuple(references), unique=(), checks=(), audits=())
    return compile_contract(contract, {parent_name.lower(): parent})


def describe_unregistered(child_name: str, parent_name: str) -> str:
    return (
        f"deletes from {parent_name} are not checked against {child_name} by jobs that lack its contract: "
        f"{parent_name} does not record it as a child. It is recorded by an apply that may write to {parent_name}"
    )
