"""Tables for the terminal and for papers. Whatever a cell holds, it stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence

FORMATS = ("plain", "markdown", "latex", "csv")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_FIGURES = re.compile(r"[-+<\d\s.,e%*†±\[\]()]*")  # a number, perhaps with its interval or mark
# Underscores inside a word and brackets that form no link mean nothing to Markdown.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]")
_HTML_SYNTAX = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX_SYNTAX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\dag{}",
        "±": r"$\pm$",
    }
)


def one_line(text: str) -> str:
    """The text with line breaks, tabs and terminal controls turned into spaces."""
    return _CONTROL.sub(" ", text)


def escape_markdown(text: str) -> str:
    """Markdown that shows the text as it is, inside or outside a table."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text)).translate(_HTML_SYNTAX)


def escape_latex(text: str) -> str:
    """LaTeX that shows the text as it is."""
    escaped = one_line(text).translate(_LATEX_SYNTAX)
    # At the start of a row these would be read as arguments of the line break before it.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def escape_spreadsheet(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return "'" + text if is_formula else text


_STYLES: dict[str, tuple[str, Callable[[str], str]]] = {
    "plain": ("simple", one_line),
    "markdown": ("pipe", escape_markdown),
    "latex": ("latex_raw", escape_latex),
}


def render(header: Sequence[str], rows: Sequence[Sequence[str]], style: str = "plain") -> str:
    """A table of formatted cells in one of `FORMATS`, without a final line break."""
    if style == "csv":
        out = io.StringIO()
        cells = ([escape_spreadsheet(one_line(cell)) for cell in row] for row in (header, *rows))
        csv.writer(out, lineterminator="\n").writerows(cells)
        return out.getvalue().removesuffix("\n")

    from tabulate import tabulate

    layout, escape = _STYLES[style]
    alignment = [
        "right" if all(_FIGURES.fullmatch(cell) for cell in column) else "left"
        for column in zip(*rows, strict=True)
    ]
    return tabulate(
        [[escape(cell) for cell in row] for row in rows],
        [escape(cell) for cell in header],
        tablefmt=layout,
        colalign=alignment or None,
        disable_numparse=True,
    )
