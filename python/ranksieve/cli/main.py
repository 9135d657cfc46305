"""The ranksieve command: results go to standard output, everything else to standard error."""

import copy
import gc
import logging
import signal
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand

from ranksieve import _core
from ranksieve._checks import InputError, RanksieveWarning, notice
from ranksieve._extras import MissingExtraError
from ranksieve._option_groups import with_option_groups
from ranksieve.cli.demo import demo_command
from ranksieve.cli.foci import foci_command
from ranksieve.cli.gwas import gwas_command
from ranksieve.cli.info import info_command
from ranksieve.cli.messages import Notices, Stopped, stopping_tidily, tell
from ranksieve.cli.neural import concrete_command, diffoci_command, mirror_command
from ranksieve.cli.recipes import recipes_command
from ranksieve.cli.xi import xi_command

_BAD_INPUT = 2

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        """Of an option given twice, typer would keep the last and say nothing."""
        counts = Counter(self.make_parser(context).parse_args(list(arguments))[2])
        for option in (each for each, count in counts.items() if count > 1 and not each.multiple):
            if option.metavar in ("FILE", "NAME", "PREFIX"):
                raise InputError(
                    f"{option.opts[0]} is given twice, but takes one {option.metavar.lower()}"
                )
            notice(f"{option.opts[0]} is given twice; the last counts")
        return super().parse_args(context, arguments)


app.command("gwas", cls=_Command)(with_option_groups(gwas_command))
app.command("foci", cls=_Command)(with_option_groups(foci_command))
app.command("xi", cls=_Command)(with_option_groups(xi_command))
app.command("diffoci", cls=_Command)(with_option_groups(diffoci_command))
app.command("mirror", cls=_Command)(with_option_groups(mirror_command))
app.command("concrete", cls=_Command)(with_option_groups(concrete_command))
app.command("recipes", context_settings={"allow_interspersed_args": False})(recipes_command)
app.command("demo")(demo_command)
app.command("info")(info_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ranksieve {_core.version}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find which features matter."""


def _fail(message: object) -> NoReturn:
    tell("error", message)
    sys.exit(_BAD_INPUT)


def _narrowed(arguments: Sequence[str]) -> typer.Typer:
    """The app with only the command that is named, since typer takes time to build each one."""
    narrowed = copy.copy(app)
    named = [command for command in app.registered_commands if command.name in arguments[:1]]
    narrowed.registered_commands = named or app.registered_commands
    return narrowed


def main(arguments: Sequence[str] | None = None) -> None:
    logger, notices = logging.getLogger("ranksieve"), Notices()
    logger.addHandler(notices)
    # Imports and lists of IDs make many objects and little garbage, so collecting is mostly waste.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        with warnings.catch_warnings(), stopping_tidily():
            warnings.simplefilter("default", RanksieveWarning)
            warnings.showwarning = lambda message, *_, **__: tell("warning", message)
            _narrowed(sys.argv[1:] if arguments is None else arguments)(
                arguments, prog_name="ranksieve"
            )
    except (InputError, MissingExtraError) as error:
        _fail(error)
    except Stopped as stop:
        tell("error", stop)
        signal.raise_signal(stop.number)  # so that the status says what ended it
    except MemoryError:
        _fail("out of memory; try fewer threads or fewer rows")
    finally:
        logger.removeHandler(notices)
        gc.set_threshold(*thresholds)
