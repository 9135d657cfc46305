"""Parsing a table by the plan that its start suggests, and again if its end proves that wrong."""

import itertools
from dataclasses import replace

from ranksieve._checks import InputError
from ranksieve.io.contents import ReadOptions
from ranksieve.io.ids import named_ids
from ranksieve.io.tables.cells import Kind
from ranksieve.io.tables.grid import Grid, Plan, is_text
from ranksieve.io.tables.layout import Layout
from ranksieve.io.tables.rows import batches
from ranksieve.io.text import TextFile


def parse_table(file: TextFile, layout: Layout, options: ReadOptions, names_at: int | None) -> Grid:
    """With `names_at`, features are in rows and that column names them."""
    header, dialect = layout.header, layout.dialect
    ids = named_ids(header, options.id_column, options.named) if names_at is None else [names_at]
    ids = [k for k in ids if names_at is not None or header[k].casefold() not in options.named]
    excluded = [k for k, name in enumerate(header) if name.casefold() in options.excluded]
    held = (0, 1, *ids, *named_ids(header, options.id_column, set()), *dialect.loci_at)
    plan = Plan(
        options.decimal or ".", held, tuple(ids), (*range(dialect.n_annotations), *excluded)
    )
    known_ids = set() if names_at is None else set(options.known_ids)

    def refined(grid: Grid) -> Plan:
        mark = options.decimal or max(".,", key=grid.votes().__getitem__)
        if names_at is None:
            return replace(plan, mark=mark)
        has_numbers = grid.by_column[: Kind.WORD].any(axis=0)
        is_numeric = ~is_text(grid.by_column) & (has_numbers | [bool(name) for name in header])
        columns = (k for k in range(max(1, dialect.n_annotations), len(header)) if k != names_at)
        samples = tuple(k for k in columns if is_numeric[k] or header[k] in known_ids)
        return replace(plan, mark=mark, samples=samples)

    if names_at is not None or any("," in field for row in layout.first_rows for field in row):
        plan = refined(Grid(itertools.islice(batches(file, layout), 1), len(header), plan))
    grid = Grid(batches(file, layout), len(header), plan)
    if (better := refined(grid)) != plan:
        grid = Grid(batches(file, layout), len(header), better)
    if len(grid.lines) == 0:
        raise InputError(f"{file.path} has a header but no rows")
    if better.samples == ():
        raise InputError(f"{file.path} has no numeric columns to take as samples")
    return grid
