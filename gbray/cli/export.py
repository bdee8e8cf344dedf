"""`gbray export`."""

import shlex
import sys
from typing import Annotated

import typer

import gbray
from gbray.cli.models import ModelName

commands = typer.Typer()


@commands.command()
def export(
    model: ModelName, out: Annotated[str, typer.Option(metavar="DIR", help="The folder or s3:// prefix to write to.")]
) -> None:
    """Write a model as ONNX, with a script that predicts without gbray or torch."""
    print("Exporting and checking, which can take a few minutes...", file=sys.stderr, flush=True)
    done = gbray.export(model, out)
    images, difference = done.agreement.images, done.agreement.largest_difference
    print(f"Wrote {', '.join(done.files)} to {done.out}")
    print(
        f"On {images} generated images it gives gbray's labels, and probabilities differ by at most {difference:.1g}."
    )
    print(f"\nNext, on any machine:\n  pip install -r {shlex.quote(f'{done.out}/requirements.txt')}")
    print(f"  python {shlex.quote(f'{done.out}/predict.py')} IMAGE{' --mask FILE' if done.needs_mask else ''}")
