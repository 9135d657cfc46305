"""Opening the phenotype and covariate files, and joining them to the data."""

from dataclasses import replace
from pathlib import Path

from ranksieve.io.contents import Contents, ReadOptions
from ranksieve.io.formats.choice import open_table
from ranksieve.io.samples.matching import identified
from ranksieve.io.samples.samples import join
from ranksieve.io.variables import Joined, Variables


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
