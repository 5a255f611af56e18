"""Generates two related tables and writes to them. Values are text that Spark and PostgreSQL cast alike."""

import re
from dataclasses import dataclass, field, replace

from hypothesis import strategies as st

# In ascending order, and few, so that keys collide.
VALUES = {
    "int": ["-2147483648", "-1", "0", "1", "2", "3", "64", "2147483647"],
    "bigint": ["-9223372036854775808", "-1", "0", "1", "2", "64", "9007199254740992", "9007199254740993"],
    "decimal(6,2)": ["-9999.99", "-0.01", "0", "0.01", "1.5", "1.50", "2", "9999.99"],
    "double": ["-Infinity", "-1.5", "-0.0", "0.0", "1e-300", "0.1", "1e300", "Infinity", "NaN"],
    "string": ["", "A", "NULL", "a", "a ", "it's", "x" * 40 + "1", "x" * 40 + "2", "é", "\uff5e", "😀"],
    "varchar(3)": ["", "a", "ab", "abc", "abcd", "b", "ééé", "😀😀😀"],
    "boolean": ["false", "true"],
    "date": [
        "0001-01-01",
        "1582-10-10",
        "1900-01-01",
        "1969-12-31",
        "1970-01-01",
        "2024-02-29",
        "2031-01-05",
        "2031-01-06",
        "9999-12-31",
    ],
    "timestamp": [
        "1582-10-10 12:00:00Z",
        "1969-12-31 23:59:59.999999Z",
        "1970-01-01 00:00:00Z",
        "2031-01-05 12:00:00Z",
        "2031-01-05 21:00:00+09:00",
        "2031-01-05 12:00:00.000001Z",
        "2031-01-05 12:00:00.000999Z",
        "2031-01-06 00:00:00Z",
    ],
}
FEATURES = [
    {},
    {},
    {},
    {"delta.columnMapping.mode": "name"},
    {"delta.enableChangeDataFeed": "true"},
    {"delta.enableDeletionVectors": "true"},
]
# Keywords, aliases that SQL commonly uses, and names that need quoting or column mapping.
AWKWARD_NAMES = [
    "old",
    "new",
    "select",
    "count",
    "rank",
    "Größe",
    "a b",
    "x1",
    "it's",
    "a-b",
    "1st",
    "hash",
    "text",
    "p",
]
_UNSPELLABLE = ("Infinity", "-Infinity", "NaN")


@dataclass
class Shape:
    name: str
    types: dict
    primary_key: tuple = ()
    unique: list = field(default_factory=list)
    required: set = field(default_factory=set)
    limits: list = field(default_factory=list)  # of (column, key, value)
    checks: list = field(default_factory=list)
    references: list = field(default_factory=list)  # of (columns, parent, its columns)
    partition_by: tuple = ()
    cluster_by: tuple = ()
    properties: dict = field(default_factory=dict)

    def contract(self):
        columns = {name: {"type": type_, "required": name in self.required} for name, type_ in self.types.items()}
        for name, key, value in self.limits:
            columns[name][key] = value
        more = {
            "primary_key": self.primary_key,
            "unique": self.unique,
            "checks": self.checks,
            "foreign_keys": [{"columns": key, "references": parent, "to": to} for key, parent, to in self.references],
            "partition_by": self.partition_by,
            "cluster_by": self.cluster_by,
            "properties": self.properties,
        }
        return {"name": self.name, "columns": columns} | {key: value for key, value in more.items() if value}


@dataclass(frozen=True)
class Operation:
    table: str
    mode: str  # append, overwrite, merge or delete
    columns: tuple = ()
    rows: tuple = ()  # a merge's end in whether the row deletes its key
    where: str | None = None


@dataclass(frozen=True)
class Renaming:
    """The names that the columns have in Delta. PostgreSQL keeps the generated ones."""

    new_names: dict

    def rename_columns(self, names):
        return tuple(self.new_names.get(name, name) for name in names)

    def rename_in_sql(self, sql):
        return sql and re.sub(r"\b(?:to_)?[pc]\d\b", lambda match: f"`{self.new_names.get(match[0], match[0])}`", sql)

    def rename_shape(self, shape):
        rename = self.rename_columns
        return replace(
            shape,
            types=dict(zip(rename(shape.types), shape.types.values(), strict=True)),
            primary_key=rename(shape.primary_key),
            unique=list(map(rename, shape.unique)),
            required=set(rename(shape.required)),
            limits=[(*rename([name]), key, value) for name, key, value in shape.limits],
            checks=list(map(self.rename_in_sql, shape.checks)),
            references=[(rename(key), parent, rename(to)) for key, parent, to in shape.references],
            partition_by=rename(shape.partition_by),
            cluster_by=rename(shape.cluster_by),
        )

    def rename_operation(self, operation):
        return replace(
            operation, columns=self.rename_columns(operation.columns), where=self.rename_in_sql(operation.where)
        )


@st.composite
def renamings(draw, shapes):
    names = sorted({name for shape in shapes.values() for name in shape.types})
    return Renaming(dict(zip(names, draw(st.permutations(AWKWARD_NAMES)), strict=False)))


def _chance(percent):
    return st.sampled_from([False] * (20 - percent // 5) + [True] * (percent // 5))


def _subset(names, most):
    return st.lists(st.sampled_from(list(names)), min_size=1, max_size=most, unique=True).map(tuple)


def _plain_values(type_):
    return [value for value in VALUES[type_] if value not in (*_UNSPELLABLE, "abcd")]


def _constant(value, type_):
    quoted = "'" + value.replace("'", "''") + "'"
    if type_ in ("date", "timestamp"):
        return f"CAST({quoted} AS {type_})"
    return quoted if type_ in ("string", "varchar(3)") else f"({value})"


@st.composite
def _comparisons(draw, types):
    name = draw(st.sampled_from(list(types)))
    constants = [_constant(value, types[name]) for value in _plain_values(types[name])]
    operands = constants + [other for other in types if other != name and types[other] == types[name]] * 4
    one, other = draw(st.sampled_from(operands)), draw(st.sampled_from(constants))
    forms = [f"{name} {operator} {one}" for operator in ("<=", ">=", "<>", "<", ">", "=", "IS DISTINCT FROM")]
    forms += [
        f"{name} IS NULL",
        f"{name} IS NOT NULL",
        f"{name} IN ({one}, {other})",
        f"{name} NOT IN ({one}, {other})",
    ]
    return draw(st.sampled_from([*forms, f"{name} BETWEEN {one} AND {other}", f"coalesce({name}, {other}) <> {one}"]))


@st.composite
def conditions(draw, types):
    one, other = draw(_comparisons(types)), draw(_comparisons(types))
    return draw(st.sampled_from([one, f"{one} OR {other}", f"NOT ({one} AND {other})", f"({one}) IS NOT FALSE"]))


@st.composite
def _limits(draw, name, type_):
    plain = _plain_values(type_)
    choices = [("enum", plain[1:])] if type_ != "double" else []
    if type_ in ("string", "varchar(3)"):
        choices += [("min_length", 1), ("max_length", 2), ("pattern", "^[a-z]")]
    elif type_ != "boolean":
        choices += [("min", plain[1]), ("exclusive_min", plain[1]), ("max", plain[-2]), ("exclusive_max", plain[-1])]
    return (name, *draw(st.sampled_from(choices)))


@st.composite
def _shapes(draw, name, parent=None):
    types = {f"{name}{n}": draw(st.sampled_from(list(VALUES))) for n in range(draw(st.integers(3, 4)))}
    shape = Shape(name, types, properties=draw(st.sampled_from(FEATURES)))
    types[f"{name}0"] = draw(st.sampled_from([type_ for type_ in VALUES if type_ != "boolean"]))
    if parent is None or not draw(_chance(20)):
        shape.primary_key = (f"{name}0", f"{name}1")[: draw(st.integers(1, 2))]
    if not draw(_chance(30)):
        shape.unique = [draw(_subset(list(types)[1:], 2))]
    for target in [parent] * (parent is not None) + [shape] * (bool(shape.primary_key) and draw(_chance(25))):
        to = draw(st.sampled_from([target.primary_key, *target.unique]))
        key = tuple(f"to_{column}" for column in to)
        types |= {ours: target.types[theirs] for ours, theirs in zip(key, to, strict=True)}
        shape.references.append((key, target.name, to))
    own = [column for column in types if not column.startswith(f"to_{name}")]
    shape.required = {column for column in own if draw(_chance(15))}
    shape.limits = [draw(_limits(column, types[column])) for column in own if draw(_chance(20))]
    if draw(_chance(50)):
        shape.checks = [f"{draw(conditions(types))} OR {draw(conditions(types))}"]
    if draw(_chance(25)):
        shape.partition_by = (draw(st.sampled_from(own)),)
    elif draw(_chance(10)):
        shape.cluster_by = tuple(column for column in own[:1] if types[column] != "boolean")
    return shape


@st.composite
def families(draw):
    parent = draw(_shapes("p"))
    return {"p": parent, "c": draw(_shapes("c", parent))}


@st.composite
def operations(draw, shapes, stored):
    """`stored(table, columns)` gives values that are in a table now, so that rows often refer to them."""
    shape = shapes[draw(st.sampled_from("pc" if stored("p", shapes["p"].primary_key) else "p"))]
    by_key = ["merge", "merge", "merge", "delete keys"] if shape.primary_key else []
    mode = draw(st.sampled_from(["append"] * 4 + by_key + ["overwrite", "overwrite where", "delete where"]))
    where = draw(conditions(shape.types)) if mode.endswith("where") else None
    if mode == "delete where":
        return Operation(shape.name, "delete", where=where)
    columns = shape.primary_key if mode == "delete keys" else tuple(shape.types)
    optional = [name for name in columns if name not in (*shape.required, *shape.primary_key)]
    if optional and draw(_chance(25)):
        left_out = draw(st.sampled_from(optional))
        columns = tuple(name for name in columns if name != left_out)
    links = [(key, stored(parent, to), 70) for key, parent, to in shape.references]
    if mode != "append":
        links += [(key, stored(shape.name, key), 50) for key in filter(None, [shape.primary_key, *shape.unique])]
    rows = []
    for _ in range(draw(st.sampled_from([3, 4, 5, 6, 2, 3, 4, 1, 0]))):
        row = {name: draw(st.sampled_from([*VALUES[type_], None])) for name, type_ in shape.types.items()}
        for key, known, percent in links:
            if known and draw(_chance(percent)):
                row |= zip(key, draw(st.sampled_from(known)), strict=True)
        rows.append((*(row[name] for name in columns), *[draw(_chance(20)) for _ in range(mode == "merge")]))
    return Operation(shape.name, mode.split()[0], columns, tuple(rows), where)
