import base64
import hashlib
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from html.parser import HTMLParser
from itertools import combinations, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enforcer.reporting.history import charts, graph, labels
from enforcer.reporting.history.page import render_page
from enforcer.reporting.history.state import most_broken, state_of
from enforcer.reporting.history.text import render_history
from enforcer.reporting.overview import BrokenRule, Link, Run, TableOverview
from enforcer.reporting.text import printable

NOW = datetime(2025, 3, 10, 12, tzinfo=UTC)
NEGATIVE = BrokenRule("amount_min", "check", "error", 3)
ODD_EMAIL = BrokenRule("email_pattern", "check", "warn", 40)
HOSTILE = "\"'></title></style><script>alert(1)</script><img src=x onerror=y>{{7*7}}\x1b[2J\x9b\r\n\x00\u202e\ud800"


def run(hours_ago=1, operation="append", status="committed", ok=True, **more):
    return Run(f"run-{hours_ago}", operation, status, ok, NOW - timedelta(hours=hours_ago), 2.5, **more)


def table(name="orders", runs=(), parents=(), **more):
    links = [Link(parent, ["id"]) for parent in parents]
    return TableOverview(name, f"/lake/{name}", 12, 5000, runs, references=links, **more)


WRITTEN = run(5, rows_read=1000, rows_written=1000, table_version=11, batch_id="monday")
PARTLY = run(4, ok=False, rows_written=997, rows_quarantined=3, table_version=12, violations=[ODD_EMAIL, NEGATIVE])
REFUSED = run(3, status="refused", ok=False, rows_read=2000, table_version=12, violations=[NEGATIVE])
SKIPPED = run(2, status="skipped")
PASSED = run(1, "audit", "checked", rows_read=5000)
FOUND = run(1, "audit", "checked", ok=False, violations=[NEGATIVE])
ORDERS = table(
    runs=[WRITTEN, PARTLY, REFUSED],
    parents=["customers"],
    owner="Sales",
    contact="sales@example.com",
    quarantined=3,
    quarantined_by_rule={"amount_min": 3},
    quarantined_since=PARTLY.started_at,
)


def hostile_table():
    text = HOSTILE
    broken = [BrokenRule(text, text, text, 1)]
    runs = [Run(text, text, status, True, NOW, 1, text, text, text, reason=text) for status in ("committed", text)]
    runs.insert(0, run(ok=False, violations=broken))
    links = [Link(text, [text]), Link(text + "2", [text])]
    return TableOverview(text, text, 1, 1, runs, text, text, text, links, 1, {text: 1}, NOW)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.open, self.pieces = [], [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.open += [tag] * (tag != "meta")

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.pieces += [data] * ("style" not in self.open)

    def having(self, name):
        return [found for _, found in self.elements if name in found.get("class", "").split()]


def sealed(tables):
    """The page, after checking that it is well formed and that nothing in it runs or points outside."""
    html = render_page(tables, NOW)
    assert html.replace("\n", "").isprintable()
    page = Page(html)
    assert not page.open
    ids = [found["id"] for _, found in page.elements if "id" in found]
    assert len(ids) == len(set(ids))
    for tag, found in page.elements:
        assert tag not in ("script", "img", "link", "iframe")
        assert not any(name.startswith("on") or name in ("src", "style") for name in found)
        assert "href" not in found or (found["href"][0] == "#" and found["href"][1:] in ids)
    return page


@pytest.mark.parametrize(
    ("runs", "level", "label"),
    [
        ([], "idle", "no runs"),
        ([SKIPPED], "idle", "no writes"),
        ([WRITTEN], "good", "ok"),
        ([PASSED], "good", "ok"),
        ([REFUSED, WRITTEN], "good", "ok"),
        ([FOUND, PASSED], "good", "ok"),
        ([PARTLY], "warn", "quarantined"),
        ([run(violations=[ODD_EMAIL])], "warn", "warnings"),
        ([REFUSED, SKIPPED], "bad", "refused"),
        ([REFUSED, PASSED], "bad", "refused"),
        ([FOUND, PARTLY], "bad", "audit failed"),
        ([run(status="failed", ok=False)], "bad", "failed"),
        ([run(1, "audit", "failed", ok=False)], "bad", "audit error"),
        ([run(ok=False, violations=[NEGATIVE])], "bad", "rules broken"),
    ],
)
def test_the_state_is_the_worse_of_the_latest_write_and_audit(runs, level, label):
    verdict = state_of(table(runs=runs)).verdict
    assert (verdict.level, verdict.label) == (level, label)


def test_a_clean_write_does_not_hide_rows_that_still_wait():
    assert state_of(table(runs=[PARTLY, WRITTEN], quarantined=3)).verdict.label == "rows waiting"


def test_rules_rank_by_runs_before_rows():
    ranked = [(tally.rule, tally.runs, tally.rows) for tally in most_broken(ORDERS.runs)]
    assert ranked == [("amount_min", 2, 6), ("email_pattern", 1, 40)]


@pytest.mark.parametrize(
    ("number", "label"), [(0, "0"), (999, "999"), (1250, "1.25k"), (999_600, "1M"), (4 * 10**9, "4B"), (2**63, "9e+18")]
)
def test_compact_numbers(number, label):
    assert labels.compact(number) == label


def test_times_show_in_utc():
    assert labels.stamp(NOW.astimezone(timezone(timedelta(hours=9)))) == "2025-03-10 12:00:00"
    assert labels.stamp(NOW.replace(tzinfo=None)) == "2025-03-10 12:00:00"
    assert [labels.duration(seconds) for seconds in (0.04, 59.99, 3725)] == ["0.0s", "1m 00s", "1h 02m"]


def test_one_table_in_the_terminal():
    assert render_history([ORDERS], 10).splitlines() == [
        "orders: refused; 5,000 rows at version 12",
        "",
        "  location     /lake/orders",
        "  owner        Sales",
        "  contact      sales@example.com",
        "  last write   refused at 2025-03-10 09:00:00 UTC",
        "  quarantine   3 rows waiting since 2025-03-10 08:00:00 UTC",
        "               amount_min: 3 rows",
        "",
        "3 runs:",
        "",
        "  started (UTC)         operation   outcome       details",
        "  2025-03-10 09:00:00   append      refused       2,000 rows refused, 2.5s",
        "                                                    amount_min: 3 rows",
        "  2025-03-10 08:00:00   append      quarantined   997 rows written, 3 quarantined, version 12, 2.5s",
        "                                                    amount_min: 3 rows",
        "                                                    email_pattern (warning): 40 rows",
        "  2025-03-10 07:00:00   append      committed     1,000 rows written, version 11, batch monday, 2.5s",
    ]


def test_several_tables_in_the_terminal_share_the_limit():
    assert render_history([table("customers", [WRITTEN, PASSED]), ORDERS], 2).splitlines() == [
        "2 tables: 1 failing, 1 ok",
        "",
        "  table       state      rows   version   waiting   last write (UTC)   owner",
        "  orders      refused   5,000        12         3   2025-03-10 09:00   Sales",
        "  customers   ok        5,000        12         -   2025-03-10 07:00   -",
        "",
        "the latest 2 of 5 runs:",
        "",
        "  started (UTC)         table       operation   outcome   details",
        "  2025-03-10 11:00:00   customers   audit       passed    5,000 rows checked, 2.5s",
        "  2025-03-10 09:00:00   orders      append      refused   2,000 rows refused, 2.5s",
        "                                                            amount_min: 3 rows",
    ]


@pytest.mark.parametrize("tables", [1, 2])
def test_long_text_keeps_within_the_terminal(tables):
    broken = [BrokenRule("r" * 200, "check", "warn", 10**9)] * 9
    wordy = run(rows_written=10**10, rows_quarantined=10**9, batch_id="b" * 200, reason="why " * 99, violations=broken)
    text = render_history([table("t" * 200, [wordy], owner="o" * 200)] * tables, 5)
    assert max(map(len, text.splitlines())) <= 120
    assert "and 6 more rules" in text


@pytest.mark.parametrize("others", [[], [ORDERS]])
def test_stored_text_does_not_steer_the_terminal(others):
    text = render_history([hostile_table(), *others], 10)
    assert text.replace("\n", "").isprintable()
    assert "\\x1b[2J" in text


def test_the_page_tells_the_story():
    page = sealed([table("customers"), ORDERS])
    for expected in [
        "2 tables and 3 runs, as of 2025-03-10 12:00:00 UTC",
        "Last write refused 3 h ago",
        "Owner Sales Contact sales@example.com",
        "In quarantine 3 rows, the oldest from 4 h ago amount_min 3 rows",
        "amount_min 2 runs 6 rows email_pattern warning 1 run 40 rows",
        "2025-03-10 08:00:00 UTC, append, quarantined: 997 written, 3 quarantined",
        "orders (id) references customers",
        "No runs are recorded.",
    ]:
        assert expected in page.text
    assert page.text.index("/lake/orders") < page.text.index("/lake/customers")


def test_no_tables():
    assert render_history([], 10) == "no tables"
    assert "There are no tables." in sealed([]).text


def test_the_policy_allows_only_the_pages_own_style():
    html = render_page([ORDERS], NOW)
    [style] = re.findall("<style>(.*?)</style>", html, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in html
    assert not re.search(r"@import|url\((?!#)", style)


def test_stored_text_is_escaped():
    assert printable(HOSTILE) in sealed([hostile_table()]).text


def test_the_page_stops_growing_with_the_runs():
    page = sealed([table(runs=[run(hours, rows_written=5) for hours in range(500, 0, -1)])])
    assert len(page.having("bar")) <= 2 * charts.MAX_BARS
    assert len(page.having("result")) == 25
    assert "rows per 12 hours" in page.text


def test_bars_are_in_proportion_to_the_axis():
    chart = charts.chart([WRITTEN, REFUSED, PASSED], charts.VOLUME)
    at = {tick.label: tick.at for tick in chart.levels}
    assert list(at) == ["0", "500", "1k", "1.5k", "2k"]
    parts = [[(part.series, part.y, part.y + part.height) for part in bar.segments] for bar in chart.bars]
    assert parts == [[("written", at["1k"], at["0"])], [("refused", at["2k"], at["0"])], []]
    assert [bar.flag for bar in chart.bars] == [None, "bad", "audit"]


def test_one_row_in_billions_shows():
    [bar] = charts.chart([run(rows_written=4 * 10**9 - 1, rows_quarantined=1)], charts.VOLUME).bars
    assert (bar.segments[1].y, bar.segments[1].height) == pytest.approx((charts.TOP, 2))


def test_a_pause_between_many_runs_is_a_gap():
    runs = [run(hours, rows_written=1) for hours in [50] * 40 + [1] * 40]
    chart = charts.chart(runs, charts.VOLUME)
    assert (chart.per, chart.totals) == ("hour", {"written": 80})
    assert [bar.x for bar in chart.bars] == [1, 99]


def test_parents_lie_left_of_their_children():
    laid = graph.lay_out([table("c", parents=["b", "a"]), table("b", parents=["a", "b"]), table("alone")])
    assert [node.name for node in sorted(laid.nodes, key=lambda node: node.x)] == ["a", "b", "c"]
    assert [edge.backward for edge in laid.edges] == [False] * 4


def test_one_line_closes_a_cycle_and_an_unlisted_parent_is_marked():
    page = sealed([table("a", parents=["b", "gone"]), table("b", parents=["c"]), table("c", parents=["a"])])
    assert [len(page.having(name)) for name in ("node", "unlisted", "edge", "backward")] == [4, 1, 4, 1]


def test_a_chain_may_be_longer_than_the_call_stack():
    assert len(graph.lay_out([table(str(n), parents=[str(n + 1)]) for n in range(1100)]).nodes) == 1101


def test_the_views_need_no_spark():
    code = "import sys, enforcer.reporting.history.page, enforcer.reporting.history.text; sys.exit('pyspark' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


TEXT = st.text(max_size=8) | st.sampled_from([HOSTILE, "x" * 300])
COUNT = st.integers(0, 5) | st.integers(0, 2**63)
TIME = st.datetimes(datetime(2000, 1, 1), datetime(2040, 1, 1), timezones=st.sampled_from([None, UTC]))
NAME = st.sampled_from("abcdef") | TEXT
RUN = st.builds(
    Run,
    run=TEXT,
    operation=st.sampled_from(["append", "delete", "audit"]),
    status=st.sampled_from(["committed", "refused", "skipped", "checked", "failed"]),
    started_at=TIME,
    seconds=st.floats(0, 1e6),
    table_version=st.none() | COUNT,
    violations=st.lists(st.builds(BrokenRule, NAME, TEXT, st.sampled_from(["error", "warn"]), COUNT), max_size=8),
    **dict.fromkeys(["batch_id", "source", "reason"], st.none() | TEXT),
    **dict.fromkeys(["rows_read", "rows_written", "rows_quarantined", "rows_deleted"], COUNT),
)
RUNS = st.builds(lambda runs, times: runs * times, st.lists(RUN, max_size=4), st.sampled_from([1, 31]))
TABLE = st.builds(
    TableOverview,
    name=NAME,
    version=st.none() | COUNT,
    rows=COUNT,
    runs=RUNS,
    owner=st.none() | TEXT,
    references=st.lists(st.builds(Link, NAME, st.lists(TEXT, max_size=2)), max_size=3),
    quarantined=COUNT,
    quarantined_by_rule=st.dictionaries(TEXT, COUNT, max_size=8),
    quarantined_since=st.none() | TIME,
)


@settings(max_examples=25)
@given(st.lists(TABLE, max_size=3), st.integers(0, 20))
def test_any_history_renders(tables, limit):
    assert len(sealed(tables).having("detail")) == len(tables)
    assert render_history(tables, limit).replace("\n", "").isprintable()


@settings(max_examples=50)
@given(RUNS, st.sampled_from([charts.VOLUME, charts.VIOLATIONS]))
def test_any_chart_keeps_its_rows_and_its_frame(runs, series):
    chart = charts.chart(runs, series)
    assert sum(chart.totals.values()) == sum(measure(run) for measure in series.values() for run in runs)
    assert len({tick.label for tick in chart.levels}) == len(chart.levels) <= 5
    assert len(chart.times) <= 4
    assert all(right.x - left.x > chart.width for left, right in pairwise(chart.bars))
    for bar in chart.bars:
        assert chart.width / 2 < bar.x < 100 - chart.width / 2
        assert all(charts.TOP - 1e-6 <= part.y < part.y + part.height <= charts.BASE + 1e-6 for part in bar.segments)


@given(st.dictionaries(st.sampled_from("abcdefgh"), st.lists(st.sampled_from("abcdefghi"), max_size=4)))
def test_in_any_graph_boxes_keep_apart_and_arrows_end_at_the_parent(parents):
    laid = graph.lay_out([table(name, parents=names) for name, names in parents.items()])
    nodes = {node.name: node for node in laid.nodes}
    assert {(edge.child, edge.parent) for edge in laid.edges} == {(c, p) for c in parents for p in parents[c]}
    assert all(0 <= n.x <= laid.width - n.width and 0 <= n.y <= laid.height - graph.HEIGHT for n in laid.nodes)
    assert all(a.x != b.x or abs(a.y - b.y) > graph.HEIGHT for a, b in combinations(laid.nodes, 2))
    for edge in laid.edges:
        if edge.child != edge.parent:
            *_, y, x = map(int, re.findall(r"-?\d+", edge.path))
            parent = nodes[edge.parent]
            assert x == (parent.x if edge.backward else parent.x + parent.width)
            assert parent.y < y < parent.y + graph.HEIGHT
