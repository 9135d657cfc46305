"""Opening the data that a command names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ranksieve._checks import InputError, check_choice, notice
from ranksieve.cli.options import names_in
from ranksieve.columns.dataset import Dataset, read
from ranksieve.stats.response import Y_TYPES, class_code_advice


@contextmanager
def opened(
    path: Path,
    target: str | None,
    pheno: Path | None,
    given: list[str] | None,
    exclude: list[str] | None,
    id_column: str | None,
    decimal: str | None,
    y_type: str,
) -> Iterator[Dataset]:
    """The data, in a context where errors about its values name the file."""
    check_choice("--y-type", y_type, Y_TYPES)
    data = read(
        path,
        target=target,
        given=names_in(given),
        exclude=names_in(exclude),
        pheno=pheno,
        id_column=id_column,
        decimal=decimal,
        y_type=y_type,
    )
    y = data.y
    try:
        if y_type == "auto" and (advice := class_code_advice(y, y_type)):
            notice(advice)
        yield data
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
