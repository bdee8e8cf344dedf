"""The commands that use a trained model."""

import json
import sys
import time
from pathlib import PurePosixPath
from typing import Annotated

import typer

import gbray
from gbray.cli.common import Out, print_subgroups, print_table
from gbray.core import signals, storage
from gbray.core.errors import InputError

commands = typer.Typer()

ModelName = Annotated[str, typer.Argument(help="A folder, a registered name, name@alias or name/3.")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value]...")]


@commands.command()
def predict(
    model: ModelName,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...")],
    mask: Annotated[str | None, typer.Option(metavar="FILE", help="The region of interest of the images.")] = None,
    spacing: Annotated[float | None, typer.Option(metavar="MM", help="A pixel's width, if the file lacks it.")] = None,
    save_masks: Annotated[str | None, typer.Option(metavar="DIR", help="Write the outlines here as masks.")] = None,
    explain: Annotated[str | None, typer.Option(metavar="DIR", help="Explain, and write the overlays here.")] = None,
    method: Annotated[str | None, typer.Option(help="hybrid (the default), gradcam or lime.")] = None,
    label: Annotated[str | None, typer.Option(help="The class to explain, if not the predicted one.")] = None,
    regions: Annotated[int | None, typer.Option(help="How many regions to name: 5 by default.")] = None,
    alpha: Annotated[float | None, typer.Option(help="The map's share of the overlay: 0.5 by default.")] = None,
    frame: Annotated[int | None, typer.Option(help="The frame of a clip to explain, from 0.")] = None,
) -> None:
    """Print one line of JSON for each image."""
    from gbray.core.cores import ThreadGovernor

    given = {"method": method, "label": label, "regions": regions, "alpha": alpha, "frame": frame}
    options = {name: value for name, value in given.items() if value is not None}
    if options and not explain:
        raise InputError(f"--{next(iter(options))} is an option of --explain DIR.")
    loaded, refused = gbray.load(model), False
    taken = {storage.resolve(path) for path in (*images, mask) if path}
    governor = ThreadGovernor()
    for image in images:
        governor.adjust()
        try:
            if explain:
                explained = loaded.explain(image, mask, spacing, **options)
                path = _write_picture(storage.resolve(explain), image, "explained", explained.png(), taken)
                prediction, said = explained.prediction, explained.to_dict()
                answer = said.pop("prediction") | said | {"overlay": path}
            else:
                prediction = loaded.predict(image, mask, spacing)
                answer = prediction.to_dict()
            if save_masks:
                answer["mask"] = _write_picture(
                    storage.resolve(save_masks), image, "mask", prediction.mask_png(), taken
                )
            print(json.dumps({"image": image} | answer), flush=True)
        except InputError as error:
            print(f"Error: {image}: {error}", file=sys.stderr)
            refused = True
    raise typer.Exit(2 if refused else 0)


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


def _write_picture(folder: str, image: str, kind: str, png: bytes, taken: set[str]) -> str:
    """Never over an input, nor over the picture of another image of the same name."""
    stem = f"{folder}/{PurePosixPath(image).name}.{kind}"
    paths = (f"{stem}-{number}.png" if number > 1 else f"{stem}.png" for number in range(1, len(taken) + 2))
    taken.add(path := next(path for path in paths if path not in taken))
    try:
        storage.write(path, png)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from None
    return path
