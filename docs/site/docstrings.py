"""A Griffe extension that turns NumPy-style docstrings into Markdown.

Griffe's own parser would show wrong defaults: it gives all the names on a line those of the first.
"""

import re
from typing import Any

from griffe import Extension

SECTION = re.compile(r"^(\w+)\n-{4,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\S.*)\n?((?:    .*\n?)*)", re.MULTILINE)


def as_markdown(text: str) -> str:
    opening, *sections = SECTION.split(text)
    parts = [opening]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{title}**\n")
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```\n")
            continue
        for head, description in ENTRY.findall(body):
            names, _, kind = head.partition(" : ")
            start = f"- **`{names}`**" + (f" ({kind})" if kind else "")
            parts.append(": ".join(filter(None, [start, " ".join(description.split())])))
        parts.append("")
    return "\n".join(parts)


class Docstrings(Extension):
    def on_instance(self, *, obj: Any, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_class(self, *, cls: Any, **_: Any) -> None:
        """A class's own docstring lists its attributes, so only methods go without one."""
        for name, member in list(cls.members.items()):
            if not member.is_alias and member.is_attribute and not member.docstring:
                cls.del_member(name)
