"""Joining phenotype and covariate files to the data, wherever each has its sample IDs."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ranksieve._checks import InputError, notice
from ranksieve.data.words import NEARLY_UNIQUE, is_word
from ranksieve.io.contents import Contents, Naming, ReadOptions
from ranksieve.io.formats import open_table
from ranksieve.io.samples.samples import Samples, Standing, join
from ranksieve.io.variables import Joined, Variables


def _bare(text: str) -> str:
    """Without what a spreadsheet adds to or takes from a number. Such IDs match, but don't join."""
    return text.lstrip("0").removesuffix(".0").replace(",", "")


class _Option:
    """A naming, as sets."""

    def __init__(self, naming: Naming, is_own: bool = False) -> None:
        self.naming, self.samples, self.is_own = naming, naming.samples, is_own
        self.iids = {_bare(text) for text in self.samples.iids or () if text}
        self.has_fids = self.samples.fids is not None
        is_text = any(map(is_word, (self.samples.iids or ())[:20]))
        # Words rarely agree by chance, but small counts often do.
        self.is_credible = naming.standing >= Standing.LIKELY or (is_text and self.is_unique)

    @cached_property
    def keys(self) -> set[str]:
        return set(map(_bare, self.samples.pairs("_"))) if self.has_fids else self.iids

    @property
    def is_unique(self) -> bool:
        return len(self.keys) >= NEARLY_UNIQUE * self.samples.count

    def __str__(self) -> str:
        place = f"column {self.naming.name!r}" if self.naming.name else "the sample IDs"
        return f"{'the header' if self.naming.in_header else place} of {self.samples.path}"


@dataclass
class _Match:
    data: _Option
    table: _Option

    def __post_init__(self) -> None:
        a, b = self.sides = self.data, self.table
        self.low, self.high = sorted(side.naming.standing for side in self.sides)
        self.count = len(a.keys & b.keys)
        if a.has_fids != b.has_fids:
            is_guessed_pair = any(side.has_fids and not side.is_own for side in self.sides)
            self.count = 0 if is_guessed_pair else max(self.count, len(a.iids & b.iids))
        self.share = self.count / max(1, min(a.samples.count, b.samples.count))
        self.is_own = a.is_own and b.is_own
        self.in_header = a.naming.in_header or b.naming.in_header
        self.has_one_name = bool(a.naming.name) and a.naming.name.lower() == b.naming.name.lower()

    @property
    def is_convincing(self) -> bool:
        a, b = self.sides
        if self.in_header:
            return self.share >= 0.5 and self.count > 1 and self.low > Standing.ROW_NUMBERS
        if self.count == 0 or self.is_own or (a.is_credible and b.is_credible):
            return self.count > 0
        is_first, is_unique = self.low == Standing.FIRST, a.is_unique and b.is_unique
        if not (a.is_credible or b.is_credible):
            return (is_first or self.has_one_name) and is_unique and self.share >= 0.5
        is_only_way = is_first and is_unique and a.samples.count != b.samples.count
        return is_only_way or self.share >= (0.5 if is_first else 0.8)

    @property
    def rank(self) -> tuple[int, ...]:
        n_fids = sum(side.has_fids for side in self.sides)
        is_strong = self.low >= Standing.FIRST or self.has_one_name
        is_strong |= all(side.is_credible for side in self.sides)
        return is_strong, self.count, self.low + self.high, n_fids

    @property
    def rows(self) -> list[int]:
        row_of = {text: row for row, text in enumerate(self.table.samples.iids or ())}
        return [row_of.get(text, -1) for text in self.data.samples.iids or ()]

    def __str__(self) -> str:
        return f"{self.table} and {self.data} share {self.count:,} values"


def _options(file: Contents, own: list[_Option]) -> list[_Option]:
    return (
        own
        if own and file.standing == Standing.STATED
        else own + list(map(_Option, file.other_namings()))
    )


def identified(data: Contents, table: Contents) -> tuple[Contents, Contents]:
    """The two files, each with the IDs that match the other's best."""
    is_trusted = min(data.standing, table.standing) >= Standing.LIKELY
    if is_trusted and data.samples.iids is not None and data.samples.iids == table.samples.iids:
        return data, table
    ours, theirs = (
        [_Option(Naming(file.samples, file.standing), True)] if file.samples.iids else []
        for file in (data, table)
    )
    own = _Match(ours[0], theirs[0]) if ours and theirs else None
    if own and is_trusted and own.share >= NEARLY_UNIQUE:
        return data, table
    has_ids = bool(ours) and data.standing >= Standing.LIKELY
    ours, theirs = _options(data, ours), _options(table, theirs)
    every = [_Match(a, b) for a in ours for b in theirs]
    # Where the data has IDs, its other numbers are features.
    every = [
        m
        for m in every
        if m.data.is_credible or m.has_one_name or m.data.naming.in_header or not has_ids
    ]
    every = [m for m in every if not (own and m.in_header and m.count <= own.count)]
    matches = sorted((m for m in every if m.is_convincing), key=lambda m: m.rank, reverse=True)
    if not matches:
        return data, table if own else _unless_joined_by_order(table, theirs, every)
    best, *rivals = matches
    if best.is_own or (own and own.count and not best.in_header and _is_as_good(own, best)):
        return data, table
    for rival in rivals:
        if rival.rank == best.rank and rival.rows != best.rows:
            raise _ambiguous(f"{best}, and {rival}")
    notice(f"matched {best.table} with {best.data}")
    return _renamed(data, best.data, best.table), _renamed(table, best.table, best.data)


def _is_as_good(own: _Match, best: _Match) -> bool:
    if own.low < Standing.NAMED:
        return not best.data.is_credible and own.rows == best.rows
    if best.count >= 2 * own.count:
        raise _ambiguous(f"{own}, but {best}")
    return True


def _ambiguous(facts: str) -> InputError:
    return InputError(f"{facts}, so it is unclear which are sample IDs; name them with --id-column")


def _renamed(file: Contents, own: _Option, other: _Option) -> Contents:
    if not own.naming.in_header:
        return file if own.is_own else file.named_by(own.naming)
    # Only the names that match are known to be samples, and not annotations.
    known = other.iids | other.keys
    matched = [text for text in own.samples.iids or () if _bare(text) in known]
    return file.named_by(replace(own.naming, samples=Samples(file.path, len(matched), matched)))


def _unless_joined_by_order(
    table: Contents, options: list[_Option], every: list[_Match]
) -> Contents:
    """Row order is for files without IDs, and not for those whose IDs are wrong or few."""
    for option in options if table.samples.iids is None else ():
        if option.naming.standing == Standing.LIKELY and len(option.keys) == table.samples.count:
            return table.named_by(option.naming)
    for match in every:
        is_plausible = match.low >= Standing.FIRST and match.high >= Standing.LIKELY
        is_unique = all(side.is_unique for side in match.sides)
        if is_plausible and is_unique and match.count > 1 and not match.in_header:
            raise _ambiguous(str(match))
    return table


def join_tables(
    data: Contents, pheno: Path | None, covars: list[Path], options: ReadOptions
) -> Variables:
    """The first table can show where the data's IDs are, or lend its own to data with none."""
    tables: dict[Path, Contents] = {}
    for path in dict.fromkeys([*([pheno] if pheno else []), *covars]):
        # What PLINK calls the columns of such a file when it has no header.
        unnamed = "PHENO" if path == pheno else "PC" if ".eigenvec" in path.suffixes else "COVAR"
        ids, count = data.samples.iids or (), data.samples.count
        table = open_table(path, replace(options, unnamed=unnamed, known_ids=ids, n_known=count))
        data, tables[path] = identified(data, table)
    data.settle()
    joined, lender = {}, data
    for path, table in tables.items():
        if lender is not data:
            table = identified(lender, table)[1]
        table.settle()
        joined[path] = Joined(table, join(lender.samples, table.samples), options.missing_values)
        lender = table if lender.samples.iids is None else lender
    return Variables(
        data,
        joined[pheno] if pheno else None,
        [joined[path] for path in covars],
        options.missing_values,
    )
