"""`gbray store`."""

import typer

commands = typer.Typer()
