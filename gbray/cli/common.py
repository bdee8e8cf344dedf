"""What several commands share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from gbray.report.summary.tested import Tested

Out = Annotated[str | None, typer.Option(metavar="DIR", help="The folder or s3:// prefix for the results.")]
ModelName = Annotated[str, typer.Argument(help="A folder, a registered name, name@alias or name/3.")]


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*rows[0], box=box.SIMPLE_HEAD if sys.stdout.isatty() else None, pad_edge=False)
    for row in rows[1:]:
        table.add_row(*row)
    # Wider than any table, which then wraps rather than loses digits.
    Console(markup=False, emoji=False, highlight=False, width=400).print(table)


def print_subgroups(summary: "Tested") -> None:
    """Without the groups that must stay in `--out`, as the terminal may be a shared log."""
    from gbray.report.subgroups.tables import subgroup_section

    section = subgroup_section(summary.subgroups, summary.test, summary.metric, private=False)
    for table in section.tables:
        print()
        print_table(table)
    for sentence in section.sentences:
        print(sentence)
