"""Our verdicts against those of the protovalidate package, field by field, on generated messages.

Messages and rows are made from protoc's descriptors, so they owe nothing to our reader but the columns' types.
"""

import math
import random
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import protovalidate
import pytest

import enforcer
from enforcer.contract.types import Array, Map, Struct
from enforcer.formats.proto.reader import read_proto
from enforcer.rules.compiler import compile_contract
from tests.support import counts

pytestmark = pytest.mark.slow

FILES = sorted(Path(__file__).with_name("protovalidate_messages").glob("*.proto"))
MESSAGES = "Numbers Texts Formats WellKnown Presence Collections FieldCel MessageCel Errors Older Edition".split()  # noqa: SIM905
ROWS = 400
HOUR = 3600 * 10**9
NOW = int(time.time()) * 10**9
WORDS = ["", "", "a", "a", "ab", "AB", "b", "é", "É", "😀", "λ[", "a\n", "a\rb", "a\nb", "a.b", "aé", " a", "it's", "${x}", "\\", "\v", "x{", "12", "-1"]  # fmt: skip
POOLS = {
    "int32": [0, 0, 1, 2, 3, 4, 5, -1, -2, 2**31 - 1, -(2**31)],
    "int64": [0, 0, 1, 2, 3, 4, -1, -2, 2**63 - 1],
    "uint32": [0, 1, 2, 3, 5, 2**32 - 1],
    "uint64": [0, 1, 2**63, 2**64 - 1],
    "float": [0.0, 0.1, 0.05, 2.0, -1.5, math.nan, math.inf, -math.inf],
    "bool": [False, True],
    "enum": [0, 1, 2, 7],
    "string": WORDS,
    "bytes": [b"", b"a", b"ab", b"\x16", b"aa", b"\xff\x00", b"\xc3\xa9", b"\xc3", b"1234", b"0123456789abcdef"],
    "Timestamp": [0, 1000, -HOUR, 10**18, 10**18 + 1000, NOW - 48 * HOUR, NOW - HOUR, NOW + HOUR, NOW + 48 * HOUR],
    "Duration": [0, 1, 2, -(10**9), 1_500_000_000, 1_500_000_001, HOUR, 50 * HOUR],
}
POOLS["double"] = POOLS["float"]
ADDRESSES = [
    *["", "a@b", "first.last+tag@example.com", "a@-b.com", "a@b.com\n", "a@" + "b" * 64, "é@b.no", "a@b."],
    *["example.com", "example.com.", "a.1", "1.a", "a_b.c", "a." * 126 + "a", "a." * 127, "a." * 126 + "ab", ".a.B_1"],
    *["1.2.3.4", "256.1.1.1", "01.2.3.4", "::", "::1", "1:2:3:4:5:6:7:8", "1::2::3", "::ffff:1.2.3.4", "fe80::1%en0"],
    *["10.0.0.0/8", "10.0.0.1/8", "10.128.0.0/9", "0.0.0.0/0", "1.2.3.4/32", "1.2.3.4/33", "1.2.3.4/08", "::/0"],
    *["2001:db8::/32", "2001:DB8::/29", "2001:db8::/28", "::1/128", "::1/127", "::2/127", "1:0:0:0:0:0:0:c0/122"],
    *["::ffff:1.2.3.0/120", "::ffff:1.2.3.1/120", "::ffff:0.0.0.0/95", "fe80::%en0/64"],
    *["example.com:80", "example.com:065", "1.2.3.4:65535", "a:65536", "[::1]:0", "[::1%a]:1", "[::1]", "a.1:80"],
    *["https://me:pw@example.com:8/a/b?c=d#e", "http://[::1%25en0]/", "http://[v1.a]", "http://%c3%a9/", "http://%c3/"],
    *["urn:a:b", "a:", "a://b:c", "//host/path", "../a?b", "a b", "/%zz", "a/b:c", "#a#b", ":authority", "a\tb", "a\0"],
    *["123e4567-e89b-12d3-A456-426614174000", "123e4567e89b12d3a456426614174000", "01ARZ3NDEKTSV4RRFFQ69G5FAV"],
]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return compiled_by_protoc(FILES, tmp_path_factory.mktemp("protoc"))


@pytest.fixture(scope="module")
def tables():
    return {contract.meta["proto_message"]: compile_contract(contract) for contract in read_proto(FILES)}


def compiled_by_protoc(paths, folder):
    """The package has no validate.proto, but it has that file's descriptor."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from grpc_tools import protoc
    from protovalidate._gen.buf.validate import validate_pb

    def run(*arguments):
        assert protoc.main(["protoc", f"-o{folder / 'out'}", "--include_imports", *map(str, arguments)]) == 0
        return descriptor_pb2.FileDescriptorSet.FromString((folder / "out").read_bytes())

    names = ["any", "descriptor", "duration", "field_mask", "timestamp", "wrappers"]
    known = run(f"-I{files('grpc_tools') / '_proto'}", *(f"google/protobuf/{name}.proto" for name in names))
    known.file.add().ParseFromString(validate_pb.desc().proto.to_binary())
    (folder / "known").write_bytes(known.SerializeToString())
    pool = descriptor_pool.DescriptorPool()
    for file in run(f"--descriptor_set_in={folder / 'known'}", f"-I{paths[0].parent}", *paths).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def any_value(field, chance):
    kinds = ["int32", "int64", "uint32", "uint64", "double", "float", "bool", "enum", "string"]
    return chance.choice(POOLS["bytes" if field.type == field.TYPE_BYTES else kinds[field.cpp_type - 1]])


def fill(message, chance):
    message.SetInParent()
    if (name := message.DESCRIPTOR.name) in ("Timestamp", "Duration"):
        message.FromNanoseconds(chance.choice(POOLS[name]))
        return message
    fields = list(message.DESCRIPTOR.fields)
    for field in [chance.choice(fields)] if name == "Errors" else fields:
        held = getattr(message, field.name)
        for _ in range(chance.randrange(4) if field.is_repeated else chance.random() < 0.75):
            if is_map(field):
                key, value = field.message_type.fields
                if value.message_type:
                    fill(held[any_value(key, chance)], chance)
                else:
                    held[any_value(key, chance)] = any_value(value, chance)
            elif field.message_type:
                fill(held.add() if field.is_repeated else held, chance)
            elif field.is_repeated:
                held.append(any_value(field, chance))
            else:
                setattr(message, field.name, any_value(field, chance))
    return message


def generate(kind, chance, count=ROWS):
    if kind.DESCRIPTOR.name != "Formats":
        return [fill(kind(), chance) for _ in range(count)]
    texts = list(ADDRESSES)
    for text in chance.choices(ADDRESSES, k=2 * count):
        at = chance.randint(0, len(text))
        texts.append(text[:at] + chance.choice(["", *"018aF.:/-%@[]"]) + text[at + chance.randrange(2) :])
    return [kind(**dict.fromkeys(kind.DESCRIPTOR.fields_by_name, text)) for text in texts]


def as_row(message, chance):
    """Without presence, a zero value is stored either as itself or as NULL."""

    def cell(field, value):
        if field.enum_type:
            known = field.enum_type.values_by_number
            value = known[value].name if value in known else str(value)
        elif field.message_type:
            name = field.message_type.name
            if name == "Timestamp":
                return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value.ToMicroseconds())
            if name == "Duration":
                return Decimal(value.ToNanoseconds()).scaleb(-9)
            return cell(field.message_type.fields[0], value.value) if name.endswith("Value") else as_row(value, chance)
        return Decimal(value) if field.cpp_type == field.CPPTYPE_UINT64 else value

    def item(field, value):
        return None if not field.message_type and not value and chance.random() < 0.5 else cell(field, value)

    row = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.has_presence:
            row[field.name] = cell(field, value) if message.HasField(field.name) else None
        elif not value and chance.random() < 0.5:
            row[field.name] = None
        elif is_map(field):
            row[field.name] = [(key, item(field.message_type.fields[1], value[key])) for key in sorted(value)]
        else:
            row[field.name] = [item(field, each) for each in value] if field.is_repeated else cell(field, value)
    return row


def their_verdict(validator, message):
    """The fields and the message's own rules that it breaks."""
    try:
        violations = [violation.proto for violation in validator.collect_violations(message)]
    except protovalidate.EvaluationError:
        if message.DESCRIPTOR.name != "Errors":
            raise
        return {message.WhichOneof("one")}
    names = {"message.oneof": "left_right_oneof", "contact": "contact_oneof"}
    found = (each.field.elements[0].field_name if each.field and each.field.elements else each.rule_id for each in violations)  # fmt: skip
    return {names.get(name, name) for name in found}


def subjects(rules):
    own = {check.name for check in rules.contract.checks}
    return [rule.name if rule.name in own else rule.columns[0] for rule in rules.rows]


def arrow_type(type_):
    import pyarrow as pa

    match type_:
        case Array(element):
            return pa.list_(arrow_type(element))
        case Map(key, element):
            return pa.map_(arrow_type(key), arrow_type(element))
        case Struct(fields):
            return pa.struct([(name, arrow_type(member)) for name, member in fields])
    if type_.name == "decimal":
        return pa.decimal128(type_.size, type_.scale)
    others = {"int": pa.int32(), "bigint": pa.int64(), "boolean": pa.bool_(), "timestamp": pa.timestamp("us", "UTC")}
    return others.get(type_.name) or pa.type_for_alias(type_.name)


def as_frame(spark, rules, rows, folder):
    """Through Parquet, which needs no Python workers."""
    import pyarrow as pa
    import pyarrow.parquet

    schema = pa.schema([*arrow_type(rules.contract.row_type), ("row_number", pa.int32())])
    numbered = [{**row, "row_number": number} for number, row in enumerate(rows)]
    pyarrow.parquet.write_table(pa.Table.from_pylist(numbered, schema), folder / "rows.parquet")
    return spark.read.parquet(str(folder / "rows.parquet"))


def our_verdicts(spark, rules, rows, folder):
    """For each row, whether it passes each rule."""
    predicates = (f"{rule.predicate} AS p{number}" for number, rule in enumerate(rules.rows))
    results = as_frame(spark, rules, rows, folder).selectExpr("row_number", *predicates).collect()
    return [result[1:] for result in sorted(results, key=lambda result: result[0])]


@pytest.mark.parametrize("name", MESSAGES)
def test_verdicts_agree_with_protovalidate(spark, classes, tables, tmp_path, name):
    chance, rules, validator = random.Random(name), tables[f"cases.{name}"], protovalidate.Validator()
    assert rules.unenforced == []
    messages = generate(classes(f"cases.{name}"), chance)
    theirs = [their_verdict(validator, message) for message in messages]
    rows = [as_row(message, chance) for message in messages]
    names, differences = subjects(rules), {}
    for row, expected, passes in zip(rows, theirs, our_verdicts(spark, rules, rows, tmp_path), strict=True):
        assert None not in passes
        ours = {subject for subject, passed in zip(names, passes, strict=True) if not passed}
        for subject in ours ^ expected:
            differences[subject] = f"only we {'refuse' if subject in ours else 'accept'} {row.get(subject, row)!r}"
    assert differences == {}
    # Agreement means little unless each rule both passed and failed.
    assert set().union(*theirs) == set(names) - {"one_oneof"}  # no message can set two of its members
    assert set.intersection(*theirs) == set()


def test_visit_rejects_the_same_three_faults(spark, classes, tables, tmp_path):
    bad, good = classes("Visit")(page="index.html"), classes("Visit")(visit_id="v1", page="home")
    bad.event_time.FromNanoseconds(NOW + 24 * HOUR)
    good.event_time.FromNanoseconds(NOW - HOUR)
    validator = protovalidate.Validator()
    assert their_verdict(validator, bad) == {"visit_id", "event_time", "page"}
    assert their_verdict(validator, good) == set()

    rows = [{**as_row(visit, random.Random(0)), "visit_id": visit.visit_id} for visit in (bad, good)]
    frame = as_frame(spark, tables["Visit"], rows, tmp_path).drop("row_number")
    visits = enforcer.Enforcer(spark, FILES[0].with_name("visit.proto"), warehouse=tmp_path / "lake").table("visit")
    assert counts(visits.check(frame)) == {"visit_id_min_length": 1, "event_time_lt_now": 1, "page_cel": 1}
    assert visits.append(frame.where("page = 'home'")).rows_written == 1
