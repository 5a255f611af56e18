"""Gives the quarantine the columns that its table has by now."""

from dataclasses import replace
from functools import partial

from enforcer.contract.model import Contract, Field
from enforcer.rules.compiler import compile_contract
from enforcer.rules.quoting import literal
from enforcer.sources.source import ABSENT, ORIGINAL
from enforcer.storage.version import Layout, StoredTable
from enforcer.writing import fit
from enforcer.writing.migration.applying import Apply
from enforcer.writing.migration.planning import Migration
from enforcer.writing.quarantine.columns import ENTRY
from enforcer.writing.target import Tables, Target


def follow(target: Target, quarantine: StoredTable, owner: Tables) -> None:
    layout, contract = quarantine.pin().layout, target.rules.contract
    if layout is None or _has_the_columns_of(layout, contract):
        return
    owners = owner.own.pin().layout
    if owners is None or fit.column_gaps(owner.target.rules.contract, owners):
        return
    # Another job's contract may have more of the table's columns than this one's.
    others = [
        Field((name,), type_)
        for name, type_ in layout.row_type.fields
        if owners.row_type.find(name) and not contract.row_type.find(name)
    ]
    contract = replace(contract, fields=(*contract.fields, *others))
    if not _has_the_columns_of(layout, contract):
        tables = Tables(owner.work, replace(target, rules=compile_contract(contract)))
        Apply(tables, allow_breaking=True, before_altering=partial(_rename_texts, quarantine)).run()


def _has_the_columns_of(layout: Layout, contract: Contract) -> bool:
    return len(layout.fields) == len(contract.columns) and not fit.column_gaps(contract, layout)


def _rename_texts(quarantine: StoredTable, migration: Migration) -> None:
    if renamed := migration.reshaping.renamed:
        cases = " ".join(f"WHEN {literal(old)} THEN {literal(new)}" for old, new in renamed.items())
        name = f"CASE lower(_enforcer_name) {cases} ELSE _enforcer_name END"
        quarantine.work.spark.sql(
            f"UPDATE {quarantine.location.sql} SET "
            f"{ORIGINAL} = transform_keys({ORIGINAL}, (_enforcer_name, _enforcer_text) -> {name}), "
            f"{ABSENT} = transform({ABSENT}, _enforcer_name -> lower({name})) WHERE {ENTRY} = 'row'"
        ).collect()
