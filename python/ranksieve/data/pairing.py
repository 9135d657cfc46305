"""Rows are paired by position, as in scikit-learn, even where pandas labels say otherwise."""

from typing import Any

from ranksieve._checks import is_instance, warn


def _index(data: Any) -> Any:
    if is_instance(data, "anndata", "AnnData"):
        return data.obs_names
    is_labelled = is_instance(data, "pandas", "DataFrame") or is_instance(data, "pandas", "Series")
    return data.index if is_labelled else None


def warn_of_row_order(**arguments: Any) -> None:
    """Of the first two arguments whose indexes hold the same labels in different places."""
    indexes = {}
    for role, data in arguments.items():
        for part in data.values() if isinstance(data, dict) else [data]:
            if (index := _index(part)) is not None:
                indexes[role if role not in indexes else f"another column of {role}"] = index
    if len(indexes) < 2:
        return
    (first, ours), *others = indexes.items()
    for role, theirs in others:
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).mean() > 0.5:
            name = ours.name or theirs.name
            warn(
                f"{first} and {role} have their index{f' {name!r}' if name else ''} in different "
                "orders, and rows are paired by position; to pair them by label, use reindex first"
            )
            return
