"""What a table remembers of the contract that was last applied to it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from enforcer.contract.documents import as_native
from enforcer.contract.model import Contract
from enforcer.contract.paths import Path, spell_path, walk
from enforcer.contract.versions import is_newer, major
from enforcer.errors import ContractError
from enforcer.rules.model import EnforcedBy, KeyRule, ReferenceRule, RowRule, Rule, RuleSet
from enforcer.rules.naming import checksum

PROPERTY = "enforcer.contract"
FORMAT = 2
SEQUENCE_RETENTION = "enforcer.sequenceRetentionDays"  # the only property of ours that a contract may set
MAX_PROPERTY_LENGTH = 255  # Unity Catalog's limit


def split_property(key: str, text: str) -> dict[str, str]:
    """Return `text` as the properties `<key>.0`, `<key>.1` and so on."""
    starts = range(0, len(text), MAX_PROPERTY_LENGTH)
    return {f"{key}.{index}": text[start : start + MAX_PROPERTY_LENGTH] for index, start in enumerate(starts)}


def is_record_property(key: str) -> bool:
    return key == PROPERTY or key.startswith(PROPERTY + ".")


def build_contract_document(contract: Contract) -> dict[str, Any]:
    """Return the native document of what a write must enforce, without what only describes the table."""
    fields = tuple(replace(field, description=None, unit=None, deprecated=None, meta={}) for field in contract.fields)
    audits = tuple(replace(audit, description=None) for audit in contract.audits)
    omitted: dict[str, Any] = dict.fromkeys(("description", "owner", "contact", "deprecated", "path", "table"))
    return as_native(replace(contract, fields=fields, audits=audits, meta={}, properties={}, **omitted))


@dataclass(frozen=True)
class Record:
    """Columns, checks and properties that it does not list are other people's."""

    name: str | None = None
    version: str | None = None
    columns: Sequence[str] = ()  # with nested fields
    required: Sequence[str] = ()
    checks: Sequence[str] = ()
    properties: Sequence[str] = ()
    keys: Mapping[str, str] = field(default_factory=dict)  # and references: the signature of each
    audited: Mapping[str, str] = field(default_factory=dict)  # likewise, the row rules that Delta does not hold
    not_valid: Sequence[str] = ()  # those of the last two that stored rows may break
    contract: Mapping[str, Any] = field(default_factory=dict)  # as a native document; format 1 has none
    locations: Mapping[str, str] = field(default_factory=dict)  # as in RuleSet

    @classmethod
    def of(cls, rules: RuleSet, checks: Iterable[Rule], not_valid: Iterable[str] = ()) -> Record:
        """For a table that holds these checks."""
        contract = rules.contract
        paths = (path for column in contract.columns for path, _ in walk(column.path, column.type))
        return cls(
            contract.name,
            contract.version,
            tuple(spell_path(path) for path in paths if isinstance(path[-1], str)),
            tuple(rule.columns[0] for rule in rules.rows if rule.enforced_by is EnforcedBy.NOT_NULL),
            tuple(rule.name for rule in checks),
            tuple(contract.properties),
            signatures([*rules.keys, *rules.references]),
            signatures(rule for rule in rules.rows if rule.enforced_by is EnforcedBy.AUDIT),
            tuple(sorted(not_valid)),
            build_contract_document(contract),
            rules.locations,
        )

    @classmethod
    def read(cls, properties: Mapping[str, str]) -> Record:
        """An empty one, if no contract was applied."""
        try:
            data = json.loads(properties.get(PROPERTY, "{}"))
            if data.get("format", 0) > FORMAT:
                raise ContractError("The table was last changed by a newer delta-enforcer. Upgrade this one.")
            if "parts" in data:
                data = json.loads("".join(properties[f"{PROPERTY}.{index}"] for index in range(data["parts"])))
            return cls(
                data.get("name"),
                data.get("version"),
                tuple(data.get("columns", ())),
                tuple(data.get("required", ())),
                tuple(data.get("checks", ())),
                tuple(data.get("properties", ())),
                data.get("keys", {}),
                data.get("audited", {}),
                tuple(data.get("not_valid", ())),
                data.get("contract", {}),
                data.get("locations", {}),
            )
        except ValueError, TypeError, AttributeError, KeyError:
            raise ContractError(f'The table has a damaged property "{PROPERTY}". Unset it, and apply again.') from None

    def to_properties(self) -> dict[str, str]:
        data = {
            "name": self.name,
            "version": self.version,
            "columns": self.columns,
            "required": self.required,
            "checks": self.checks,
            "properties": self.properties,
            "keys": self.keys,
            "audited": self.audited,
            "not_valid": self.not_valid,
            "contract": self.contract,
            "locations": self.locations,
        }
        text = json.dumps({key: value for key, value in data.items() if value}, separators=(",", ":"))
        parts = split_property(PROPERTY, text)
        return {PROPERTY: json.dumps({"format": FORMAT, "parts": len(parts)}), **parts}

    @property
    def promises(self) -> dict[str, str]:
        """The rules that hold only as long as every job audits them."""
        return {**self.keys, **self.audited}

    def is_newer_than(self, version: str | None) -> bool:
        return is_newer(self.version, version)

    def supersedes(self, version: str | None) -> bool:
        """Return True if a job with `version` of the contract writes under the recorded one instead."""
        return bool(self.contract) and self.is_newer_than(version) and major(self.version) == major(version)


def signatures(rules: Iterable[Rule]) -> dict[str, str]:
    """Of the rules that refuse."""
    return {rule.name: signature(rule) for rule in rules if rule.severity == "error"}


def signature(rule: Rule) -> str:
    """What a rule demands, whatever it is called."""
    if isinstance(rule, RowRule):
        text = f"check {checksum(rule.unguarded_predicate)}"
    elif isinstance(rule, KeyRule):
        text = f"unique {_listed(sorted(rule.key, key=repr))}"
    else:
        assert isinstance(rule, ReferenceRule)
        text = f"{_listed(rule.key)} references {rule.parent.lower()} {_listed(rule.to)}"
    where = getattr(rule, "where", None)
    return (
        text + (f" where {checksum(where)}" if where else "") + f" tolerating {rule.tolerance}" * bool(rule.tolerance)
    )


def _listed(paths: Iterable[Path]) -> str:
    return f"({', '.join(map(spell_path, paths))})".lower()
