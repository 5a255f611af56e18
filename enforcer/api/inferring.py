"""Drafts a contract from data."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from enforcer.api.inputs import Inputs
from enforcer.audit.rows import breaks_any
from enforcer.config import TableConfig, absolute
from enforcer.contract.documents import as_native
from enforcer.contract.model import Check, Contract, Field, Key, Limit, Unenforced
from enforcer.contract.types import INTEGER_BITS
from enforcer.errors import SourceError
from enforcer.formats.dumping import dump
from enforcer.formats.loading import PathLike
from enforcer.formats.native import TABLE_NAME
from enforcer.reporting.text import count
from enforcer.rules.compiler import compile_contract
from enforcer.rules.ddl import Location
from enforcer.rules.dialects import Dialect
from enforcer.rules.expressions import compile_condition
from enforcer.rules.naming import slug
from enforcer.rules.quoting import identifier, name_fault
from enforcer.sources.alignment import align
from enforcer.sources.files import is_delta
from enforcer.sources.guessing import column_types
from enforcer.storage.failures import translated
from enforcer.storage.opening import open_table
from enforcer.storage.sessions import workspace
from enforcer.storage.version import Layout
from enforcer.storage.workspace import Workspace

_MOST_ENUM_VALUES, _LONGEST_ENUM_VALUE, _ROWS_PER_ENUM_VALUE = 10, 40, 2
_ROWS_TO_TRUST_UNIQUENESS = 20
_COLUMNS_TO_PAIR = 6
_NAMES_A_KEY = re.compile(r"(?i:(^|[_ ])(id|key|code|ref|no|number|uuid|email))$|[a-z]Id$")


def infer(
    spark: SparkSession, source: DataFrame | PathLike, name: str | None = None, options: Mapping[str, str] | None = None
) -> str:
    """A native contract, as text, that a DataFrame, the files under a path or a catalog table meet."""
    with translated("Inferring a contract", private=False), workspace(spark) as work:
        data, layout = _opened(work, source)
        stem = (
            "dataset"
            if isinstance(source, DataFrame)
            else _stem(os.fspath(source), is_path=not isinstance(data, DataFrame))
        )
        if name is not None and not TABLE_NAME.fullmatch(name):
            raise SourceError(f'"{name}" cannot name a table. Use letters, digits, "_" and "-".')
        contract = Contract(name or stem, (), extra_columns="keep")
        open_source = Inputs(work, TableConfig(), options).rows(data)
        row = layout.row_type if layout else column_types(open_source(contract), contract.timezone)
        for column, _ in row.fields:
            if fault := name_fault(column):
                raise SourceError(f"The column {column!r} cannot be in a contract: {fault}")
        contract = Contract(
            contract.name, tuple(Field((column,), type_) for column, type_ in row.fields), version="0.1.0"
        )
        batch = align(open_source(contract), contract, None, (), ())
        rows = work.materialize(batch.frame)
        is_bad = breaks_any(batch.conversions)
        (bad,) = _totals(rows, [f"count_if({is_bad})"])
        contract, total = _profiled(contract, rows.where(f"NOT ({is_bad})"), layout)
    remark = f"# A draft from {count(total)}. Keep only the rules that must hold for all rows to come.\n"
    remark += f"# {count(bad, 'more record')} could not be read; `enforcer check` shows why.\n" * bool(bad)
    return remark + dump([as_native(_with_constraints(contract, layout) if layout else contract)])


def _opened(work: Workspace, source: DataFrame | PathLike) -> tuple[DataFrame | PathLike, Layout | None]:
    if isinstance(source, DataFrame):
        return source, None
    text = os.fspath(source)
    if TABLE_NAME.fullmatch(text) and not os.path.exists(text):
        location = Location(name=tuple(text.split(".")))
        if work.caller.catalog.tableExists(location.sql):
            described = work.caller.sql(f"DESCRIBE EXTENDED {location.sql}").collect()
            is_delta_table = any(row[:2] == ("Provider", "delta") for row in described)
            layout = open_table(work, location).pin().layout if is_delta_table else None
            return work.caller.table(location.sql), layout
    path = absolute(text)
    return path, open_table(work, Location(path)).pin().layout if is_delta(work, path) else None


def _stem(source: str, *, is_path: bool) -> str:
    if not is_path:
        return source.rpartition(".")[2]
    names = [part.partition(".")[0] for part in source.split("/") if not re.search(r"[*?\[{]", part)]
    return slug(next(filter(None, reversed(names)), "dataset"))


def _totals(rows: DataFrame, aggregates: Sequence[str]) -> list[Any]:
    return list(rows.selectExpr(*aggregates).collect()[0]) if aggregates else []


def _profiled(contract: Contract, rows: DataFrame, layout: Layout | None) -> tuple[Contract, int]:
    """With required columns, keys and enums. Estimates choose what is worth counting exactly."""
    names = [field.column for field in contract.columns]
    discrete = [
        field.column for field in contract.columns if field.type.name in (*INTEGER_BITS, "string", "varchar", "date")
    ]
    total, *numbers = _totals(
        rows,
        [
            "count(1)",
            *(f"count({identifier(name)})" for name in names),
            *(f"approx_count_distinct({identifier(name)})" for name in discrete),
        ],
    )
    given, about = dict(zip(names, numbers, strict=False)), dict(zip(discrete, numbers[len(names) :], strict=True))
    complete = [name for name in names if total and given[name] == total]
    few = [
        name
        for name in discrete
        if dict(contract.row_type.fields)[name].family == "text" and about[name] <= 2 * _MOST_ENUM_VALUES
    ]
    enums = {
        name: tuple(values)
        for name, values in zip(
            few, _totals(rows, [f"sort_array(collect_set({identifier(name)}))" for name in few]), strict=True
        )
        if 1 < len(values) <= min(_MOST_ENUM_VALUES, given[name] / _ROWS_PER_ENUM_VALUE)
        and max(map(len, values)) <= _LONGEST_ENUM_VALUE
    }
    keys = _keys(
        rows,
        total,
        {
            name: about[name]
            for name in sorted(complete, key=lambda name: not _NAMES_A_KEY.search(name))
            if name in about
        },
    )
    fields = (
        replace(
            field,
            required=field.column in complete or bool(layout and not layout.fields[field.column.lower()]["nullable"]),
            limits=(Limit("enum", enums[field.column]),) if field.column in enums else (),
        )
        for field in contract.fields
    )
    return replace(contract, fields=tuple(fields), primary_key=next(iter(keys), None), unique=tuple(keys[1:])), total


def _keys(rows: DataFrame, total: int, about: Mapping[str, int]) -> list[Key]:
    """The likeliest first. In a few rows much is unique by chance, so there a name must speak for a second key."""

    def unique(candidates: Sequence[tuple[str, ...]]) -> list[Key]:
        counts = _totals(rows, [f"count(DISTINCT {', '.join(map(identifier, key))})" for key in candidates])
        return [
            Key(tuple((name,) for name in key))
            for key, found in zip(candidates, counts, strict=True)
            if found == total > 1
        ]

    singles = unique([(name,) for name in about if about[name] >= 0.7 * total])
    trusted = [
        key for key in singles if total >= _ROWS_TO_TRUST_UNIQUENESS or _NAMES_A_KEY.search(str(key.columns[0][0]))
    ]
    pairs = [
        (one, other)
        for one, other in combinations(list(about)[:_COLUMNS_TO_PAIR], 2)
        if about[one] * about[other] >= 0.5 * total
    ]
    return trusted or singles[:1] or unique(pairs)[:1]


def _with_constraints(contract: Contract, layout: Layout) -> Contract:
    """A table's own CHECKs, which keep their names. Where one has that of a guessed enum, it takes its place."""
    fields = [
        replace(field, limits=()) if f"{slug(field.column)}_enum" in layout.constraints else field
        for field in contract.fields
    ]
    contract = replace(contract, fields=tuple(fields), partition_by=layout.partition_by)
    taken, checks, unenforced = {rule.name for rule in compile_contract(contract).rules}, [], []
    for name, text in layout.constraints.items():
        try:
            columns = compile_condition(text, contract.row_type, Dialect(contract.timezone)).columns
        except ValueError as error:
            unenforced.append(Unenforced(f"only the table itself can check {text}: {error}", name=f"{name}_stored"))
            continue
        is_same = text.lower().startswith("coalesce") or all((column,) in contract.required for column in columns)
        checks += [Check(text if is_same else f"({text}) IS TRUE", name=name)] * (
            name not in taken
        )  # to Delta, NULL fails
    return replace(contract, checks=tuple(checks), unenforced=tuple(unenforced))
