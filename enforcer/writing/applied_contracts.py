"""Read the contract that a table records, so that a write does not depend on which contract files its job loaded."""

import json
from dataclasses import replace
from functools import lru_cache

from enforcer.contract.model import Contract
from enforcer.errors import ContractError
from enforcer.formats.dicts import DictFile
from enforcer.formats.native import read_native
from enforcer.rules.record import PROPERTY
from enforcer.storage.version import Layout


class ContractSupersededError(ContractError):
    """A newer minor version was applied after the call resolved its rules. The call can start again."""


def read_applied_contract(layout: Layout | None) -> Contract | None:
    """Return the contract that was last applied; None if there is no table, or its record has format 1 or is absent."""
    if layout is None or not layout.record.contract:
        return None
    return _parse_contract(json.dumps(layout.record.contract))


@lru_cache(maxsize=256)
def _parse_contract(text: str) -> Contract:
    file = DictFile(json.loads(text), f"<{PROPERTY}>")
    contract = read_native(file, file.documents[0])
    if contract is None or file.faults:
        raise ContractError(*file.faults)
    return contract


def choose_contract(loaded: Contract, layout: Layout | None) -> Contract:
    """Return the contract under which a job that loaded `loaded` writes the table. It may be `loaded` itself."""
    applied = read_applied_contract(layout)
    if applied is None or layout is None:
        return loaded
    if layout.record.supersedes(loaded.version):
        return replace(applied, name=loaded.name, owner=loaded.owner, contact=loaded.contact)
    # A column stays pii until an apply says otherwise.
    pii_columns = set(map(str.lower, applied.pii_columns)) - set(map(str.lower, loaded.pii_columns))
    if not pii_columns:
        return loaded
    fields = (replace(field, pii=True) if field.column.lower() in pii_columns else field for field in loaded.fields)
    return replace(loaded, fields=tuple(fields))
