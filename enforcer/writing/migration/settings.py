"""Table properties, and the features of Delta's protocol that they and the columns call for."""

from collections.abc import Iterator, Mapping, Sequence

from enforcer.contract.model import Contract
from enforcer.contract.paths import walk
from enforcer.contract.types import parts
from enforcer.rules.ddl import COLUMN_MAPPING, needs_column_mapping
from enforcer.rules.quoting import names_read
from enforcer.rules.record import Record
from enforcer.rules.statistics import STATISTICS_COLUMNS, build_statistics_properties
from enforcer.rules.terms import MOMENTS
from enforcer.storage.detail import Detail
from enforcer.storage.reshaping import Change
from enforcer.storage.version import Layout

_FEATURE, _WIDENING = "delta.feature.", "delta.enableTypeWidening"
_OF_TYPES = {"timestamp_ntz": "timestampNtz", "variant": "variantType"}
_TURNED_ON_BY = {
    (COLUMN_MAPPING.lower(), "name"): "columnMapping",
    (COLUMN_MAPPING.lower(), "id"): "columnMapping",
    (_WIDENING.lower(), "true"): "typeWidening",
    ("delta.enabledeletionvectors", "true"): "deletionVectors",
    ("delta.checkpointpolicy", "v2"): "v2Checkpoint",
    ("delta.enablevariantshredding", "true"): "variantShredding",
}
_FOR_READERS = {*_TURNED_ON_BY.values(), *_OF_TYPES.values(), "vacuumProtocolCheck", "catalogManaged"}


def property_changes(
    contract: Contract, record: Record, layout: Layout, detail: Detail, changes: Sequence[Change]
) -> dict[str, str | None]:
    """The new value of each property that needs one; None for one of ours that the contract has given up."""
    stored = {_key(name): value for name, value in layout.properties.items()}
    implied = dict(_implied(contract, layout, changes))
    spelled = {_key(STATISTICS_COLUMNS): STATISTICS_COLUMNS}
    wanted = {
        _key(name): (spelled.get(_key(name), name), value)
        for name, value in (*contract.properties.items(), *implied.items())
    }
    # Without these two, the table's files could no longer be read as they are.
    lasting = {_key(COLUMN_MAPPING), _key(_WIDENING)}
    given_up = {_key(name) for name in record.properties} - wanted.keys() - lasting
    removed: dict[str, str | None] = {name: None for name in layout.properties if _key(name) in given_up}
    return removed | {name: value for key, (name, value) in wanted.items() if not _holds(key, value, stored, detail)}


def find_statistics_properties(contract: Contract, record: Record, layout: Layout) -> dict[str, str]:
    """Return the properties that keep the pii columns of `layout` without statistics."""
    managed = set(map(_key, (*record.properties, *contract.properties)))
    unmanaged = {name: value for name, value in layout.properties.items() if _key(name) not in managed}
    return build_statistics_properties(
        contract, layout.row_type, layout.partition_by, {**unmanaged, **contract.properties}
    )


def precedes_the_schema(name: str) -> bool:
    return name.lower().startswith("delta.") and name != STATISTICS_COLUMNS


def unclusterable(layout: Layout, columns: Sequence[str]) -> list[str]:
    """Delta clusters only by columns whose bounds it keeps."""
    listed = layout.properties.get(STATISTICS_COLUMNS)
    leaves = [
        str(path[0]).lower()
        for name, type_ in layout.row_type.fields
        for path, part in walk((name,), type_)
        if part.family != "struct" and all(isinstance(step, str) for step in path)
    ]
    indexed = int(layout.properties.get("delta.dataSkippingNumIndexedCols", 32))
    kept = names_read(listed) if listed else leaves if indexed < 0 else leaves[:indexed]
    ordered = {name.lower() for name, type_ in layout.row_type.fields if type_.family in ("number", "text", *MOMENTS)}
    return [name for name in columns if name.lower() not in ordered & set(kept)]


def _key(name: str) -> str:
    """Delta respells its own."""
    return name.lower() if name.lower().startswith("delta.") else name


def _implied(contract: Contract, layout: Layout, changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    verbs = {change.verb for change in changes}
    if not layout.maps_columns and (verbs & {"drop", "rename"} or ("add" in verbs and needs_column_mapping(contract))):
        yield COLUMN_MAPPING, "name"
    if "widen" in verbs:
        yield _WIDENING, "true"
    for type_ in (part.name for change in changes if change.type for part in parts(change.type)):
        if type_ in _OF_TYPES:
            yield _FEATURE + _OF_TYPES[type_], "supported"


def _holds(key: str, value: str, stored: Mapping[str, str], detail: Detail) -> bool:
    """Delta keeps some in its protocol, and not among the properties."""
    versions = {"delta.minreaderversion": detail.reader_version, "delta.minwriterversion": detail.writer_version}
    if key in versions:
        return value.isdecimal() and int(value) <= versions[key]
    if key.startswith(_FEATURE):
        return key.removeprefix(_FEATURE).removesuffix("-preview") in detail.features
    if key == _key(COLUMN_MAPPING):
        return stored.get(key, "none").lower() == value.lower()
    return stored.get(key) == value


def locks_out_readers(name: str, value: str | None, detail: Detail) -> str | None:
    """What a reader would have to support once the property has this value, if that is new."""
    key = name.lower()
    if key == "delta.minreaderversion" and value:
        return f"reader version {value}"
    named = (feature for feature in _FOR_READERS if key.removesuffix("-preview") == _FEATURE + feature.lower())
    feature = _TURNED_ON_BY.get((key, str(value).lower())) or next(named, None)
    return feature if feature and feature.lower() not in detail.features else None
