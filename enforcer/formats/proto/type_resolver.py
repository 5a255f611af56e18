"""Maps protobuf types to column types, expanding nested messages up to a table's limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from enforcer.contract.types import (
    ANY,
    BIGINT,
    BOOLEAN,
    DOUBLE,
    STRING,
    TIMESTAMP,
    Array,
    DataType,
    Map,
    Scalar,
    Struct,
)
from enforcer.errors import ContractError, Fault, suggest
from enforcer.formats.proto.linking import Linker
from enforcer.formats.proto.schema import Enum, Message, ProtoField, has_own_rules
from enforcer.rules.quoting import name_fault

MAX_MESSAGE_DEPTH = 10
MAX_RECURSION_DEPTH = 2  # occurrences of one message on a path
MAX_NESTED_FIELDS = 1_000  # per table
MAX_EXPANDED_FIELDS = 300_000  # across all tables
_MAX_SUGGESTIONS = 50  # computing one is slow


@dataclass(frozen=True)
class ResolvedType:
    kind: str  # the CEL type, or "enum", "opaque" (JSON text) or "unknown"
    storage_type: DataType
    rule_family: str = ""  # the applicable standard rules, such as "int32"
    is_message: bool = False  # implies presence, even if stored as a scalar
    key: ResolvedType | None = None
    element: ResolvedType | None = None
    enum: Enum | None = None
    message: Message | None = None
    fields: dict[str, tuple[ProtoField, ResolvedType]] = field(default_factory=dict)
    unenforced_reason: str | None = None  # why the rules nested in this type cannot be checked

    @cached_property
    def is_wrapper(self) -> bool:
        return self.is_message and self.rule_family in SCALAR_TYPES

    def iter_types(self) -> Iterator[ResolvedType]:
        """Yield this type and, recursively, its element and field types."""
        yield self
        if self.element:
            yield from self.element.iter_types()
        else:
            for _, field_type in self.fields.values():
                yield from field_type.iter_types()


SCALAR_TYPES = {
    name: ResolvedType(kind, storage_type, name)
    for names, kind, storage_type in [
        ("int32 sint32 sfixed32", "int", Scalar("int")),
        ("int64 sint64 sfixed64", "int", BIGINT),
        ("uint32 fixed32", "uint", BIGINT),
        ("uint64 fixed64", "uint", Scalar("decimal", 20)),
        ("float", "double", Scalar("float")),
        ("double", "double", DOUBLE),
        ("bool", "bool", BOOLEAN),
        ("string", "string", STRING),
        ("bytes", "bytes", Scalar("binary")),
    ]
    for name in names.split()
}
_OPAQUE = ResolvedType("opaque", STRING, is_message=True)
WELL_KNOWN_TYPES = {
    "Timestamp": ResolvedType("timestamp", TIMESTAMP, "timestamp", is_message=True),
    # Stored in seconds, because Delta has no interval type.
    "Duration": ResolvedType("duration", Scalar("decimal", 21, 9), "duration", is_message=True),
    **dict.fromkeys(["Struct", "Value", "ListValue"], _OPAQUE),
    **{
        f"{name}Value": replace(SCALAR_TYPES[name.lower()], is_message=True)
        for name in ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
    },
}
_RULE_FAMILY_BY_MESSAGE = {"google.protobuf.Any": "any", "google.protobuf.FieldMask": "field_mask"}


class _FieldLimitError(ValueError):
    """Expanding a message would exceed MAX_NESTED_FIELDS."""


class TypeResolver:
    def __init__(self, linker: Linker) -> None:
        self.linker = linker
        self.diagnostics: list[Fault] = []
        self._depth_limit = 0
        self._remaining_field_count = 0
        self._expanded_field_count = 0
        self._is_truncated = False
        self._has_rules_cache: dict[Message, bool] = {}

    def resolve_row_type(self, message: Message) -> ResolvedType:
        """Expand `message` by iterative deepening, until it is fully expanded or has too many fields."""
        for depth_limit in range(1, MAX_MESSAGE_DEPTH + 1):
            self._depth_limit = depth_limit
            self._remaining_field_count = MAX_NESTED_FIELDS + len(message.fields)
            self._is_truncated = False
            try:
                row_type = self._resolve_message(message, ())
            except _FieldLimitError:
                break
            if not self._is_truncated:
                break
        if self._expanded_field_count > MAX_EXPANDED_FIELDS:
            error_message = f"the messages expand to more than {MAX_EXPANDED_FIELDS:,} fields."
            raise ContractError(Fault(error_message, message.location))
        return row_type

    def resolve_field(
        self, proto_field: ProtoField, owner: Message, ancestors: tuple[Message, ...] = ()
    ) -> ResolvedType:
        """Resolve the type of `proto_field` in the scope of `owner`. `ancestors` are the messages on its path."""
        value_type = self._resolve_type_name(proto_field, owner, ancestors)
        if proto_field.map_key_type:
            key_type = SCALAR_TYPES[proto_field.map_key_type]
            storage_type = Map(key_type.storage_type, value_type.storage_type)
            return ResolvedType("map", storage_type, "map", key=key_type, element=value_type)
        if proto_field.label == "repeated":
            return ResolvedType("list", Array(value_type.storage_type), "repeated", element=value_type)
        if value_type.kind == "unknown" and len(ancestors) == 1:
            return replace(value_type, storage_type=ANY)  # only a top-level column can infer its type from the data
        return value_type

    def _resolve_type_name(
        self, proto_field: ProtoField, owner: Message, ancestors: tuple[Message, ...]
    ) -> ResolvedType:
        type_name = proto_field.type_name
        package, _, simple_name = type_name.lstrip(".").rpartition(".")
        if type_name in SCALAR_TYPES:
            return SCALAR_TYPES[type_name]
        if package == "google.protobuf" and simple_name in WELL_KNOWN_TYPES:
            return WELL_KNOWN_TYPES[simple_name]
        declaration = self.linker.find_declaration(type_name, owner.file, owner.name)
        if isinstance(declaration, Enum):
            return ResolvedType("enum", STRING, "enum", enum=declaration)
        if isinstance(declaration, Message):
            return self._resolve_message(declaration, ancestors)
        if f"{package}.".startswith(("google.", "buf.validate.")):  # these packages declare no rules
            return replace(_OPAQUE, kind="unknown")
        if missing_imports := self.linker.missing_imports.get(owner.file):
            reason = f"the rules of {type_name} are not known, as {', '.join(missing_imports)} was not found."
            return replace(_OPAQUE, kind="unknown", unenforced_reason=reason)
        self._report_unknown_type(proto_field, owner)
        return _OPAQUE

    def _report_unknown_type(self, proto_field: ProtoField, owner: Message) -> None:
        candidates = []
        if len(self.diagnostics) < _MAX_SUGGESTIONS and (names := self.linker.get_visible_declarations(owner.file)):
            candidates = [*SCALAR_TYPES, *(name.rpartition(".")[2] for name in names)]
        hint = suggest(proto_field.type_name, candidates)
        self.diagnostics.append(Fault(f'"{proto_field.type_name}" is not a type.{hint}', proto_field.location))

    def _resolve_message(self, message: Message, ancestors: tuple[Message, ...]) -> ResolvedType:
        if not message.fields:  # a struct cannot be empty
            return ResolvedType("message", BOOLEAN, is_message=True, message=message)
        is_recursive = ancestors.count(message) >= MAX_RECURSION_DEPTH
        if is_recursive or len(ancestors) >= self._depth_limit:
            self._is_truncated |= not is_recursive
            if not self._has_transitive_rules(message):
                return _OPAQUE
            reason = f"at this depth {message.name} is stored as JSON text, so its rules are not checked."
            return replace(_OPAQUE, unenforced_reason=reason)
        self._remaining_field_count -= len(message.fields)
        if self._remaining_field_count < 0:
            raise _FieldLimitError(f"{message.name} has too many fields.")
        self._expanded_field_count += len(message.fields)
        fields: dict[str, tuple[ProtoField, ResolvedType]] = {}
        lowercase_names: set[str] = set()
        for proto_field in message.fields:
            self._check_field_name(proto_field, lowercase_names)
            lowercase_names.add(proto_field.name.lower())
            fields[proto_field.name] = proto_field, self.resolve_field(proto_field, message, (*ancestors, message))
        storage_type = Struct(tuple((name, field_type.storage_type) for name, (_, field_type) in fields.items()))
        rule_family = _RULE_FAMILY_BY_MESSAGE.get(message.name, "")
        return ResolvedType("message", storage_type, rule_family, is_message=True, message=message, fields=fields)

    def _check_field_name(self, proto_field: ProtoField, previous_lowercase_names: set[str]) -> None:
        reason: str | None
        if proto_field.name.lower() in previous_lowercase_names:
            reason = "duplicate name. Column names are case-insensitive."
        else:
            reason = name_fault(proto_field.name)
        if reason:
            self.diagnostics.append(Fault(f'field "{proto_field.name}": {reason}', proto_field.location))

    def _has_transitive_rules(self, message: Message) -> bool:
        """Return True if `message` or a message reachable through its fields declares a rule."""
        if message not in self._has_rules_cache:
            self._has_rules_cache[message] = any(map(has_own_rules, self._iter_reachable_messages(message)))
        return self._has_rules_cache[message]

    def _iter_reachable_messages(self, root: Message) -> Iterator[Message]:
        visited = {root}
        pending = [root]
        while pending:
            message = pending.pop()
            yield message
            for proto_field in message.fields:
                declaration = self.linker.find_declaration(proto_field.type_name, message.file, message.name)
                if isinstance(declaration, Message) and declaration not in visited:
                    visited.add(declaration)
                    pending.append(declaration)
