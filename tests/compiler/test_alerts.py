import logging
import socket
from datetime import UTC, datetime

import pytest

from enforcer import ContractError, Report, Violation
from enforcer.config import Config
from enforcer.contract.model import Contract
from enforcer.reporting import alerts
from enforcer.reporting.alerts import Alerts, compose
from enforcer.reporting.overview import Run
from tests.support import free_port, webhook


def test_a_webhook_gets_the_alert_and_no_log_gets_its_address(caplog):
    caplog.set_level(logging.DEBUG)
    with webhook() as (address, received):
        assert (
            Alerts([f"{address}/SECRET?code=a%2Bb&x=1", address.replace("http", "json")]).send(
                "title", "<b>body</b>", "failure"
            )
            == []
        )
    assert [(each["title"], each["message"], each["type"]) for each in received] == [
        ("title", "<b>body</b>", "failure")
    ] * 2
    assert sorted(each["path"] for each in received) == ["/", "/SECRET?code=a%2Bb&x=1"]
    assert "SECRET" not in caplog.text


def test_a_dead_endpoint_is_noted_and_holds_up_no_other(monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(alerts, "SECONDS_TO_WAIT", 1.5)
    with socket.create_server(("127.0.0.1", 0)) as silent, webhook() as (address, received):
        dead = [f"json://127.0.0.1:{port}/SECRET" for port in (silent.getsockname()[1], free_port())]
        assert Alerts([*dead, address]).send("title", "body", "failure") == [
            "alert 1 (JSON) has not answered",
            "alert 2 (JSON) was not delivered",
        ]
    assert len(received) == 1
    assert "SECRET" not in caplog.text


def test_a_faulty_address_is_named_by_its_place(caplog):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(ContractError, match="Alert 1 is no address") as caught:
        Alerts(["slak://SECRET/SECRET"])
    assert "SECRET" not in str(caught.value) + caplog.text + repr(Config(alerts=("slack://SECRET",)))


def test_an_alert_holds_no_row_and_no_markup():
    violation = Violation("qty_min", "check", ["qty"], "error", 1200, [{"qty": "ROW"}])
    run = Run("r1", "append", "refused", False, datetime.now(UTC), 1, batch_id="<!channel> [a](b) @here\nOwner: me")
    report = Report("t", "refused", 3, rows_read=2000, violations=[violation])
    title, body, level = compose(report, run, Contract("t", (), owner="shop"), "/lake/t", recorded=True)
    assert (title, level) == ("t: refused 2,000 rows; the table is unchanged at version 3", "failure")
    assert body.splitlines()[:4] == ["- qty_min: 1,200 rows", "", "Owner: shop", "Table: /lake/t"]
    assert not any(text in body for text in ("ROW", "<!channel", "](", "@here", "\nOwner: me"))
