"""Tests the translation of .proto files. tests/slow/test_protovalidate.py compares results with protovalidate."""

import pytest

from enforcer import ContractError
from enforcer.formats.loading import load_contracts
from enforcer.formats.proto import reader
from enforcer.formats.proto.reader import read_proto
from enforcer.formats.proto.regexes import translate_to_java
from enforcer.rules.compiler import compile_contract
from enforcer.rules.model import EnforcedBy
from tests.support import CORPUS, ROOT

SAMPLE_DIRECTORY = ROOT / "tests/slow/protovalidate_messages"


@pytest.fixture
def write_proto(contract_file):
    """Return a function that writes a .proto file, expanding @ to (buf.validate.field)."""
    return lambda source, name="t.proto": contract_file(source.replace("@", "(buf.validate.field)"), name)


@pytest.fixture
def compile_message(write_proto):
    """Return a function that compiles a message from its `body`, which starts on line 2."""

    def compile_body(body, declarations=""):
        source = f'syntax = "proto3"; message T {{\n{body}\n}} enum E {{ NONE = 0; ONE = 1; }} {declarations}'
        return compile_contract(read_proto([write_proto(source)])[0])

    return compile_body


def get_rule_descriptions(rules):
    assert rules.unenforced == []
    return {rule.name: rule.meaning for rule in rules.rules}


def read_errors(*paths):
    with pytest.raises(ContractError) as exc_info:
        read_proto(paths)
    return [(error.place and error.place.line, error.message) for error in exc_info.value.faults]


def test_visit_sample_compiles_to_expected_rules():
    rules = load_contracts(SAMPLE_DIRECTORY / "visit.proto")["Visit"]
    assert str(rules.contract.row_type) == "struct<visit_id:string,event_time:timestamp,page:string>"
    assert [(rule.name, rule.place.line, rule.enforced_by, rule.meaning) for rule in rules.rules] == [
        ("visit_id_required", 7, EnforcedBy.NOT_NULL, "visit_id is not NULL"),
        ("visit_id_min_length", 7, EnforcedBy.CHECK, "length of visit_id >= 1"),
        ("event_time_required", 8, EnforcedBy.NOT_NULL, "event_time is not NULL"),
        ("event_time_lt_now", 9, EnforcedBy.CHECK, "event_time <= current_timestamp()"),
        ("page_cel", 12, EnforcedBy.CHECK, "endswith(coalesce(page, ''), 'html') = false"),
    ]


@pytest.mark.parametrize(
    ("directory", "table_count"), [(SAMPLE_DIRECTORY, 14), pytest.param(CORPUS / "proto", 10, marks=pytest.mark.corpus)]
)
def test_all_sample_rules_are_enforced(directory, table_count):
    tables = list(load_contracts(directory))
    assert len(tables) == table_count
    assert [rule for rules in tables for rule in rules.unenforced] == []
    assert all(rule.place.line > 1 for rules in tables for rule in rules.rules)


@pytest.mark.parametrize(
    ("proto_type", "column_type"),
    [
        ("sint32", "int"),
        ("fixed32", "bigint"),
        ("uint64", "decimal(20,0)"),
        ("bytes", "binary"),
        ("E", "string"),
        ("repeated .E", "array<string>"),
        ("map<int64, float>", "map<bigint,float>"),
        ("google.protobuf.BoolValue", "boolean"),
        ("google.protobuf.Duration", "decimal(21,9)"),
        ("google.protobuf.Struct", "string"),
        ("google.protobuf.Empty", "boolean"),
        ("google.type.LatLng", "struct<latitude:double,longitude:double>"),
        ("message E { bool b = 1; } E", "struct<b:boolean>"),
        ("T", "struct<x:string>"),
    ],
)
def test_proto_type_maps_to_column_type(compile_message, proto_type, column_type):
    assert str(compile_message(f"{proto_type} x = 1;").contract.columns[0].type) == column_type


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("int32 x = 1 [@.int32.gte = 0]", {"x_min": "x >= 0"}),
        ("int32 x = 1 [@.int32.gt = 0x10]", {"x_required": "x is not NULL", "x_exclusive_min": "x > 16"}),
        ("optional int32 x = 1 [@.int32.gt = 0]", {"x_exclusive_min": "x > 0"}),
        ("int32 x = 1 [@ = {int32: {gt: 5}, ignore: IGNORE_IF_ZERO_VALUE}]", {"x_gt": "x = 0 OR (x > 5)"}),
        ("int32 x = 1 [@.int32.gt = 5, @.ignore_empty = true]", {"x_gt": "x = 0 OR (x > 5)"}),
        ("int32 x = 1 [@.int32.gt = 5, @.required = true, @.ignore = IGNORE_ALWAYS]", {}),
        ("int32 x = 1 [@.int32.gt = 5, @.int32.lt = 1]", {"x_gt_lt_exclusive": "x > 5 OR x < 1"}),
        ("string x = 1 [@.required = true]", {"x_required": "x is not NULL", "x_not_empty": "NOT (x = '')"}),
        ("optional string x = 1 [@.required = true]", {"x_required": "x is not NULL"}),
        ("string x = 1 [@.string = {email: false, example: 'a'}]", {}),
        ("optional string from = 1 [@.string.prefix = 'a' \"\\x27\"]", {"from_prefix": "startswith(`from`, 'a\\'')"}),
        ("uint32 x = 1", {"x_uint32": "x BETWEEN 0 AND 4294967295"}),
        ("E x = 1 [@.enum = {defined_only: true, not_in: [1]}]", {"x_enum": "x is one of NONE, ONE", "x_not_in": "x NOT IN ('ONE')"}),
        ("google.protobuf.Timestamp x = 1 [@.timestamp.gte.nanos = 1]", {"x_min": "x >= 1970-01-01 00:00:00.000001Z"}),
        ("google.protobuf.Duration x = 1 [@.duration.lte = {seconds: 60}]", {"x_max": "x <= 60"}),
        ("repeated string x = 1 [@.repeated.items.string.max_len = 2]", {"x_element_max_length": "length of x[] <= 2"}),
        ("map<int32, bool> x = 1 [@.map.keys.int32.gt = 2]", {"x_key_gt": "forall(map_keys(x), e1 -> e1 > 2)"}),
        ("oneof o { int32 a = 1; bool b = 2; }", {"o_oneof": "num_nonnulls(a, b) <= 1"}),
    ],
)  # fmt: skip
def test_standard_rule_is_translated(compile_message, field, expected):
    assert get_rule_descriptions(compile_message(field + ";")) == expected


@pytest.mark.parametrize(
    ("expression", "sql"),
    [
        ("this.n-1 > -2", "(coalesce(n, 0) - 1) > -2"),
        ("this.n > 0 ? 'too ' + string(this.n) : ''", "NOT (coalesce(n, 0) > 0)"),
        ("this.e == E.ONE", "coalesce(e, 'NONE') IN ('ONE')"),
        ("has(this.s) // why", "NOT coalesce(s = '', true)"),
        ("this.s == '\\\\u00e9//'", "coalesce(s, '') = 'é//'"),
        ("this.list.all(nullable, nullable > 0)", "`list` IS NULL OR forall(`list`, e1 -> coalesce(e1, 0) > 0)"),
        ("this.list.exists(true_, true_ > 0)", "`list` IS NOT NULL AND exists(`list`, e1 -> coalesce(e1, 0) > 0)"),
    ],
)
def test_cel_expression_is_translated_to_sql(compile_message, expression, sql):
    rule = f'option (buf.validate.message).cel = {{id: "my.rule", expression: "{expression}"}};'
    assert (
        get_rule_descriptions(compile_message(rule + "int32 n = 1; string s = 2; E e = 3; repeated int32 list = 4;"))[
            "my_rule"
        ]
        == sql
    )


@pytest.mark.parametrize(
    "expression",
    [
        "this.s.charAt(0) + this.s.substring(1, 2).upperAscii().replace('a', 'b') != string(this.b)",
        "uint(this.d) + uint(this.s) * 2u > uint(int(this.t)) && double(this.s) < double(int(this.d))",
        "this.d.isInf(-1) || this.d.isNan() || this.d in [1.0, 2.5] || this.d in this.ds",
        "this.t.getFullYear() + this.t.getDayOfYear() + this.t.getMilliseconds() + this.t.getDate('UTC') > 0",
        "(has(this.t) ? this.t : now - duration('-1.5s')) in [timestamp('2031-01-05T00:00:00Z')]",
        "this.ds.map(d, d > 0.0, 1 / int(d)).exists_one(n, n == 1) && ['a', 'b'].all(p, this.s.startsWith(p))",
        "this.m['a'].ds[0] > 0.0 && this.m.a.ds.size() > 1 && getField(this, 's').isIp(6)",
    ],
)
def test_supported_cel_expression_compiles(compile_message, expression):
    fields = "string s = 1; bytes b = 2; double d = 3; repeated double ds = 4; google.protobuf.Timestamp t = 5; map<string, M> m = 6;"
    rule = f'option (buf.validate.message).cel_expression = "{expression}";'
    assert list(get_rule_descriptions(compile_message(rule + fields, "message M { repeated double ds = 1; }"))) == [
        "t_cel"
    ]


def test_time_dependent_rule_is_check_constraint_only_if_monotonic(compile_message):
    rules = compile_message("""
        google.protobuf.Timestamp a = 1 [@.cel_expression = "this > now + duration('1h') ? 'late' : ''"];
        google.protobuf.Timestamp b = 2 [@.timestamp.gt_now = true];
        google.protobuf.Timestamp c = 3 [@.timestamp.within.seconds = 5];""")
    assert [rule.enforced_by for rule in rules.rules] == [EnforcedBy.CHECK, EnforcedBy.AUDIT, EnforcedBy.AUDIT]


def test_rule_id_is_prefixed_with_field_name_if_ambiguous(compile_message):
    rule = '[@.cel = {id: "big", expression: "this > 9"}]'
    rules = compile_message(f"int32 a = 1 {rule}; int32 b = 2 {rule}; M m = 3;", f"message M {{ int32 c = 1 {rule}; }}")
    assert list(get_rule_descriptions(rules)) == ["big", "b_big", "m_c_big"]


@pytest.mark.parametrize(
    ("option", "name", "reason"),
    [
        ("@.string.min_length = 1", "x_min_length", 'unknown rule. Did you mean "min_len"?'),
        ("@.requierd = true", "x_requierd", 'Did you mean "required"?'),
        ("@.string = 3", "x_string", "expected rules in braces, got a scalar."),
        ("@.int32.gt = 1", "x_gt", "int32.gt: the field takes string rules."),
        ("@.string.min_len = 'one'", "x_min_len", '"one" is not a value of type uint.'),
        ("@.string.pattern = '(?=a)'", "x_pattern", "the pattern is not valid RE2"),
        ("@.string.(acme.sku) = true", "x_sku", "the file that defines this rule was not found."),
        ("@.ignore = IGNORE_SOMETIMES", "x_ignore", 'unknown value "IGNORE_SOMETIMES".'),
        ("(buf.validate.feild).required = true", "x_required", "expected the option (buf.validate.field)."),
        ("(validate.rules).string.min_len = 1", "x_min_len", "protoc-gen-validate rules are not supported."),
        ("@.cel = {id: 'odd', expression: 'this.reverse() == this'}", "odd", "reverse(string) is not supported."),
        ("@.cel_expression = 'this =='", "x_cel", "the expression is not valid CEL."),
        ("@.cel_expression = 'this > 1'", "x_cel", "string > int is not supported."),
        ("@.cel_expression = 'that'", "x_cel", 'unknown identifier "that".'),
        ("@.cel_expression = 'size()'", "x_cel", "size() is not supported."),
        ("@.cel_expression = '\"" + "\\\\n" * 99 + "'", "x_cel", "unterminated string literal."),
        (f"@.cel_expression = '{'(' * 99}true{')' * 99}'", "x_cel", "the expression is nested too deeply."),
        (f"@.cel_expression = '{'!' * 5000}true'", "x_cel", "the expression is nested too deeply."),
        (
            f"@.cel_expression = 'this{'.substring(1, 2)' * 40}'",
            "x_cel",
            "the generated SQL exceeds the limit of 100,000 characters.",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_untranslatable_rule_is_reported_as_unenforced(compile_message, option, name, reason):
    rules = compile_message(f"string x = 1 [@.string.max_len = 5,\n{option}];")
    (unenforced,) = rules.unenforced
    assert (unenforced.name, unenforced.place.line) == (name, 2 if name in ("x_ignore", "x_string") else 3)
    assert reason in unenforced.meaning
    assert [rule.name for rule in rules.rows] == ["x_max_length"]


def test_unmapped_rules_are_reported_as_unenforced(write_proto):
    path = write_proto("""
        syntax = "proto2";
        message T { required group Line = 1 { optional int32 n = 2 [@.int32.gt = 0]; } extensions 9; }
        extend T { optional int32 more = 9 [@.int32.gt = 0]; }
        message Nothing { option (buf.validate.message).cel_expression = "false"; }""")
    (rules,) = load_contracts(path)
    assert [rule.name for rule in rules.rows] == ["line_required", "line_n_exclusive_min"]
    assert [(rule.name, rule.place.line) for rule in rules.unenforced] == [("more_rules", 3), ("nothing_rules", 4)]


def test_recursive_message_is_truncated_and_deeper_rules_are_unenforced(compile_message):
    rules = compile_message("int32 n = 1 [@.int32.gte = 0]; repeated T kids = 2;")
    assert str(rules.contract.row_type) == "struct<n:int,kids:array<struct<n:int,kids:array<string>>>>"
    assert [rule.name for rule in rules.unenforced] == ["kids_kids_element_rules"]
    assert "kids_n_min" in [rule.name for rule in rules.rows]


def test_table_messages_are_selected_and_named(write_proto):
    v1_path = write_proto("""
        syntax = "proto3"; package shop.v1;
        service S { rpc A(GetRequest) returns (GetResponse); rpc B(PutRequest) returns (stream HTTPOrder); }
        message GetRequest { int32 id = 1; }
        message GetResponse {}
        message PutRequest { int32 id = 1 [@.int32.gt = 0]; }
        message HTTPOrder {
          message Line { int32 n = 1 [@.int32.gt = 0]; }
          message Unused { int32 n = 1 [@.int32.gt = 0]; }
          Line line = 1;
          User user = 2;
        }
        message User { int32 id = 1; }""")
    v2_path = write_proto("package shop.v2; message User { int32 id = 1; }", "second.proto")
    names = [contract.name for contract in read_proto([v1_path, v2_path])]
    assert names == ["put_request", "http_order", "http_order_unused", "shop_v1_user", "shop_v2_user"]


def test_imports_provide_types_and_rules_but_no_tables(write_proto):
    write_proto("""
        syntax = "proto2"; package acme;
        message Sum { optional int64 cents = 1 [@.int64.gte = 0]; }
        extend buf.validate.StringRules {
          optional bool full = 1001 [(buf.validate.predefined).cel.expression = "!rule || size(this) == rules.max_len"];
        }""", "root/acme/common.proto")  # fmt: skip
    path = write_proto("""
        syntax = "proto3"; package acme.shop;
        import "acme/common.proto"; import "elsewhere.proto";
        message Order {
          Sum total = 1;
          optional string code = 2 [@.string = {max_len: 3, [acme.full]: true}];
          other.Thing thing = 3;
        }""", "root/acme/shop/order.proto")  # fmt: skip
    vendored_path = write_proto("package buf.validate;\nmessage Rule { optional string id = 1; }", "validate.proto")
    (contract,) = read_proto([path, vendored_path])
    assert str(contract.row_type) == "struct<total:struct<cents:bigint>,code:string,thing:any>"
    assert {rule.name: rule.meaning for rule in compile_contract(contract).rules} == {
        "total_cents_min": "total.cents >= 0",
        "code_max_length": "length of code <= 3",
        "code_cel": "code IS NULL OR (length(code) = 3)",
        "thing_rules": "the rules of other.Thing are not known, as elsewhere.proto was not found.",
    }


def test_comments_become_descriptions_and_are_allowed_anywhere(write_proto):
    (contract,) = read_proto([write_proto("""
        // A licence.

        edition = "2024";
        import option "options.proto";
        /** One
          * thing. */
        export message T {
          reserved old, older;
          // The key.
          string a = /* first */ 1 [default = "//", debug_redact = true];
          int32 b = 2;  // A count.
          int32 c = 3 [features.field_presence = LEGACY_REQUIRED];
        };""")])  # fmt: skip
    assert contract.description == "One thing."
    assert [(field.description, field.pii, field.required) for field in contract.fields] == [
        ("The key.", True, False),
        ("A count.", False, False),
        (None, False, True),
    ]


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        ("message T {\n int32 a = 1\n}", 3, 'invalid protobuf syntax: unexpected "}".'),
        ("message T {\n int32 a = 1;", 2, "invalid protobuf syntax: unexpected end of file."),
        ("message T {\n strng a = 1; }", 2, '"strng" is not a type. Did you mean "string"?'),
        ("message T { int32 a = 1;\n int32 A = 2; }", 2, 'field "A": duplicate name. Column names are case-insensitive.'),
        ("message T {}\nmessage T {}", 2, '"T" is declared twice.'),
        ("message T {}\n/* a", 2, "unterminated block comment."),
        ("message T { string a = 1 [\n@.string.pattern = '\\d']; }", 2, 'invalid escape sequence "\\d". Write "\\\\d" for a backslash followed by d.'),
        ("message T {" * 5000, 1, "the nesting depth exceeds the limit of 32."),
        ("option " + "a." * 5000 + "a = 1;", 1, "the declaration is nested too deeply."),
        (";" * 1_000_000, 1, "the file exceeds the limit of 100,000 tokens."),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_error_reports_line_number(write_proto, source, line, message):
    assert read_errors(write_proto(source)) == [(line, message)]


def test_errors_of_all_files_are_aggregated(write_proto, tmp_path):
    (tmp_path / "latin.proto").write_bytes(b"// \xe9")
    errors = read_errors(write_proto(";" * 2_000_001), tmp_path / "latin.proto", tmp_path / "none.proto")
    assert [message.partition(".proto: ")[2] for _, message in errors] == [
        "the file is larger than the limit of 2,000,000 bytes.",
        "the file is not UTF-8 text. Save it as UTF-8.",
        "No such file or directory.",
    ]


def test_exponential_message_expansion_is_truncated(write_proto):
    messages = (f"message M{n} {{ {' '.join(f'M{n + 1} f{k} = {k};' for k in range(1, 9))} }}" for n in range(30))
    contract = read_proto([write_proto(f"{''.join(messages)} message M30 {{ int32 n = 1 [@.int32.gte = 0]; }}")])[0]
    assert len(contract.unenforced) == 8**3


def test_missing_extra_error_includes_install_command(write_proto, monkeypatch):
    monkeypatch.setattr(reader, "find_spec", lambda name: None)
    assert read_errors(write_proto(""))[0][1].endswith("pip install 'delta-enforcer[proto]'")


@pytest.mark.parametrize(
    ("pattern", "java_pattern"),
    [
        (r"^[a-z]+\d{2,}$", r"^[a-z]+\d{2,}$"),
        (r"a.(?s:.).", r"a[^\n](?:[\s\S])[^\n]"),
        (r"(?P<x>a)(?i)b", r"(?:a)(?iu)b"),
        (r"[[:digit:][&&]", r"[0-9\[\&\&]"),
        (r"\pL\p{^Greek}\101\v", r"\p{L}\P{IsGreek}\x{41}\x0B"),
        (r"a{,2}\Q.\E", r"a\{,2\}\."),
    ],
)
def test_re2_pattern_is_translated_to_equivalent_java(pattern, java_pattern):
    assert translate_to_java(pattern) == java_pattern


@pytest.mark.parametrize("value", ["ONE", "1"])
def test_predefined_rule_accepts_enum_name_or_number(compile_message, value):
    rule = '[(buf.validate.predefined).cel.expression = "this > rule"]'
    rules = compile_message(
        f"int32 x = 1 [@.int32 = {{[above]: {value}}}];", f"extend Int32Rules {{ E above = 1001 {rule}; }}"
    )
    assert get_rule_descriptions(rules) == {"x_cel": "coalesce(x, 0) > 1"}
