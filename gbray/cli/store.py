"""`gbray store`."""

import time
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def store(
    location: Annotated[
        str | None, typer.Argument(metavar="[STORAGE]", help="By default GBRAY_STORAGE, or else GBRAY_HOME.")
    ] = None,
    study: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Also the stages that only this study uses.")
    ] = None,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", min=0, help="Also the stages that no study has used for so long.")
    ] = None,
    prune: Annotated[bool, typer.Option("--prune", help="Remove what can go, rather than only count it.")] = False,
) -> None:
    """Show the stored stages by study, and prune them. Results and registered models are never removed."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Table

    from gbray.core import storage
    from gbray.study.store.usage import StoreUsage, remove_all

    held = StoreUsage(storage.resolve(location) if location else storage.default_root())
    storage.close_store(held.root)
    unneeded = held.unneeded(study or (), older_than)
    table = Table("study", "last run", "stages", "size", "used by no other", box=None, pad_edge=False)
    for row in held.usage():
        last_run = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.last_run))
        table.add_row(row.study, last_run, str(row.stages), decimal(row.size), decimal(row.own_size))
    print(f"{held.root}: {len(held.stages)} stages, {decimal(held.size(held.stages))}")
    if table.rows:
        Console(markup=False, emoji=False, highlight=False, width=400).print(table)
    amount = f"{len(unneeded)} files, {decimal(sum(unneeded.values()))}"
    if prune:
        remove_all(unneeded)
        print(f"Removed {amount}.")
    elif unneeded:
        print(f"--prune would remove {amount}.")
    else:
        print("Nothing to prune. --study and --older-than choose stages to give up.")
