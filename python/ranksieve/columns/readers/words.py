"""The words that a table may hold among its numbers."""

MISSING = (
    *("", ".", "NA", "Na", "na", "N/A", "n/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>"),
    *("NaN", "nan", "NAN", "-nan", "NULL", "null", "Null", "\\N"),
)
#: Missing among numbers, but ordinary labels among text.
MISSING_AMONG_NUMBERS = ("-", "--", "\u2013", "\u2014", "?", "None", "none", "missing")

BOOLEANS = {"true": 1.0, "false": 0.0}
