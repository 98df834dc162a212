"""The code in the README, the docs, the docstrings and the examples runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import sys
from pathlib import Path

import isospan
import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [module.name for module in pkgutil.walk_packages(isospan.__path__, "isospan.")]


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Run a script as `__main__`. A subprocess would spend most of its time on imports."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")

    def run_script(script):
        monkeypatch.setattr(sys, "argv", [str(script)])
        runpy.run_path(str(script), run_name="__main__")

    with plt.rc_context():
        yield run_script
    plt.close("all")


def remove_code_blocks(text):
    return re.sub(r"^```.*?^```", "", text, flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    """Return the anchor of each heading of a Markdown page, as GitHub and MyST derive it."""
    text = remove_code_blocks(page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs_and_links_resolve(page, run_script, tmp_path):
    text = page.read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", remove_code_blocks(text)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
    code = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    if "scanpy" in code:
        pytest.importorskip("scanpy")
    if code:
        (tmp_path / "page.py").write_text(code, encoding="utf-8")
        run_script(tmp_path / "page.py")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(example, run_script):
    run_script(example)


def test_docstring_examples():
    runner, finder = doctest.DocTestRunner(), doctest.DocTestFinder()
    for name in ["isospan", *MODULES]:
        for example in finder.find(importlib.import_module(name)):
            runner.run(example)
    failed, attempted = runner.summarize()
    assert failed == 0 < attempted
