"""Compiles contracts to rules, and decides who enforces each."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from enforcer.contract.model import VALID_FROM, VALID_TO, Audit, Check, Contract, Declared, Field, Key, Limit, Metric
from enforcer.contract.paths import Path, listed, resolve, show_path, walk
from enforcer.contract.types import Scalar, Struct
from enforcer.errors import ContractError, Fault
from enforcer.rules import clock, fields, metrics
from enforcer.rules.dialects import ConstraintDialect, Dialect, GuardedDialect, UnsupportedExpressionError
from enforcer.rules.keys import Keys, key_mismatch
from enforcer.rules.model import (
    EnforcedBy,
    Kind,
    QueryRule,
    RowRule,
    Rule,
    RuleSet,
    ValidityRule,
)
from enforcer.rules.naming import checksum, field_stems, path_slug, slug
from enforcer.rules.quoting import any_of, identifier
from enforcer.rules.terms import Term
lazy from enforcer.rules.audits import compile_audit, generated_name
lazy from enforcer.rules.expressions import compile_condition
lazy from enforcer.rules.parsing import names_in

if TYPE_CHECKING:
    from enforcer.rules.expressions import Condition

__all__ = ["compile_contract", "key_mismatch", "unusable"]

_UNTYPED = "it reads a column whose type is not known"


def compile_contract(
    contract: Contract, others: Mapping[str, Contract] | None = None, located: Collection[str] = ()
) -> RuleSet:
    """Raises ContractError with every fault.

    `others` are the known contracts, and `located` the tables with a configured location, by lower-cased name.
    """
    compiler = _Compiler(contract, others or {contract.name.lower(): contract}, located)
    rules: dict[str, Rule] = {}
    for rule in map(compiler.settle, compiler.rules()):
        name, number = rule.name, 1
        if name in rules and not compiler.is_lenient:
            compiler.faults.append(Fault(f'two rules are named "{name}". Give this one another name.', rule.place))
        while name in rules:
            name = f"{rule.name}_{(number := number + 1)}"
        rules[name] = rule if name == rule.name else replace(rule, name=name)
    if compiler.faults:
        raise ContractError(*compiler.faults)
    return RuleSet(contract, tuple(rules.values()))


def unusable(contract: Contract, known: Mapping[str, Contract]) -> list[Declared]:
    """The declarations that do not compile, and that the contract lists as not enforced instead of refusing them."""
    if contract.unusable_rules != "list":
        return []
    compiler = _Compiler(contract, known, None)
    list(compiler.rules())
    return compiler.unusable


class _Compiler:
    def __init__(self, contract: Contract, known: Mapping[str, Contract], located: Collection[str] | None) -> None:
        self.contract, self.known = contract, known
        self.keys = Keys(contract, known, located)
        self.row = contract.row_type
        self.dialect = Dialect(contract.timezone)
        self.table = slug(contract.name)
        self.is_lenient = contract.unusable_rules == "list"
        self.faults: list[Fault] = []
        self.unusable: list[Declared] = []
        self.stems = field_stems(path for column in contract.columns for path, _ in walk(column.path, column.type))

    def settle(self, rule: Rule) -> Rule:
        """Delta can only refuse, so warnings are ours to find."""
        if rule.enforced_by in (EnforcedBy.NOBODY, EnforcedBy.PENDING):
            return rule
        if not self.contract.enforced:
            note = "the contract says enforced: false"
            return replace(rule, severity="warn", enforced_by=EnforcedBy.AUDIT, note=note)
        if rule.tolerance:
            return replace(rule, enforced_by=EnforcedBy.AUDIT, meaning=f"{rule.meaning} (tolerance: {rule.tolerance})")
        return replace(rule, enforced_by=EnforcedBy.AUDIT) if rule.severity == "warn" else rule

    def rules(self) -> Iterator[Rule]:
        contract = self.contract
        declared = {field.path: field for field in contract.fields}
        for column in contract.columns:
            for path, type_ in walk(column.path, column.type):
                yield from self._field_rules(declared.get(path) or Field(path, type_, place=column.place))
        for check in contract.checks:
            yield from self._check(check, f"{self.table}_check_{checksum(check.expression)}", None)
        if contract.primary_key:
            yield from self._key(contract.primary_key, f"{self.table}_primary_key")
        if contract.primary_key and contract.snapshot:
            yield ValidityRule(
                name=f"{self.table}_validity_overlap",
                kind="exclusion",
                columns=(*contract.key_columns, VALID_FROM, VALID_TO),
                meaning=f"no two versions of one {listed(contract.primary_key.columns)} are valid at the same time",
                key=contract.primary_key.columns,
                place=contract.primary_key.place,
            )
        for key in contract.unique:
            yield from self._key(key, f"{self._stem(key.columns)}_unique")
        for reference in contract.references:
            stem = f"{self._stem(reference.columns)}_references"
            meaning = f"{listed(reference.columns)} is in {reference.table}"
            yield from self._rule(reference, stem, "foreign_key", meaning, "", partial(self.keys.reference, reference))
        for audit in contract.audits:
            name = generated_name(audit, contract)
            complaint = f'audit "{slug(audit.name) if audit.name else name}" cannot be used: '
            meaning = audit.description or (metrics.describe(audit) if isinstance(audit, Metric) else "")
            yield from self._rule(audit, name, "audit", meaning, complaint, partial(self._audit, audit))
        for ignored in contract.unenforced:
            name = slug(ignored.name) if ignored.name else f"{self.table}_audit"
            yield Rule(
                name=name,
                kind="audit",
                columns=(),
                meaning=ignored.reason,
                enforced_by=EnforcedBy.NOBODY,
                place=ignored.place,
            )

    def _rule(
        self, declared: Declared, generated: str, kind: Kind, meaning: str, complaint: str, build: Callable[..., Rule]
    ) -> Iterator[Rule]:
        """`build` takes the compiled `where` and what all rules share, and raises ValueError with a reason."""
        name = slug(declared.name) if declared.name else generated
        shared: dict[str, Any] = {"name": name, "severity": declared.severity, "place": declared.place}
        try:
            where = None if declared.where is None else self._condition(declared.where, self.dialect)
            rule = build(where and f"coalesce({where.sql}, false)", tolerance=declared.tolerance, **shared)
        except ValueError as error:
            reason = str(error) + "." * (str(error)[-1] not in ".?")
            if self._awaits_types(reason):
                note = "compiled once the table or the batch gives the types"
                yield Rule(
                    kind=kind, columns=(), meaning=meaning or name, enforced_by=EnforcedBy.PENDING, note=note, **shared
                )
            elif self.is_lenient:
                self.unusable.append(declared)
                yield Rule(
                    kind=kind,
                    columns=(),
                    meaning=f"{meaning}: " * bool(meaning) + reason,
                    enforced_by=EnforcedBy.NOBODY,
                    **shared,
                )
            else:
                self.faults.append(Fault(complaint + reason, declared.place))
            return
        if where:
            columns = (
                tuple(dict.fromkeys([*rule.columns, *where.columns])) if isinstance(rule, RowRule) else rule.columns
            )
            rule = replace(
                rule, columns=columns, meaning=f"{rule.meaning}, where {' '.join(str(declared.where).split())}"
            )
            # Negated, a condition on the clock may turn a stored row bad.
            if isinstance(rule, RowRule) and (where.not_installable or clock.NOW in where.sql):
                rule = replace(rule, enforced_by=EnforcedBy.AUDIT, note='Delta cannot hold its "where"')
        yield rule

    def _awaits_types(self, reason: str) -> bool:
        if self.contract.extra_columns == "keep" and "there is no column" in reason:
            return True
        return reason.startswith(_UNTYPED)

    def _condition(self, text: str, dialect: Dialect, **more: Any) -> Condition:
        # Importing the SQL parser takes longer than all else that `ddl` does.
        if self.contract.untyped:
            self._require_types(names_in(text))
        return compile_condition(text, self.row, dialect, **more)

    def _require_types(self, names: Iterable[str | int]) -> None:
        if any((found := self.row.find(str(name))) and found[0] in self.contract.untyped for name in names):
            raise ValueError(_UNTYPED)

    def _stem(self, paths: Sequence[Path]) -> str:
        return "_".join(self.stems.get(path) or path_slug(path) for path in paths)

    def _field_rules(self, field: Field) -> Iterator[Rule]:
        path = field.path
        if path in self.contract.required:
            # Delta's NOT NULL on a nested field also refuses a NULL parent, or cannot be declared at all.
            rule = RowRule(
                name=f"{self.stems[path]}_required",
                kind="not_null",
                columns=(field.column,),
                meaning=f"{show_path(path)} is not NULL",
                enforced_by=EnforcedBy.NOT_NULL if len(path) == 1 else EnforcedBy.CHECK,
                predicate=fields.not_null(self.row, path, self.dialect),
                place=field.place,
            )
            yield self._add_dialects(rule, Declared(), partial(fields.not_null, self.row, path))
        if isinstance(field.type, Scalar) and field.type.name == "varchar":
            length = Limit("max_length", (str(field.type.size),), place=field.place)
            yield from self._limit(field, length, "length", EnforcedBy.LENGTH)
        uses: Counter[str] = Counter()
        for limit in field.limits:
            uses[limit.key] += limit.name is None
            yield from self._limit(
                field, limit, limit.key + f"_{uses[limit.key]}" * (uses[limit.key] > 1), EnforcedBy.CHECK
            )
        for number, check in enumerate(field.checks, 1):
            yield from self._check(check, f"{self.stems[path]}_check" + f"_{number}" * (number > 1), field)

    def _limit(self, field: Field, limit: Limit, suffix: str, by: EnforcedBy) -> Iterator[Rule]:
        shown = show_path(field.path)
        meaning = fields.describe(shown, limit)

        def build(where: str | None, **shared: Any) -> RowRule:
            self._require_types([field.column])
            build_predicate = partial(fields.within, self.row, field.path, field.type, limit)
            rule = RowRule(
                kind="check",
                columns=(field.column,),
                meaning=meaning,
                enforced_by=by,
                predicate=_only(where, build_predicate(self.dialect)),
                **shared,
            )
            return self._add_dialects(rule, limit, build_predicate)

        complaint = f'column "{shown}" has a faulty "{limit.key}": '
        return self._rule(limit, f"{self.stems[field.path]}_{suffix}", "check", meaning, complaint, build)

    def _check(self, check: Check, generated: str, field: Field | None) -> Iterator[Rule]:
        meaning = " ".join(check.expression.split())

        def build(where: str | None, **shared: Any) -> RowRule:
            compiled: list[Condition] = []

            def build_condition(dialect: Dialect, site: fields.Site | None = None) -> str:
                nearby = self._nearby(field, site) if field and site else {}
                in_lambda = bool(site and site.in_lambda)
                compiled.append(self._condition(check.expression, dialect, nearby=nearby, in_lambda=in_lambda))
                return compiled[-1].passes

            def build_predicate(dialect: Dialect) -> str:
                if field is None:
                    return build_condition(dialect)
                return fields.wherever_present(self.row, field.path, partial(build_condition, dialect))

            self._require_types([field.column] if field else [])
            predicate = build_predicate(self.dialect)
            (condition,) = compiled
            rule = RowRule(
                kind="check",
                columns=tuple(dict.fromkeys([*([field.column] if field else []), *condition.columns])),
                meaning=meaning,
                enforced_by=EnforcedBy.AUDIT if condition.not_installable else EnforcedBy.CHECK,
                note=condition.not_installable,
                predicate=_only(where, predicate),
                **shared,
            )
            return self._add_dialects(rule, check, build_predicate)

        complaint = f'check "{slug(check.name) if check.name else generated}" cannot be used: '
        return self._rule(check, generated, "check", meaning, complaint, build)

    def _add_dialects(self, rule: RowRule, declared: Declared, build_predicate: Callable[[Dialect], str]) -> RowRule:
        """Return `rule` with its CHECK text and a guarded predicate, where they differ from its predicate."""

        def compile_in(dialect: Dialect) -> str:
            where = declared.where and f"coalesce({self._condition(declared.where, dialect).sql}, false)"
            return _only(where, build_predicate(dialect))

        if self.settle(rule).enforced_by is not EnforcedBy.AUDIT:
            rule = _add_constraint(rule, partial(compile_in, ConstraintDialect(self.contract.timezone)))
        has_repeated_group = re.search(r"\)[*+{]", rule.predicate)
        if has_repeated_group and (guarded := compile_in(GuardedDialect(self.contract.timezone))) != rule.predicate:
            meaning = f"{rule.meaning} (a text that repeats a group of the pattern too often to be matched fails)"
            return replace(rule, predicate=guarded, original_predicate=rule.predicate, meaning=meaning)
        return rule

    def _nearby(self, field: Field, site: fields.Site) -> dict[str, Term]:
        """A field's check may call the field `this`, and its siblings by their names."""
        names = {} if self.row.find("this") else {"this": Term(site.value, field.type)}
        parent = resolve(self.row, field.path[:-1])[1]
        if site.parent and isinstance(parent, Struct):
            for name, type_ in parent.fields:
                names[name.lower()] = Term(f"{site.parent}.{identifier(name)}", type_)
        return names

    def _key(self, key: Key, generated: str) -> Iterator[Rule]:
        return self._rule(key, generated, "unique", self.keys.meaning(key), "", partial(self.keys.key, key))

    def _audit(self, audit: Audit, where: str | None, **shared: Any) -> Rule:
        if isinstance(audit, Metric):
            self._require_types(path[0] for path in audit.columns)
        rule = compile_audit(audit, self.contract, self.known, where, **shared)
        for table in rule.others if isinstance(rule, QueryRule) else ():
            self.keys.require_known(table)
        return rule


def _add_constraint(rule: RowRule, compile_constraint: Callable[[], str]) -> RowRule:
    """Return `rule` with its CHECK text, or as an audited rule if Delta accepts no form of it."""
    try:
        sql = compile_constraint()
        return rule if sql == rule.predicate else replace(rule, is_rejected_by_delta=True, constraint=sql)
    except UnsupportedExpressionError as error:
        note = f"validated before the commit: a Delta CHECK constraint cannot contain {error}"
    except ValueError:  # the text compiled in the plain dialect, so only its size can be invalid
        note = "validated before the commit: it is too large for a Delta CHECK constraint"
    return replace(rule, is_rejected_by_delta=True, enforced_by=EnforcedBy.AUDIT, note=note)


def _only(where: str | None, predicate: str) -> str:
    return any_of([f"NOT {where}", predicate]) if where else predicate
