"""ranksieve recipes"""

from importlib import import_module
from typing import Annotated

from typer import Argument

from ranksieve import recipes
from ranksieve._checks import check_choice
from ranksieve._extras import require


def recipes_command(
    name: Annotated[str | None, Argument(help="The recipe to run.", metavar="[NAME]")] = None,
    arguments: Annotated[
        list[str] | None, Argument(help="Its options; --help lists them.", metavar="[OPTIONS]...")
    ] = None,
) -> None:
    """List the papers' experiments and our simulations, or run one."""
    from ranksieve.recipes._report import run  # kept out of the other commands' start-up

    summaries = recipes.summaries()
    if name is None:
        width = max(map(len, summaries))
        print("\n".join(f"{each:{width}}  {summary}" for each, summary in summaries.items()))
        return
    check_choice("the recipe", name, summaries)
    try:
        module = import_module(f"{recipes.__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name == "torch":
            require("torch")
        raise
    run(recipes.entry_point(module), arguments or [], f"ranksieve recipes {name}")
