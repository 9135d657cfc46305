"""Opening the data that a command names."""

from collections.abc import Iterator
from contextlib import contextmanager

from ranksieve._checks import InputError, check_choice
from ranksieve.cli.options import Common, names_in
from ranksieve.cli.saving import check_destinations
from ranksieve.columns.dataset import Dataset, read
from ranksieve.stats.response import Y_TYPES


@contextmanager
def opened(options: Common, given: list[str] | None = None) -> Iterator[Dataset]:
    """The data, in a context where errors about its values name the file."""
    check_choice("--y-type", options.y_type, Y_TYPES)
    check_destinations(options)
    data = read(
        options.data,
        target=options.target,
        given=names_in(given),
        exclude=names_in(options.exclude),
        pheno=options.pheno,
        id_column=options.id_column,
        decimal=options.decimal,
        transpose=options.transpose,
        dosages=options.dosages,
        layer=options.layer,
        y_type=options.y_type,
    )
    try:
        yield data
    except InputError as error:
        if any(str(error).startswith(str(path)) for path in data.paths):
            raise
        raise InputError(f"{data.path}: {error}") from error
