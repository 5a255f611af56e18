"""Models the declarations of a .proto file that contracts need."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from enforcer.errors import Place


@dataclass(frozen=True)
class Option:
    """A node of an option tree. `a.b = 1` equals `a = {b: 1}`, and a list has one node for each element."""

    name: str  # in parentheses for an extension
    location: Place
    value: bytes | str | None = None  # the bytes of a string, or the source text of a number or identifier
    children: tuple[Option, ...] = ()

    def get_all(self, name: str) -> list[Option]:
        return [child for child in self.children if child.name == name]

    def get(self, name: str) -> Option | None:
        """Merge the children called `name` into one option. Return None if there are none."""
        matches = self.get_all(name)
        if not matches:
            return None
        merged_children = tuple(child for match in matches for child in match.children)
        return Option(name, matches[0].location, matches[-1].value, merged_children)

    def get_text(self, name: str) -> str:
        child = self.get(name)
        return child.text if child else ""

    def is_enabled(self, name: str) -> bool:
        child = self.get(name)
        return child is not None and child.is_true

    @property
    def text(self) -> str:
        if isinstance(self.value, bytes):
            return self.value.decode(errors="replace")
        return self.value or ""

    @property
    def is_true(self) -> bool:
        return self.value in ("true", "True", "t", "1")

    @property
    def child_names(self) -> list[str]:
        return list(dict.fromkeys(child.name for child in self.children))

    def iter_leaves(self) -> Iterator[tuple[str, Option]]:
        """Yield each individual rule in this tree with its dotted name."""
        if not self.children or self.name == "cel" or self.child_names[0] in ("seconds", "nanos"):
            yield self.name, self
            return
        for child in self.children:
            for name, leaf in child.iter_leaves():
                yield f"{self.name}.{name}", leaf


@dataclass(frozen=True, eq=False)
class ProtoField:
    """A field of a message."""

    name: str
    number: int
    type_name: str  # unresolved; the value type for a map
    label: str  # "repeated", "required" or ""
    has_presence: bool
    options: Option
    map_key_type: str | None = None
    oneof: str | None = None
    comment: str | None = None

    @property
    def location(self) -> Place:
        return self.options.location


@dataclass(eq=False)
class Enum:
    name: str  # fully qualified
    values: dict[str, int]


@dataclass(eq=False)
class Message:
    name: str  # fully qualified
    file: ProtoFile
    options: Option
    is_nested: bool
    comment: str | None
    fields: list[ProtoField] = field(default_factory=list)
    oneofs: dict[str, Option] = field(default_factory=dict)

    @property
    def location(self) -> Place:
        return self.options.location


@dataclass(frozen=True, eq=False)
class Extension:
    """A field added to another message. An extension of protovalidate's rule messages is a predefined rule."""

    field: ProtoField
    file: ProtoFile
    scope: str
    extendee: str


type Declaration = Message | Enum | Extension


@dataclass(eq=False)
class ProtoFile:
    name: str
    package: str = ""
    imports: list[str] = field(default_factory=list)
    declarations: dict[str, Declaration] = field(default_factory=dict)
    rpc_type_names: list[str] = field(default_factory=list)  # the request and response types of its services

    @property
    def messages(self) -> list[Message]:
        return [declaration for declaration in self.declarations.values() if isinstance(declaration, Message)]


def find_rule_options(options: Option) -> list[Option]:
    """Return the `options` that belong to protovalidate or to its predecessor, protoc-gen-validate."""
    return [option for option in options.children if option.name.startswith(("(buf.validate.", "(validate."))]


def has_own_rules(message: Message) -> bool:
    """Return True if `message`, one of its oneofs or one of its direct fields declares a rule."""
    field_options = [proto_field.options for proto_field in message.fields]
    return any(map(find_rule_options, [message.options, *message.oneofs.values(), *field_options]))
