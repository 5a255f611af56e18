"""Reads the `audits` of a native contract."""

import re
from collections.abc import Callable, Iterator

from yaml import Node

from enforcer.contract.model import BOUNDS, METRICS, Audit, Metric, SqlAudit, Validator
from enforcer.contract.paths import Path
from enforcer.errors import suggest
from enforcer.formats.keys import read_choice, read_keys
from enforcer.formats.native_keys import AUDIT_KEYS, AUDIT_KINDS
from enforcer.formats.native_rules import declared
from enforcer.formats.nodes import YamlFile


def read_audits(
    file: YamlFile, node: Node | None, paths: Callable[[Node | None, str], tuple[Path, ...]]
) -> Iterator[Audit]:
    for item in file.items(node):
        kinds = [kind for kind in AUDIT_KINDS if kind in file.entries(item, "an audit")]
        own = {key: entry for kind in kinds or AUDIT_KINDS for key, entry in AUDIT_KINDS[kind].items()}
        faults_before = len(file.faults)
        given = read_keys(file, item, "an audit", {**own, **AUDIT_KEYS})
        if len(kinds) != 1:
            file.fault(item, 'an audit needs one of "metric", "sql" and "validator".')
            continue
        shared = declared(file, item, given, "an audit")
        shared["scope"] = read_choice(file, given, AUDIT_KEYS, "scope") if "scope" in given else None
        shared["description"] = file.text(given.get("description"), '"description"')
        text = file.text(given.get(kinds[0]), f'"{kinds[0]}"') or ""
        audit: Audit = (SqlAudit if kinds == ["sql"] else Validator)(text, **shared)
        if kinds == ["metric"]:
            if text.lower() not in METRICS:
                file.fault(given.get("metric", item), f'there is no metric "{text}".{suggest(text, METRICS)}')
            audit = Metric(
                text.lower(),
                paths(given.get("column"), '"column"'),
                tuple((key, file.text(given[key], f'"{key}"') or "") for key in BOUNDS if key in given),
                paths(given.get("group_by"), '"group_by"'),
                _runs(file, given.get("runs")),
                **shared,
            )
        if len(file.faults) == faults_before:
            yield audit


def _runs(file: YamlFile, node: Node | None) -> int:
    text = file.text(node, '"runs"') or str(Metric.runs)
    if node is not None and not re.fullmatch(r"[1-9]\d{0,2}", text):
        file.fault(node, '"runs" is a whole number from 1 to 999.')
        return 1
    return int(text)
