"""The history as one HTML page that needs nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup

from enforcer.reporting.history import charts, graph, labels, state
from enforcer.reporting.overview import TableOverview
from enforcer.reporting.templates import templates_of

_PACKAGE = "enforcer.reporting.history"


def render_page(tables: Sequence[TableOverview], now: datetime) -> str:
    """The worst tables come first. Ages count back from `now`, which the page states."""
    states = state.worst_first(tables)
    style = files(_PACKAGE).joinpath("page.css").read_text(encoding="utf-8")
    template = _environment(now).get_template("page.html")
    return template.render(
        states=states,
        levels=Counter(each.verdict.level for each in states),
        runs=[run for table in tables for run in table.runs],
        # Anchors are numbers, so that no stored text becomes an address.
        listed={each.table.name: (number, each) for number, each in enumerate(states, start=1)},
        references=graph.lay_out(tables),
        style=Markup(style),
        style_hash=Markup(base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()),
    )


def _environment(now: datetime) -> Environment:
    environment = templates_of(_PACKAGE, trims_blocks=True)
    environment.globals.update(now=now, charts=charts, graph=graph, judge=state)
    environment.filters.update(
        age=lambda moment: labels.age(moment, now),
        clip=labels.clip,
        compact=labels.compact,
        duration=labels.duration,
        gist=labels.gist,
        number="{:,}".format,
        stamp=labels.stamp,
    )
    return environment
