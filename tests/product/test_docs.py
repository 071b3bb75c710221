"""Runs the Python examples of each page, top to bottom in one namespace, and follows its links."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
MANUAL = {
    page.relative_to(ROOT).as_posix(): page
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
PAGES = {
    name: code
    for name, page in MANUAL.items()
    if (code := "\n".join(EXAMPLE.findall(page.read_text(encoding="utf-8"))))
}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    assert "assert " in PAGES[page], "a page's examples must check their results"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))  # A page may start a process.
    Path("page.py").write_text(PAGES[page], encoding="utf-8")
    runpy.run_path(str(tmp_path / "page.py"))


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL.values(), ids=MANUAL)
def test_links_and_paths_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    sources = r"`((?:benchmarks|examples|kernels|lite|python|tests|tf_ops)/[\w./-]*)`"
    for path in re.findall(sources, prose(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_leads_to_every_page():
    contents = prose(ROOT / "README.md") + prose(ROOT / "docs/spec/README.md")
    for name in MANUAL.keys() - {"README.md"}:
        assert f"]({name}" in contents or f"]({name.removeprefix('docs/spec/')}" in contents, name
