"""The quick way through the files that programs write: ASCII, no quotes, one separator throughout.

A cohort's .fam, .bim, phenotypes and covariates have a line per person or variant, and reading
them line by line would take longer than the study. Any other file is left to the general readers,
which also word the errors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_BATCH_BYTES = 1 << 20


class IrregularError(Exception):
    """The file needs the general reader."""


@dataclass(frozen=True)
class Batch:
    """Whole lines of `width` cells, of which none is empty or holds a blank."""

    content: bytes
    separator: str
    width: int

    def columns(self) -> list[list[str]]:
        cells = self.content.decode().replace(self.separator, " ").split()
        return [cells[column :: self.width] for column in range(self.width)]


def regular_batches(path: Path, separators: str) -> Iterator[Batch]:
    """The first line alone, then the others. The first separator that it holds is the file's."""
    try:
        if not path.is_file():  # a pipe could not be read again
            raise IrregularError
        with path.open("rb") as file:
            content = file.readline(_BATCH_BYTES)
            separator = next((mark for mark in separators if mark.encode() in content), None)
            if separator is None:
                raise IrregularError
            width = content.count(separator.encode()) + 1
            while content:
                if not content.endswith(b"\n") and not file.peek(1):
                    content += b"\n"
                yield _checked(Batch(content.replace(b"\r\n", b"\n"), separator, width))
                content = file.read(_BATCH_BYTES) + file.readline(_BATCH_BYTES)
    except OSError as error:
        raise IrregularError from error


def _checked(batch: Batch) -> Batch:
    content, separator = batch.content, ord(batch.separator)
    codes = np.frombuffer(content, np.uint8)
    is_end = (codes <= ord(" ")) | (codes == separator)
    ends, pattern = codes[is_end], [*[separator] * (batch.width - 1), ord("\n")]
    if len(ends) % batch.width or (ends.reshape(-1, batch.width) != pattern).any():
        raise IrregularError
    if is_end[0] or not is_end[-1] or (is_end[1:] & is_end[:-1]).any():
        raise IrregularError
    if not content.isascii() or b'"' in content:
        raise IrregularError
    return batch
