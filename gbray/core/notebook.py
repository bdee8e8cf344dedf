"""How a result shows itself in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape

Table = Sequence[Sequence[str]]
"""The first row is the header."""


def as_html(title: str, table: Table, sentences: Iterable[str] = ()) -> str:
    header, *rows = table
    lines = [_row("th", header), *(_row("td", row) for row in rows)]
    paragraphs = "".join(f"<p>{escape(sentence)}</p>" for sentence in sentences)
    # The classes keep Jupyter from reading dollar signs in a name as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(title)}</b></p>'
        f"<table>{''.join(lines)}</table>{paragraphs}</div>"
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"
