"""`gbray feedback`."""

import shlex
from typing import Annotated

import typer

import gbray
from gbray.cli.common import print_table

commands = typer.Typer()


@commands.command()
def feedback(
    name: Annotated[str, typer.Argument(help="The registered name of the model that was reviewed, or its folder.")],
    data: Annotated[str, typer.Argument(help="A folder or a manifest with the reviewed files, labelled or not.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder or s3:// prefix for manifest.csv and its masks.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="[key=value]...")] = None,
    readings: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="A saved CSV of readings, in place of the feedback store.")
    ] = None,
) -> None:
    """Turn readers' feedback into the next study's manifest, and report how well they agree."""
    summary = gbray.feedback(name, data, *overrides or (), out=out, readings=readings or ())
    print_table(summary.table())
    print("", *summary.sentences, sep="\n")
    if summary.images:
        print(f"\nNext:\n  gbray run {shlex.join(summary.next_study)}")
