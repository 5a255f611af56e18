"""Compares a stored table with its contract. It reads no rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from enforcer.contract.paths import show_path
from enforcer.errors import Fault
from enforcer.reporting.plan import Plan, Step
from enforcer.rules import clock
from enforcer.rules.ddl import COLUMN_MAPPING, CONSTRAINT_PREFIX, has_lambda
from enforcer.rules.model import EnforcedBy, KeyRule, RowRule, Rule, RuleSet
from enforcer.rules.quoting import names_read
from enforcer.rules.record import PROPERTY, Record, is_record_property, signature, signatures
from enforcer.rules.statistics import STATISTICS_COLUMNS
from enforcer.storage.altering import FENCE, STAND_IN
from enforcer.storage.detail import Detail
from enforcer.storage.jvm.table import JvmVersion
from enforcer.storage.reshaping import Change, Reshaping
from enforcer.storage.version import Layout, Version
from enforcer.storage.workspace import Workspace
from enforcer.writing import fit
from enforcer.writing.migration.settings import (
    find_statistics_properties,
    locks_out_readers,
    property_changes,
    unclusterable,
)

_FORMAT_1_NOTE = (
    "release 0.1.0 recorded too little of the contract for other jobs to enforce it; apply records all of it"
)
_S3 = re.compile(r"(s3[an]?)://")
_DONE = {"add": "added", "change": "changed", "drop": "dropped", "rename": "renamed", "widen": "widened"}
_DONE |= {"make": "made", "remove": "removed", "validate": "validated", "record": "recorded", "cluster": "clustered"}
_DONE |= {"create": "created", "go": "went", "stop": "stopped", "lengthen": "lengthened"}


def in_the_past(step: Step) -> str:
    verb, _, rest = step.text.partition(" ")
    return f"{_DONE.get(verb, verb)} {rest}"


def plan_of(rules: RuleSet, version: Version) -> Plan:
    if version.layout:
        return Migration(rules, version).plan()
    location, notes = version.table.location, _log_store_notes(version.table.work, version.table.root)
    if rules.contract.untyped or not rules.contract.fields:
        return Plan(rules.contract.name, None, notes=["its first write creates it, with the batch's types", *notes])
    return Plan(
        rules.contract.name, None, [Step("create", str(location), f"create the table at {location}")], notes=notes
    )


def _log_store_notes(work: Workspace, folder: str) -> list[str]:
    if not (scheme := _S3.match(folder)):
        return []
    setting = f"spark.delta.logStore.{scheme[1]}.impl"
    store = work.spark.conf.get("spark.delta.logStore.class", None) or work.spark.conf.get(setting, None)
    if store and "SingleDriver" not in store:
        return []
    return [
        "on S3, two drivers that write this table at once can lose a commit. "
        f"For several, set {setting} to io.delta.storage.S3DynamoDBLogStore"
    ]


class Migration:
    """From one version of a table to its contract."""

    def __init__(self, rules: RuleSet, version: Version) -> None:
        assert version.layout is not None
        self.rules, self.contract, self.version = rules, rules.contract, version
        self.detail = Detail.of(version.table)
        self.stored = version.layout
        self.record = self.stored.record
        self.reshaping = Reshaping(self.stored, self.contract, self.record)
        self.changes = self.reshaping.changes
        self._managed_properties = {
            **self.contract.properties,
            **find_statistics_properties(self.contract, self.record, self.reshaping.layout),
        }
        managed = replace(self.contract, properties=self._managed_properties)
        self.properties = property_changes(managed, self.record, self.stored, self.detail, self.changes)
        self.in_one_commit = isinstance(version, JvmVersion)
        self._checks = fit.needed_checks(rules, self.reshaping.layout)
        # Another type or name changes what a rule reads, even if its text stays.
        self._moved = {str(change.path[0]).lower() for change in self.changes if change.moves_values}

    def _is_installed(self, rule: RowRule) -> bool:
        return fit.is_installed(rule, self.stored)

    def _is_inexpressible(self, rule: RowRule) -> bool:
        stays = self._is_installed(rule) and not self._moved & set(map(str.lower, rule.columns))
        return not self.in_one_commit and has_lambda(rule.constraint_sql) and not stays

    @cached_property
    def unproven(self) -> list[Rule]:
        """The rules that the stored rows are not known to meet."""
        proven = {text for name, text in self.record.promises.items() if name not in self.record.not_valid}
        # Stored rows grow old, so a rule on the clock concerns only incoming ones.
        audited = [
            rule for rule in self.rules.rows if rule.enforced_by is EnforcedBy.AUDIT and clock.NOW not in rule.predicate
        ]
        fresh = self._moved | {str(each.path[0]).lower() for each in self.changes if each.verb == "add"}
        promised = [*filter(self._is_inexpressible, self._checks), *audited, *self.rules.keys, *self.rules.references]
        return [
            *(
                rule
                for rule in self._checks
                if not self._is_inexpressible(rule)
                and (not self._is_installed(rule) or fresh & set(map(str.lower, rule.columns)))
            ),
            *(
                rule
                for rule in promised
                if rule.severity == "error"
                and (signature(rule) not in proven or fresh & set(map(str.lower, rule.columns)))
            ),
        ]

    def installable(self, not_valid: Collection[str]) -> list[RowRule]:
        """A CHECK that stored rows break would stop every command that copies them."""
        return [rule for rule in self._checks if rule.name not in not_valid and not self._is_inexpressible(rule)]

    def _is_ours(self, constraint: str) -> bool:
        return constraint == FENCE or constraint.removesuffix(STAND_IN) in self.record.checks

    def build_expected_layout(self, not_valid: Collection[str] = (), checks: list[RowRule] | None = None) -> Layout:
        """The layout under the contract, where stored rows break the rules `not_valid`."""
        checks = self.installable(not_valid) if checks is None else checks
        texts = {fit.constraint_name(rule, self.stored): rule for rule in checks}
        record = Record.of(self.rules, [replace(rule, name=name) for name, rule in texts.items()], not_valid)
        installed = {rule.name for rule in checks}
        uninstalled = signatures(rule for rule in self._checks if rule.name not in installed)
        record = replace(record, audited={**record.audited, **uninstalled}, properties=tuple(self._managed_properties))
        properties: dict[str, str | None] = {
            key: value
            for key, value in self.stored.properties.items()
            if not key.lower().startswith(CONSTRAINT_PREFIX)
            or not (self._is_ours(name := key.lower().removeprefix(CONSTRAINT_PREFIX)) or name in texts)
        }
        # A check that Delta respelled stays as it is stored.
        properties |= {
            CONSTRAINT_PREFIX + name: self.stored.constraints[name] if self._is_installed(rule) else rule.constraint_sql
            for name, rule in texts.items()
        }
        properties = {key: value for key, value in properties.items() if not is_record_property(key)}
        properties |= self.properties | record.to_properties()
        return replace(
            self.reshaping.layout,
            properties={key: value for key, value in properties.items() if value is not None},
            description=self.contract.description or self.stored.description,
        )

    @property
    def clustering(self) -> tuple[str, ...]:
        """The columns to cluster by, if the table has others."""
        stored = [self.reshaping.renamed.get(name.lower(), name).lower() for name in self.detail.cluster_by]
        return self.contract.cluster_by if stored != [name.lower() for name in self.contract.cluster_by] else ()

    def plan(self) -> Plan:
        name, obstacles = self.contract.name, list(map(str, self.obstacles()))
        not_valid = [rule.name for rule in self.unproven if rule.name in self.record.not_valid]
        return Plan(name, self.version.number, self.steps(), list(self._drift()), obstacles, not_valid, self._notes())

    @property
    def _has_format_1(self) -> bool:
        return self.record.name is not None and not self.record.contract

    def steps(self, not_valid: Collection[str] = (), *, upgrades_format: bool = False) -> list[Step]:
        """A record in format 1 keeps working, so it is a step only with `upgrades_format`."""
        expected, record, version = self.build_expected_layout(not_valid), self.record, self.contract.version
        if self._has_format_1 and not upgrades_format:
            record = replace(record, contract=expected.record.contract, locations=expected.record.locations)
        steps = [*self._property_steps(), *map(_column_step, self.changes), *self._rule_steps(expected, not_valid)]
        if expected.description != self.stored.description:
            steps.append(Step("comment", self.contract.name, "set the table's comment"))
        if listed := ", ".join(self.clustering):
            steps.append(Step("cluster", listed, f"cluster by {listed}"))
        if record.is_newer_than(version) or (record.version and not version):
            text = f"go back from version {record.version} of the contract to {version or 'one without a version'}"
            steps.append(Step("record", PROPERTY, text, breaking=True))
        elif record.version != version or (not steps and expected.record != record):
            steps.append(Step("record", PROPERTY, f"record {f'version {version} of ' * bool(version)}the contract"))
        return steps

    def _property_steps(self) -> Iterator[Step]:
        for name, value in self.properties.items():
            text = f"remove the property {name}" if value is None else f"set {name} to {value}"
            needed = locks_out_readers(name, value, self.detail)
            yield Step("property", name, text + f", so readers need {needed}" * bool(needed), breaking=bool(needed))

    def _rule_steps(self, expected: Layout, not_valid: Collection[str]) -> Iterator[Step]:
        held, record = self.stored.constraints, expected.record
        for name, text in expected.constraints.items():
            if text != held.get(name):
                verb = "change" if name in held else "add"
                yield Step(f"{verb}_constraint", name, f"{verb} the constraint {name}", scans=True)
        for name in held:
            if name not in expected.constraints:
                yield Step("drop_constraint", name, f"drop the constraint {name}")
        for rule in self.unproven:
            what = "rule" if isinstance(rule, RowRule) else "key" if isinstance(rule, KeyRule) else "reference"
            if rule.name not in not_valid and rule.name in record.promises:
                yield Step("validate", rule.name, f"validate the {what} {rule.name}", scans=True)
            elif rule.name in not_valid and (
                rule.name not in self.record.not_valid or self.record.promises.get(rule.name) != signature(rule)
            ):
                yield Step("not_valid", rule.name, f"add the {what} {rule.name}, for incoming rows only", scans=True)
        for name in fit.broken_promises(self.rules, self.record):
            if name not in record.promises and name not in expected.constraints:
                yield Step("drop_rule", name, f"stop enforcing {name}")

    def obstacles(self) -> list[Fault]:
        return [*self.reshaping.obstacles, *(Fault(text, self.contract.place) for text in self._obstacles())]

    def _obstacles(self) -> Iterator[str]:
        stored, contract, partitions = self.stored, self.contract, self.reshaping.layout.partition_by
        has = f"partitioned by {', '.join(partitions)}" if partitions else "not partitioned"
        differs = list(map(str.lower, contract.partition_by)) != list(map(str.lower, partitions))
        if (contract.partition_by and differs) or (contract.cluster_by and partitions):
            yield f"the table is {has}, and Delta cannot change that in place. Copy it to a new table."
        for name in unclusterable(self.build_expected_layout(), self.clustering):
            yield f'Delta keeps no bounds of "{name}", and so cannot cluster by it.'
        if stored.maps_columns and COLUMN_MAPPING.lower() in map(str.lower, self.properties):
            yield f"{COLUMN_MAPPING} cannot change once it is on. Give it the table's value, or leave it out."
        if len(partitions) >= len(self.reshaping.layout.fields):
            yield "the table would have only partition columns."
        users = {f"the constraint {name}": text for name, text in stored.constraints.items() if not self._is_ours(name)}
        users |= {f'the generated column "{name}"': stored.generated_as(name) or "" for name in stored.fields}
        if STATISTICS_COLUMNS not in (*self.properties, *self._managed_properties):
            users[f"the property {STATISTICS_COLUMNS}"] = stored.properties.get(STATISTICS_COLUMNS, "")
        ours = {f"the constraint {rule.name}" for rule in self._checks if self._is_installed(rule)}
        for change in (change for change in self.changes if change.moves_values):
            column = str(change.was[0]).lower()
            needing = [user for user, text in users.items() if column in names_read(text) and user not in ours]
            if change.verb == "drop" and len(change.was) == 1:
                needing += ["its layout"] * (column in map(str.lower, (*stored.partition_by, *self.detail.cluster_by)))
            if change.verb == "widen":
                needing += ["Iceberg compatibility"] * any(name.startswith("iceberg") for name in self.detail.features)
                needing += ["its own generation"] * bool(stored.generated_as(column))
            for user in needing:
                yield f'apply cannot {change.verb} "{show_path(change.was)}", as {user} in the table depends on it.'

    def _drift(self) -> Iterator[str]:
        stored, record = self.stored, self.record
        if FENCE in stored.constraints:
            yield "an apply was interrupted, and the table takes no rows until it is run again"
            return
        for name in record.checks:
            if name not in stored.constraints:
                yield f"the constraint {name} was dropped"
        recorded = set(map(str.lower, record.columns))
        for change in self.changes:
            if change.verb == "add" and show_path(change.path).lower() in recorded:
                yield f'the column "{show_path(change.path)}" was dropped'
        for rule in self._checks:
            was_not_null = rule.enforced_by is EnforcedBy.NOT_NULL and rule.columns[0] in record.required
            is_known = rule.name in record.promises or fit.constraint_name(rule, stored) in record.checks
            if was_not_null and not is_known and rule.columns[0].lower() in stored.fields:
                yield f'the column "{rule.columns[0]}" has lost its NOT NULL'
        for name in self.reshaping.foreign:
            yield f'the column "{name}" is in the table and not in the contract; it stays'

    def _notes(self) -> list[str]:
        ours = {fit.constraint_name(rule, self.stored) for rule in self._checks}
        others = [name for name in self.stored.constraints if not self._is_ours(name) and name not in ours]
        audited = [rule.name for rule in self._checks if self._is_inexpressible(rule)]
        return [
            *(f"the constraint {name} is not the contract's, and stays" for name in others),
            *(f"{name} is audited, as ALTER TABLE cannot express it in this session" for name in audited),
            *([_FORMAT_1_NOTE] if self._has_format_1 else []),
            *(
                f'the pii column "{name}" is a partition column, so its values are in the log'
                for name in self.stored.partition_by
                if name in self.contract.pii_columns
            ),
            *_log_store_notes(self.version.table.work, self.detail.folder),
        ]


def _column_step(change: Change) -> Step:
    name = show_path(change.path)
    text = {
        "drop": f'drop the column "{name}"',
        "rename": f'rename "{show_path(change.was)}" to "{name}"',
        "add": f'add the column "{name}"',
        "relax": f'make "{name}" optional',
        "comment": f'set the comment of "{name}"',
    }.get(change.verb, f'{change.verb} "{name}" from {change.earlier_type} to {change.type}')
    return Step(f"{change.verb}_column", name, text, breaking=change.verb in ("drop", "rename"))
