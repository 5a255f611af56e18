"""Contracts of every shape that the model allows, with text that YAML, Jinja and SQL like to misread."""

from decimal import Decimal

from hypothesis import strategies as st

from enforcer.contract.model import (
    Check,
    Contract,
    Field,
    History,
    Key,
    Limit,
    Metric,
    Reference,
    SqlAudit,
    Tolerance,
    Unenforced,
    Validator,
)
from enforcer.contract.paths import walk
from enforcer.contract.types import ANY, backticked, parse_type

TRAPS = ["NO", "on", "017", "1.10", "1e3", "null", "~", "", " a ", "2031-01-05", "it's", 'a"b', "a\\d", "a: b", "#x"]
TRAPS += ["two\nlines\n", "{{ x }}", "{% if %}", "${HOME}", "<<", "!x", "é価", "a\x85b", "a,b"]
NAMES = ["id", "Amount", "on", "a b", "a.b", "a", "größe", "select", "x`y", "017", "this", "type", "column"]
TYPES = ["tinyint", "int", "bigint", "float", "double", "decimal(12,2)", "decimal(38,0)", "string", "varchar(8)"]
TYPES += ["boolean", "binary", "date", "timestamp", "timestamp_ntz", "variant", "array<varchar(3)>", "map<string,int>"]
TYPES += ["struct<b:int,`c.d`:string>", "array<struct<sku:string,n:int>>", "map<int,array<date>>"]
BOUNDS = {
    "number": ["0", "-5", "017", "100"],
    "date": ["2020-01-01"],
    "timestamp": ["2020-01-01 10:00:00", "2020-01-01T10:00:00Z"],
    "timestamp_ntz": ["2020-01-01 10:00:00"],
}

texts = st.sampled_from(TRAPS)
notes = st.none() | texts
meta = st.dictionaries(
    st.sampled_from(["owner", "enforcer", "pii", "on", "017", "<<", "tags"]),
    st.none() | texts | st.lists(texts, max_size=2) | st.dictionaries(texts, notes, max_size=2),
    max_size=2,
)


def sometimes(**choices):
    return st.fixed_dictionaries({}, optional=choices)


def limits_of(type_):
    values = {}
    if bounds := BOUNDS.get(type_.family):
        values = dict.fromkeys(["min", "max", "exclusive_min", "exclusive_max", "enum"], bounds)
    if type_.family in ("text", "binary", "array", "map"):
        values = {"min_length": ["1", "2"], "max_length": ["2", "8"]}
    if type_.family == "text":
        values |= {"enum": TRAPS, "pattern": ["^a+$", r"\d{2}", "it's", "a\n"], "format": ["email", "uuid", "ipv4"]}
    if type_.name == "decimal":
        values["max"] = ["1.10", "9.5"]
    return values


@st.composite
def contracts(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    types = [draw(st.sampled_from([*map(parse_type, TYPES), ANY])) for _ in names]
    sites = [site for name, type_ in zip(names, types, strict=True) for site in walk((name,), type_)]
    simple = [path for path, type_ in sites if type_.family in (*BOUNDS, "text") and not {0, 1} & set(path)]
    conditions = st.sampled_from([f"{backticked(name)} IS NOT NULL" for name in names] + ["1 = 1", "'{{' <> '${'"])
    numbers = iter(range(1000))

    def shared(*, whole_table=False):
        drawn = draw(
            st.just({})
            | sometimes(
                name=st.sampled_from(["rule", "A rule"]),
                severity=st.just("warn"),
                tolerance=st.sampled_from([Tolerance(Decimal(3), False), Tolerance(Decimal("0.025"), True)]),
                where=conditions,
            )
        )
        drawn = {key: value for key, value in drawn.items() if not whole_table or key in ("name", "severity")}
        return drawn | ({"name": f"{drawn['name']}_{next(numbers)}"} if "name" in drawn else {})

    def several(make):
        return tuple(make() for _ in range(draw(st.sampled_from([0, 0, 1, 2, 3]))))

    def field(path, type_):
        values = limits_of(type_)

        def limit():
            key = draw(st.sampled_from(list(values)))
            chosen = draw(st.lists(st.sampled_from(values[key]), min_size=1, max_size=3 if key == "enum" else 1))
            return Limit(key, tuple(chosen), **shared())

        return Field(
            path,
            type_,
            limits=several(limit) if values else (),
            checks=several(lambda: Check(draw(conditions | st.just("this IS NOT NULL")), **shared())),
            **draw(sometimes(required=st.just(True), pii=st.just(True), meta=meta)),
            **draw(sometimes(description=texts, unit=texts, deprecated=texts, renamed_from=texts)),
        )

    def columns():
        return tuple(draw(st.lists(st.sampled_from(simple), min_size=1, max_size=2, unique=True)))

    def reference():
        key = columns()
        to = draw(st.sampled_from([(), (("id",), ("a.b",))[: len(key)], (("s", "t"), ("u",))[: len(key)]]))
        return Reference(key, draw(st.sampled_from(["parent", "sales.parent"])), to, **shared())

    def audit():
        more = draw(sometimes(scope=st.sampled_from(["batch", "result", "table"]), description=texts))
        kind = draw(
            st.sampled_from(["sql", "validator", "row_count", "row_count_ratio", *["of_column"] * bool(simple)])
        )
        if kind == "sql":
            return SqlAudit("SELECT *\nFROM {batch} WHERE false", **shared(), **more)
        if kind == "validator":
            return Validator("package.module:function", **shared(), **more)
        more |= shared(whole_table=True) | draw(sometimes(where=conditions))
        bounds = draw(st.sampled_from([(("min", "1"),), (("min", "0"), ("max", "0.50")), (("exclusive_max", "1"),)]))
        if kind != "of_column":
            return Metric(kind, bounds=bounds, runs=3 if kind == "row_count_ratio" else 7, **more)
        metric = draw(st.sampled_from(["null_share", "duplicate_share", "distinct_count", "max", "mean", "freshness"]))
        bounds = (("max", "36h"),) if metric == "freshness" else bounds
        return Metric(metric, columns(), bounds, columns() if draw(st.booleans()) else (), **more)

    fields = [field(path, type_) for path, type_ in sites if len(path) == 1 or draw(st.booleans())]
    table = {}
    if simple:
        table = {"unique": several(lambda: Key(columns(), **shared())), "references": several(reference)}
        if draw(st.booleans()):
            table["primary_key"] = Key(columns(), **shared(whole_table=True))
            if draw(st.integers(0, 3)) == 3:
                deletes = draw(st.sampled_from(["ignore", "new_record"]))
                table["snapshot"] = History("check", None, tuple(names[: draw(st.integers(0, 1))]), deletes)
                fields += [Field((name,), type_) for name, type_ in table["snapshot"].columns.items()]
        if (names[0],) in simple and names[1:]:
            table |= draw(st.sampled_from([{}, {"partition_by": (names[0],)}, {"cluster_by": (names[0],)}]))
    settings = sometimes(
        timezone=st.just("Europe/Paris"),
        types=st.sampled_from(["strict", "cast"]),
        extra_columns=st.sampled_from(["drop", "keep"]),
        unusable_rules=st.just("list"),
        enforced=st.just(False),
        deprecated=st.just("2031-01-05"),
        properties=st.dictionaries(st.sampled_from(["delta.appendOnly", "team"]), texts),
        path=st.sampled_from(["/data/t", "s3://bucket/t"]),
        table=st.sampled_from(["t2", "main.sales.t"]),
        meta=meta,
        **dict.fromkeys(["version", "owner", "contact", "description"], texts),
    )
    return Contract(
        draw(st.sampled_from(["orders", "Order-Lines", "sales.orders", "017"])),
        tuple(fields),
        checks=several(lambda: Check(draw(conditions), **shared())),
        audits=several(audit),
        unenforced=several(lambda: Unenforced(draw(texts), **shared())),
        **table,
        **draw(settings),
    )
