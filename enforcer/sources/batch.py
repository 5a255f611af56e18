"""Rows with the contract's columns and types."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql.functions import expr

from enforcer.contract.model import Contract
from enforcer.rules.model import RowRule, Rule
from enforcer.rules.quoting import any_of, cast_type, identifier, literal
from enforcer.sources.source import ABSENT, MALFORMED, Source
from enforcer.storage.failures import stop_at
from enforcer.storage.version import Layout


@dataclass(frozen=True)
class Batch:
    """A value that did not convert is NULL, and a helper column holds its text."""

    frame: DataFrame
    columns: tuple[str, ...]  # those to write
    source: Source
    supplied: frozenset[str]  # the contract's columns that the source has
    mismatches: tuple[Rule, ...] = ()  # what is wrong with the columns themselves
    conversions: tuple[RowRule, ...] = ()  # rules on the helper columns
    originals: Mapping[str, str] = field(default_factory=dict)  # the helper of each column that has one
    defaulted: frozenset[str] = frozenset()  # the columns that have a DEFAULT in the stored table

    def holding(self, frame: DataFrame) -> Batch:
        """With rows that have passed their conversions and left the helpers behind."""
        source = replace(self.source, repeatable=True, helpers=(), partial=frozenset())
        return Batch(frame, self.columns, source, self.supplied, self.mismatches)

    def completed(self, contract: Contract, layout: Layout | None) -> Batch:
        """With the stored table's other columns, so that its constraints on them can be judged."""
        if layout is None:
            return self
        columns, plain, generated = [], {}, {}
        for stored_name, type_ in layout.row_type.fields:
            declared = contract.row_type.find(stored_name)
            name = declared[0] if declared else stored_name
            default = layout.default_of(name)
            if name not in self.supplied:
                if layout.is_identity(name):
                    continue  # Delta numbers the rows as it writes them
                if expression := layout.generated_as(name):
                    generated[name] = expr(f"CAST(({expression}) AS {cast_type(type_)})")
                elif default or not declared:
                    plain[name] = expr(f"CAST(({default or 'NULL'}) AS {cast_type(type_)})")
            elif default and (lacks := self.lacks(name)):
                plain[name] = expr(
                    f"CASE WHEN {lacks} THEN CAST(({default}) AS {cast_type(type_)}) ELSE {identifier(name)} END"
                )
            columns.append(name)
        frame = self.frame.withColumns(plain) if plain else self.frame
        frame = frame.withColumns(generated) if generated else frame
        return replace(
            self, frame=frame, columns=tuple(columns), defaulted=frozenset(filter(layout.default_of, columns))
        )

    def lacks(self, column: str) -> str | None:
        """SQL for whether a row does not mention the column; None if all do."""
        if column not in self.supplied:
            return "true"
        if column.lower() in self.source.partial:
            return f"array_contains({ABSENT}, {literal(column.lower())})"
        return None

    @cached_property
    def unusable(self) -> frozenset[str]:
        """The columns to write that the source lacks, or has in a way that does not convert."""
        faulty = (name for each in self.mismatches if each.severity == "error" for name in each.columns)
        return frozenset(faulty) & set(self.columns)

    @cached_property
    def _usable(self) -> frozenset[str]:
        return frozenset(self.columns) - self.unusable

    def can_evaluate(self, rule: Rule) -> bool:
        return self._usable.issuperset(rule.columns)

    def excusing(self, rules: Iterable[RowRule]) -> list[RowRule]:
        """The rules, passed where a value is NULL only because it did not convert."""
        adapted = []
        for rule in rules:
            helpers = [self.originals[name] for name in rule.columns if name in self.originals]
            helpers += [MALFORMED] * (MALFORMED in self.source.helpers)
            excuses = [f"{helper} IS NOT NULL" for helper in helpers]
            adapted.append(replace(rule, predicate=any_of([*excuses, rule.predicate])) if excuses else rule)
        return adapted

    def guarded(self, rules: Sequence[RowRule]) -> DataFrame:
        """The columns to write, in a plan that stops at the first row that breaks one of the rules."""
        first, *rest = map(identifier, self.columns)
        # In a filter, the optimizer would copy each conversion into every rule that uses it.
        stops = " ".join(f"WHEN NOT ({rule.predicate}) THEN {stop_at(rule.name)}" for rule in rules)
        return self.frame.selectExpr(f"CASE {stops} ELSE {first} END AS {first}" if rules else first, *rest)
