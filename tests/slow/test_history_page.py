import html
import json
import os
import re
import shutil
import subprocess

import pytest

from enforcer.reporting.history.page import render_page
from tests.compiler.test_history_views import NOW, ORDERS, hostile_table, run, table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]

# The page allows no script, so one outside it measures it, in a frame of the width under test.
PROBE = """<!DOCTYPE html><pre></pre><script>
function measure(frame) {
  const page = frame.contentDocument, all = (selector, within = page) => [...within.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const touching = texts => texts.some((text, n) => n && box(texts[n - 1]).right > box(text).left);
  const script = page.createElement("script");
  script.textContent = "document.title = 'a script ran'";
  const scripts = all("script, img").length;
  page.body.append(script);
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    scripts,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    background: frame.contentWindow.getComputedStyle(page.body).backgroundColor,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    states: all("#tables .badge").map(badge => badge.textContent),
    charts: all(".plot").filter(plot => all(".written, .errors", plot).some(bar => box(bar).width >= 2)).length,
    crowded_axes: all(".plot").filter(plot => touching(all(".time", plot))).length,
    nodes: all(".node").length,
    spilling_labels: all(".node").filter(node => box(all(".label", node)[0]).right > box(all("rect", node)[0]).right).length,
  });
}
</script><iframe src="history.html" width="WIDTH" height="800" onload="measure(this)"></iframe>"""


@pytest.mark.parametrize(
    ("width", "scheme", "background"),
    [(1280, 1, "rgb(244, 245, 247)"), (400, 0, "rgb(15, 19, 24)")],
    ids=["light", "dark"],
)
def test_the_page_in_a_browser(tmp_path, width, scheme, background):
    busy = [run(hours / 10, rows_written=hours * 10**8) for hours in range(500, 0, -1)]
    tables = [ORDERS, table("long_" * 40, busy, ["orders"], owner="x" * 300), hostile_table(), table("customers")]
    (tmp_path / "history.html").write_text(render_page(tables, NOW), encoding="utf-8")
    probe = tmp_path / "probe.html"
    probe.write_text(PROBE.replace("WIDTH", str(width)), encoding="utf-8")
    command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", "--allow-file-access-from-files"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # Chromium's sandbox does not start as root
        command.append("--no-sandbox")
    command += [f"--blink-settings=preferredColorScheme={scheme}", "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1])) == {
        "title": "Contract history",
        "scripts": 0,
        "requests": 0,
        "background": background,  # so the policy let the style through
        "overflow": 0,
        "states": ["refused", "rows waiting", "ok", "no runs"],
        "charts": 4,
        "crowded_axes": 0,
        "nodes": 5,
        "spilling_labels": 0,
    }
