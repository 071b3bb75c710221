"""Runs the Python examples of each page, top to bottom, in one namespace."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.name: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(EXAMPLE.findall(page.read_text(encoding="utf-8"))))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    assert "assert " in PAGES[page], "a page's examples must check their results"
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(PAGES[page], encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))
