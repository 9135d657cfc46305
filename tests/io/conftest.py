from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in the working folder. " / " ends a row; without commas, blanks are tabs."""
    monkeypatch.chdir(tmp_path)

    def write(name, content, exact=False):
        if isinstance(content, str) and not exact:
            content = content.replace(" / ", "\n") + "\n"
            content = content if "," in content else content.replace(" ", "\t")
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def xi(cli):
    """The command's scores by name."""

    def scores(*arguments):
        run = cli("xi", *arguments, "--json")
        assert run.status == 0, run.err
        return {entry["name"]: pytest.approx(entry["score"]) for entry in run.json["selected"]}

    return scores
