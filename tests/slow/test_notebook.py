import os

import nbformat
import pytest
from nbclient import NotebookClient

from tests.slow.programs import ENVIRONMENT
from tests.support import ROOT

pytestmark = pytest.mark.slow


def test_the_tour_runs_and_shows_html(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(ENVIRONMENT))
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    table, written, checked, plan, applied = (each.data["text/html"] for each in outputs if "data" in each)
    assert "orders_primary_key" in table
    assert "committed 2 rows" in written
    assert all(rule in checked for rule in ("amount_min", "status_enum", "orders_primary_key"))
    assert "change the constraint amount_min" in plan
    assert "applied the contract" in applied
    assert [each.text for each in outputs if each.get("name") == "stderr"] == []
