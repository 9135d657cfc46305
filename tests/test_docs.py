"""The manual's Python examples run, each page in one namespace."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [p for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if EXAMPLE.search(p.read_text())]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(EXAMPLE.findall(page.read_text()))
    exec(compile(source, str(page), "exec"), {"__name__": "example"})
    printed = capsys.readouterr().out.splitlines()
    for promised in re.findall(r"^ *print\(.*\)  # (.*)$", source, re.MULTILINE):
        assert promised in printed
