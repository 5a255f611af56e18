"""Column types, and their spelling in Spark SQL."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from enforcer.errors import suggest

MAX_TYPE_DEPTH = 32
INTEGER_BITS = {"tinyint": 8, "smallint": 16, "int": 32, "bigint": 64}
INTEGER_RANGES = {name: (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for name, bits in INTEGER_BITS.items()}
EXACT_BITS = {"float": 24, "double": 53}
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}
_FAMILIES = {
    **dict.fromkeys([*INTEGER_BITS, "float", "double", "decimal"], "number"),
    **dict.fromkeys(["string", "varchar"], "text"),
    **{name: name for name in ("boolean", "binary", "date", "timestamp", "timestamp_ntz", "variant")},
}
_ALIASES = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "real": "float",
    "numeric": "decimal",
    "dec": "decimal",
    "text": "string",
    "bool": "boolean",
    "timestamp_ltz": "timestamp",
    "timestamptz": "timestamp",
    "int32": "int",
    "int64": "bigint",
    "float64": "double",
    # Delta's CHAR would pad the stored values.
    "char": "varchar",
}
_AMBIGUOUS = {"datetime": "timestamp for an instant, or timestamp_ntz", "int8": "bigint or tinyint"}


@dataclass(frozen=True)
class Scalar:
    name: str
    size: int = 0  # a decimal's precision, a varchar's length
    scale: int = 0
    is_char: bool = field(default=False, compare=False)  # a varchar written as char(n): trailing spaces are padding

    @property
    def family(self) -> str:
        """Values of one family compare without a cast."""
        return _FAMILIES.get(self.name, self.name)

    def __str__(self) -> str:
        return spell(self)


@dataclass(frozen=True)
class Array:
    element: DataType
    name = family = "array"

    def __str__(self) -> str:
        return spell(self)


@dataclass(frozen=True)
class Map:
    key: DataType
    element: DataType
    name = family = "map"

    def __str__(self) -> str:
        return spell(self)


@dataclass(frozen=True)
class Struct:
    fields: tuple[tuple[str, DataType], ...]
    name = family = "struct"

    def find(self, name: str) -> tuple[str, DataType] | None:
        """The field with this name in any letter case."""
        return self._by_name.get(name.lower())

    @cached_property
    def _by_name(self) -> dict[str, tuple[str, DataType]]:
        return {field[0].lower(): field for field in reversed(self.fields)}

    def __str__(self) -> str:
        return spell(self)


DataType = Scalar | Array | Map | Struct

STRING = Scalar("string")
BOOLEAN = Scalar("boolean")
BIGINT = Scalar("bigint")
DOUBLE = Scalar("double")
DATE = Scalar("date")
TIMESTAMP = Scalar("timestamp")
TIMESTAMP_NTZ = Scalar("timestamp_ntz")
VOID = Scalar("void")
ANY = Scalar("any")  # of a column that takes its type from the stored table or the batch


def backticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def as_written(name: str) -> str:
    """A name as a contract writes it: in backticks only if it needs them."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else backticked(name)


def members(type_: DataType) -> list[DataType]:
    """The types directly inside this one, in the order in which SQL spells them."""
    if isinstance(type_, Struct):
        return [member for _, member in type_.fields]
    if isinstance(type_, Map):
        return [type_.key, type_.element]
    return [type_.element] if isinstance(type_, Array) else []


def spell(
    type_: DataType,
    field: Callable[[str], str] = as_written,
    word: Callable[[str], str] = str,
    inner: Sequence[str] = (),
) -> str:
    """`inner` are its members, if they are spelled already."""
    inner = inner or [spell(member, field, word) for member in members(type_)]
    match type_:
        case Array() | Map():
            return f"{word(type_.name)}<{','.join(inner)}>"
        case Struct(fields):
            named = (f"{field(name)}:{text}" for (name, _), text in zip(fields, inner, strict=True))
            return f"{word('struct')}<{','.join(named)}>"
        case Scalar("decimal", precision, scale):
            return f"{word('decimal')}({precision},{scale})"
        case Scalar("varchar", length):
            return f"{word('varchar')}({length})"
    return word(type_.name)


def without_lengths(type_: DataType) -> DataType:
    """The type as a DataFrame holds it: VARCHAR is STRING there."""
    match type_:
        case Array(element):
            return Array(without_lengths(element))
        case Map(key, element):
            return Map(without_lengths(key), without_lengths(element))
        case Struct(fields):
            return Struct(tuple((name, without_lengths(member)) for name, member in fields))
    return STRING if type_.name == "varchar" else type_


def widens(source: Scalar, target: Scalar) -> bool:
    """Whether every value of the source type is one of the target type. Lengths of text are rules, and left out."""
    if source.name in INTEGER_BITS:
        if target.name == "decimal":
            return target.size - target.scale >= _DIGITS[source.name]
        return INTEGER_BITS[source.name] <= (INTEGER_BITS | EXACT_BITS).get(target.name, 0)
    if source.name == "decimal":
        if target.name == "decimal":
            return target.scale >= source.scale and target.size - target.scale >= source.size - source.scale
        return source.scale == 0 and source.size < _DIGITS.get(target.name, 0)
    return (source.name, target.name) in (("float", "double"), ("date", "timestamp_ntz"))


def parts(type_: DataType) -> Iterator[DataType]:
    """The type and every type inside it."""
    yield type_
    for member in members(type_):
        yield from parts(member)


def field_names(type_: DataType) -> list[str]:
    return [name for part in parts(type_) if isinstance(part, Struct) for name, _ in part.fields]


def parse_type(text: str) -> DataType:
    """Read a Spark SQL type. Raises ValueError with the reason."""
    tokens = re.findall(r"`(?:[^`]|``)+`|\w+|\S", text)[::-1]
    type_ = _parse(tokens, 0)
    if tokens:
        raise _unexpected(tokens[-1], "the end of the type")
    return type_


def _parse(tokens: list[str], depth: int) -> DataType:
    if depth > MAX_TYPE_DEPTH:
        raise ValueError(f"types nest at most {MAX_TYPE_DEPTH} deep.")
    word = _take(tokens, r"\w+", "a type").lower()
    if word not in ("array", "map", "struct"):
        return _parse_scalar(word, tokens)
    _take(tokens, "<", f'"<" and the member types of the {word}')
    type_: DataType
    if word == "array":
        type_ = Array(_parse(tokens, depth + 1))
    elif word == "map":
        key = _parse(tokens, depth + 1)
        _take(tokens, ",", '","')
        type_ = Map(key, _parse(tokens, depth + 1))
    else:
        type_ = _parse_fields(tokens, depth + 1)
    _take(tokens, ">", '">"')
    return type_


def _parse_fields(tokens: list[str], depth: int) -> Struct:
    fields: dict[str, tuple[str, DataType]] = {}
    while not fields or _skip(tokens, ","):
        name = _take(tokens, r"\w+|`.+`", "a field name")
        name = name[1:-1].replace("``", "`") if name[0] == "`" else name
        if name.lower() in fields:
            raise ValueError(f'the field "{name}" appears twice.')
        _skip(tokens, ":")
        fields[name.lower()] = (name, _parse(tokens, depth))
    return Struct(tuple(fields.values()))


def _parse_scalar(word: str, tokens: list[str]) -> Scalar:
    name = _ALIASES.get(word, word)
    if name in _AMBIGUOUS:
        raise ValueError(f'"{word}" means different things in different systems. Write {_AMBIGUOUS[name]}.')
    if name == "double" and tokens and tokens[-1].lower() == "precision":
        tokens.pop()
    if name not in _FAMILIES:
        raise ValueError(f'"{word}" is not a type.{suggest(word, [*_FAMILIES, "array", "map", "struct"])}')
    sizes: list[int] = []
    if name in ("decimal", "varchar") and _skip(tokens, "("):
        while not sizes or (name == "decimal" and len(sizes) < 2 and _skip(tokens, ",")):
            sizes.append(int(_take(tokens, "[0-9]{1,9}", "a number")))
        _take(tokens, r"\)", '")" (inside {...}, put a type with a comma in quotes)')
    if name == "varchar":
        if sizes == [0]:
            raise ValueError("a length is at least 1.")
        return Scalar(name, sizes[0], is_char=word == "char") if sizes else STRING
    if name != "decimal":
        return Scalar(name)
    decimal = Scalar(name, sizes[0] if sizes else 10, sizes[1] if len(sizes) > 1 else 0)
    if not 1 <= decimal.size <= 38 or decimal.scale > decimal.size:
        raise ValueError("a decimal has 1 to 38 digits, and a scale of at most that many.")
    return decimal


def _skip(tokens: list[str], token: str) -> bool:
    return tokens[-1:] == [token] and bool(tokens.pop())


def _take(tokens: list[str], pattern: str, wanted: str) -> str:
    if not tokens:
        raise ValueError(f"it ends where {wanted} should follow.")
    if not re.fullmatch(pattern, tokens[-1], re.DOTALL):
        raise _unexpected(tokens[-1], wanted)
    return tokens.pop()


def _unexpected(token: str, wanted: str) -> ValueError:
    if token.lower() == "not":
        return ValueError("NOT NULL is not part of a type. Write required: true.")
    return ValueError(f'expected {wanted} but found "{token}".')
