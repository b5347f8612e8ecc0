"""The tables of docs/results.md are what its commands make from the committed results."""

import re
from pathlib import Path

import pytest

from experiments.refresh_results import PAGE, refreshed


@pytest.mark.slow
def test_the_tables_can_be_made_again_from_the_committed_results(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    page = PAGE.read_text(encoding="utf-8")
    without_tables, rows = re.subn(r"^\|.*\(n=\d.*\n", "", page, flags=re.MULTILINE)
    assert rows > 0
    assert refreshed(without_tables, tmp_path, figures=False) == page
