"""Prints the requirements of pyproject.toml, each pinned to its lower bound."""

import re
import tomllib

from support import ROOT

if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    names = re.search(r"\[(.*)\]", extras["all"][0])[1].split(",")
    for requirement in [*project["dependencies"], *(r for name in names for r in extras[name])]:
        print(requirement.replace(">=", "=="))
