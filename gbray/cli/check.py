"""`gbray check`."""

import typer

commands = typer.Typer()
