"""Finding two files' sample IDs by their values, wherever each file has them."""

from dataclasses import dataclass, replace
from functools import cached_property

from ranksieve._checks import InputError, notice
from ranksieve.io.contents import Contents, Naming
from ranksieve.io.ids import NEARLY_UNIQUE, Standing
from ranksieve.io.samples import Samples
from ranksieve.io.words import is_word


@dataclass(frozen=True)
class _Option:
    naming: Naming
    is_default: bool

    @cached_property
    def iids(self) -> set[str]:
        """Without leading zeros: IDs that lost theirs are still IDs, though they join nothing."""
        return {text.lstrip("0") for text in self.naming.samples.iids or () if text}

    @cached_property
    def pairs(self) -> set[str]:
        return {text.lstrip("0") for text in self.naming.samples.pairs("_")}

    @cached_property
    def has_words(self) -> bool:
        return any(map(is_word, (self.naming.samples.iids or ())[:20]))

    @property
    def n_distinct(self) -> int:
        return len(self.iids if self.naming.samples.fids is None else self.pairs)

    def __str__(self) -> str:
        naming = self.naming
        place = f"column {naming.name!r}" if naming.name else "sample IDs"
        return f"the {'header' if naming.in_header else place} of {naming.samples.path}"


@dataclass(frozen=True)
class _Match:
    data: _Option
    table: _Option

    @cached_property
    def count(self) -> int:
        a, b = self.data, self.table
        has_fids = [side.naming.samples.fids is not None for side in (a, b)]
        if all(has_fids):
            return len(a.pairs & b.pairs)
        if any(has and not side.is_default for has, side in zip(has_fids, (a, b), strict=True)):
            return 0
        joined = (a.pairs if has_fids[0] else a.iids) & (b.pairs if has_fids[1] else b.iids)
        return max(len(joined), len(a.iids & b.iids) if any(has_fids) else 0)

    @property
    def share(self) -> float:
        return self.count / min(self.data.naming.samples.count, self.table.naming.samples.count)

    @property
    def standings(self) -> list[Standing]:
        return sorted([self.data.naming.standing, self.table.naming.standing])

    @property
    def is_default(self) -> bool:
        return self.data.is_default and self.table.is_default

    @property
    def is_convincing(self) -> bool:
        """Words rarely agree by chance, but small counts often do."""
        a, b, (low, high) = self.data, self.table, self.standings
        if self.count == 0 or self.is_default:
            return self.count > 0
        if a.naming.in_header or b.naming.in_header:
            return self.share >= 0.5 and self.count > 1 and Standing.ROW_NUMBERS not in (low, high)
        is_unique = all(s.n_distinct >= NEARLY_UNIQUE * s.naming.samples.count for s in (a, b))
        if low >= Standing.LIKELY or (a.has_words and b.has_words and is_unique):
            return True
        if high >= Standing.LIKELY:
            return self.share >= (0.5 if low == Standing.FIRST else 0.8) or (
                is_unique
                and low == Standing.FIRST
                and a.naming.samples.count != b.naming.samples.count
            )
        is_alike = a.naming.name.casefold() == b.naming.name.casefold() or low == Standing.FIRST
        return is_alike and is_unique and self.share >= 0.5

    @property
    def rank(self) -> tuple[bool, int, int, int]:
        n_columns = len(self.data.naming.columns) + len(self.table.naming.columns)
        return self.standings[0] > Standing.ROW_NUMBERS, self.count, n_columns, sum(self.standings)


def _own(file: Contents) -> list[_Option]:
    return [] if file.samples.iids is None else [_Option(Naming(file.samples, file.standing), True)]


def _others(file: Contents) -> list[_Option]:
    is_stated = file.standing == Standing.STATED and file.samples.iids is not None
    return [] if is_stated else [_Option(naming, False) for naming in file.other_namings()]


def identified(data: Contents, table: Contents) -> tuple[Contents, Contents]:
    """The two files, each with the IDs that match the other's best."""
    is_trusted = min(data.standing, table.standing) >= Standing.LIKELY
    if is_trusted and data.samples.iids is not None and data.samples.iids == table.samples.iids:
        return data, table
    own = _own(data), _own(table)
    default = _Match(own[0][0], own[1][0]) if all(own) else None
    if default and is_trusted and default.share >= NEARLY_UNIQUE:
        return data, table
    ours, theirs = own[0] + _others(data), own[1] + _others(table)
    every = [_Match(a, b) for a in ours for b in theirs]
    matches = sorted((m for m in every if m.is_convincing), key=lambda m: m.rank, reverse=True)
    if not matches:
        return data, _with_unmatched_ids(data, table, theirs, every)
    best = matches[0]
    if best.is_default or (default and default.count and _keeps_default(default, best)):
        return data, table
    for rival in matches[1:]:
        if rival.rank == best.rank and _rows(rival) != _rows(best):
            raise _ambiguous(best, rival)
    notice(f"matched {best.table} with {best.data}")
    return _renamed(data, best.data, best.table), _renamed(table, best.table, best.data)


def _keeps_default(default: _Match, best: _Match) -> bool:
    if default.standings[0] < Standing.NAMED:
        return (
            best.standings[0] <= Standing.FIRST
            and _rows(default) == _rows(best)
            and not best.data.has_words
        )
    if best.count >= 2 * default.count:
        raise _ambiguous(default, best)
    return True


def _rows(match: _Match) -> list[int]:
    row_of = {text: row for row, text in enumerate(match.table.naming.samples.iids or ())}
    return [row_of.get(text, -1) for text in match.data.naming.samples.iids or ()]


def _ambiguous(first: _Match, second: _Match) -> InputError:
    return InputError(
        f"{first.table} and {first.data} share {first.count:,} values, but {second.table} and "
        f"{second.data} share {second.count:,}; name the column of sample IDs with --id-column"
    )


def _renamed(file: Contents, own: _Option, other: _Option) -> Contents:
    if own.is_default:
        return file
    if not own.naming.in_header:
        return file.named_by(own.naming)
    # Only the names that match are known to be samples, and not annotations.
    known = other.iids | (other.pairs if other.naming.samples.fids else set())
    matched = [text for text in own.naming.samples.iids or () if text.lstrip("0") in known]
    return file.named_by(replace(own.naming, samples=Samples(file.path, len(matched), matched)))


def _with_unmatched_ids(
    data: Contents, table: Contents, theirs: list[_Option], every: list[_Match]
) -> Contents:
    """Row order is for files without IDs, and not for those whose IDs are wrong or few."""
    if table.samples.iids is not None and data.samples.iids is not None:
        return table
    for option in theirs:
        is_likely = not option.is_default and option.naming.standing == Standing.LIKELY
        if is_likely and option.n_distinct == table.samples.count:
            return table.named_by(option.naming)
    for match in every:
        low, high = match.standings
        is_column = not (match.data.naming.in_header or match.table.naming.in_header)
        is_unique = all(s.n_distinct == s.naming.samples.count for s in (match.data, match.table))
        if (
            is_column
            and is_unique
            and low >= Standing.FIRST
            and high >= Standing.LIKELY
            and match.count > 1
        ):
            raise InputError(
                f"{match.table} and {match.data} share only {match.count:,} values, so it is unclear "
                "whether they are sample IDs; name the column with --id-column, or move it"
            )
    return table
