import gzip
from datetime import date, datetime
from decimal import Decimal

import pytest

from enforcer import SourceError
from enforcer.sources.options import ReadOptions
from tests.support import counts, refused, setting, stored, values

NOTES = "columns: {id: int, note: string}"


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        path = tmp_path / "in" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def test_malformed_csv_records_are_counted_once(table_of, file):
    table = table_of("columns: {id: int, qty: {type: int, required: true}}\nprimary_key: id")
    path = file("a.csv", "id,qty\n1,4\n2,x\n3\n4,5,6\n")
    report = refused(table, "append", path)
    assert (report.rows_read, counts(report)) == (4, {"t_malformed_record": 2, "qty_type": 1})
    assert report.violations[0].samples == [{"record": "3", "file": "a.csv"}, {"record": "4,5,6", "file": "a.csv"}]
    assert table.check(path).violations == report.violations


def test_csv_quoting(table_of, file):
    table = table_of(NOTES)
    table.append(
        file("a.csv", 'id,note\n1,"6"" pipe, red"\n2,"two\nlines"\n3,""\n4,\n5,C:\\dir\\\n6, NA \n"7","a\\"\n')
    )
    assert stored(table) == [
        (1, '6" pipe, red'),
        (2, "two\nlines"),
        (3, ""),
        (4, None),
        (5, "C:\\dir\\"),
        (6, " NA "),
        (7, "a\\"),
    ]


@pytest.mark.parametrize("rest", ["\n2,x\n3,y\n", "\n2,x", "\n"])
def test_a_quote_that_is_never_closed(table_of, file, rest):
    report = refused(table_of(NOTES), "append", file("a.csv", 'id,note\n1,"abc' + rest))
    assert counts(report) == {"t_malformed_record": 1}


def test_csv_files_as_people_save_them(table_of, file):
    file("bom crlf [1].csv", b"\xef\xbb\xbfID,Note\r\n1,a\r\n")
    file("semicolons.csv", "note; id\nb,c;2\n")
    file("deeper/tabs.tsv", "id\tnote\n3\td\n")
    file("blank.csv", "\nid,note\n\n4,e\n,\n  \n")
    file("trailing.csv", "id,note,\n5,f,\n")
    file("empty.csv", "")
    file("quoted.csv", '"id","note"\n"9",""\n')
    file("spaced.csv", 'id, note\n7, "g, h"\n')
    file("mixed.csv", b"id,note\n8,i\r\n")
    folder = file("packed.csv.gz", gzip.compress(b"id\n6\n")).parent
    table = table_of(NOTES)
    assert table.append(folder).rows_written == 9
    assert stored(table) == [
        (1, "a"),
        (2, "b,c"),
        (3, "d"),
        (4, "e"),
        (5, "f"),
        (6, None),
        (7, "g, h"),
        (8, "i"),
        (9, None),
    ]


def test_csv_options(table_of, file):
    table = table_of(NOTES)
    latin = file("a.txt", "id^note\nNA^größe\n".encode("latin-1"))
    options = {"format": "csv", "delimiter": "^", "null_value": "NA"}
    (violation,) = refused(table, "append", latin, options=options).violations
    assert "option encoding" in violation.message
    with pytest.raises(SourceError, match="is not UTF-8 text"):
        table.append(latin, options={**options, "encoding": "UTF-8"})
    table.append(latin, options={**options, "encoding": "windows-1252"})
    table.append(file("b.csv", "id,note\n1,ü\n".encode("utf-16")), options={"encoding": "UTF-16"})
    assert stored(table) == [(1, "ü"), (None, "größe")]


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "1,a\n2,b\n", "needs a header"),
        ("a.csv", "1,a\nid,note\n2,b\n", "a row of data above its header"),
        ("a.csv", "id,ID\n1,2\n", '"id" twice'),
        ("a.csv", "id,note\n1,a\n".encode("utf-16"), "option encoding"),
        ("a.xlsx", "x", "Cannot tell the format"),
        ("a.parquet", "not parquet", "a.parquet"),
        ("a.csv.gz", "not gzip", "a.csv.gz"),
    ],
)
def test_unreadable_input(table_of, file, name, content, complaint):
    with pytest.raises(SourceError, match=complaint):
        table_of(NOTES).append(file(name, content))


def test_bad_arguments(table_of, tmp_path):
    table = table_of(NOTES)
    for path in (tmp_path / "nowhere.csv", tmp_path / "*.csv"):
        with pytest.raises(SourceError, match="nothing is there"):
            table.append(path)
    with pytest.raises(SourceError, match='Did you mean "null_value"'):
        table.append(tmp_path, options={"nullValue": "NA"})
    with pytest.raises(SourceError, match="not a list"):
        table.append([(1, "a")])


def test_titles_above_the_header(table_of, file):
    file("a.csv", "\ufeffSales report;\nAs of 2031-01-05;\n;\n\n Order ID ;NOTE\n1;Sales report\n")
    file("b c%20.csv", 'sep=,\r\n"Say ""id"""\r\norder-id,note\r\n2,"x\r\ny"\r\n')
    file("c.csv", '  \nOrderID,note\n3,"x\ny"\n')
    folder = file("d.csv", "Notes\nnote\nnote\nNotes\n").parent
    table = table_of("columns: {order_id: int, note: string}")
    table.append(folder)
    assert stored(table) == [(1, "Sales report"), (2, "x\ny"), (3, "x\ny"), (None, "Notes"), (None, "note")]


SPELLED = "columns: {day: date, at: timestamp_ntz, price: 'decimal(10,3)', ok: boolean}"


def test_spellings_that_can_mean_only_one_thing(table_of, file):
    days = ["2031/03/25", "25/03/2031", "3/25/2031", "25.03.2031", "25-Mar-2031", "March 25, 2031", "20310325"]
    days += ["Tue, 25th March 2031", "2031.03.25", " 25 mar 2031 ", "2031-03-25"]
    times = ["2031-03-25 2:05 PM", "25/03/2031 14:05:00", "Mar 25, 2031, 02:05:00 pm", "2031-03-25T14:05"] * 3
    truths = ["TRUE", "yes", "Y", "1", "on", "t"] * 2
    lines = [f"{day};{at};1.5;{ok}" for day, at, ok in zip(days, times, truths, strict=False)]
    table = table_of(SPELLED)
    table.append(file("a.csv", "\n".join(["day;at;price;ok", *lines])))
    assert stored(table) == [(date(2031, 3, 25), datetime(2031, 3, 25, 14, 5), Decimal("1.5"), True)] * len(days)
    table.overwrite(file("b.csv", "at\n1/1/2031 12:10 AM\n1/1/2031 12:10 PM\n1/1/2031 11:10 AM\n1/1/2031 9:10 am"))
    assert sorted(at.hour for (at,) in stored(table, "at")) == [0, 9, 11, 12]


def test_each_file_settles_its_own_order_and_decimal_mark(table_of, file):
    file("de.csv", "day;price\n03.04.2031;1,234\n13.04.2031;1.234,5\n")
    folder = file("us.csv", 'day,price\n04/03/2031,"1,234"\n04/13/2031,"1,234.5"\n').parent
    table = table_of(SPELLED)
    table.append(folder)
    third, thirteenth = date(2031, 4, 3), date(2031, 4, 13)
    expected = [(third, "1.234"), (third, "1234"), (thirteenth, "1234.5"), (thirteenth, "1234.5")]
    assert sorted(stored(table, "day", "price")) == [(day, Decimal(price)) for day, price in expected]


def test_what_is_ambiguous_names_the_option_that_settles_it(table_of, file):
    table = table_of(SPELLED)
    path = file("a.csv", "Tag;at;price\n03/04/2031;3/4/31 08:00;1,234\n2031-01-05;;12.5\n")
    options = {"rename": "tag:day"}
    found = {each.rule: each for each in refused(table, "append", path, options=options).violations}
    for rule, option in {
        "day_type": "date_format",
        "at_type": "timestamp_format",
        "price_type": "decimal_mark",
    }.items():
        assert (found[rule].rows, option in found[rule].message) == (1, True)
    assert found["day_type"].samples == [{"day": "03/04/2031"}]
    options |= {"date_format": "DD/MM/YYYY", "timestamp_format": "%m/%d/%y %H:%M", "decimal_mark": ","}
    table.append(path, options=options)
    assert stored(table, "day", "at", "price") == [
        (date(2031, 1, 5), None, Decimal("12.5")),
        (date(2031, 4, 3), datetime(2031, 3, 4, 8), Decimal("1.234")),
    ]
    assert counts(refused(table, "append", file("b.csv", "price;ok\n1.234;y\n12,5;n\n"))) == {"price_type": 1}
    assert counts(refused(table, "append", file("c.csv", "price;ok\n12 000;y\n1,250;n\n"))) == {"price_type": 1}
    for faulty in ({"date_format": "MM/yyyy"}, {"date_format": "dd/MM/yyyy {"}, {"encoding": "nope"}):
        with pytest.raises(SourceError, match=next(iter(faulty))):
            table.append(path, options=faulty)


@pytest.mark.classic
def test_a_file_is_split_unless_a_record_spans_lines(spark, table_of, file):
    table, rows = table_of(NOTES), "id,note\n" + '1,"a, ""b"""\n' * 300
    with setting(spark, "spark.sql.files.maxPartitionBytes", "1000"):
        table.append(file("a.csv", rows))
        assert (len(table.read().inputFiles()) > 1, set(stored(table))) == (True, {(1, 'a, "b"')})
        table.overwrite(file("b.csv", rows + '2,"x\n3,y"\n'))
    assert (len(stored(table)), stored(table)[-1]) == (301, (2, "x\n3,y"))


def test_json_documents(table_of, file):
    table = table_of("columns: {id: int, price: 'decimal(20,2)', day: date}")
    file("array.json", '\ufeff [\n {"id": 1, "Cost": 12345678901234567.89},\n {"id": 2, "day": "25/03/2031"}\n]\n')
    file("printed.json", '{\n  "id": 3\n}\n{\n  "id": 4\n}\n')
    file("none.json", "[]")
    table.append(file("lines.json", '{"id": 5}\n').parent, options={"rename": {"cost": "price"}})
    table.append(file("wide.json", '{"id": 6}\n{"id": 7}'.encode("utf-16")), options={"encoding": "utf-16"})
    assert stored(table)[:2] == [(1, Decimal("12345678901234567.89"), None), (2, None, date(2031, 3, 25))]
    assert stored(table, "id") == [(n,) for n in range(1, 8)]
    for broken, rows in (('[{"id": 1}, 7, null]', 2), ('[{"id": 1}, {"id"', 1)):
        assert counts(refused(table, "append", file("broken.json", broken))) == {"t_malformed_record": rows}


def test_folders_must_give_the_same_columns(table_of, file):
    file("note=x/b.csv", "id\n2\n")
    with pytest.raises(SourceError, match="give different columns"):
        table_of(NOTES).append(file("a.csv", "id\n1\n").parent)


def test_orc(spark, table_of, tmp_path):
    values(spark, "id, remark", "(1, 'a')").write.orc(str(tmp_path / "in"))
    table = table_of(NOTES)
    table.append(tmp_path / "in", options={"rename": "Remark:note"})
    assert stored(table) == [(1, "a")]


@pytest.mark.parametrize(("name", "content"), [("a.json", '{"id": 1}'), ("a.csv", "id\n1\n")])
def test_a_folder_s_column_can_be_renamed(table_of, file, name, content):
    table = table_of(NOTES)
    table.append(file(f"Remark=a/{name}", content).parent.parent, options={"rename": "remark:note"})
    assert stored(table) == [(1, "a")]


@pytest.mark.parametrize(
    ("given", "read"),
    [
        ("dd/mm/yyyy HH:mm", "d/M/yyyy H:mm"),
        ("HH:mm dd/mm/yyyy", "H:mm d/M/yyyy"),
        ("yyyymmddHHmmssSSS", "yyyyMMddHHmmssSSS"),
        ("dd.MM.yyyy HH'h'mm:ss,SS", "d.M.yyyy H'h'mm:ss,SS"),
        ("%F %T.%f", "yyyy-M-d H:mm:ss.SSSSSS"),
        ("%-d/%-m/%Y %I:%M %p", "d/M/yyyy h:mm a"),
        ("yyyy-mm-dd HH:MM:ss", None),
        ("%Y-%M-%d %H:%m", None),
        ("DD/MM/YYYY HH:mm:SS", None),
        ("yyyy-MM-dd mm:ss", None),
        ("%a, %d %b %Y", None),
    ],
)
def test_a_pattern_never_takes_one_part_of_a_time_for_another(given, read):
    if read:
        assert ReadOptions.parse({"timestamp_format": given}).timestamp_format == read
    else:
        with pytest.raises(SourceError, match="cannot be used"):
            ReadOptions.parse({"timestamp_format": given})


def test_json_lines(table_of, file):
    table = table_of("columns: {id: int, price: 'decimal(20,2)', day: date, s: string, items: 'array<struct<n:int>>'}")
    lines = '\ufeff{"ID": 1, "price": 12345678901234567.89, "day": "2031-01-05", "s": 1.10, "items": [{"n": 2}]}\r\n\n{"id": "2", "s": null}\n'
    table.append(file("a.jsonl", lines))
    assert stored(table) == [
        (1, Decimal("12345678901234567.89"), date(2031, 1, 5), "1.10", [(2,)]),
        (2, None, None, None, None),
    ]


def test_one_bad_json_field_spoils_only_itself(table_of, file):
    table = table_of("columns: {id: int, tags: array<string>}\nprimary_key: id")
    lines = [
        b'{"id":4,"tags":"x"}',
        b'{"id":5',
        b'{"id":6} {"id":7}',
        b'{"id":8,"ID":9}',
        b'{"id":1,"tags":["\xfc"]}',
        b'{"id":2,"tgs":[]}',
    ]
    report = refused(table, "append", file("a.json", b"\n".join(lines)))
    assert counts(report) == {"t_malformed_record": 4, "t_undeclared_columns": 1, "tags_type": 1}
    assert report.violations[2].samples == [{"id": 4, "tags": "x"}]


def test_a_malformed_record_may_hold_pii(table_of, file):
    report = refused(
        table_of("columns: {id: int, note: {type: string, pii: true}}"),
        "append",
        file("a.csv", "id,note\n1,SECRET,x\n"),
    )
    assert report.violations[0].samples == [{"record": "<pii>", "file": "a.csv"}]


def test_parquet_folders_and_delta_tables(spark, table_of, tmp_path):
    rows = values(spark, "id, note, code", "(1, 'a', '017'), (2, 'b', '018')")
    rows.write.partitionBy("code", "id").parquet(str(tmp_path / "by folder"))
    rows.write.format("delta").save(str(tmp_path / "delta"))
    rows.write.format("delta").mode("overwrite").save(str(tmp_path / "delta"))
    table = table_of("columns: {id: int, note: string, code: string}")
    table.append(tmp_path / "by folder")
    table.append(str(tmp_path / "delta"))
    assert stored(table) == [(1, "a", "017")] * 2 + [(2, "b", "018")] * 2


def test_a_column_that_only_some_parquet_files_have(spark, table_of, tmp_path):
    values(spark, "id", "(1)").write.parquet(str(tmp_path / "in/a"))
    values(spark, "id, extra", "(2, 2)").write.parquet(str(tmp_path / "in/b"))
    assert counts(refused(table_of(NOTES), "append", tmp_path / "in")).keys() == {"extra_undeclared"}
