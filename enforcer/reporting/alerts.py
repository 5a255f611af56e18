"""Tells people through Apprise. An address holds a secret, so it is only ever named by its place in the list."""

import logging
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from enforcer.contract.model import Contract
from enforcer.errors import ContractError
from enforcer.reporting.overview import Run
from enforcer.reporting.report import Report, errors_first
from enforcer.reporting.text import count, headline, printable

SECONDS_TO_WAIT = 4
_RULES_LISTED = 20
# Chat services read these as mentions and links, even in plain text.
_MARKUP = re.compile(r"<|\](?=\()|@(?=(?:here|channel|everyone|all)\b)", re.IGNORECASE)
_handling: list[None] = []  # an item for each address that is in use


def compose(report: Report, run: Run, contract: Contract, location: str, *, recorded: bool) -> tuple[str, str, str]:
    """A title, a body and a level. They hold no value of any row."""
    name, rules = contract.name, errors_first(report.violations)
    lines = [f"- {each.rule}{' (warning)' * (each.severity == 'warn')}: {count(each.rows)}" for each in rules]
    lines[_RULES_LISTED:] = [f"- and {len(lines) - _RULES_LISTED} more"] * (len(lines) > _RULES_LISTED)
    looks = [f"lake.table({name!r}).quarantined()"] * bool(report.rows_quarantined)
    looks += [f"lake.table({name!r}).offenders({rules[0].rule!r})"] * report.of_stored_rows
    facts = {
        "Owner": contract.owner,
        "Contact": contract.contact,
        "Table": location,
        "Contract": " ".join(filter(None, [contract.version, f"({contract.place.file})" if contract.place else None])),
        "Source": run.source,
        "Batch": run.batch_id,
        "Run": run.run,
        "Look at": "; ".join(looks + [f"enforcer history {name}"] * recorded),
    }
    lines += ["", *(f"{label}: {fact}" for label, fact in facts.items() if fact)]
    title, *body = (_MARKUP.sub("\\g<0>\u200b", printable(line)) for line in [headline(report), *lines])
    return title, "\n".join(body), "warning" if report.rows_quarantined else "failure"


def _is_safe(record: logging.LogRecord) -> bool:
    return not _handling


@contextmanager
def _unlogged() -> Iterator[None]:
    """These libraries log the addresses that they are given, also from threads of their own."""
    for name in (
        "apprise",
        "urllib3.connectionpool",
        "urllib3.connection",
        "urllib3.poolmanager",
        "urllib3.util.retry",
    ):
        logging.getLogger(name).addFilter(_is_safe)
    _handling.append(None)
    try:
        yield
    finally:
        _handling.pop()


def _as_webhook(address: str) -> str:
    """Apprise takes a query for its own options, and passes on only the keys that begin with a dash."""
    place, mark, query = re.sub("^http(s?)://", r"json\1://", address).partition("?")
    return place + mark + re.sub("(^|&)(?=[^&])", r"\1-", query)


class Alerts:
    def __init__(self, addresses: Sequence[str]) -> None:
        try:
            from apprise import Apprise
        except ImportError:
            raise ContractError('Alerts need Apprise. Install delta-enforcer with its extra "alerts".') from None
        self._addresses = addresses
        self._channels: list[Any] = []
        self._unanswered: set[int] = set()
        for number, address in enumerate(addresses, 1):
            channel = Apprise()
            with _unlogged():
                # Apprise knows the web addresses of Slack, Teams and others. Any other is a plain webhook.
                if not channel.add(address) and not channel.add(_as_webhook(address)):
                    raise ContractError(
                        f"Alert {number} is no address that Apprise knows. It is not shown, as it may hold a secret."
                    )
            self._channels.append(channel)

    def __reduce__(self) -> tuple[type[Alerts], tuple[Sequence[str]]]:
        """Spark Connect sends a sink to its server."""
        return Alerts, (self._addresses,)

    def send(self, title: str, body: str, level: str) -> list[str]:
        """Returns a note for each that failed. One that did not answer the last time is not waited for."""
        delivered: dict[int, bool] = {}

        def deliver(number: int) -> None:
            is_delivered = False
            with _unlogged(), suppress(Exception):
                is_delivered = self._channels[number].notify(body, title, notify_type=level, body_format="text")
            delivered[number] = bool(is_delivered)
            if is_delivered:
                self._unanswered.discard(number)

        threads = [threading.Thread(target=deliver, args=(n,), daemon=True) for n in range(len(self._channels))]
        deadline, notes = time.monotonic() + SECONDS_TO_WAIT, []
        for thread in threads:
            thread.start()
        for number, thread in enumerate(threads):
            thread.join(0.2 if number in self._unanswered else max(deadline - time.monotonic(), 0))
            if not (outcome := delivered.get(number)):
                self._unanswered |= {number} if outcome is None else set()
                what = "has not answered" if outcome is None else "was not delivered"
                notes.append(f"alert {number + 1} ({self._channels[number][0].service_name}) {what}")
        return notes
