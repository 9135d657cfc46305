"""The public signatures and flags, as plain data that a later release can be held to.

At a release, `python -m support.interface > data/interface_VERSION.json` in tests/ records them.
"""

import inspect
import json
from importlib import import_module

from typer.main import get_command

import ranksieve as rs


def public_objects():
    """Functions and classes by their public names, and the recipes' `main`."""
    from ranksieve import recipes

    modules = [rs, rs.metrics, rs.nn, rs.ops, rs.simulate]
    for module in modules:
        for name in dir(module) if module is rs else module.__all__:
            found = None if name[0] == "_" else getattr(module, name)
            if callable(found) and found.__module__.startswith("ranksieve"):
                yield f"{module.__name__}.{name}", found
    for name in recipes.summaries():
        yield f"ranksieve.recipes.{name}.main", import_module(f"ranksieve.recipes.{name}").main


def parameters(function):
    """The kind and default of each, in order."""
    return {
        p.name: [p.kind.name.lower(), None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    }


def signatures():
    """A member that is not a method has None."""
    found = {}
    for name, each in public_objects():
        is_error = inspect.isclass(each) and issubclass(each, Exception)
        found[name] = None if is_error else parameters(each)
        for base in getattr(each, "__mro__", ()):
            own = vars(base) if base.__module__.startswith("ranksieve") else ()
            for member in (m for m in own if m[0] != "_" and not m.endswith("_request")):
                value = getattr(each, member)
                found[f"{name}.{member}"] = parameters(value) if inspect.isfunction(value) else None
    return found


def flags_of(command):
    options = (each for each in command.params if each.param_type_name == "option")
    return {
        name: "required" if each.required else str(each.default)
        for each in options
        for name in (*each.opts, *each.secondary_opts)
    }


def flags():
    from ranksieve import recipes
    from ranksieve.cli.main import app_of as main_app
    from ranksieve.recipes._report import app_of

    app = main_app()
    commands = {"ranksieve": get_command(app), **get_command(app).commands}
    for name in recipes.summaries():
        module = import_module(f"ranksieve.recipes.{name}")
        commands[name] = get_command(app_of(recipes.entry_point(module)))
    return {name: flags_of(command) for name, command in commands.items()}


def as_json(parts):
    """A line for each name, so that the file can be read."""
    lines = (
        f'"{part}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in rows.items()) + "\n}"
        for part, rows in parts.items()
    )
    return "{" + ",\n".join(lines) + "}"


if __name__ == "__main__":
    print(as_json({"signatures": signatures(), "flags": flags()}))
