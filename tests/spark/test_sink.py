import itertools

import pytest

from enforcer import ContractError
from tests.support import once, stored, version, waiting

ITEMS = "columns: {id: int, qty: {type: int, min: 0}}\n"


@pytest.fixture
def stream(spark, tmp_path):
    """Sends lines as messages, and runs a sink until it has had them all."""
    inbox, numbers = tmp_path / "inbox", itertools.count()
    inbox.mkdir()

    def run(sink, *lines, checkpoint="checkpoint"):
        if lines:
            (inbox / f"{next(numbers)}.txt").write_text("\n".join(lines))
        messages = spark.readStream.text(str(inbox)).selectExpr(
            "binary(value) AS value", "_metadata.file_name AS offset"
        )
        writer = messages.writeStream.foreachBatch(sink).option("checkpointLocation", str(tmp_path / checkpoint))
        writer.trigger(availableNow=True).start().awaitTermination()

    run.inbox = inbox
    return run


def fail():
    raise OSError("the driver is lost")


@pytest.mark.classic
@pytest.mark.parametrize("step", ["quarantined", "committed"])
def test_each_row_lands_once_across_restarts_and_resets(table_of, stream, step):
    table = table_of(ITEMS)
    sink = table.sink(on_violation="quarantine", json="value")
    with pytest.raises(Exception, match="the driver is lost"):
        stream(
            table_of(ITEMS, progress=once(step, fail)).sink(on_violation="quarantine", json="value"),
            '{"id": 1, "qty": 1}',
            '{"id": 2, "qty": -1}',
        )
    stream(sink)
    assert (stored(table), waiting(table, "id")) == ([(1, 1)], [(2, "qty_min")])
    (stream.inbox / "0.txt").unlink()
    stream(sink, '{"id": 3}', checkpoint="reset")
    assert stored(table) == [(1, 1), (3, None)]


def test_a_bad_message_is_quarantined_with_its_text_and_offset(table_of, stream):
    table = table_of(ITEMS + "primary_key: id")
    sink = table.sink("merge", "quarantine", json="value", sequence_by="lsn", delete_when="op = 'D'", stream_id="feed")
    stream(sink, '{"id": 1, "qty": 1, "lsn": 9}', '{"id": 1, "qty": 2, "lsn": 10}', '{"id": 2, "qty": 2, "lsn": 11}')
    stream(sink, '{"id": 2, "op": "D", "lsn": 12}', "not json", '{"id": 3, "qty": "many", "lsn": 13}')
    assert stored(table) == [(1, 2)]
    assert waiting(table, "_enforcer_record", "_enforcer_extra.offset") == [
        ("not json", "1.txt", "t_malformed_record"),
        ('{"id": 3, "qty": "many", "lsn": 13}', "1.txt", "qty_type"),
    ]


@pytest.mark.classic
def test_typed_rows_and_empty_batches(spark, table_of, stream, first):
    table = table_of(ITEMS)
    sink = table.sink()

    def typed(messages, number):
        sink(messages.selectExpr("int(string(value)) AS qty").where("qty <> 0"), number)

    stream(typed, "1")
    stream(typed, "0")
    assert (stored(table), version(table)) == ([(None, 1)], first)
    with pytest.raises(Exception, match="qty_min"):
        stream(typed, "-1")


def test_a_sink_is_checked_before_the_stream_starts(spark, table_of):
    table = table_of(ITEMS)
    with pytest.raises(ContractError, match="append or merge"):
        table.sink("overwrite")
    with pytest.raises(ContractError, match="primary key"):
        table.sink("merge")
    with pytest.raises(ContractError, match="stream_id"):
        table.sink()(spark.range(1), 0)
