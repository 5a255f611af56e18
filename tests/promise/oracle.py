"""The same tables and writes in PostgreSQL. Each deliberate difference that can arise here is spelled out."""

import psycopg
from psycopg import sql

_TYPES = {"string": "text", "double": "float8", "timestamp": "timestamptz"}
_BOUNDS = {"min": ">=", "max": "<=", "exclusive_min": ">", "exclusive_max": "<"}
# The kinds of violation that answer to an SQLSTATE.
KINDS = {
    "23502": {"not_null"},
    "23503": {"foreign_key"},
    "23505": {"unique"},
    "23514": {"check", "type"},
    "22001": {"check"},
}


def _listed(names):
    return ", ".join(names)


def _translated(condition):
    return condition.replace("AS timestamp)", "AS timestamptz)")


def _limit(shape, name, key, value):
    if key in _BOUNDS:
        not_nan = f" AND {name} <> 'NaN'" * (shape.types[name] == "double")  # a difference: NaN fails every bound
        return f"{name} {_BOUNDS[key]} {sql.quote(value)}{not_nan}"
    if key == "enum":
        return f"{name} IN ({_listed(map(sql.quote, value))})"
    if key == "pattern":
        return f"{name} ~ {sql.quote(value)}"
    return f"char_length({name}) {'>=' if key == 'min_length' else '<='} {value}"


def _not_empty(shape, among):
    """A difference: in a partition column, Delta would store NULL."""
    texts = [name for name in shape.partition_by if shape.types[name] in ("string", "varchar(3)")]
    return [f"CHECK ({name} <> '')" for name in texts if name in among]


class Oracle:
    def __init__(self, connection, shapes):
        self.connection, self.shapes = connection, shapes
        connection.execute("DROP TABLE IF EXISTS c, p")
        for shape in shapes.values():
            connection.execute(f"CREATE TABLE {shape.name} ({_listed(self._definitions(shape))})")

    def _definitions(self, shape):
        for name, type_ in shape.types.items():
            yield f"{name} {_TYPES.get(type_, type_)}" + " NOT NULL" * (name in shape.required)
        referred = [set(to) for other in self.shapes.values() for _, _, to in other.references]
        for kind, key in [("PRIMARY KEY", shape.primary_key), *(("UNIQUE", key) for key in shape.unique)]:
            if key:
                # A key that is referred to cannot be deferred. It need not be, as `_change` removes before it adds.
                yield f"{kind} ({_listed(key)})" + " INITIALLY DEFERRED" * (set(key) not in referred)
        for key, parent, to in shape.references:
            yield f"FOREIGN KEY ({_listed(key)}) REFERENCES {parent} ({_listed(to)}) INITIALLY DEFERRED"
        for condition in [*shape.checks, *(_limit(shape, *limit) for limit in shape.limits)]:
            yield f"CHECK ({_translated(condition)})"
        yield from _not_empty(shape, shape.types)

    def rows(self, table, columns=("*",)):
        return self.connection.execute(f"SELECT {_listed(columns)} FROM {table}").fetchall()

    def texts(self, table, columns):
        return sorted(self.rows(table, [f"CAST({name} AS text)" for name in columns]), key=repr)

    def run(self, operation, *, trial=False):
        """The SQLSTATE of the refusal, or None."""
        try:
            with self.connection.transaction(force_rollback=trial):
                self._change(operation, self.shapes[operation.table])
                if trial:
                    self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        except (psycopg.IntegrityError, psycopg.errors.StringDataRightTruncation) as error:
            return error.sqlstate
        return None

    def _change(self, operation, shape):
        execute, table, key = self.connection.execute, shape.name, _listed(shape.primary_key)
        if operation.mode == "delete" and operation.where:
            execute(f"DELETE FROM {table} WHERE {_translated(operation.where)}")
            return
        types = {
            name: "text" if "varchar" in type_ else _TYPES.get(type_, type_) for name, type_ in shape.types.items()
        }
        batch = [f"{name} {type_}" for name, type_ in types.items()] + ["gone boolean DEFAULT false"]
        batch += _not_empty(shape, shape.primary_key)
        if operation.mode == "merge":
            batch.append(f"PRIMARY KEY ({key})")  # as MERGE, which cannot affect a row twice
        if operation.where:
            batch.append(f"CHECK (({_translated(operation.where)}) IS TRUE)")
        execute(f"CREATE TEMP TABLE batch ({_listed(batch)}) ON COMMIT DROP")
        given = [*operation.columns, *["gone"] * (operation.mode == "merge")]
        for row in operation.rows:
            execute(f"INSERT INTO batch ({_listed(given)}) VALUES ({_listed(map(sql.quote, row))})")
        same_key = " AND ".join(f"{table}.{name} = batch.{name}" for name in shape.primary_key)
        if operation.mode == "delete":
            execute(f"ALTER TABLE batch {_listed(f'ALTER {name} SET NOT NULL' for name in shape.primary_key)}")
            execute("UPDATE batch SET gone = true")  # a difference: a key to delete is not NULL
        if operation.mode == "merge":
            for name in shape.types.keys() - set(operation.columns):
                execute(f"UPDATE batch SET {name} = {table}.{name} FROM {table} WHERE {same_key}")
        if operation.mode in ("merge", "delete"):
            execute(f"DELETE FROM {table} USING batch WHERE {same_key}")
        if operation.mode == "overwrite":
            execute(f"DELETE FROM {table} WHERE {_translated(operation.where or 'true')}")
        execute(f"INSERT INTO {table} SELECT {_listed(shape.types)} FROM batch WHERE NOT gone")
