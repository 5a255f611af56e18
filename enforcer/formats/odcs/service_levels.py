"""Read the service levels that can be measured from the data."""

import re
from collections.abc import Mapping
from decimal import Decimal

from enforcer.contract.model import Metric
from enforcer.contract.paths import Path
from enforcer.formats.odcs.contract_builder import ContractBuilder, split_target
from enforcer.formats.odcs.sections import Section
from enforcer.rules.metrics import duration

_AMOUNT = r"\d+(?:\.\d+)?"
_UNIT_CONVERSIONS = {"y|yrs?|years?": ("365", "d"), "mo|months?": ("30", "d"), "ms|milliseconds?": ("0.001", "s")}


def normalize_duration(text: str) -> str:
    """Convert a duration such as `25h`, `1 year` or `P1DT2H` to metric syntax. Raise ValueError if it is invalid."""
    normalized = text.strip().lower()
    if iso := re.fullmatch(r"p([\d.ymwd]*)(?:t([\d.hms]+))?", normalized):
        normalized = iso[1].replace("m", "mo") + (iso[2] or "")

    def convert_unit(match: re.Match[str]) -> str:
        for unit_pattern, (factor, unit) in _UNIT_CONVERSIONS.items():
            if re.fullmatch(unit_pattern, match[2]):
                return f"{(Decimal(match[1]) * Decimal(factor)).normalize():f}{unit}"
        return match[1] + match[2]

    normalized = re.sub(rf"({_AMOUNT})\s*([a-z]+)", convert_unit, normalized)
    duration(normalized)
    return normalized


def find_element(text: str, builders: Mapping[str, ContractBuilder]) -> tuple[ContractBuilder, Path | None]:
    """Resolve `table.field` or `field` to a builder and a path.

    If there is no such field, return None as the path, with the builder that should record the unenforced rule.
    """
    table, path = split_target(text.strip(), builders)
    if path and (table_builder := builders.get(table.lower())):
        return table_builder, path if path in table_builder.types else None
    candidates = {
        builder.name: (builder, field_path) for builder in builders.values() if (field_path := builder.find_path(text))
    }
    if len(candidates) == 1:
        return next(iter(candidates.values()))
    return builders.get(table.lower()) or next(iter(builders.values())), None


def read_freshness(level: Section, element: str, max_age: str, builders: Mapping[str, ContractBuilder]) -> None:
    builder, path = find_element(element, builders)
    try:
        if path is None:
            raise ValueError(f'"{element}" is not a field of the contract.' if element else "no field is specified.")
        builder.audits.append(
            Metric("freshness", (path,), (("max", normalize_duration(max_age)),), place=level.get_location())
        )
    except ValueError as error:
        builder.add_unenforced(
            path or (), "freshness", f"the newest row is at most {max_age} old: {error}", level.get_location()
        )
