"""One pandas frame in each form that a table can be given in."""

from contextlib import closing

import openpyxl
import pandas as pd
import polars as pl

import ranksieve as rs

FILES = ["csv", "xlsx", "parquet"]
IN_MEMORY = ["pandas", "categories", "polars", "objects"]
FORMS = [*FILES, *IN_MEMORY]


def write_workbook(path, **sheets):
    """Each sheet is a list of rows."""
    with closing(openpyxl.Workbook()) as book:
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append([None if pd.isna(cell) else cell for cell in row])
        book.save(path)


def write(frame, path):
    if path.suffix == ".xlsx":
        write_workbook(path, data=[list(frame), *frame.to_numpy(dtype=object).tolist()])
    elif path.suffix == ".csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_parquet(path)
    return path


def as_form(frame, form, folder, **options):
    """`options` are those of `read`."""
    if form in FILES:
        return rs.read(write(frame, folder / f"table.{form}"), **options)
    if form == "categories":
        return frame.astype({name: "category" for name in frame if frame[name].dtype.kind == "O"})
    if form == "polars":
        return pl.from_pandas(frame)
    return frame.to_numpy(dtype=object) if form == "objects" else frame
