"""HTML that is safe by construction: a plain string is always text, and only `tag` makes markup."""

from __future__ import annotations

import html
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .findings import counted

MOST_ROWS = 2000  # Of one table.
Sources = Mapping[tuple[str, int], str]


class Markup(str):
    """A string that has been escaped."""


def joined(children: Any) -> Markup:
    """Text, markup, None, or any nesting of lists of them."""
    if isinstance(children, Markup):
        return children
    if isinstance(children, str):
        return Markup(html.escape(children))
    return Markup("" if children is None else "".join(map(joined, children)))


def tag(name: str, *children: Any, **attributes: Any) -> Markup:
    """`name` may end in classes, as `td.number` does."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes), **attributes} if classes else attributes
    listed = "".join(f' {key.replace("_", "-")}="{html.escape(str(value))}"' for key, value in given.items())
    return Markup(f"<{name}{listed}>{joined(children)}</{name}>")


def left_out(count: int, noun: str) -> Markup | None:
    return tag("p.faint", f"And {counted(count, f'more {noun}')}.") if count > 0 else None


def table(titles: Sequence[str], rows: Iterable[Sequence[Any]], empty: str = "None.") -> Markup:
    """A title that starts with `#` is over numbers."""
    rows = list(rows)
    if not rows:
        return tag("p.faint", empty)
    kinds = [".number" if title.startswith("#") else "" for title in titles]
    head = tag("tr", (tag(f"th{kind}", title.lstrip("#")) for title, kind in zip(titles, kinds)))
    body = (tag("tr", (tag(f"td{kind}", cell) for cell, kind in zip(row, kinds))) for row in rows[:MOST_ROWS])
    return joined([tag("div.scroll", tag("table", head, body)), left_out(len(rows) - MOST_ROWS, "row")])


def source_line(at: Any, sources: Sources) -> Markup:
    """The file's name and the line's number, and then its text."""
    if not at:
        return tag("span.faint", "unknown line")
    place = tag("span.place", f"{os.path.basename(at[0])}:{at[1]}", title=at[0])
    return joined([place, " ", tag("code", sources.get((at[0], at[1]), ""))])
