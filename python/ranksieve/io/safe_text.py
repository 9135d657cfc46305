"""Users' names stay text: in a terminal, a spreadsheet, a plot and a file's name."""

import re

from ranksieve._checks import CONTROL, printable

_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
# What a spreadsheet would run as a formula, or turn into a number, a date, a time or a boolean.
_NOT_TEXT_IN_A_SPREADSHEET = (
    r"(?is)[-=+@'\t\r].*|\d[\d.,:/ -]*(e[-+]?\d+|%)?|\.\d+|true|false"
    rf"|\d+[-/ .]?{_MONTH}([-/ .]\d+)?|{_MONTH}[-/ .]?\d+"
)
# A lone minus is an allele, and no formula.
_FORMULA = re.compile(r" *([=+@]|-.)")


def changes_in_a_spreadsheet(text: str) -> bool:
    return starts_a_formula(text) or re.fullmatch(_NOT_TEXT_IN_A_SPREADSHEET, text) is not None


def starts_a_formula(text: str) -> bool:
    return _FORMULA.match(text) is not None


def cell_for_tools(text: str) -> str:
    """A tab-separated cell that is exact, unless it would start a formula or break the table."""
    text = printable(text)
    if starts_a_formula(text):
        return f"'{text}"
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def plot_text(text: str) -> str:
    """matplotlib would read text between dollar signs as mathematics."""
    return printable(text).replace("$", r"\$")


def file_name_part(text: str, most_bytes: int) -> str:
    """The name itself, where every file system takes it."""
    safe = re.sub(r'[/\\:*?"<>|]', "_", CONTROL.sub("_", text))
    return safe.encode()[: min(most_bytes, 120)].decode(errors="ignore")
