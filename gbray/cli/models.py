"""The commands that use a trained model."""

import sys
import time
from typing import Annotated

import typer

import gbray
from gbray.cli.common import ModelName, Out, print_subgroups, print_table
from gbray.core import signals

commands = typer.Typer()

Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value]...")]


@commands.command()
def evaluate(
    model: ModelName,
    data: str,
    overrides: Overrides = None,
    out: Out = None,
) -> None:
    """Test a frozen model on another site's data."""
    summary = gbray.evaluate(model, data, *overrides or (), out=out)
    print_table(summary.table())
    if summary.sites:
        print()
        print_table(summary.site_table())
    print_subgroups(summary)
    print("", *summary.key_counts, *summary.about_figures, *summary.notes, summary.verdict, sep="\n")
    print(f"Report: {summary.out}/report.html")


@commands.command()
def compare(model_a: ModelName, model_b: ModelName, data: str, overrides: Overrides = None, out: Out = None) -> None:
    """Test two models on the patients that neither has learned from, and say whether one is better."""
    summary = gbray.compare(model_a, model_b, data, *overrides or (), out=out)
    print(*summary.titles, "", sep="\n")
    print_table(summary.table())
    print("", *summary.notes, summary.disagreements.in_words(summary.images), summary.verdict, sep="\n")
    print(f"Report: {summary.out}/report.html")


@commands.command()
def promote(name: str, version: int) -> None:
    """Make a registered version the champion."""
    from gbray.tracking import registry

    registry.promote(name, version)
    print(f"Version {version} of '{name}' is now the champion.")


@commands.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but loopback needs GBRAY_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
) -> None:
    """Serve every champion over HTTP, with explanations and a review page."""
    with signals.stoppable("Stopped. `gbray serve` starts the service again."):
        from gbray.serving.embedded import serving

        print("Loading the champions...", file=sys.stderr, flush=True)
        with serving(host, port):
            address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
            print(f"Serving at {address} (the API is described at /docs; Ctrl-C ends it)", flush=True)
            while True:
                time.sleep(1)
