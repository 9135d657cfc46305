"""A MkDocs hook for the pages that are generated: the home page, and the reference."""

import html
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File
from typer.main import get_command

import ranksieve
from ranksieve import recipes
from ranksieve.cli.main import app_of as main_app
from ranksieve.recipes._report import app_of

ROOT = Path(__file__).parents[2]


def from_the_root(name: str) -> str:
    text = (ROOT / name).read_text()
    for page in ("CONTRIBUTING.md", "CHANGELOG.md"):
        text = text.replace(f"]({page}", f"]({page.lower()}")
    return text.replace("](docs/", "](")


def module_page(module: Any) -> Iterator[str]:
    yield f"# {module.__name__}\n\n{module.__doc__}\n"
    for name in dir(module) if module is ranksieve else module.__all__:
        found = None if name.startswith("_") else getattr(module, name)
        if callable(found) and found.__module__.startswith("ranksieve"):
            if not found.__doc__:
                raise ValueError(f"{module.__name__}.{name} has no docstring")
            yield f"::: {found.__module__}.{name}\n"


def command_section(title: str, command: Any, summary: str = "") -> Iterator[str]:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join([title, *(each.metavar or each.name.upper() for each in arguments)])
    yield f"## {title.split()[-1]}\n\n`{usage}`\n\n{html.escape(f'{summary} {command.help}')}\n"
    panels = defaultdict(list)
    for each in sorted(command.params, key=lambda each: each not in arguments):
        panels["Arguments" if each in arguments else each.rich_help_panel or "Options"].append(each)
    for panel, members in panels.items():
        yield f"| {panel} | Meaning | Default |\n|---|---|---|"
        for each in members:
            if each in arguments:
                spelled = each.metavar or each.name.upper()
            else:
                value = "" if each.is_flag else each.metavar or "VALUE"
                spelled = f"{', '.join([*each.opts, *each.secondary_opts])} {value}".strip()
            default = "" if each.default is None or each.default is False else each.default
            default = "required" if each.required else "on" if default is True else default
            yield f"| `{spelled}` | {html.escape(each.help or '')} | {default} |"
        yield ""


def commands_page() -> Iterator[str]:
    yield "# Commands\n\n[The command line](../command-line.md) explains what they share.\n"
    for name, command in get_command(main_app()).commands.items():  # type: ignore[attr-defined]
        yield from command_section(f"ranksieve {name}", command)


def recipes_page() -> Iterator[str]:
    yield f"# Recipes\n\n{recipes.__doc__}\n"
    for name, summary in recipes.summaries().items():
        recipe = import_module(f"ranksieve.recipes.{name}").main
        yield from command_section(
            f"ranksieve recipes {name}", get_command(app_of(recipe)), summary
        )


def on_files(files: Any, config: Any) -> Any:
    pages = {
        "index": from_the_root("README.md"),
        "changelog": from_the_root("CHANGELOG.md"),
        "contributing": from_the_root("CONTRIBUTING.md"),
        "reference/commands": "\n".join(commands_page()),
        "reference/recipes": "\n".join(recipes_page()),
    }
    for module in (ranksieve, ranksieve.ops, ranksieve.nn, ranksieve.metrics, ranksieve.simulate):
        pages[f"reference/{module.__name__.rpartition('.')[2]}"] = "\n".join(module_page(module))
    for name, content in pages.items():
        files.append(File.generated(config, f"{name}.md", content=content))
    return files
