"""Tables as CSV, Markdown, HTML and LaTeX. In each, a user's text stays text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from gsp_tune.storage import replacing

_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d*\.?\d+([eE][+-]?\d+)?$).")
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "λ": r"$\lambda$",
    "Δ": r"$\Delta$",
    "\n": " ",
}


def write_csv(
    frame: pd.DataFrame, path: Path, separator: str = ",", encoding: str = "utf-8"
) -> None:
    """Writes a CSV file atomically, with no text that a spreadsheet would run as a formula."""
    safe = frame.rename(columns=inert)
    for name, column in safe.items():
        if not pd.api.types.is_numeric_dtype(column):
            safe[name] = pd.Series([inert(value) for value in column.tolist()], safe.index, object)
    with replacing(path) as temporary:
        safe.to_csv(
            temporary,
            sep=separator,
            index=False,
            encoding=encoding,
            lineterminator="\n",
            compression=None,
        )


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def number(value: Any) -> str:
    """Formats a value, rounding a float to three digits. None gives an empty string."""
    return "" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)


def percent(value: float | None) -> str:
    """Formats a fraction as a percentage. None gives an empty string."""
    return "" if value is None else f"{100 * value:.1f}%"


def markdown_text(text: str) -> str:
    """Escapes text for Markdown, and puts it on one line."""
    return re.sub(r"([\\`*_<>|&$~]|\](?=[(\[]))", r"\\\1", text).replace("\n", " ")


@dataclass(frozen=True)
class TextTable:
    """A table whose values are already formatted as text."""

    title: str
    headers: list[str]
    rows: list[list[str]]
    tints: dict[tuple[int, int], float] = field(default_factory=dict)
    """By row and column, how the report shades a value: from -1 for bad to 1 for good."""

    @classmethod
    def of(cls, title: str, rows: list[dict[str, str]]) -> "TextTable":
        """Builds a table from rows of text by header, leaving out the empty columns."""
        headers = [h for h in max(rows, key=len) if any(row.get(h) for row in rows)]
        return cls(title, headers, [[row.get(header, "") for header in headers] for row in rows])

    def markdown(self) -> str:
        """The table in Markdown, with its title above it."""
        rows = [self.headers, ["---"] * len(self.headers), *self.rows]
        lines = (f"| {' | '.join(map(markdown_text, row))} |" for row in rows)
        return "\n".join([markdown_text(self.title), "", *lines, ""])

    def html(self) -> str:
        """The table in HTML, with its title as the caption."""
        head = "".join(f"<th>{escape(header)}</th>" for header in self.headers)
        lines = ["<table>", f"<caption>{escape(self.title)}</caption>", f"<tr>{head}</tr>"]
        for row in self.rows:
            lines.append("<tr>" + "".join(f"<td>{escape(text)}</td>" for text in row) + "</tr>")
        return "\n".join([*lines, "</table>"])

    def latex(self) -> str:
        """The table in LaTeX, for the booktabs package."""

        def escaped(text: str) -> str:
            return "".join(_LATEX.get(character, character) for character in text)

        head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in [self.headers, *self.rows])
        lines = [r"\begin{table}", rf"\caption{{{escaped(self.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{'l' * len(self.headers)}}}", r"\toprule", head]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]
        return "\n".join(lines)


def table_files(tables: Sequence[TextTable], stem: Path) -> dict[Path, str]:
    """The contents of `stem.md` and `stem.tex`."""
    return {
        Path(f"{stem}.md"): "\n".join(table.markdown() for table in tables),
        Path(f"{stem}.tex"): "\n".join(table.latex() for table in tables),
    }
