"""What a contract installs in its table, and the SQL that does so."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from enforcer.contract.model import Contract, Field
from enforcer.contract.paths import Path, children
from enforcer.contract.types import DataType, field_names, spell, without_lengths
from enforcer.errors import ContractError, Fault
from enforcer.rules.model import RowRule, RuleSet
from enforcer.rules.quoting import identifier, literal, tokens
from enforcer.rules.record import Record
from enforcer.rules.statistics import build_statistics_properties

CONSTRAINT_PREFIX = "delta.constraints."
COLUMN_MAPPING = "delta.columnMapping.mode"


@dataclass(frozen=True)
class Location:
    """Where a table lives: at a path, or under a catalog name."""

    path: str | None = None
    name: tuple[str, ...] = ()

    @property
    def sql(self) -> str:
        return ".".join(map(identifier, self.name)) if self.name else f"delta.{identifier(str(self.path))}"

    def beside(self, suffix: str) -> Location:
        """That of a table which belongs to this one."""
        if self.name:
            return Location(name=(*self.name[:-1], self.name[-1] + suffix))
        return Location(f"{str(self.path).rstrip('/')}{suffix}")

    def to_reference(self, origin: Location) -> str:
        """Return this location as text, relative to a nearby `origin`, so that a copied lake refers to itself."""
        if self.name:
            return f".{self.name[-1]}" if self.name[:-1] == origin.name[:-1] and origin.name else str(self)
        parent = posixpath.dirname(str(origin.path).rstrip("/"))
        for prefix, directory in (("../", parent), ("../../", posixpath.dirname(parent))):
            is_directory = bool(origin.path) and not directory.endswith(":")  # and not a bare scheme
            if is_directory and directory and str(self).startswith(directory + "/"):
                return prefix + str(self).removeprefix(directory + "/")
        return str(self)

    def resolve_reference(self, reference: str) -> Location:
        """Return the location whose `to_reference(self)` is `reference`."""
        if "/" not in reference:
            return Location(
                name=(*self.name[:-1], reference[1:]) if reference[0] == "." else tuple(reference.split("."))
            )
        if not reference.startswith("../"):
            return Location(reference)
        directory = str(self.path).rstrip("/")
        while reference.startswith("../"):
            directory, reference = posixpath.dirname(directory), reference.removeprefix("../")
        return Location(f"{directory.rstrip('/')}/{reference}")

    def __str__(self) -> str:
        return self.path or ".".join(self.name)


class Script(list[str]):
    """SQL statements. Run them one by one, or print them as a script."""

    def __str__(self) -> str:
        return "\n\n".join(f"{statement};" for statement in self)


def stored_type(contract: Contract, column: Field) -> DataType:
    return column.type if contract.enforced else without_lengths(column.type)


def is_not_null(contract: Contract, column: Field) -> bool:
    return contract.enforced and column.path in contract.required


def needs_column_mapping(contract: Contract) -> bool:
    """Parquet cannot hold every name."""
    return any(re.search(r"[ ,;{}()=]", name) for name in field_names(contract.row_type))


def table_properties(rules: RuleSet, checks: list[RowRule]) -> dict[str, str]:
    """Those of a new table that holds these of its checks."""
    contract = rules.contract
    for name in contract.pii_columns.intersection((*contract.partition_by, *contract.cluster_by)):
        reason = "Delta would copy its values into the log. Use another column, or remove pii"
        raise ContractError(
            Fault(f'{contract.name} cannot be partitioned or clustered by "{name}": {reason}.', contract.place)
        )
    statistics = build_statistics_properties(contract, contract.row_type, contract.partition_by, contract.properties)
    properties = dict(contract.properties) | statistics
    record = replace(Record.of(rules, rules.checks), properties=tuple(properties))
    if needs_column_mapping(contract):
        properties.setdefault(COLUMN_MAPPING, "name")
    properties |= record.to_properties()
    return properties | {CONSTRAINT_PREFIX + rule.name: rule.constraint_sql for rule in checks}


def column_definition(path: Path, type_: DataType, declared: Mapping[Path, Field], not_null: bool = False) -> str:
    """A field's type and comment, with the comments of the fields inside it."""
    inner = [column_definition(*child, declared) for child in children(path, type_)]
    # SQL has no place for a comment on an element or a key.
    comment = declared[path].description if path in declared and isinstance(path[-1], str) else None
    notes = " NOT NULL" * not_null + (f" COMMENT {literal(comment)}" if comment else "")
    return spell(type_, identifier, str.upper, inner) + notes


def create_table(rules: RuleSet, location: Location, checks: list[RowRule]) -> str:
    contract = rules.contract
    declared = {field.path: field for field in contract.fields}
    columns = [
        f"  {identifier(column.column)} "
        + column_definition(column.path, stored_type(contract, column), declared, is_not_null(contract, column))
        for column in contract.columns
    ]
    lines = [f"CREATE TABLE {location.sql} (", ",\n".join(columns), ") USING delta"]
    for clause, names in (("PARTITIONED BY", contract.partition_by), ("CLUSTER BY", contract.cluster_by)):
        if names:
            lines.append(f"{clause} ({', '.join(map(identifier, names))})")
    if contract.description:
        lines.append(f"COMMENT {literal(contract.description)}")
    properties = table_properties(rules, checks).items()
    settings = ",\n".join(f"  {literal(key)} = {literal(value)}" for key, value in properties)
    return "\n".join([*lines, "TBLPROPERTIES (", settings, ")"])


def require_types(contract: Contract) -> None:
    if contract.untyped or not contract.fields:
        listed = ", ".join(column.column for column in contract.columns if column.column in contract.untyped)
        reason = f"gives no type for {listed or 'any column'}. Declare it, or let the first write create the table"
        raise ContractError(Fault(f"the contract of {contract.name} {reason}.", contract.place))


def script(rules: RuleSet, location: Location) -> Script:
    """CREATE TABLE, then one ALTER TABLE for each check that it can express."""
    require_types(rules.contract)
    inline = [rule for rule in rules.checks if has_lambda(rule.constraint_sql)]
    added = [add_constraint(location, rule.name, rule.constraint_sql) for rule in rules.checks if rule not in inline]
    return Script([create_table(rules, location, inline), *added])


def has_lambda(predicate: str) -> bool:
    """ALTER TABLE splits `->` in two, so a lambda goes into CREATE's properties."""
    return ("-", ">") in pairwise(tokens(predicate))


def add_constraint(location: Location, name: str, predicate: str) -> str:
    name = name if re.fullmatch(r"[a-z]\w*_\w+", name) else identifier(name)
    return f"ALTER TABLE {location.sql} ADD CONSTRAINT {name} CHECK ({predicate})"
