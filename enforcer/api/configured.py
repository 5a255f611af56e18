"""The source that the configuration gives a table."""

from collections.abc import Callable

from enforcer.api.inputs import Data, Query
from enforcer.config import TableConfig
from enforcer.contract.types import Struct
from enforcer.errors import ContractError
from enforcer.rules.quoting import replace_placeholders
from enforcer.storage.schemas import filled
from enforcer.writing.target import Target


def configured_source(config: TableConfig, target: Target, exists: Callable[[], bool]) -> Data:
    contract = target.rules.contract
    if config.source:
        return config.source
    if not config.sql:
        raise ContractError(f'Give a source, or configure one for "{contract.name}".')

    def table(name: str) -> str:
        if name.lower() not in ("this", contract.name.lower()):
            return target.locate(target.contracts[name].contract.name if name in target.contracts else name).sql
        if contract.untyped or exists():
            return target.location.sql
        # Before its first write a table is empty, so that an incremental load can begin.
        return f"(SELECT {', '.join(filled(contract.row_type, Struct(())))} WHERE false)"

    return Query(replace_placeholders(config.sql, table))
